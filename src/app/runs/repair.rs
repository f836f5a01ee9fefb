//! Before a run goes on: git and the worktrees must be what the log says.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result};

use crate::app::observer::{Notice, Observer};
use crate::error::usage;
use crate::events::{CommitId, Seq, Time};
use crate::kernel::State;
use crate::log::store::Store;
use crate::workspace::files;
use crate::workspace::git::rebuild::{Rebuild, whole_commits};
use crate::workspace::git::{Repo, Worktree};
use crate::workspace::paths::{ProjectDir, RunDir};

/// `crashed_at` is when the run was last alive, if it did not end in order.
pub fn catch_up_with_log(
    project: &ProjectDir,
    store: &Store,
    git_events: &[Seq],
    state: &State,
    crashed_at: Option<Time>,
    observer: &mut dyn Observer,
) -> Result<()> {
    let has_used_git = state.repo_baseline.is_some();
    let Some(repo) = Repo::existing(project.root())? else {
        if !has_used_git {
            return Ok(());
        }
        let run = &state.run;
        return Err(usage(
            "the project's repository is gone",
            format!("rebuild it with `clk replay {run} --into DIR`, and move DIR/.git here"),
        ));
    };
    if let Some(last_alive) = crashed_at {
        let first_open = state.open_requests().map(|open| open.at).min();
        repo.clear_stale_locks(first_open.unwrap_or(state.now), last_alive)?;
    }
    if !has_used_git {
        return Ok(());
    }
    repo.require_branch(&state.branch)
        .map_err(|error| usage(error.to_string(), "then run this command again"))?;
    let was_behind = rebuild_commits(&repo, store, git_events)
        .and_then(|rebuild| rebuild.repair(&state.branch, crashed_at))
        .context("cannot bring git up to the log")?;
    if was_behind {
        let warning = "git was behind the log, and has been brought up to it";
        observer.notice(Notice::Warning(warning.to_owned()));
    }
    restore_worktrees(&project.run(&state.run), &repo, state).context("cannot restore a worktree")
}

/// Looking at a long run's commits is much of its resume, so a second thread takes the later half.
fn rebuild_commits<'a>(repo: &'a Repo, store: &Store, events: &[Seq]) -> Result<Rebuild<'a>> {
    let (earlier, later) = events.split_at(events.len() / 2);
    let root = repo.root();
    let mut rebuild = Rebuild::new(repo, None);
    let whole = thread::scope(|scope| {
        let looking = scope.spawn(|| find_whole_commits(root, store, later));
        store.read_these(earlier, |envelope| rebuild.apply(&envelope))?;
        looking.join().unwrap_or_else(|panic| resume_unwind(panic))
    })?;
    rebuild.take_as_whole(whole);
    store.read_these(later, |envelope| rebuild.apply(&envelope))?;
    Ok(rebuild)
}

fn find_whole_commits(root: &Path, store: &Store, events: &[Seq]) -> Result<BTreeSet<CommitId>> {
    let repo = Repo::open(root)?;
    let mut whole = BTreeSet::new();
    store.read_these(events, |envelope| {
        whole.extend(whole_commits(&repo, &envelope.event));
        Ok(())
    })?;
    Ok(whole)
}

fn restore_worktrees(run: &RunDir, repo: &Repo, state: &State) -> Result<()> {
    for task in state.tasks.values() {
        let Some(logged) = task.worktree.as_ref().filter(|logged| logged.exists()) else {
            continue;
        };
        let worktree = Worktree::of(run, task.id());
        if repo.is_intact(&worktree, &logged.head)? {
            continue;
        }
        repo.cut(&worktree, &logged.head)?;
        for change in files::in_order(task.tree_use.uncommitted.to_vec()) {
            files::put(
                worktree.checkout.root(),
                &change.path,
                change.after.as_ref(),
            )?;
        }
    }
    Ok(())
}
