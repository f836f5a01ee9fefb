//! Changing the index and the branch while the owner's own git commands do the same.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail};
use git2::ErrorCode;

use super::repo::Repo;

/// An editor's or a prompt's `git status` holds a lock for a moment.
const PATIENCE: Duration = Duration::from_secs(5);
/// `git commit -a` holds it while the owner writes the message.
const PATIENCE_WITH_EDITOR: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_millis(50);

impl Repo {
    /// Begins `attempt` once the index is free, and again if it meets a lock or a branch that has
    /// moved. So it must read afresh all that it goes by.
    pub(super) fn beside_owner<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        self.wait_for_index()?;
        let began = Instant::now();
        loop {
            match attempt() {
                Err(error) if is_contention(&error) && began.elapsed() < PATIENCE => {
                    thread::sleep(PAUSE);
                    self.wait_for_index()?;
                    self.git.index()?.read(true)?;
                }
                result => return result,
            }
        }
    }

    fn wait_for_index(&self) -> Result<()> {
        let lock = self.git.path().join("index.lock");
        let message = self.git.path().join("COMMIT_EDITMSG");
        let modified = |file| fs::metadata(file).and_then(|found| found.modified()).ok();
        let began = Instant::now();
        while let Some(locked) = modified(&lock) {
            let is_editing = modified(&message).is_some_and(|written| written >= locked);
            let patience = if is_editing {
                PATIENCE_WITH_EDITOR
            } else {
                PATIENCE
            };
            let age = locked.elapsed().unwrap_or_default();
            if began.elapsed() > PATIENCE && age > patience {
                bail!(
                    "git's index is locked; if no git command is running, remove {}",
                    lock.display()
                );
            }
            thread::sleep(PAUSE);
        }
        Ok(())
    }
}

fn is_contention(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().map(git2::Error::code);
    matches!(code, Some(ErrorCode::Locked | ErrorCode::Modified))
}
