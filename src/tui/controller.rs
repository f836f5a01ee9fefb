//! A project as the dashboard's source. It follows the last run, and carries out each order as a
//! command in the background, so that closing the dashboard cuts nothing short.

use std::collections::VecDeque;
use std::mem;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::event_loop::Source;
use super::order;
use super::order::{FlagParser, Order};
use super::state::{Intent, UiState};
use crate::actors::now;
use crate::app::background::{BackgroundCommand, CommandResult};
use crate::app::queries::follow::Follower;
use crate::app::queries::providers::{DefaultModel, default_model};
use crate::app::runs::approval::PendingApproval;
use crate::app::runs::steer::Said;
use crate::app::runs::stop::StopRequest;
use crate::app::runs::{RunAction, RunCommand, Work};
use crate::app::{Command, CommandError, Project, Reply, idea};
use crate::config::Override;
use crate::events::{Effect, Status, StopWhen};
use crate::text::{headline, printable};
use crate::workspace::paths::RunDir;

/// How long the dashboard stays open.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    UntilQuit,
    UntilRunEnds,
    /// The owner has quit, and what was started here has yet to end.
    UntilCommandsEnd,
    Over,
    /// It is over, and the backlog takes its place.
    OverForBacklog,
}

/// What the process of a run that was started here had to say, beside the run's log.
pub struct RunProcessReport {
    pub warnings: String,
    pub error: Option<CommandError>,
}

/// An order that waits for its turn.
enum Queued {
    Text(String),
    /// It needs the owner's tree to itself.
    Exclusive(Command),
}

/// The dashboard's hold on a project.
pub struct TuiController<'a> {
    project: &'a Project,
    pub parse_flags: FlagParser,
    lifetime: Lifetime,
    /// Given to every run that begins here.
    overrides: Vec<Override>,
    /// Those that have changed since the last run got under way. Only these go with a resume,
    /// since the others would undo the flags that the run was given.
    new_overrides: Vec<Override>,
    follower: Option<Follower>,
    /// The command that works on a run, or is about to.
    run_command: Option<BackgroundCommand>,
    /// The other commands that have not ended, by name.
    short_commands: Vec<(&'static str, BackgroundCommand)>,
    queue: VecDeque<Queued>,
    last_ended: Option<RunProcessReport>,
}

impl<'a> TuiController<'a> {
    pub fn new(
        project: &'a Project,
        parse_flags: FlagParser,
        overrides: Vec<Override>,
        lifetime: Lifetime,
    ) -> Self {
        Self {
            project,
            parse_flags,
            lifetime,
            new_overrides: overrides.clone(),
            overrides,
            follower: None,
            run_command: None,
            short_commands: Vec::new(),
            queue: VecDeque::new(),
            last_ended: None,
        }
    }

    /// Takes over a run that is under way with the same overrides, as if it had been started here.
    pub fn adopt(&mut self, run_command: BackgroundCommand) {
        self.run_command = Some(run_command);
        self.new_overrides.clear();
    }

    pub fn first_screen(&self) -> UiState {
        let model = describe_model(self.project, &self.overrides);
        let mut ui = UiState {
            model: model.unwrap_or_else(|error| headline(&error.to_string(), 200)),
            ..UiState::default()
        };
        if let Some(command) = &self.run_command {
            ui.note(&command.warnings());
        }
        ui
    }

    pub fn is_running(&self) -> bool {
        self.run_command.is_some() || self.project.is_busy()
    }

    pub fn wants_backlog(&self) -> bool {
        self.lifetime == Lifetime::OverForBacklog
    }

    pub fn followed_run(&self) -> Option<&RunDir> {
        self.follower.as_ref().map(Follower::run)
    }

    /// Of the latest run, if it was started here and has ended.
    pub fn last_ended(&self) -> Option<&RunProcessReport> {
        self.last_ended.as_ref()
    }

    fn has_commands(&self) -> bool {
        self.run_command.is_some() || !self.short_commands.is_empty() || !self.queue.is_empty()
    }

    fn follow_last_run(&mut self, ui: &mut UiState) -> Result<()> {
        let Some(last) = self.project.last_run()? else {
            return Ok(());
        };
        if self.followed_run().is_some_and(|run| run.id() != last.id()) {
            self.follower = None;
            ui.clear_run();
        }
        let follower = self.follower.get_or_insert_with(|| Follower::new(last));
        let read = follower.read(self.project, |envelope| ui.dashboard.apply(envelope));
        ui.moment.live = follower.is_live();
        ui.moment.streaming = follower.streaming().to_vec();
        read
    }

    fn poll_short_commands(&mut self, ui: &mut UiState) -> Result<()> {
        for (name, mut command) in mem::take(&mut self.short_commands) {
            match command.poll()? {
                Some(result) => show_result(name, &command.warnings(), result, ui),
                None => self.short_commands.push((name, command)),
            }
        }
        Ok(())
    }

    fn poll_run_command(&mut self, ui: &mut UiState) -> Result<()> {
        let Some(mut command) = self.run_command.take() else {
            return Ok(());
        };
        let was_under_way = command.is_under_way();
        let result = command.poll()?;
        if command.is_under_way() && !was_under_way {
            self.new_overrides.clear();
            ui.note(&command.warnings());
        }
        let Some(result) = result else {
            self.run_command = Some(command);
            return Ok(());
        };
        if command.is_under_way() {
            self.last_ended = Some(RunProcessReport {
                warnings: command.warnings(),
                error: result.as_ref().err().cloned(),
            });
        }
        // Of a run that has ended in order, the banner says all.
        if !command.is_under_way() || result.is_err() {
            show_result("clk", &command.warnings(), result, ui);
        }
        Ok(())
    }

    fn start(&mut self, command: Command) -> Result<()> {
        let Command::Run(RunCommand {
            action,
            overrides: typed,
        }) = command
        else {
            let started = BackgroundCommand::start(self.project, &command)?;
            self.short_commands
                .push((order::name_of(&command), started));
            return Ok(());
        };
        let mut overrides = match action {
            RunAction::Resume(_) => self.new_overrides.clone(),
            RunAction::Start(_) | RunAction::Fork(_) => self.overrides.clone(),
            RunAction::StartInWorktree(_) => {
                bail!("the dashboard shows this checkout's run; add an item under /backlog")
            }
        };
        overrides.extend(typed);
        let command = Command::Run(RunCommand { action, overrides });
        self.run_command = Some(BackgroundCommand::start(self.project, &command)?);
        self.lifetime = Lifetime::UntilQuit;
        self.last_ended = None;
        Ok(())
    }

    /// Starts the first order that need not wait. Text for a running run passes those that do.
    fn start_next(&mut self, ui: &UiState) -> Result<()> {
        if self.queue.is_empty() || !self.short_commands.is_empty() {
            return Ok(());
        }
        let is_free = !self.is_running();
        let is_ready =
            |queued: &Queued| is_free || (ui.is_running() && matches!(queued, Queued::Text(_)));
        let first_ready = self.queue.iter().position(is_ready);
        let has_finished = ui.dashboard.state.status().is_some_and(Status::is_closed);
        match first_ready.and_then(|at| self.queue.remove(at)) {
            Some(Queued::Text(text)) if ui.dashboard.is_empty() || has_finished => {
                self.start(order::new_run(&text, Work::Build)?)
            }
            Some(Queued::Text(text)) => self.start(Command::Say(text)),
            Some(Queued::Exclusive(command)) => self.start(command),
            None => Ok(()),
        }
    }

    fn obey(&mut self, order: Order, ui: &mut UiState) -> Result<()> {
        match order {
            Order::Text(text) => self.queue.push_back(Queued::Text(text)),
            Order::Command(command @ (Command::Run(_) | Command::Undo)) => {
                self.queue.push_back(Queued::Exclusive(command));
            }
            Order::Command(command) => self.start(command)?,
            Order::ChooseProvider { name, model } => {
                self.choose_provider(&name, model.as_deref(), ui)?
            }
            Order::ShowIdea => match idea::saved(self.project)? {
                Some(idea) => ui.tell("idea", &idea.statement),
                None => ui.note("There is no idea yet. Type one."),
            },
            Order::ShowBacklog => self.lifetime = Lifetime::OverForBacklog,
            Order::Help => ui.tell("help", &order::help()),
            Order::Abort => self.abort(ui)?,
            Order::Stop if self.is_running() => self.stop()?,
            Order::Stop => ui.note("Nothing is running."),
            Order::Quit => {
                self.queue.clear();
                if self.run_command.is_some() && self.lifetime != Lifetime::UntilCommandsEnd {
                    self.stop()?;
                }
                self.lifetime = Lifetime::UntilCommandsEnd;
            }
            Order::Detach => self.lifetime = Lifetime::Over,
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.queue.clear();
        // This reaches a command that has no lock yet, and the other ends one that is stuck.
        if let Some(command) = &self.run_command {
            command.stop();
        }
        self.start(Command::Stop(StopRequest {
            when: StopWhen::Now,
            ray_address: None,
        }))
    }

    fn abort(&mut self, ui: &mut UiState) -> Result<()> {
        let open = ui.dashboard.state.open_requests();
        let calls = open.filter(|open| matches!(open.effect, Effect::Call(_)));
        let calls: Vec<_> = calls.map(|call| call.id.clone()).collect();
        if calls.is_empty() || !ui.is_running() {
            ui.note("No call is in flight. /stop also ends a command.");
            return Ok(());
        }
        self.start(Command::Abort(calls))
    }

    fn choose_provider(&mut self, name: &str, model: Option<&str>, ui: &mut UiState) -> Result<()> {
        let overrides = with_provider(&self.overrides, name, model);
        ui.model = describe_model(self.project, &overrides)?;
        self.overrides = overrides;
        self.new_overrides = with_provider(&self.new_overrides, name, model);
        if !ui.dashboard.is_empty() {
            ui.note(&format!(
                "{} That holds for what starts or resumes here.",
                ui.model
            ));
        }
        Ok(())
    }

    fn close_if_due(&mut self, ui: &UiState) {
        if self.has_commands() {
            return;
        }
        self.lifetime = match self.lifetime {
            Lifetime::UntilRunEnds if self.project.is_busy() || ui.moment.live => return,
            Lifetime::UntilRunEnds if ui.is_in_use() => Lifetime::UntilQuit,
            Lifetime::UntilQuit | Lifetime::OverForBacklog => return,
            Lifetime::UntilRunEnds | Lifetime::UntilCommandsEnd | Lifetime::Over => Lifetime::Over,
        };
    }
}

impl Source for TuiController<'_> {
    fn refresh(&mut self, ui: &mut UiState) -> Result<ControlFlow<()>> {
        self.poll_short_commands(ui)?;
        self.poll_run_command(ui)?;
        let advanced = self.follow_last_run(ui).and_then(|()| self.start_next(ui));
        if let Err(error) = advanced {
            ui.complain(&error);
        }
        ui.moment.now = now();
        ui.queued = self.queue.iter().map(Queued::label).collect();
        self.close_if_due(ui);
        Ok(match self.lifetime {
            Lifetime::Over | Lifetime::OverForBacklog => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    }

    fn is_busy(&self, ui: &UiState) -> bool {
        ui.moment.live || self.has_commands()
    }

    fn handle(&mut self, intent: Intent, ui: &mut UiState) -> Result<()> {
        match intent {
            Intent::Submit(typed) => match (ui.pending_approval(), order::as_answer(&typed)) {
                (Some(PendingApproval { request, .. }), Some(outcome)) => {
                    self.start(Command::Answer { request, outcome })
                }
                _ => self.obey(order::parse(&typed, self.parse_flags)?, ui),
            },
            Intent::Quit => self.obey(Order::Quit, ui),
            Intent::Detach => self.obey(Order::Detach, ui),
            Intent::Open(_) | Intent::Key(_) => Ok(()),
        }
    }

    fn log(&self) -> Option<PathBuf> {
        self.followed_run().map(RunDir::log)
    }
}

impl Queued {
    fn label(&self) -> String {
        match self {
            Self::Text(text) => headline(text, 20),
            Self::Exclusive(command) => format!("/{}", order::name_of(command)),
        }
    }
}

fn show_result(title: &str, warnings: &str, result: CommandResult, ui: &mut UiState) {
    let text = match result {
        // The banner or the log says that.
        Ok(Reply::Stopped(_) | Reply::Aborted | Reply::Answered | Reply::Said(Said::Logged)) => {
            return;
        }
        Ok(Reply::Said(Said::Waiting)) => "The team hears that first when it goes on.".to_owned(),
        Ok(Reply::Said(said @ Said::InBacklog)) => said.to_string(),
        Ok(Reply::Backlog(reply)) => reply.text,
        Ok(Reply::IdeaSaved) => "Saved. /cast plans it, and /run builds it.".to_owned(),
        Ok(Reply::Finished(finished)) => finished.refusal().unwrap_or_default(),
        Ok(Reply::Undone(undone)) => undone.to_string(),
        Ok(Reply::Verified(verification)) => verification.to_string(),
        Ok(Reply::Roster(roster)) => roster.to_string(),
        Ok(Reply::Status(status)) => status.to_string(),
        Ok(Reply::Providers(providers)) => providers.to_string(),
        Err(error) => format!("error: {error}"),
    };
    ui.tell(title, &format!("{warnings}{text}"));
}

/// The overrides, with another provider and that provider's model or none.
fn with_provider(overrides: &[Override], name: &str, model: Option<&str>) -> Vec<Override> {
    let mut overrides = overrides.to_vec();
    for (key, value) in [("default_provider", Some(name)), ("model", model)] {
        overrides.retain(|given| given.key != key);
        if let Some(value) = value {
            overrides.push(Override {
                key: key.to_owned(),
                value: value.to_owned(),
            });
        }
    }
    overrides
}

fn describe_model(project: &Project, overrides: &[Override]) -> Result<String> {
    Ok(match default_model(project, overrides)? {
        DefaultModel::DryRun => {
            "With no model chosen, a run is a dry run that commits stubs.".to_owned()
        }
        DefaultModel::Model { provider, name } => {
            format!("The model is {provider}/{}.", printable(&name))
        }
    })
}
