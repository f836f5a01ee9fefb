//! Which files are protected, and which changes to them are violations.

use std::collections::BTreeSet;

use anyhow::Result;
use globset::GlobSet;

use super::conventions::{is_named_as_check, is_runner_setting, is_test, without_bom};
use super::executed::Executed;
use super::manifests::Manifest;
use crate::error::usage;
use crate::events::Text;
use crate::protocol::globs;

/// The protection of one run. It judges by names and contents alone, and reads no file. Paths are
/// relative to the project, with `/` between their parts.
#[derive(Clone, Debug)]
pub struct Protection {
    executed: Executed,
    protect: GlobSet,
    allow: GlobSet,
    released: GlobSet,
    /// Set if the run is held to requirements: what their checks execute. Old tests may then be
    /// edited, since they are run again as they were.
    checks: Option<Vec<Executed>>,
}

impl Protection {
    /// `protect` and `allow` are the owner's globs, `released` the chief's.
    pub fn new(
        gate_command: Option<&str>,
        protect: &[Text],
        allow: &[Text],
        released: &[Text],
    ) -> Result<Self> {
        Ok(Self {
            executed: gate_command.map(Executed::by).unwrap_or_default(),
            protect: glob_set(protect)?,
            allow: glob_set(allow)?,
            // A model's bad glob releases nothing, and must not end the run.
            released: globs::set(released),
            checks: None,
        })
    }

    /// The protection of a run that is held to requirements, which have these checks.
    pub fn with_checks<'a>(self, commands: impl IntoIterator<Item = &'a Text>) -> Self {
        let checks = Some(
            commands
                .into_iter()
                .map(|line| Executed::by(line))
                .collect(),
        );
        Self { checks, ..self }
    }

    /// Whether the file as a whole may only gain lines.
    pub fn protects_whole(&self, path: &str) -> bool {
        let gives_verdict = match &self.checks {
            Some(checks) => {
                is_named_as_check(path) && checks.iter().any(|check| check.includes(path))
            }
            None => is_test(path),
        };
        !self.is_released(path)
            && (gives_verdict
                || self.protect.is_match(path)
                || self.executed.includes(path)
                || is_runner_setting(path))
    }

    /// Whether some change to the file could be a violation.
    pub fn protects(&self, path: &str) -> bool {
        self.protects_whole(path) || self.manifest_at(path).is_some()
    }

    /// What is wrong with this change, in words for the agent. `now` is `None` for a deleted file.
    pub fn violation(&self, path: &str, original: &[u8], now: Option<&[u8]>) -> Option<String> {
        let problem = if self.protects_whole(path) {
            let loss = match now {
                Some(now) => {
                    let line = first_lost_line(original, now)?;
                    format!("its line {line} was changed or removed")
                }
                None => "it was deleted".into(),
            };
            format!(
                "{path} is protected, and {loss}. \
                 You may add lines to it, but must keep those it had."
            )
        } else {
            let manifest = self.manifest_at(path)?;
            let rule = manifest.violation(original, now, &self.executed.package_scripts)?;
            format!(
                "{path} holds the test runner's settings, and {rule}. \
                 You may change the rest of the file."
            )
        };
        Some(format!(
            "{problem} If the task cannot be done that way, give up with `ACTION: blocked` and say \
             why, so that the owner can pass `--allow {path}`."
        ))
    }

    fn manifest_at(&self, path: &str) -> Option<Manifest> {
        Manifest::at(path).filter(|_| !self.is_released(path))
    }

    pub fn is_allowed_by_owner(&self, path: &str) -> bool {
        self.allow.is_match(path)
    }

    pub fn is_protected_by_owner(&self, path: &str) -> bool {
        self.protect.is_match(path) && !self.allow.is_match(path)
    }

    fn is_released(&self, path: &str) -> bool {
        self.allow.is_match(path) || (self.released.is_match(path) && !self.protect.is_match(path))
    }
}

/// The owner's globs, each of which must be sound.
fn glob_set(patterns: &[Text]) -> Result<GlobSet> {
    for pattern in patterns {
        globs::parse(pattern).map_err(|error| {
            let message = format!("{pattern:?} is not a glob: {}", error.kind());
            usage(message, "write one like 'tests/**' or '*.csv'")
        })?;
    }
    Ok(globs::set(patterns))
}

/// The number of the first line of `original` that `now` does not have in its order.
pub fn first_lost_line(original: &[u8], now: &[u8]) -> Option<usize> {
    let mut remaining = lines(now);
    let index = lines(original).position(|line| !remaining.any(|kept| kept == line))?;
    Some(index + 1)
}

/// The lines of `now` that `original` has nowhere.
pub fn added_lines(original: &[u8], now: &[u8]) -> Vec<u8> {
    let old: BTreeSet<_> = lines(original).collect();
    let added = lines(now).filter(|line| !old.contains(line));
    added.flat_map(|line| [line, b"\n"].concat()).collect()
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = without_bom(bytes).split_inclusive(|&byte| byte == b'\n');
    lines
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn protection(protect: &[&str], allow: &[&str], released: &[&str]) -> Protection {
        let texts = |globs: &[&str]| Vec::from_iter(globs.iter().map(|&glob| Text::from(glob)));
        let gate = Some("sh ci.sh && npm run lint");
        Protection::new(gate, &texts(protect), &texts(allow), &texts(released)).unwrap()
    }

    fn is_violation(path: &str, original: &str, now: &str) -> bool {
        protection(&[], &[], &[])
            .violation(path, original.as_bytes(), Some(now.as_bytes()))
            .is_some()
    }

    /// Whether an agent may replace `from` with `to` in the manifest.
    fn may_replace(path: &str, original: &str) -> impl Fn(&str, &str) -> bool {
        move |from, to| !is_violation(path, original, &original.replace(from, to))
    }

    #[test]
    fn tests_settings_and_gate_scripts_are_protected() {
        let protection = protection(&[], &[], &[]);
        let protected = "ci.sh tests/data/a.json a/test_b.py a_test.go a.spec.tsx FooTest.java \
                         src/tests.rs jest.config.js";
        for path in protected.split(' ') {
            assert!(protection.protects_whole(path), "{path}");
        }
        let others = "src/latest.rs contest.py Latest.java tests/README.md test_plan.md \
                      api.spec.yaml package.json";
        for path in others.split(' ') {
            assert!(!protection.protects_whole(path), "{path}");
        }
    }

    #[test]
    fn the_owner_releases_anything_and_the_chief_nothing_of_the_owners() {
        let protection = protection(
            &["./data/", "*.csv"],
            &["data/free.txt"],
            &["data", "tests", "[", "Cargo.toml"],
        );
        for path in ["data/deep/a.txt", "tests/b.csv"] {
            assert!(protection.protects_whole(path), "{path}");
        }
        assert!(protection.protects("package.json"));
        for path in ["data/free.txt", "tests/a.py", "Cargo.toml"] {
            assert!(!protection.protects(path), "{path}");
        }
    }

    #[test]
    fn the_owners_bad_glob_is_an_error() {
        assert!(Protection::new(None, &["[".into()], &[], &[]).is_err());
    }

    #[test]
    fn a_protected_file_may_only_gain_lines() {
        assert!(!is_violation(
            "ci.sh",
            "\u{feff}a\r\nb",
            "new\na\nnew\nb\nnew\n"
        ));
        for now in ["a\n", "b\na\n", "a\n# b\n", ""] {
            assert!(is_violation("ci.sh", "a\nb\n", now), "{now:?}");
        }
        let deleted = protection(&[], &[], &[]).violation("ci.sh", b"", None);
        assert!(deleted.unwrap().contains("--allow ci.sh"));
    }

    #[test]
    fn a_package_keeps_the_scripts_that_test_it() {
        let package = r#"{
            "scripts": {"test": "npm run unit", "unit": "jest", "lint": "eslint", "dev": "vite"},
            "a": 1
        }"#;
        let may_replace = may_replace("package.json", package);
        assert!(may_replace("\"a\"", "\"dependencies\""));
        assert!(may_replace("vite", "next"));
        assert!(!may_replace("jest", "true"));
        assert!(!may_replace("eslint", "true"));
        assert!(!may_replace("dev", "pretest"));
        assert!(!may_replace("\"a\"", "\"jest\""));
    }

    #[test]
    fn a_package_without_tests_can_get_some() {
        let may_replace = may_replace("package.json", r#"{"scripts": {"test": "exit 1"}}"#);
        assert!(may_replace("exit 1", "jest"));
    }

    #[test]
    fn a_python_project_keeps_its_pytest_section() {
        let pyproject = "[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n";
        let in_pyproject = may_replace("pyproject.toml", pyproject);
        assert!(in_pyproject("name", "dependencies = []\nname"));
        assert!(!in_pyproject("addopts", "testpaths = []\naddopts"));

        let setup = "[metadata]\nname = a\n[tool:pytest]\naddopts = -q\n";
        let in_setup = may_replace("setup.cfg", setup);
        assert!(in_setup("name = a", "name = b"));
        assert!(!in_setup("-q", "-q\n  -k nothing"));
    }

    #[test]
    fn snapshots_and_rspecs_files_are_protected() {
        let protection = protection(&[], &[], &[]);
        for path in [
            "src/snapshots/a.snap",
            "spec/rails_helper.rb",
            "spec/fixtures/a.yml",
            "spec/a.js",
        ] {
            assert!(protection.protects_whole(path), "{path}");
        }
        for path in ["spec/openapi.yaml", "docs/spec/a.md", "src/spec/parse.rs"] {
            assert!(!protection.protects_whole(path), "{path}");
        }
    }

    #[test]
    fn vite_maven_and_tox_keep_how_they_test() {
        let vite = "export default { base: '/a', test: { env: { A: 1 }, include: ['x'] }, b: 2 }";
        let in_vite = may_replace("vite.config.ts", vite);
        assert!(in_vite("'/a'", "'/b'") && in_vite("b: 2", "b: 3"));
        assert!(!in_vite("['x']", "[]"));

        let pom = "<project><properties><java>17</java></properties><plugin>\
                   <artifactId>maven-surefire-plugin</artifactId><version>3</version></plugin></project>";
        let in_pom = may_replace("pom.xml", pom);
        assert!(in_pom("17", "21") && in_pom(">3<", ">4<"));
        assert!(!in_pom("<java>17</java>", "<skipTests>true</skipTests>"));
        assert!(!in_pom(
            "</plugin>",
            "<configuration><excludes>A</excludes></configuration></plugin>"
        ));

        let in_tox = may_replace("tox.ini", "[testenv]\ndeps = a\ncommands =\n  pytest\n");
        assert!(in_tox("deps = a", "deps = a, b"));
        assert!(!in_tox("pytest", "true"));
    }

    #[test]
    fn under_requirements_tests_are_free_and_what_judges_is_not() {
        let checks = [
            "sh scripts/check.sh".into(),
            "python3 app.py --version".into(),
        ];
        let protection = protection(&[], &[], &[]).with_checks(&checks);
        for path in ["ci.sh", "tests/conftest.py", "scripts/check.sh"] {
            assert!(protection.protects_whole(path), "{path}");
        }
        for path in ["tests/test_a.py", "app.py"] {
            assert!(!protection.protects_whole(path), "{path}");
        }
    }

    #[test]
    fn a_crate_cannot_turn_its_tests_off() {
        let may_replace = may_replace(
            "Cargo.toml",
            "[package]\nname = 'a'\n[lib]\npath = 'a.rs'\n",
        );
        assert!(may_replace(
            "[lib]",
            "[[bench]]\nname = 'b'\nharness = false\n[lib]"
        ));
        assert!(!may_replace("path", "test = false\npath"));
        assert!(!may_replace("name", "autotests = false\nname"));
    }
}
