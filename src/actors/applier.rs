//! Carries out agents' actions and the harness's checks.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::task::block_in_place;

use super::executor;
use super::mail::{Delivery, Request};
use super::repo_handle::RepoHandle;
use super::worker::{Context, Performer, Worker};
use super::workload::Performance;
use crate::checks::{
    Accounting, Execution, Guard, Intake, Meter, Service, close_after_trial, test_command,
};
use crate::events::{
    ApplierOutcome, ApplierRequest, Change, Command, CommandKind, Edits, FileAction, RefName,
    SideChanges, Snapshot, Swap, Text, Transition,
};
use crate::exec::sandbox::View;
use crate::kernel::{Task, Visibility};
use crate::workspace::batch::{self, Written};
use crate::workspace::git::Repo;
use crate::workspace::paths::{Checkout, FOLDER};
use crate::workspace::{Rejection, Vault, browse, files, guides, state_backup, transition};

/// The actor that reads and writes a task's files and runs its commands. It commits nothing.
#[derive(Default)]
pub(super) struct Applier {
    repo: RepoHandle,
}

impl Worker for Applier {}

impl Performer for Applier {
    type Request = ApplierRequest;
    type Outcome = ApplierOutcome;

    fn perform(
        &mut self,
        cx: &Context,
        request: &Request<ApplierRequest>,
    ) -> Result<Performance<ApplierOutcome>> {
        let task = request.task(&cx.state)?;
        let worktree = cx.resources.worktree(task);
        let (checkout, branch, repo) = match &worktree {
            Some(worktree) => (&worktree.checkout, &worktree.reference, &worktree.open()?),
            None => {
                let checkout = &cx.resources.checkout;
                let repo = self.repo.get(|| Repo::open(checkout.root()))?;
                (checkout, &cx.state.branch, repo)
            }
        };
        let assignment = InTree {
            cx,
            request,
            task,
            checkout,
            branch,
            repo,
        };
        assignment.perform()
    }
}

/// One request, with the tree that its task works in.
struct InTree<'a> {
    cx: &'a Context,
    request: &'a Request<ApplierRequest>,
    task: &'a Task,
    checkout: &'a Checkout,
    branch: &'a RefName,
    repo: &'a Repo,
}

/// What a command sees of the project.
struct Sight {
    view: Option<View>,
    hidden: Vec<PathBuf>,
}

impl InTree<'_> {
    fn perform(&self) -> Result<Performance<ApplierOutcome>> {
        let what = &self.request.what;
        let resources = &self.cx.resources;
        let root = self.checkout.root();
        if !matches!(
            what,
            ApplierRequest::Read { .. } | ApplierRequest::Search { .. }
        ) {
            self.repo.require_branch(self.branch)?;
        }
        let outcome = match what {
            ApplierRequest::FindTestCommand => {
                let folder = self.cx.state.settings.git.folder.as_deref();
                let found =
                    block_in_place(|| test_command::find_for(root, folder, &resources.path_var));
                ApplierOutcome::TestCommand(found.map(Into::into))
            }
            ApplierRequest::Read { path, lines } => self.read(path, *lines),
            ApplierRequest::Compare { commit } => {
                let diff = block_in_place(|| self.guard()?.compare(self.repo, commit))?;
                ApplierOutcome::Compared(diff.into())
            }
            ApplierRequest::Search { pattern, path } => {
                let temp = resources.runner.temp();
                let outside = path
                    .as_deref()
                    .filter(|path| !Path::new(path).starts_with(root));
                let in_scratch =
                    || outside.and_then(|path| browse::search_scratch(temp, pattern, path));
                block_in_place(|| {
                    in_scratch().unwrap_or_else(|| browse::search(root, pattern, path.as_deref()))
                })
            }
            ApplierRequest::Plan { actions } => self.plan(actions)?,
            ApplierRequest::Write { changes, .. } => self.write(changes)?,
            ApplierRequest::Snapshot => {
                ApplierOutcome::Snapshotted(block_in_place(|| self.snapshot())?)
            }
            ApplierRequest::Apply(step) => block_in_place(|| self.apply(step))?,
            ApplierRequest::Collect(edits) => self.collect(edits)?,
            ApplierRequest::Run(command) if command.is_background => return self.start(command),
            ApplierRequest::Run(command) => return self.run(command),
        };
        Ok(Performance::Done(outcome))
    }

    fn guard(&self) -> Result<Guard> {
        let guard = self.cx.resources.guard(&self.cx.state, self.branch)?;
        Ok(match &self.request.what {
            ApplierRequest::Run(command) if command.kind != CommandKind::Work => guard,
            _ => guard.against_agents(&self.cx.state),
        })
    }

    fn meter(&self) -> Meter {
        Meter::new(&self.cx.state.settings.metric, &self.cx.resources.secrets)
    }

    fn account<T>(&self, work: impl FnOnce(Accounting) -> Result<T>) -> Result<T> {
        work(Accounting {
            repo: self.repo,
            guard: &self.guard()?,
            stamp: &self.request.stamp(&self.cx.state),
            vault: self.is_in_project().then(|| Vault::of(self.repo)),
        })
    }

    fn is_in_project(&self) -> bool {
        self.task.worktree.is_none()
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let resources = &self.cx.resources;
        if self.is_in_project() {
            let vault = Vault::of(self.repo);
            vault.shelf().discard(self.cx.state.needless_items())?;
            // A provider's own tools work on the project itself.
            if resources.runner.has_views() && !self.task.is_about_to_ask_model() {
                let head = self.repo.head()?;
                return Ok(Snapshot {
                    head,
                    dirty: Vec::new(),
                    has_view: true,
                });
            }
            vault.spares().update(self.repo)?;
        }
        self.repo
            .snapshot(&resources.secrets, self.cx.state.started)
    }

    fn apply(&self, step: &Transition) -> Result<ApplierOutcome> {
        let vault = Vault::of(self.repo);
        files::remove(&vault.view(&self.view_name()).packing_list())?;
        let left = transition::make(self.repo.root(), &vault.shelf(), step)?;
        Ok(ApplierOutcome::Applied { left })
    }

    /// With the file comes the guidance of its folders, unless the agent has had that.
    fn read(&self, path: &str, lines: Option<(u32, u32)>) -> ApplierOutcome {
        let root = self.checkout.root();
        let temp = self.cx.resources.runner.temp();
        let outside = Some(path).filter(|path| !Path::new(path).starts_with(root));
        let scratch = outside.and_then(|path| browse::read_scratch(temp, path, lines));
        let drafts = self.task.drafts.to_vec();
        let mut outcome = scratch.unwrap_or_else(|| browse::read(root, path, lines, &drafts));
        let model = self.task.prompting.model.as_ref();
        if let ApplierOutcome::SawImage { text, .. } = &outcome
            && !model.is_some_and(|model| model.sees_images)
        {
            let text = format!("{text} Your model cannot be shown pictures.").into();
            return ApplierOutcome::Saw { text, file: None };
        }
        if let ApplierOutcome::Saw {
            text,
            file: Some(file),
        } = &mut outcome
        {
            for guide in guides::of_folders(root, [&file.path]) {
                if !self.task.has_been_shown(&guide.heading()) {
                    *text = format!("{text}\n{}", guide.render(guides::MAX_NESTED_BYTES)).into();
                }
            }
        }
        outcome
    }

    fn plan(&self, actions: &[FileAction]) -> Result<ApplierOutcome> {
        let changes = match self.guard()?.plan(self.repo, actions, self.task)? {
            ApplierOutcome::Planned(changes) => changes,
            rejected => return Ok(rejected),
        };
        if let Some(why) = self.task.dropped_definitions(actions, &changes) {
            return Ok(Rejection::new(why).into());
        }
        let mut side = SideChanges::default();
        // Neither a draft nor a worktree has files of the owner's.
        if self.is_in_project() && !self.task.drafts_only() {
            side.permissions = batch::permissions_at_stake(self.repo.root(), &changes);
            side.swaps = self.shelve_ignored(&changes)?;
        }
        Ok(if side.is_empty() {
            ApplierOutcome::Planned(changes)
        } else {
            ApplierOutcome::PlannedWithSide { changes, side }
        })
    }

    /// No commit will save the owner's versions of these.
    fn shelve_ignored(&self, changes: &[Change]) -> Result<Vec<Swap>> {
        let baseline = self.cx.state.repo_baseline.clone().unwrap_or_default();
        let shelf = Vault::of(self.repo).shelf();
        let mut swaps = Vec::new();
        for change in changes.iter().filter(|change| change.before.is_some()) {
            let path = Path::new(&*change.path);
            let is_own = self
                .task
                .work
                .get(&change.path)
                .is_some_and(|own| own.after == change.before);
            let is_ignored = self.repo.is_ignored(path, false) || baseline.was_ignored(path);
            if is_ignored && !is_own && !self.repo.is_committed(path) {
                swaps.push(shelf.put_copy(self.repo.root(), path)?);
            }
        }
        Ok(swaps)
    }

    fn write(&self, changes: &[Change]) -> Result<ApplierOutcome> {
        match batch::write(self.repo, changes, self.request.delivery.into())? {
            Written::All => Ok(ApplierOutcome::Written),
            Written::Nothing(rejection) => Ok(rejection.into()),
        }
    }

    fn collect(&self, edits: &Edits) -> Result<ApplierOutcome> {
        let edits = Edits {
            until: edits.until.or(self.request.orphaned),
            ..edits.clone()
        };
        let max_files = self.cx.state.settings.validation.max_files_per_batch;
        let mut outcome = self.account(|accounting| accounting.collect(&edits, max_files))?;
        if let ApplierOutcome::Ran(report) = &mut outcome {
            self.meter().measure_edits(report);
        }
        Ok(outcome)
    }

    /// It changes nothing, so after a crash it is simply started again.
    fn start(&self, command: &Command) -> Result<Performance<ApplierOutcome>> {
        let resources = self.cx.resources.clone();
        let service = self.service(&command.line)?;
        let (command, meter) = (command.clone(), self.meter());
        Ok(Performance::in_background(|cancel| async move {
            let started = cancel
                .run_until_cancelled(resources.background.start(service))
                .await;
            let Some(mut report) = started.transpose()? else {
                return Ok(Some(ApplierOutcome::cut_off(None)));
            };
            meter.measure(&command, &mut report);
            Ok(Some(ApplierOutcome::Ran(Box::new(report))))
        }))
    }

    fn service(&self, line: &Text) -> Result<Service> {
        let resources = &self.cx.resources;
        let root = self.checkout.root();
        let project = Repo::open(resources.checkout.root())?;
        let vault = Vault::of(&project);
        let folder = vault
            .views()
            .join(format!("{}.background", self.view_name()));
        let runner = if self.is_in_project() {
            resources.runner.clone()
        } else {
            resources.runner.for_worktree(root)
        };
        let head = self.repo.head()?;
        Ok(Service {
            task: self.task.id().clone(),
            run: self.cx.state.run.clone(),
            line: line.clone(),
            runner,
            view: View::new(root, &folder),
            hidden: vec![
                state_backup::backup_folder(&project),
                vault.folder().to_owned(),
                resources.project.root().join(FOLDER),
            ],
            files: self.task.tree_use.uncommitted.digest_after(&head),
        })
    }

    fn run(&self, command: &Command) -> Result<Performance<ApplierOutcome>> {
        let resources = &self.cx.resources;
        let is_remote = executor::runs_on_cluster(&self.cx.state, command);
        let cluster = resources.cluster.clone().filter(|_| is_remote);
        // A job on a cluster outlives a crash, and is found again.
        if self.request.delivery == Delivery::Again && cluster.is_none() {
            return self.cut_off(command).map(Performance::Done);
        }
        if !resources.run.log().exists() {
            state_backup::mend(&resources.project, &resources.run)?;
        }
        let is_in_project = self.is_in_project();
        let runner = if is_in_project || command.trial.is_some() {
            resources.runner.clone()
        } else {
            resources.runner.for_worktree(self.checkout.root())
        };
        let Sight { view, hidden } = self.sight(command)?;
        let view = view.filter(|_| cluster.is_none());
        let project = resources.checkout.clone();
        let junit = self.cx.state.settings.proof.junit.clone();
        let is_exposed = is_in_project && !resources.runner.shields_state() && view.is_none();
        let exposed = is_exposed.then(|| resources.project.clone());
        let checkout = self.checkout.clone();
        let guard = self.guard()?;
        let stamp = self.request.stamp(&self.cx.state);
        let meter = self.meter();
        let measures_project =
            command.kind == CommandKind::Metric && is_in_project && command.trial.is_none();
        let logged_head = measures_project.then(|| self.cx.state.head.clone());
        let command = command.clone();
        // No check may pass thanks to a process that an agent has left running.
        let line = self
            .task
            .background
            .as_ref()
            .filter(|_| command.kind == CommandKind::Work);
        let service = line.map(|line| self.service(line)).transpose()?;
        let (resources, task) = (resources.clone(), self.task.id().clone());
        Ok(Performance::in_background(|cancel| async move {
            let readied = cancel
                .run_until_cancelled(resources.background.ensure(&task, service))
                .await;
            let remark = readied.transpose()?.flatten();
            let execution = Execution {
                checkout,
                runner,
                project,
                junit,
                cluster,
                exposed,
                view,
                hidden,
                guard,
                command: command.clone(),
                stamp,
                cancel,
            };
            let mut outcome = execution.perform().await?;
            if let ApplierOutcome::Ran(report) = &mut outcome {
                report.remarks.extend(remark);
                meter.measure(&command, report);
                if let Some(logged) = logged_head {
                    let head = Repo::open(resources.checkout.root())?.head()?;
                    report.measured.has_head_moved = head != logged;
                }
            }
            Ok(Some(outcome))
        }))
    }

    fn view_name(&self) -> String {
        let task = self.task.id();
        format!("{}-{}.{}", self.cx.state.run, task.stage, task.attempt)
    }

    fn sight(&self, command: &Command) -> Result<Sight> {
        let Context {
            resources, state, ..
        } = self.cx;
        let project = Repo::open(resources.checkout.root())?;
        let vault = Vault::of(&project);
        let has_view = match command.trial {
            Some(_) => resources.runner.has_views(),
            None => command.before.has_view,
        };

        let mut hidden = vec![state_backup::backup_folder(&project)];
        hidden.extend(has_view.then(|| vault.folder().to_owned()));
        // The log and the transcripts hold all that qa has written.
        let has_held_back = state
            .proof
            .files_that_are(Visibility::HeldBack)
            .next()
            .is_some();
        // A tool that makes a new project wants an empty folder.
        let is_in_the_way =
            has_view && command.kind == CommandKind::Work && !command.line.contains(FOLDER);
        // They also name the holdout.
        let has_holdout = state.settings.metric.holdout.is_some();
        if has_held_back || has_holdout || is_in_the_way {
            hidden.push(resources.project.root().join(FOLDER));
        }
        let view = has_view.then(|| vault.view(&self.view_name()));
        Ok(Sight { view, hidden })
    }

    /// Ends what is left of a command that an earlier applier began, and sets its changes aside.
    fn cut_off(&self, command: &Command) -> Result<ApplierOutcome> {
        let resources = &self.cx.resources;
        let stamp = self.request.stamp(&self.cx.state);
        block_in_place(|| resources.runner.end_request(stamp.key()))?;
        if !resources.run.log().exists() {
            state_backup::mend(&resources.project, &resources.run)?;
        }
        let kept_as = match (self.sight(command)?.view, &command.trial) {
            (None, None) => {
                return self.account(|accounting| {
                    accounting.cut_off(&command.before, self.request.orphaned)
                });
            }
            (Some(view), None) => Intake {
                repo: self.repo,
                view: &view,
                guard: &self.guard()?,
                stamp: &stamp,
                command,
            }
            .cut_off()?,
            (Some(view), Some(_)) => close_after_trial(&view).map(|()| None)?,
            (None, Some(_)) => None,
        };
        Ok(ApplierOutcome::cut_off(kept_as))
    }
}
