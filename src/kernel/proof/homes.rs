//! Which changed file a test lives in, as far as its id tells.

use super::case::Case;
use super::releases::own_name;
use super::trees::text_of;
use crate::events::{Change, File, RelPath};

impl Case<'_> {
    /// The changed files that may have held the test: its id names them, or they had its name.
    pub fn homes_of(&self, test: &str) -> Vec<&RelPath> {
        let by_path = self.changed_old_files(|change| is_named_in(&change.path, test));
        if !by_path.is_empty() {
            return by_path;
        }
        let name = own_name(test);
        self.changed_old_files(|change| {
            text_of(&change.before).is_some_and(|text| text.contains(name))
        })
    }

    pub fn may_be_released(&self, test: &str) -> bool {
        let homes = self.homes_of(test);
        // A file that makes its tests from data can lose one without being changed.
        homes.iter().any(|path| self.is_released(path))
            || paths_in(test).any(|path| self.released.has_file(&path))
            || self.is_released_by_name(test)
    }

    pub fn is_released_by_name(&self, test: &str) -> bool {
        let homes = self.homes_of(test);
        homes.iter().any(|path| self.released.has_test(path, test))
    }

    /// Whether the id names a file that the base lacks.
    pub fn is_named_in_added_file(&self, test: &str) -> bool {
        let mut changes = self.builders_files().map(|file| &file.change);
        changes.any(|change| change.before.is_none() && is_named_in(&change.path, test))
    }

    pub fn may_be_qas(&self, test: &str) -> bool {
        if self.pinned.keys().any(|path| is_named_in(path, test)) {
            return true;
        }
        let mut builders = self.builders_files();
        let has_name =
            |file: &File| String::from_utf8_lossy(&file.content).contains(own_name(test));
        !builders.any(|file| is_named_in(&file.change.path, test))
            && self.pinned.values().any(has_name)
    }

    pub fn is_named_in_released_file(&self, test: &str) -> bool {
        let homes = self.changed_old_files(|change| is_named_in(&change.path, test));
        homes.iter().any(|path| self.is_released(path))
    }

    fn changed_old_files(&self, is_wanted: impl Fn(&Change) -> bool) -> Vec<&RelPath> {
        let changes = self.diff.files.iter().map(|file| &file.change);
        changes
            .filter(|change| change.before.is_some() && is_wanted(change))
            .map(|change| &change.path)
            .collect()
    }
}

/// The files that an id may begin with: a path, or each leading part of a Python module's name.
fn paths_in(test: &str) -> impl Iterator<Item = String> {
    let head = test.split([' ', ':']).next().unwrap_or(test);
    let ends = head
        .match_indices('.')
        .map(|(at, _)| at)
        .chain([head.len()]);
    let modules = ends.map(move |end| format!("{}.py", head[..end].replace('.', "/")));
    modules.chain([head.to_owned()])
}

/// As a path, or as a module such as `tests.test_a`.
fn is_named_in(path: &RelPath, test: &str) -> bool {
    let (stem, _) = path.rsplit_once('.').unwrap_or((path, ""));
    let module = stem.replace('/', ".");
    // This is unittest's name for a module that it could not load.
    let test = test.trim_start_matches("unittest.loader._FailedTest.");
    let starts_with = |prefix: &str, ends: &[char]| {
        test.strip_prefix(prefix)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(ends))
    };
    starts_with(path, &[' ', ':']) || starts_with(&module, &['.', ':'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_names_its_file_as_a_path_or_as_a_module() {
        let path = RelPath::new("tests/test_a.py");
        for id in [
            "tests/test_a.py::test_x",
            "tests.test_a",
            "tests.test_a.Case.test_x",
            "unittest.loader._FailedTest.tests.test_a",
        ] {
            assert!(is_named_in(&path, id), "{id}");
        }
        assert!(!is_named_in(&path, "tests.test_ab.Case.test_x"));
        assert!(paths_in("tests.test_a.Case::test_x").any(|found| found == *path));
    }
}
