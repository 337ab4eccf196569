//! `roll`: checks its commands and gates, forecasts, and then runs the roll.

mod events;
mod gates;
mod host;
mod preview;
mod process;
mod remote;
mod rights;

use std::cell::RefCell;

use anyhow::{Result, bail};
use events::NodeEvents;
use gates::Gates;
use host::Host;
use preview::{Preview, Refusal};
use process::{answer_of, connect, holder};
use taintctl_cluster::{Api, ClusterView, DryRun, Error, execute, no_host};
use taintctl_core::answers::roll_result::{RollAnswer, summary_of};
use taintctl_core::api::roll_record::RollResult;
use taintctl_core::ops::drain::Mode;
use taintctl_core::ops::roll::{Fault, Goal, NodePhase, Refused, Roll, RollOptions, RollStatus, ask_needs};
use taintctl_core::ops::{HostAnswer, HostCall};

use super::waiting::Waiting;
use crate::args::{Format, Global, RollCommand};
use crate::maintenance::{self, check_program, check_syntax};
use crate::render::{self, RollLog, roll_json, roll_summary};
use crate::{Outcome, input, signals};

pub(crate) fn run(command: &RollCommand, global: &Global) -> Result<Outcome> {
    if command.status || command.pause || command.resume {
        return input::runtime()?.block_on(remote::run(command, global));
    }
    let mut options = command.args.options()?;
    if command.undo {
        options.goal = Goal::Undo;
    }
    command.args.exec.iter().try_for_each(|exec| check_syntax("--exec", exec))?;
    for (flag, script) in command.args.steering.commands() {
        check_syntax(flag, script).and_then(|()| check_program(flag, script))?;
    }
    input::runtime()?.block_on(async {
        let api = connect(command, global).await?;
        let namespace = global.namespace.as_deref().unwrap_or(api.default_namespace());
        let gates =
            if command.undo { Gates::default() } else { Gates::new(&api, &command.args.steering, namespace).await? };
        let mut session = Session { view: ClusterView::new(&api), api, command, options, gates };
        if command.undo { session.report(session.roll().await?) } else { session.forecast_and_roll().await }
    })
}

struct Session<'a> {
    api: Api,
    view: ClusterView,
    command: &'a RollCommand,
    options: RollOptions,
    gates: Gates<'a>,
}

/// The last status of a run, or why it has none.
type Ending = Result<Box<RollStatus>, Refused>;

impl Session<'_> {
    async fn forecast_and_roll(&mut self) -> Result<Outcome> {
        self.ask_needs().await?;
        match preview::run(&self.api, &self.view, self.command, &self.options).await? {
            Preview::Shown(outcome) => Ok(outcome),
            Preview::Passed(steps) => {
                self.options.forecast = steps.into_iter().map(|step| (step.node.clone(), step)).collect();
                self.report(self.roll().await?)
            }
            Preview::Refused(refusal) => self.refuse(*refusal).await,
        }
    }

    /// A refusal must not leave behind what the `--before` of a killed run has set, so the hooks that are owed still run.
    async fn refuse(&mut self, Refusal { lead, why, may_run_hooks, schedule }: Refusal) -> Result<Outcome> {
        if may_run_hooks && self.options.steering.commands.after.is_some() {
            self.options.steering.only_runs_owed_hooks = true;
            let ending = self.roll().await?;
            if !ending.as_ref().is_ok_and(|status| status.nodes.is_empty()) {
                render::error(format_args!("{lead}, and no further node was started{why}"));
                return self.report(ending);
            }
        }
        let message = format!("{lead}, and nothing was changed{why}");
        render::error(&message);
        self.print_json(&RollAnswer::without_run(
            RollResult::Refused,
            message,
            &self.options.selection,
            schedule.as_ref(),
        ))
    }

    async fn ask_needs(&mut self) -> Result<()> {
        let Some(script) = self.command.args.steering.only_if.as_ref().filter(|_| self.command.dry_run == DryRun::None)
        else {
            return Ok(());
        };
        let ask = async |call| match call {
            HostCall::AskNeed { node } => {
                let name = node.clone();
                let show = move |text: &str| render::note(format_args!("{name} | {text}"));
                let exit = maintenance::ask(script, &node, self.options.exec_timeout, show).await;
                exit.map(HostAnswer::Exited).map_err(|error| Error::Config(format!("--only-if cannot be run: {error}")))
            }
            other => no_host(other).await,
        };
        render::note("Asking --only-if about each node that is still to do.");
        self.options.steering.needs = Some(answer_of(&self.api, ask_needs(self.options.clone()), ask).await?);
        Ok(())
    }

    async fn roll(&self) -> Result<Ending> {
        let (identity, log) = (holder(), RefCell::new(RollLog::new(&self.options)));
        let aside = log.borrow().aside();
        let host = Host::new(&self.api, &self.view, self.command, &self.options, &Roll::process_of(&identity));
        let roll = Roll::new(self.options.clone(), Mode::Live, &identity).summarized_by(summary_of);
        let (waiting, events) = (Waiting::default(), NodeEvents::start(&self.api));
        let show = |roll: &Roll, reports: Vec<_>| {
            reports.iter().for_each(|report| events.record(report));
            log.borrow_mut().show(roll, reports, self.api.now());
            waiting.set(roll.draining_nodes());
        };
        let answer = async |call| match call {
            HostCall::AskGate { gate, node } => {
                self.gates.ask(gate, &node, self.options.exec_timeout, &aside).await.map(HostAnswer::Gate)
            }
            other => host.answer(other, aside.clone()).await,
        };
        let interrupt = signals::first(host.maintenance.last_words(aside.clone()))?;
        let last_words = host.maintenance.last_words(aside.clone());
        tokio::select! {
            _ = execute(&self.api, roll, show, answer, interrupt) => {}
            never = waiting.explain(&self.view, aside.clone()) => match never {},
        }
        // A roll that has lost its Lease does not wait for its commands.
        last_words();
        events.flush().await;
        let has_begun = log.borrow().has_begun();
        let ending = log.into_inner().finish();
        let may_be_unrecorded = |phase: &NodePhase| matches!(phase, NodePhase::Failed(Fault::Api(_)));
        match &ending {
            Ok(status) if status.nodes_in(may_be_unrecorded).next().is_none() => {
                host.maintenance.forget(status.is_success())
            }
            Err(_) if !has_begun => host.maintenance.forget(false),
            _ => {}
        }
        Ok(ending)
    }

    /// It fails if the user has named no real node.
    fn report(&self, ending: Ending) -> Result<Outcome> {
        let status = match ending {
            Ok(status) => status,
            Err(refusal @ Refused::UnknownNode(_)) => bail!(refusal),
            Err(refusal) => {
                render::error(&refusal);
                let has_begun = matches!(refusal, Refused::TakenOver(_) | Refused::Lease(_) | Refused::Api(_));
                let result = if has_begun { RollResult::Failed } else { RollResult::Refused };
                return self.print_json(&RollAnswer::without_run(
                    result,
                    refusal.to_string(),
                    &self.options.selection,
                    None,
                ));
            }
        };
        let now = self.api.now();
        for text in roll_summary(&status, now) {
            match self.command.output {
                Format::Text => render::line(text)?,
                Format::Json => render::note(text),
            }
        }
        self.print_json(&RollAnswer::of_run(&status, now))
    }

    fn print_json(&self, answer: &RollAnswer) -> Result<Outcome> {
        if self.command.output == Format::Json {
            render::to_stdout(|out| roll_json::result(out, answer))?;
        }
        Ok(Outcome::trouble_if(answer.result != RollResult::Done))
    }
}
