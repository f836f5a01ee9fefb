//! The simulated applier and committer: maps of files, and a shell of a few words.

use std::collections::{BTreeMap, BTreeSet};

use crate::checks::{Meter, results, test_counts};
use crate::events::{
    ApplierOutcome, ApplierRequest, Authorship, BranchUpdate, Change, Command, CommandReport,
    Commit, CommitId, CommitterOutcome, CommitterRequest, Conflict, Diff, DiffFile, Digest, Exit,
    File, FileAction, FileMode, FileRole, Measurements, Merge, RefName, RelPath, RepoBaseline,
    Snapshot, TaskId, Text, Time, TreeId, TrialTree,
};
use crate::exec::find_matches;
use crate::protocol::edit;

/// Contents by path.
pub type Files = BTreeMap<String, String>;

/// Gives a command's exit code and output.
type Program = Box<dyn FnMut(&Files) -> (i32, String)>;

/// All that lies outside the log.
#[derive(Default)]
pub struct World {
    pub disk: Disk,
    pub test_command: Option<Text>,
    pub programs: BTreeMap<&'static str, Program>,
    /// Each command that has run, with the files that it saw.
    pub commands: Vec<(String, Files)>,
    base: Files,
    /// The files of every commit that was ever made.
    commits: BTreeMap<CommitId, Files>,
    /// Only an undo may change a file between the plan for it and the write.
    has_undone: bool,
}

/// The part of the world that a fork rewinds.
#[derive(Clone, Default)]
pub struct Disk {
    pub files: Files,
    /// The files of the run's head, which lack what has been written since.
    pub committed: Files,
    head: CommitId,
    worktrees: BTreeMap<TaskId, Files>,
}

/// How long a command takes.
pub fn duration_ms(line: &str) -> u64 {
    let seconds = line.strip_prefix("sleep ").unwrap_or("0");
    seconds.parse::<u64>().unwrap() * 1000
}

fn file(content: &str) -> File {
    File {
        mode: FileMode::Regular,
        content: content.as_bytes().into(),
    }
}

fn version(files: &Files, path: &str) -> Option<File> {
    files.get(path).map(|content| file(content))
}

fn put(files: &mut Files, changes: &[Change]) {
    for change in changes {
        let path = change.path.to_string();
        match &change.after {
            Some(after) => files.insert(path, String::from_utf8(after.content.to_vec()).unwrap()),
            None => files.remove(&path),
        };
    }
}

/// Whether each file is as its change expects to find it.
fn applies_to(files: &Files, changes: &[Change]) -> bool {
    changes
        .iter()
        .all(|change| version(files, &change.path) == change.before)
}

fn write(files: &mut Files, changes: &[Change]) {
    assert!(
        applies_to(files, changes),
        "a file changed under its writer: {changes:?}"
    );
    put(files, changes);
}

fn plan(files: &Files, actions: &[FileAction]) -> Result<Vec<Change>, String> {
    let mut planned = BTreeMap::new();
    for FileAction { path, edit } in actions {
        let content = planned
            .entry(path)
            .or_insert_with(|| files.get(&**path).cloned());
        let edited = edit::apply(content.as_deref().map(str::as_bytes), edit)?;
        *content = edited.map(|bytes| String::from_utf8(bytes).unwrap());
    }
    let changes = planned.into_iter().map(|(path, after)| Change {
        path: RelPath::new(path.clone()),
        before: version(files, path),
        after: after.as_deref().map(file),
    });
    Ok(changes
        .filter(|change| change.before != change.after)
        .collect())
}

fn rejected(reason: String) -> ApplierOutcome {
    let reason = reason.into();
    ApplierOutcome::Rejected { reason, file: None }
}

impl Disk {
    fn files_of(&mut self, task: &TaskId) -> &mut Files {
        self.worktrees.get_mut(task).unwrap_or(&mut self.files)
    }
}

// The applier.
impl World {
    pub fn apply(
        &mut self,
        task: &TaskId,
        request: &ApplierRequest,
        drafts: &[Change],
        meter: &Meter,
    ) -> ApplierOutcome {
        let files = self.disk.files_of(task);
        match request {
            ApplierRequest::FindTestCommand => {
                ApplierOutcome::TestCommand(self.test_command.clone())
            }
            ApplierRequest::Read { path, .. } | ApplierRequest::Search { pattern: path, .. } => {
                let Some(content) = files.get(&**path) else {
                    return rejected(format!("{path} does not exist"));
                };
                let text = format!("{path}:\n{content}").into();
                ApplierOutcome::Saw { text, file: None }
            }
            ApplierRequest::Plan { actions } => {
                let mut files = files.clone();
                put(&mut files, drafts);
                plan(&files, actions).map_or_else(rejected, ApplierOutcome::Planned)
            }
            ApplierRequest::Compare { commit } => {
                ApplierOutcome::Compared(self.compare(commit).into())
            }
            ApplierRequest::Write { changes, .. }
                if self.has_undone && !applies_to(files, changes) =>
            {
                rejected("a file has changed".to_owned())
            }
            ApplierRequest::Write { changes, .. } => {
                write(files, changes);
                ApplierOutcome::Written
            }
            ApplierRequest::Collect(_) => ApplierOutcome::cut_off(None),
            ApplierRequest::Apply(_) => unreachable!("no command here changes a file"),
            ApplierRequest::Snapshot => ApplierOutcome::Snapshotted(Snapshot::default()),
            ApplierRequest::Run(command) => self.run(task, command, meter),
        }
    }

    fn run(&mut self, task: &TaskId, command: &Command, meter: &Meter) -> ApplierOutcome {
        let files = match &command.trial {
            Some(tree) => self.trial_files(tree),
            None => self.disk.files_of(task).clone(),
        };
        self.commands
            .push((command.line.to_string(), files.clone()));
        let (code, output) = self.shell(&files, &command.line);
        let counted = test_counts::count(&find_matches(test_counts::patterns(), &output));
        let results = results::in_output(&output);
        let tests = results::counts(results.as_ref(), counted);
        let lacks = results::what_is_lacking(&output);
        let mut report = CommandReport {
            measured: Measurements {
                tests,
                results,
                lacks,
                ..Measurements::default()
            },
            ..CommandReport::new(Exit::Code(code), output)
        };
        meter.measure(command, &mut report);
        ApplierOutcome::Ran(Box::new(report))
    }

    fn trial_files(&self, tree: &TrialTree) -> Files {
        let mut files = self.commits[&tree.commit].clone();
        let changes = tree.replaced.iter().map(|(path, after)| Change {
            path: path.clone(),
            before: None,
            after: after.clone(),
        });
        put(&mut files, &changes.collect::<Vec<_>>());
        files
    }

    /// The files under `tests/` are tests.
    fn compare(&self, commit: &CommitId) -> Diff {
        let now = &self.commits[commit];
        let paths: BTreeSet<_> = self.base.keys().chain(now.keys()).collect();
        let changed = paths
            .into_iter()
            .filter(|path| self.base.get(*path) != now.get(*path));
        let files = changed.map(|path| DiffFile {
            change: Change {
                path: RelPath::new(&**path),
                before: version(&self.base, path),
                after: version(now, path),
            },
            role: if path.starts_with("tests/") {
                FileRole::Test
            } else {
                FileRole::Product
            },
        });
        let tree = TreeId::new(Digest::of(format!("{now:?}")).to_string());
        Diff::new(tree, files.collect(), false)
    }

    fn shell(&mut self, files: &Files, line: &str) -> (i32, String) {
        let line = line.split(" | ").next().unwrap();
        match line.split_once(' ').unwrap_or((line, "")) {
            ("true" | "sleep", _) => (0, String::new()),
            ("false", _) => (1, String::new()),
            ("echo", words) => (0, words.to_owned()),
            ("has", path) => (i32::from(!files.contains_key(path)), String::new()),
            ("cat", path) => match files.get(path) {
                Some(text) => (0, text.clone()),
                None => (1, "no such file".to_owned()),
            },
            // Shows the file, and passes if it says "good".
            ("judge", path) => {
                let text = files.get(path).cloned().unwrap_or_default();
                (i32::from(!text.contains("good")), text)
            }
            // Runs the tests whose paths begin so. Each names a file, and a word that it must hold.
            ("suite", prefix) => {
                let mut output = String::new();
                for (path, test) in files.iter().filter(|(path, _)| path.starts_with(prefix)) {
                    let (subject, word) = test.trim().split_once(' ').unwrap();
                    let passes = files.get(subject).is_some_and(|text| text.contains(word));
                    output += &format!("{} 1 - {path}::it\n", if passes { "ok" } else { "not ok" });
                }
                (i32::from(output.contains("not ok")), output)
            }
            _ => self.programs.get_mut(line).expect(line)(files),
        }
    }
}

// The committer.
impl World {
    pub fn commit(
        &mut self,
        task: &TaskId,
        request: &CommitterRequest,
        now: Time,
    ) -> CommitterOutcome {
        let kept_as = Some(RefName::new(format!("refs/clk/run/{}", task.stage)));
        match request {
            CommitterRequest::Survey => {
                self.disk.committed = self.disk.files.clone();
                self.base = self.disk.files.clone();
                CommitterOutcome::Surveyed(Box::new(RepoBaseline {
                    start: self.move_head(),
                    branch: RefName::new("refs/heads/main"),
                    has_files: !self.disk.files.is_empty(),
                    ..RepoBaseline::default()
                }))
            }
            CommitterRequest::Commit { message, changes } => match self.disk.worktrees.get(task) {
                Some(files) => CommitterOutcome::CommittedInWorktree(self.store(files.clone())),
                None => CommitterOutcome::Committed(self.commit_changes(message, changes, now)),
            },
            CommitterRequest::Revert { changes, .. } => {
                let reversed: Vec<_> = changes.iter().map(Change::reversed).collect();
                write(&mut self.disk.files, &reversed);
                put(&mut self.disk.committed, &reversed);
                let update = self.move_head();
                CommitterOutcome::Reverted {
                    kept_as,
                    update,
                    left: Vec::new(),
                }
            }
            CommitterRequest::CutWorktree { from } => {
                let files = self.commits[from].clone();
                self.disk.worktrees.insert(task.clone(), files.clone());
                CommitterOutcome::WorktreeCut(self.store(files))
            }
            CommitterRequest::CatchUp { changes, .. } => {
                CommitterOutcome::CaughtUp(Box::new(self.catch_up(task, changes)))
            }
            CommitterRequest::Land { message, changes } => {
                write(&mut self.disk.files, changes);
                CommitterOutcome::Committed(self.commit_changes(message, changes, now))
            }
            CommitterRequest::RemoveWorktree => {
                let files = self.disk.worktrees.remove(task).unwrap();
                let kept_as = kept_as.filter(|_| files != self.disk.files);
                CommitterOutcome::WorktreeRemoved { kept_as }
            }
        }
    }

    /// As `clk undo` does. `None` if that would overwrite later changes.
    pub fn undo(&mut self, changes: &[Change], now: Time) -> Option<BranchUpdate> {
        self.has_undone = true;
        if !applies_to(&self.disk.files, changes) {
            return None;
        }
        write(&mut self.disk.files, changes);
        Some(self.commit_changes(&"Undo".into(), changes, now))
    }

    /// Any two changes to one file conflict.
    fn catch_up(&mut self, task: &TaskId, work: &[Change]) -> Merge {
        let mut files = self.disk.committed.clone();
        let mut changes = Vec::new();
        let mut conflicts = Vec::new();
        for change in work {
            if version(&files, &change.path) == change.before {
                changes.push(change.clone());
            } else {
                let reason = format!("{} has changed", change.path).into();
                conflicts.push(Conflict { reason, file: None });
            }
        }
        write(&mut files, &changes);
        self.disk.worktrees.insert(task.clone(), files.clone());
        Merge {
            project: self.move_head(),
            worktree: self.store(files),
            changes,
            conflicts,
        }
    }

    fn commit_changes(&mut self, message: &Text, changes: &[Change], at: Time) -> BranchUpdate {
        let parent = self.disk.head.clone();
        put(&mut self.disk.committed, changes);
        let mut update = self.move_head();
        update.commits.push(Commit {
            id: update.head.clone(),
            parent: Some(parent),
            message: message.clone(),
            author: "clk".into(),
            email: "clk@localhost".into(),
            at,
            changes: changes.to_vec(),
            work_of: Authorship::Run,
        });
        update
    }

    fn move_head(&mut self) -> BranchUpdate {
        let update = self.store(self.disk.committed.clone());
        self.disk.head = update.head.clone();
        update
    }

    /// A commit's id here depends only on its files, so a revert comes back to the same one.
    fn store(&mut self, files: Files) -> BranchUpdate {
        let tree = Digest::of(format!("{files:?}"));
        let head = CommitId::new(Digest::of(tree.0).to_string());
        self.commits.insert(head.clone(), files);
        BranchUpdate {
            commits: Vec::new(),
            head,
            tree: TreeId::new(tree.to_string()),
        }
    }
}
