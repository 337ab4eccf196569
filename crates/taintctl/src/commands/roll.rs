use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use taintctl_cluster::{Api, ClusterView, DryRun, Error, execute, no_host};
use taintctl_core::answers::plan::{Assumptions, HazardReason};
use taintctl_core::api::prose::{count, list};
use taintctl_core::ops::drain::Mode;
use taintctl_core::ops::roll::{Chooser, Decision, Fault, Goal, NodePhase, Roll, RollOptions, RollState};
use taintctl_core::ops::{HostAnswer, HostCall};
use taintctl_core::state::Cluster;

use super::forecast::forecast_roll;
use super::rights;
use super::verb::next_move;
use super::waiting::Waiting;
use crate::args::{Global, RollCommand};
use crate::maintenance::{Maintenance, check_syntax};
use crate::render::{self, Page, RollLog, text};
use crate::{Outcome, input, signals};

pub(crate) fn run(command: &RollCommand, global: &Global) -> Result<Outcome> {
    let mut options = command.args.options(&command.args.targets()?)?;
    if command.undo {
        options.goal = Goal::Undo;
    }
    command.args.exec.as_deref().map(check_syntax).transpose()?;
    input::runtime()?.block_on(async {
        let mut api = Api::new(&global.connection.options()).await?;
        api.field_manager = command.field_manager.clone();
        let session = Session { view: ClusterView::new(&api), api, command, options };
        if command.undo {
            // Its first answer sets the clock, and an absent server is told of at once.
            session.api.check_reachable().await?;
            return session.roll(Duration::ZERO).await;
        }
        match session.preview().await? {
            Ok(forecast) => session.roll(forecast).await,
            Err(outcome) => Ok(outcome),
        }
    })
}

struct Session<'a> {
    api: Api,
    view: ClusterView,
    command: &'a RollCommand,
    options: RollOptions,
}

impl Session<'_> {
    /// On another thread, as a large cluster takes seconds, in which the Lease must be renewed.
    async fn choose(&self, chooser: Arc<Mutex<Chooser>>, state: Box<RollState>) -> Result<Decision, Error> {
        let objects = self.view.read().await?;
        let (now, relies_on_others) = (self.api.now(), self.command.relies_on_others);
        let choice = tokio::task::spawn_blocking(move || {
            let cluster = Cluster::new(objects);
            let assumptions = Assumptions { relies_on_others, ..Assumptions::about(&cluster, now) };
            chooser.lock().expect("no holder panics").choose(cluster, &state, assumptions)
        });
        Ok(choice.await.expect("choosing does not panic"))
    }

    /// Prints the plan. Gives the time that it forecasts, or the outcome if the roll is not to begin.
    async fn preview(&self) -> Result<Result<Duration, Outcome>> {
        let mut cluster = Cluster::new(self.view.read().await?);
        let usual = Assumptions::about(&cluster, self.api.now());
        let assumptions = Assumptions { relies_on_others: self.command.relies_on_others, ..usual };
        let forecast = forecast_roll(&mut cluster, &self.options, assumptions)?;
        Page::print_to_stderr(|page| text::brief_roll(page, &forecast));
        let plan = &forecast.plan;
        let skipped = plan.schedule.as_ref().map_or(0, |schedule| schedule.skipped.len());
        if (self.command.safe || self.options.drain.no_downtime) && !plan.verdict.is_safe() {
            let flag = if self.command.safe { "--safe" } else { "--no-downtime" };
            let why = if skipped > 0 {
                format!("{} cannot be done", count(skipped, "node"))
            } else {
                plan.verdict.hazards_in_short()
            };
            render::error(format_args!("{flag} refuses, and nothing was changed: {why}"));
            return Ok(Err(Outcome::Trouble));
        }
        let unknown = Vec::from_iter(
            plan.verdict.hazards.iter().filter(|it| it.reason == HazardReason::Unknown).map(|it| &it.message),
        );
        if !unknown.is_empty() {
            render::error(format_args!("the roll cannot be judged, and nothing was changed: {}", list(unknown)));
            return Ok(Err(Outcome::Trouble));
        }
        if let Some(hazard) = plan.stranded_by_roll() {
            render::error(format_args!(
                "the roll would harm {}, and nothing was changed: {}",
                hazard.subject, hazard.message
            ));
            return Ok(Err(Outcome::Trouble));
        }
        if self.command.dry_run != DryRun::None {
            return Ok(Err(Outcome::trouble_if(skipped > 0)));
        }
        let missing = rights::missing(&self.api, plan, &self.options).await;
        if !missing.is_empty() {
            render::error(format_args!("the roll lacks rights, and nothing was changed: {}", list(missing)));
            return Ok(Err(Outcome::Trouble));
        }
        if plan.verdict.needs_a_look()
            && let Err(refusal) = self.command.confirm.ask()
        {
            render::error(refusal);
            return Ok(Err(Outcome::Trouble));
        }
        Ok(Ok(plan.total))
    }

    async fn roll(&self, forecast: Duration) -> Result<Outcome> {
        let log = RefCell::new(RollLog::new(&self.options, forecast));
        let chooser = Arc::new(Mutex::new(Chooser::new(self.options.clone())));
        let identity = holder();
        let script = self.command.args.exec.as_deref().unwrap_or_default();
        let maintenance = Maintenance::new(script, self.options.exec_timeout, &Roll::process_of(&identity));
        let answer = async |call| match call {
            HostCall::Choose(state) => {
                Ok(HostAnswer::Chosen(Box::new(self.choose(Arc::clone(&chooser), state).await?)))
            }
            HostCall::NextMove(question) => {
                next_move(&self.api, &self.view, question, self.command.relies_on_others).await
            }
            HostCall::RunCommand { node } => {
                let (aside, name) = (log.borrow().aside(), node.clone());
                let exit = maintenance.run(&node, move |text: &str| aside(&format!("{name} | {text}"))).await;
                exit.map(HostAnswer::Exited)
                    .map_err(|error| Error::Config(format!("its command cannot be run: {error}")))
            }
            HostCall::FindCommand { process, node } => Ok(HostAnswer::Found(maintenance.find(process, &node))),
            other => no_host(other).await,
        };
        let roll = Roll::new(self.options.clone(), Mode::Live, &identity);
        let (waiting, aside) = (Waiting::default(), log.borrow().aside());
        let show = |roll: &Roll, reports| {
            log.borrow_mut().show(roll, reports);
            waiting.set(roll.draining_nodes());
        };
        let interrupt = signals::first(maintenance.last_words(aside.clone()))?;
        let last_words = maintenance.last_words(aside.clone());
        tokio::select! {
            _ = execute(&self.api, roll, show, answer, interrupt) => {}
            never = waiting.explain(&self.view, aside) => match never {},
        }
        // A roll that has lost its Lease does not wait for its commands.
        last_words();
        let log = log.into_inner();
        let may_be_unrecorded = |phase: &NodePhase| matches!(phase, NodePhase::Failed(Fault::Api(_)));
        match log.last_status() {
            Some(status) if status.nodes_in(may_be_unrecorded).next().is_none() => {
                maintenance.forget(status.is_success())
            }
            None if !log.has_begun() => maintenance.forget(false),
            _ => {}
        }
        log.finish().map(Outcome::trouble_if)
    }
}

/// Who and where this process is, for whoever finds its Lease.
fn holder() -> String {
    let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
    let user = variable("USER").unwrap_or_else(|| "taintctl".to_owned());
    let host = variable("HOSTNAME").map(|host| format!("@{host}")).unwrap_or_default();
    format!("{user}{host} (process {}, {:08x})", std::process::id(), RandomState::new().hash_one(()) as u32)
}
