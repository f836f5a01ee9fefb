//! Which old tests no longer hold: all those of some files, and single ones by name.

use globset::GlobSet;

use crate::events::Text;
use crate::pattern::regex;
use crate::protocol::globs;

/// What qa, the chief and the owner have released.
pub struct Released {
    files: GlobSet,
    /// Each a file, and the name of one test in it.
    tests: Vec<(String, String)>,
}

impl Released {
    /// An entry is a glob of files, or `path::test`.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a Text>) -> Self {
        let mut files = Vec::new();
        let mut tests = Vec::new();
        for entry in entries {
            match entry.split_once("::") {
                Some((path, test)) => tests.push((path.to_owned(), own_name(test).to_owned())),
                None => files.push(entry),
            }
        }
        Self {
            files: globs::set(files),
            tests,
        }
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.files.is_match(path)
    }

    /// Whether the test, which may live in `path`, is released by its name.
    pub fn has_test(&self, path: &str, test: &str) -> bool {
        let mut tests = self.tests.iter();
        tests.any(|(file, name)| file == path && name == own_name(test))
    }
}

/// What the test is called in its source: the id's last part, less its parameters and subtests.
pub(super) fn own_name(test: &str) -> &str {
    let plain = regex!(r"(?:\[.*| #[0-9]+)$")
        .find(test)
        .map_or(test, |suffix| &test[..suffix.start()]);
    let last = plain.rsplit("::").next().unwrap_or(plain);
    if last.contains(' ') {
        return last;
    }
    let function = last.split('/').next().unwrap_or(last);
    function.rsplit('.').next().unwrap_or(function)
}
