//! Pushing an item's commits and opening its pull request. Every step is safe to redo.

use anyhow::{Context, Result};

use super::work::Work;
use crate::app::ledger::Ledger;
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::config::Config;
use crate::error::usage;
use crate::events::backlog::{ItemEvent, ItemSource, PullRequest};
use crate::events::{CommitId, ItemNumber, RefName};
use crate::faults;
use crate::forge::{Draft, Forge, Patience};
use crate::kernel::backlog::{Item, Stand};
use crate::projections::reports::pull_request;
use crate::workspace::git::{GitProgram, Repo};
use crate::workspace::secrets::Secrets;

/// The project's forge, found from its remote.
pub fn connect(config: &Config, patience: Patience) -> Result<Forge> {
    let settings = &config.settings.forge;
    let remote = &settings.remote;
    let missing = || {
        usage(
            format!("the repository has no remote {remote}"),
            "add it with `git remote add`, or set forge.remote",
        )
    };
    let url = Repo::open(&config.root)?
        .remote_url(remote)
        .ok_or_else(missing)?;
    Forge::connect(&url, settings, &config.env, patience)
}

/// Returns a line for each item, with its pull request's address.
pub fn publish_all(
    project: &Project,
    numbers: &[ItemNumber],
    observer: &mut dyn Observer,
) -> Result<String> {
    let config = project.config(&[], observer)?;
    let mut ledger = Ledger::open(&project.dir)?.hiding(Secrets::new(config.secret_values()));
    for number in numbers {
        let stand = ledger.backlog.stand_of(ledger.item(*number)?);
        if stand != Stand::Ready {
            let status = stand.status().name();
            return Err(usage(
                format!("item {number} is {status}, not ready"),
                format!("`clk backlog show {number}` says why"),
            ));
        }
    }
    let forge = connect(&config, Patience::Waits)?;
    let publisher = Publisher {
        project,
        config: &config,
        forge: &forge,
    };
    let mut text = String::new();
    for number in numbers {
        text += &format!(
            "Item {number}: {}\n",
            publisher.publish(&mut ledger, *number, observer)?.url
        );
    }
    Ok(text)
}

/// What publishing needs, apart from the item.
pub struct Publisher<'a> {
    pub project: &'a Project,
    pub config: &'a Config,
    pub forge: &'a Forge,
}

impl Publisher<'_> {
    /// For an item that is ready. If it has a pull request, that is brought up to date.
    pub fn publish(
        &self,
        ledger: &mut Ledger,
        number: ItemNumber,
        observer: &mut dyn Observer,
    ) -> Result<PullRequest> {
        let item = ledger.item(number)?.clone();
        let repo = Repo::open(self.project.root())?;
        let work = Work::of(ledger, &repo, &item)?;
        let commit = work
            .onto(&repo, &work.receipt.base)?
            .ok()
            .context("its commits do not apply to its own base")?;
        let own = format!("clk/{}", work.receipt.run);
        let branch = item.publication.branch.clone().unwrap_or(own.into());
        let target = item.spec.target.trim_start_matches("refs/heads/");
        if item.spec.after.is_empty() && self.has_unpushed_base(&repo, target, &work.receipt.base) {
            let warning = format!(
                "item {number} is built on commits of {target} that you have not pushed, and they go with it"
            );
            observer.notice(Notice::Warning(warning));
        }

        // It is asked first, so that a token which it refuses is said to be that.
        let existing = self.forge.find_request(&branch, target)?;
        ledger.log_of(
            number,
            ItemEvent::PushBegan {
                branch: branch.clone(),
                commit: commit.clone(),
            },
        )?;
        self.push(ledger.item(number)?, &branch, &commit)?;
        faults::point("item pushed")?;

        let closes = match item.spec.source {
            ItemSource::Issue(issue) => Some(issue),
            ItemSource::Typed | ItemSource::Checklist => None,
        };
        let body = pull_request::body(&work.receipt, &work.summary.body, closes);
        let draft = Draft {
            branch: &branch,
            target,
            title: &work.summary.subject,
            body: &body,
        };
        let request = match existing {
            Some(request) => self
                .forge
                .update_request(&request, &draft)
                .map(|()| request)?,
            None => self.forge.open_request(&draft)?,
        };
        faults::point("pull request opened")?;
        ledger.log_of(
            number,
            ItemEvent::Published {
                request: request.clone(),
                head: work.receipt.head,
            },
        )?;
        Ok(request)
    }

    fn has_unpushed_base(&self, repo: &Repo, target: &str, base: &CommitId) -> bool {
        let tracking = RefName::new(format!(
            "refs/remotes/{}/{target}",
            self.config.settings.forge.remote
        ));
        repo.tip_of(&tracking)
            .is_some_and(|pushed| !repo.descends_from(&pushed, base).unwrap_or(true))
    }

    /// It replaces only what clk itself has pushed there.
    fn push(&self, item: &Item, branch: &str, commit: &CommitId) -> Result<()> {
        let mut git = GitProgram {
            folder: self.project.root(),
            env: self.project.commands_env(self.config),
        };
        self.forge.authorise_git(&mut git.env);
        let (remote, name) = (
            &*self.config.settings.forge.remote,
            format!("refs/heads/{branch}"),
        );
        let listing = git.run(&["ls-remote", "--", remote, &name])?;
        let there = listing.split_whitespace().next().unwrap_or_default();
        if !there.is_empty()
            && item
                .publication
                .pushed
                .iter()
                .all(|pushed| **pushed != *there)
        {
            let message = format!(
                "somebody else has pushed to {branch}, and clk replaces only its own commits"
            );
            return Err(usage(
                message,
                "merge the pull request as it is, or delete that branch and publish again",
            ));
        }
        let lease = format!("--force-with-lease={name}:{there}");
        git.run(&[
            "push",
            "--quiet",
            "--no-follow-tags",
            &lease,
            "--",
            remote,
            &format!("{commit}:{name}"),
        ])
        .map(drop)
    }
}
