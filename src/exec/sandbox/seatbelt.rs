//! Confinement by Seatbelt, on macOS. It can bar a place, and cannot put another in its stead.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::policy::{Policy, SHARED_TEMP, existing};

/// By its whole path, since a command could have put another on `PATH`.
const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Of the rules that match, the last one wins.
const BEGINNING: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (regex "^/dev/(tty|fd/)"))
(deny signal)
(allow signal (target same-sandbox))
"#;

const ONLY_LOOPBACK: &str = r#"(deny network-outbound (remote ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

#[derive(Clone, Copy)]
enum Access {
    Writable,
    ReadOnly,
    Hidden,
}

/// Tries it once, since a process that is in a sandbox already cannot enter another.
pub fn is_available(policy: &Policy) -> bool {
    let tries_well = || {
        let words = wrapper(policy, &policy.root, &policy.root);
        let trial = Command::new(PROGRAM)
            .args(&words[1..])
            .arg("/usr/bin/true")
            .output();
        trial.is_ok_and(|trial| trial.status.success())
    };
    cfg!(target_os = "macos") && tries_well()
}

/// The words to put before a command that is to run in `folder`. Paths are parameters, so no name
/// of a folder can be read as a rule.
pub fn wrapper(policy: &Policy, temp: &Path, folder: &Path) -> Vec<OsString> {
    let mut words = vec![OsString::from(PROGRAM)];
    let mut profile = BEGINNING.to_owned();
    for (number, (path, access)) in places(policy, temp, folder).into_iter().enumerate() {
        let place = format!(r#"(subpath (param "P{number}"))"#);
        profile += &match access {
            Access::Writable => format!("(allow file-read-data file-write* {place})\n"),
            Access::ReadOnly => format!("(deny file-write* {place})\n"),
            Access::Hidden => format!("(deny file-read-data file-write* {place})\n"),
        };
        let mut definition = OsString::from(format!("P{number}="));
        definition.push(path);
        words.extend(["-D".into(), definition]);
    }
    if !policy.network {
        profile += ONLY_LOOPBACK;
    }
    words.extend(["-p".into(), profile.into(), "--".into()]);
    words
}

/// Sorted by path, a folder comes before what lies in it, so the innermost rule wins.
fn places(policy: &Policy, temp: &Path, folder: &Path) -> BTreeMap<PathBuf, Access> {
    let mut places = BTreeMap::new();
    let mut set = |paths: Vec<PathBuf>, access| {
        places.extend(paths.into_iter().map(|path| (path, access)));
    };
    // Scripts write to /tmp by name.
    set(existing([temp, Path::new(SHARED_TEMP)]), Access::Writable);
    set(
        existing(policy.home.iter().chain(&policy.project)),
        Access::ReadOnly,
    );
    if let Some(alias) = &policy.alias {
        set(
            existing([&alias.owners_root, &alias.git_folder]),
            Access::ReadOnly,
        );
    }
    set(policy.hidden(), Access::Hidden);
    set(policy.writable(), Access::Writable);
    set(
        existing([policy.root.join(".git"), policy.root.join(".clk")]),
        Access::ReadOnly,
    );
    set(existing([folder]), Access::Writable);
    set(existing(&policy.out_of_sight), Access::Hidden);
    places
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::events::settings::Sandbox;

    const PROJECT: &str = "a \") (allow default";

    /// In a home that has a key, and a project whose name looks like a rule.
    fn policy_in(home: &Path, network: bool) -> Policy {
        let root = home.join(PROJECT);
        fs::create_dir_all(root.join(".git")).unwrap();
        fs::create_dir(home.join(".ssh")).unwrap();
        fs::write(home.join(".ssh/key"), "secret").unwrap();
        let env = BTreeMap::from([("HOME".to_owned(), home.display().to_string())]);
        Policy::new(
            &Sandbox {
                network,
                ..Sandbox::default()
            },
            &root,
            &env,
        )
        .unwrap()
    }

    #[test]
    fn the_innermost_rule_comes_last_and_no_path_is_in_the_profile() {
        let home = tempfile::tempdir().unwrap();
        let policy = policy_in(home.path(), false);
        let words = wrapper(&policy, &policy.root, &policy.root);
        let words = Vec::from_iter(words.iter().map(|word| word.to_str().unwrap()));
        let profile = words[words.len() - 2];
        let rule_of = |ending: &str| {
            let definition = words.iter().find(|word| word.ends_with(ending)).unwrap();
            let name = format!("\"{}\"", definition.split_once('=').unwrap().0);
            let mut rules = profile.lines().enumerate();
            rules.find(|(_, rule)| rule.contains(&name)).unwrap()
        };
        let [project, git, keys] = [PROJECT, ".git", ".ssh"].map(rule_of);
        assert!(project.1.starts_with("(allow") && git.1.starts_with("(deny file-write*"));
        assert!(project.0 < git.0);
        assert!(keys.1.starts_with("(deny file-read-data"));
        assert!(!profile.contains(PROJECT) && profile.ends_with(ONLY_LOOPBACK));
    }

    #[test]
    #[cfg(target_os = "macos")]
    fn a_command_writes_only_the_project_and_reads_no_key() {
        let home = tempfile::tempdir().unwrap();
        let policy = policy_in(home.path(), true);
        assert!(is_available(&policy));
        let works = |line: &str| {
            let words = wrapper(&policy, &policy.root, &policy.root);
            let mut command = Command::new(PROGRAM);
            command.args(&words[1..]).args(["/bin/sh", "-c", line]);
            command
                .current_dir(&policy.root)
                .status()
                .unwrap()
                .success()
        };
        assert!(works("echo work > file"));
        for line in ["touch .git/hook", "touch ../outside", "cat ../.ssh/key"] {
            assert!(!works(line), "{line}");
        }
    }
}
