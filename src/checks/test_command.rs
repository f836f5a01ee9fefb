//! Finding a project's usual test command, which is the gate when the owner names none.

use std::fs;
use std::path::{Path, PathBuf};

use super::protection::{MAKEFILES, is_real_test_script};
use crate::events::RelPath;
use crate::workspace::git::list_files;

/// The tests of one `folder` of a monorepo, or else those of the whole.
pub fn find_for(root: &Path, folder: Option<&str>, path_var: &str) -> Option<String> {
    let in_folder = folder.and_then(|folder| {
        let command = find(&root.join(folder), path_var)?;
        Some(format!(
            "cd {} && {command}",
            shlex::try_quote(folder).ok()?
        ))
    });
    in_folder.or_else(|| find(root, path_var))
}

/// `path_var` is the `PATH` that commands get. Nothing is executed: the project is not yet trusted.
pub fn find(root: &Path, path_var: &str) -> Option<String> {
    let finder = Finder { root, path_var };
    finder
        .cargo()
        .or_else(|| finder.node())
        .or_else(|| finder.python())
        .or_else(|| finder.go())
        .or_else(|| finder.make())
        .or_else(|| finder.cmake())
        .or_else(|| finder.bare_node())
}

/// Has a method for each kind of project, which returns `None` if the project is not of that kind.
struct Finder<'a> {
    root: &'a Path,
    path_var: &'a str,
}

impl Finder<'_> {
    fn cargo(&self) -> Option<String> {
        let manifest = self.text("Cargo.toml")?;
        let mut lines = manifest.lines();
        let is_workspace = lines.any(|line| line.trim().starts_with("[workspace]"));
        let scope = if is_workspace { " --workspace" } else { "" };
        let uses_nextest = self.has(".config/nextest.toml") && self.has_tool("cargo-nextest");
        let runner = if uses_nextest { "nextest run" } else { "test" };
        // A test that failed before the work must not hide those after it.
        Some(format!("cargo {runner}{scope} --no-fail-fast"))
    }

    fn node(&self) -> Option<String> {
        let manifest: serde_json::Value = serde_json::from_str(&self.text("package.json")?).ok()?;
        if !manifest["scripts"]["test"]
            .as_str()
            .is_some_and(is_real_test_script)
        {
            let is_workspace = self.has("pnpm-workspace.yaml");
            return is_workspace.then(|| "pnpm --recursive --no-bail test".into());
        }
        for (lockfile, manager) in [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn")] {
            if self.has(lockfile) && self.has_tool(manager) {
                return Some(format!("{manager} test"));
            }
        }
        Some("npm test".into())
    }

    /// Node's own runner needs no package.
    fn bare_node(&self) -> Option<String> {
        let is_test = |path: &RelPath| {
            let is_script = [".js", ".mjs", ".cjs"]
                .iter()
                .any(|end| path.ends_with(end));
            is_script && path.contains("test") && self.contains(&**path, "node:test")
        };
        let has_tests = list_files(self.root, "").iter().any(is_test);
        has_tests.then(|| "node --test".into())
    }

    fn python(&self) -> Option<String> {
        let tests = self.python_tests();
        if tests.is_empty() {
            return None;
        }
        let venv = [".venv", "venv"]
            .into_iter()
            .find(|venv| self.has(&format!("{venv}/bin/python")));
        let manager = [("uv.lock", "uv"), ("poetry.lock", "poetry")]
            .into_iter()
            .find(|(lockfile, tool)| self.has(lockfile) && self.has_tool(tool));
        let (python, can_import_pytest) = match (manager, venv) {
            (Some((lockfile, tool)), _) => (
                format!("{tool} run python"),
                self.contains(lockfile, "name = \"pytest\""),
            ),
            (None, Some(venv)) => (
                format!("{venv}/bin/python"),
                self.has(&format!("{venv}/bin/pytest")),
            ),
            (None, None) => self.system_python(),
        };
        if self.contains("manage.py", "DJANGO_SETTINGS_MODULE") && !self.configures_pytest() {
            return Some(format!("{python} manage.py test -v 2"));
        }
        // unittest would pass plain test functions by not running them.
        let needs_pytest = || {
            !tests.iter().any(|file| self.contains(file, "TestCase")) || self.configures_pytest()
        };
        if can_import_pytest {
            Some(format!("{python} -m pytest"))
        } else if !needs_pytest() {
            self.unittest(&python, &tests)
        } else if venv.is_none() && manager.is_none() && self.has_tool("pytest") {
            Some("pytest".into())
        } else {
            Some(format!("{python} -m pytest"))
        }
    }

    /// Its name, and whether pytest is installed beside it.
    fn system_python(&self) -> (String, bool) {
        let has_only_plain_name = !self.has_tool("python3") && self.has_tool("python");
        let python = if has_only_plain_name {
            "python"
        } else {
            "python3"
        };
        let pytests_folder = self.folder_of_tool("pytest");
        (
            python.to_owned(),
            pytests_folder.is_some_and(|folder| folder.join(python).is_file()),
        )
    }

    fn unittest(&self, python: &str, tests: &[PathBuf]) -> Option<String> {
        let topmost = tests.iter().min_by_key(|file| file.components().count())?;
        // Discovery descends only into packages, so it starts at the innermost folder that is none.
        let is_package = |folder: &Path| self.root.join(folder).join("__init__.py").exists();
        let start = topmost
            .ancestors()
            .skip(1)
            .find(|folder| !is_package(folder))?;
        let mut command = format!("{python} -m unittest discover -v");
        if start != Path::new("") {
            command += &format!(" -s '{}'", start.to_str()?.replace('\'', r"'\''"));
        }
        if tests
            .iter()
            .any(|file| file.to_string_lossy().ends_with("_test.py"))
        {
            command += " -p '*test*.py'";
        }
        Some(command)
    }

    /// The project's own files that define Python tests, relative to its root.
    fn python_tests(&self) -> Vec<PathBuf> {
        const DEPENDENCIES: [&str; 2] = ["node_modules", "site-packages"];
        let walk = ignore::WalkBuilder::new(self.root)
            .parents(false)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| !DEPENDENCIES.iter().any(|name| entry.file_name() == *name))
            .build();
        let mut tests = Vec::new();
        for entry in walk.flatten() {
            let name = entry.file_name().to_str().unwrap_or_default();
            let is_named_as_test =
                name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"));
            if is_named_as_test
                && let Ok(file) = entry.path().strip_prefix(self.root)
                && self.contains(file, "def test")
            {
                tests.push(file.to_owned());
            }
        }
        tests
    }

    fn configures_pytest(&self) -> bool {
        self.has("pytest.ini")
            || self.has("conftest.py")
            || self.has("tests/conftest.py")
            || self.contains("pyproject.toml", "[tool.pytest")
            || self.contains("setup.cfg", "[tool:pytest]")
            || self.contains("tox.ini", "[pytest]")
    }

    fn go(&self) -> Option<String> {
        self.has("go.mod").then(|| "go test -v ./...".into())
    }

    fn cmake(&self) -> Option<String> {
        let lists = self.text("CMakeLists.txt")?.to_lowercase();
        let has_tests = lists.contains("enable_testing") || lists.contains("include(ctest");
        let steps = "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure";
        has_tests.then(|| steps.into())
    }

    fn make(&self) -> Option<String> {
        let makefile = MAKEFILES.iter().find_map(|name| self.text(name))?;
        let targets = make_targets(&makefile);
        let target = ["test", "check"]
            .into_iter()
            .find(|target| targets.contains(target))?;
        Some(format!("make {target}"))
    }

    fn has(&self, file: &str) -> bool {
        self.root.join(file).exists()
    }

    fn contains(&self, file: impl AsRef<Path>, needle: &str) -> bool {
        self.text(file).is_some_and(|text| text.contains(needle))
    }

    fn text(&self, file: impl AsRef<Path>) -> Option<String> {
        let bytes = fs::read(self.root.join(file)).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(text.trim_start_matches('\u{feff}').to_owned())
    }

    fn has_tool(&self, name: &str) -> bool {
        self.folder_of_tool(name).is_some()
    }

    fn folder_of_tool(&self, name: &str) -> Option<PathBuf> {
        std::env::split_paths(self.path_var).find(|folder| folder.join(name).is_file())
    }
}

fn make_targets(makefile: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in makefile.lines() {
        let Some((names, rest)) = line.split_once(':') else {
            continue;
        };
        let is_recipe_or_comment = line.starts_with(['\t', '#']);
        let is_assignment = names.contains('=') || rest.trim_start_matches(':').starts_with('=');
        if !is_recipe_or_comment && !is_assignment {
            targets.extend(names.split_whitespace());
        }
    }
    targets
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST_CASE: &str = "class T(unittest.TestCase):\n def test_a(self): pass";

    /// The project's `bin` is its `PATH`. `expected` is empty if there is no command.
    #[track_caller]
    fn check(files: &[(&str, &str)], expected: &str) {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), content).unwrap();
        }
        let found = find(root.path(), root.path().join("bin").to_str().unwrap());
        assert_eq!(found.unwrap_or_default(), expected);
    }

    #[test]
    fn cargo_and_go_are_known_by_their_manifests() {
        check(&[("Cargo.toml", "[package]")], "cargo test --no-fail-fast");
        check(&[("go.mod", "")], "go test -v ./...");
    }

    #[test]
    fn a_package_needs_a_real_test_script() {
        let jest = (
            "package.json",
            "\u{feff}{\"scripts\": {\"test\": \"jest\"}}",
        );
        check(&[jest], "npm test");
        check(&[jest, ("yarn.lock", ""), ("bin/yarn", "")], "yarn test");
        let stub = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        check(&[("package.json", stub)], "");
        check(&[("package.json", r#"{"scripts": {"test": "true"}}"#)], "");
    }

    #[test]
    fn tests_of_installed_python_packages_do_not_count() {
        let installed = ("venv/lib/site-packages/test_a.py", TEST_CASE);
        check(&[("pytest.ini", ""), installed], "");
    }

    #[test]
    fn unittest_starts_outside_the_package() {
        let test = ("tests/test_a.py", TEST_CASE);
        check(&[test], "python3 -m unittest discover -v -s 'tests'");
        check(
            &[test, ("tests/__init__.py", "")],
            "python3 -m unittest discover -v",
        );
    }

    #[test]
    fn django_uv_and_poetry_run_their_own_way() {
        let test = ("shop/tests.py", TEST_CASE);
        let manage = ("manage.py", "DJANGO_SETTINGS_MODULE");
        check(&[test, manage], "python3 manage.py test -v 2");
        let locked = "name = \"pytest\"";
        check(
            &[test, ("uv.lock", locked), ("bin/uv", "")],
            "uv run python -m pytest",
        );
        check(
            &[test, manage, ("poetry.lock", ""), ("bin/poetry", "")],
            "poetry run python manage.py test -v 2",
        );
    }

    #[test]
    fn pytest_is_used_if_it_is_needed_or_installed() {
        check(&[("test_a.py", "def test_a(): pass")], "python3 -m pytest");
        let test = ("test_a.py", TEST_CASE);
        check(
            &[test, ("bin/pytest", ""), ("bin/python3", "")],
            "python3 -m pytest",
        );
        let files = [test, (".venv/bin/python", ""), (".venv/bin/pytest", "")];
        check(&files, ".venv/bin/python -m pytest");
    }

    #[test]
    fn only_a_rule_is_a_target_of_make() {
        let makefile = "test := 1\r\nlint check: all\r\n\t./t\r\n";
        check(&[("Makefile", makefile)], "make check");
        check(
            &[("Makefile", ".PHONY: test\nall:\n\techo test: none\n")],
            "",
        );
    }
}
