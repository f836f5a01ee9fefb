//! The pictures that a trial writes, which a reviewer can then see.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::events::{RelPath, Screenshot};
use crate::workspace::picture;

/// Where checks and the usual browser drivers put them, beside the project's top.
const FOLDERS: [&str; 3] = ["screenshots", "test-results", "cypress"];
const ENDINGS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
const MAX_PICTURES: usize = 6;
const MAX_BYTES: u64 = 2 << 20;

/// The pictures that a scratch copy held before its command ran.
pub struct Album {
    copy: PathBuf,
    before: BTreeSet<(PathBuf, SystemTime)>,
}

impl Album {
    pub fn open(copy: &Path) -> Self {
        Self {
            copy: copy.to_owned(),
            before: pictures_in(copy),
        }
    }

    /// The first few, by name, of those that have been written since.
    pub fn new_pictures(&self) -> Vec<Screenshot> {
        let now = pictures_in(&self.copy);
        let written = now.difference(&self.before);
        let pictures = written.filter_map(|(file, _)| {
            Some(Screenshot {
                path: RelPath::new(file.strip_prefix(&self.copy).ok()?.to_str()?),
                image: picture::encode(&fs::read(file).ok()?)?,
            })
        });
        pictures.take(MAX_PICTURES).collect()
    }
}

/// No link is followed, since one could lead to any picture of the owner's.
fn pictures_in(copy: &Path) -> BTreeSet<(PathBuf, SystemTime)> {
    let walk = ignore::WalkBuilder::new(copy)
        .standard_filters(false)
        .filter_entry(|entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let is_named = FOLDERS.iter().any(|name| entry.file_name() == *name);
            entry.depth() != 1 || !is_folder || is_named
        })
        .build();
    let pictures = walk.flatten().filter_map(|entry| {
        let ending = entry.path().extension()?.to_str()?.to_lowercase();
        if !ENDINGS.contains(&&*ending) {
            return None;
        }
        let found = entry.metadata().ok()?;
        let written = found.modified().ok()?;
        (found.is_file() && found.len() <= MAX_BYTES).then(|| (entry.into_path(), written))
    });
    pictures.collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::workspace::files;

    const GIF: &[u8] = b"GIF89a\x01\0\x01\0\0\0\0;";

    #[test]
    fn only_new_real_pictures_in_the_usual_places_are_taken() {
        let (copy, owners) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let put = |path: &str, content| files::replace(&copy.path().join(path), content).unwrap();
        put("logo.gif", GIF);
        let album = Album::open(copy.path());

        put("page.GIF", GIF);
        put("test-results/login/after.gif", GIF);
        put("src/icon.gif", GIF);
        put("screenshots/text.png", b"<svg onload=alert(1)>");
        fs::write(owners.path().join("private.gif"), GIF).unwrap();
        symlink(owners.path(), copy.path().join("cypress")).unwrap();
        let private = owners.path().join("private.gif");
        symlink(private, copy.path().join("link.gif")).unwrap();

        let taken = album.new_pictures();
        let paths = Vec::from_iter(taken.iter().map(|picture| &*picture.path));
        assert_eq!(paths, ["page.GIF", "test-results/login/after.gif"]);
    }
}
