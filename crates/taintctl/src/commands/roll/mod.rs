//! `roll`: checks its commands and gates, forecasts, and then runs the roll.

mod events;
mod gates;
mod host;
mod in_cluster;
mod preview;
mod process;
mod questions;
mod remote;
mod rights;

use std::cell::{Cell, RefCell};

use anyhow::{Result, bail};
use events::NodeEvents;
use gates::Gates;
use host::Host;
use preview::{Preview, Refusal};
use process::{answer_of, connect, holder};
use taintctl_cluster::host::HostPods;
use taintctl_cluster::{Api, ClusterView, DryRun, execute, no_host};
use taintctl_core::answers::plan::Schedule;
use taintctl_core::answers::roll_result::{RollAnswer, summary_of};
use taintctl_core::api::prose::list;
use taintctl_core::api::roll_record::RollResult;
use taintctl_core::ops::drain::Mode;
use taintctl_core::ops::roll::{
    Fault, Goal, Needs, NodePhase, NodeStatus, Refused, Roll, RollOptions, RollStatus, Stop, ask_needs,
};
use taintctl_core::ops::{HostAnswer, HostCall};

use super::waiting::Waiting;
use crate::args::{Format, Global, RollCommand};
use crate::maintenance::{check_program, check_syntax};
use crate::render::{self, RollLog, roll_json, roll_summary};
use crate::signals::Signals;
use crate::{Outcome, input};

pub(crate) fn run(command: &RollCommand, global: &Global) -> Result<Outcome> {
    if command.status || command.pause || command.resume {
        return input::runtime()?.block_on(remote::run(command, global));
    }
    let mut options = command.args.options()?;
    if command.undo {
        options.goal = Goal::Undo;
    }
    options.steering.scheduled = command.scheduled.as_deref().map(Into::into);
    command.args.exec.iter().try_for_each(|exec| check_syntax("--exec", exec))?;
    command.args.host.commands().try_for_each(|(flag, script)| check_syntax(flag, script))?;
    for (flag, script) in command.args.steering.commands() {
        check_syntax(flag, script).and_then(|()| check_program(flag, script))?;
    }
    input::runtime()?.block_on(async {
        let api = connect(command, global).await?;
        let namespace = global.namespace.as_deref().unwrap_or(api.default_namespace());
        let gates =
            if command.undo { Gates::default() } else { Gates::new(&api, &command.args.steering, namespace).await? };
        let (identity, host) = (holder(), &command.args.host);
        let pods = HostPods {
            api: api.clone(),
            namespace: host.host_namespace.as_str().into(),
            image: host.image.clone(),
            process: Roll::process_of(&identity),
            limit: options.exec_timeout,
        };
        let view = ClusterView::new(&api);
        let mut session = Session { api, view, pods, identity, command, options, gates, signals: Cell::default() };
        if command.undo { session.report(session.roll().await?) } else { session.forecast_and_roll().await }
    })
}

struct Session<'a> {
    api: Api,
    view: ClusterView,
    pods: HostPods,
    identity: String,
    command: &'a RollCommand,
    options: RollOptions,
    gates: Gates<'a>,
    /// Once they have been caught. One that comes before the roll then stops it.
    signals: Cell<Option<Signals>>,
}

/// The last status of a run, or why it has none.
type Ending = Result<Box<RollStatus>, Refused>;

impl Session<'_> {
    async fn forecast_and_roll(&mut self) -> Result<Outcome> {
        let own_pod = in_cluster::own_pod(&self.view).await?;
        let job_created = own_pod.as_ref().and_then(|own| own.job_created);
        (self.options.own_pod, self.options.steering.window_began) = (own_pod, job_created);
        if let Some(refusal) = self.objection().await? {
            return self.refuse(refusal).await;
        }
        if self.command.dry_run == DryRun::None && !self.options.steering.questions.is_empty() {
            match self.ask_needs().await? {
                Some(Ok(needs)) => self.options.steering.needs = Some(needs),
                Some(Err(refusal @ Refused::UnknownNode(_))) => bail!(refusal),
                Some(Err(Refused::Api(failure))) if failure.is_transient() => bail!(failure),
                Some(Err(refusal)) => return self.refuse(Refusal::new("the roll cannot begin", refusal)).await,
                None => {
                    return self.end_without_run(
                        RollResult::Interrupted,
                        "it was interrupted, and nothing was changed".into(),
                        None,
                    );
                }
            }
        }
        match preview::run(&self.api, &self.view, self.command, &self.options).await? {
            Preview::Shown(outcome) => Ok(outcome),
            Preview::Passed(steps) => {
                self.options.forecast = steps.into_iter().map(|step| (step.node.clone(), step)).collect();
                self.report(self.roll().await?)
            }
            Preview::Refused(refusal) => self.refuse(*refusal).await,
        }
    }

    /// What refuses the roll before any node is asked.
    async fn objection(&self) -> Result<Option<Refusal>> {
        if self.command.scheduled.is_some()
            && let Some(advice) = in_cluster::earlier_failure(&self.api, &self.options.selection).await?
        {
            return Ok(Some(Refusal::new("the last run has failed", advice)));
        }
        if !self.command.args.host.needs_pods() || self.command.dry_run == DryRun::Client {
            return Ok(None);
        }
        if let missing @ [_, ..] = &rights::denied(&self.api, self.pods.rights()).await[..] {
            return Ok(Some(Refusal::new("the roll lacks rights", list(missing))));
        }
        if self.command.dry_run == DryRun::Server {
            for node in self.view.read().await?.nodes.iter().filter(|node| self.options.selection.includes(node)) {
                if let Err(error) = self.pods.check_admission(node.name()).await {
                    return Ok(Some(Refusal::new("the roll cannot begin", error)));
                }
            }
        }
        Ok(None)
    }

    /// A refusal must not leave behind what a killed run has set, so that is still seen to.
    async fn refuse(&mut self, Refusal { lead, why, may_wind_down, schedule }: Refusal) -> Result<Outcome> {
        let steering = &mut self.options.steering;
        let may_have_leftovers = steering.commands.after.is_some() || steering.scheduled.is_some();
        if may_wind_down && may_have_leftovers && self.command.dry_run == DryRun::None {
            steering.only_winds_down = true;
            let ending = self.roll().await?;
            if !ending.as_ref().is_ok_and(|status| status.nodes.is_empty()) {
                render::error(format_args!("{lead}, and no further node was started{why}"));
                return self.report(ending);
            }
        }
        self.end_without_run(RollResult::Refused, format!("{lead}, and nothing was changed{why}"), schedule.as_ref())
    }

    fn end_without_run(&self, result: RollResult, message: String, schedule: Option<&Schedule>) -> Result<Outcome> {
        render::error(&message);
        self.conclude(&RollAnswer::without_run(result, message, &self.options.selection, schedule))
    }

    /// `None` if it is interrupted.
    async fn ask_needs(&self) -> Result<Option<Needs>> {
        let ask = async |call| match call {
            HostCall::AskNeed { question, node } => {
                let show = |text: &str| render::note(text);
                questions::ask((&self.command.args, &self.pods), question, &node, show).await.map(HostAnswer::Exited)
            }
            other => no_host(other).await,
        };
        render::note(format_args!(
            "Running {} for each node that is still to do.",
            list(&self.options.steering.questions)
        ));
        let mut signals = Signals::new()?;
        let needs = tokio::select! {
            needs = answer_of(&self.api, ask_needs(self.options.clone()), ask) => Some(needs),
            _ = signals.next() => None,
        };
        self.signals.set(Some(signals));
        if !matches!(needs, Some(Ok(_))) {
            self.sweep(&[]).await;
        }
        Ok(needs)
    }

    /// Deletes the host pods that this run, or an earlier one, has left on these nodes.
    async fn sweep(&self, nodes: &[NodeStatus]) {
        if !self.command.args.host.needs_pods() && !self.command.undo {
            return;
        }
        let names = nodes.iter().map(|node| node.name.clone()).collect();
        match self.pods.sweep(&names).await {
            Err(error) if self.command.args.host.needs_pods() => {
                render::note(format_args!("Some pods may be left: {error}"))
            }
            _ => {}
        }
    }

    async fn roll(&self) -> Result<Ending> {
        let log = RefCell::new(RollLog::new(&self.options));
        let aside = log.borrow().aside();
        let host = Host::new(&self.pods, &self.view, self.command, &self.options);
        let roll = Roll::new(self.options.clone(), Mode::Live, &self.identity).summarized_by(summary_of);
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
        let signals = self.signals.take().map_or_else(Signals::new, Ok)?;
        let interrupt = signals.first(host.maintenance.last_words(aside.clone()));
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
        if let Ok(status) = &ending {
            self.sweep(&status.nodes).await;
        }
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
                let has_begun = matches!(refusal, Refused::TakenOver(_) | Refused::Lease(_) | Refused::Api(_));
                let result = if has_begun { RollResult::Failed } else { RollResult::Refused };
                let outcome = self.end_without_run(result, refusal.to_string(), None)?;
                return Ok(if matches!(refusal, Refused::Lease(_) | Refused::Api(_)) {
                    self.unfinished()
                } else {
                    outcome
                });
            }
        };
        let now = self.api.now();
        for text in roll_summary(&status, now) {
            match self.command.output {
                Format::Text => render::line(text)?,
                Format::Json => render::note(text),
            }
        }
        let outcome = self.conclude(&RollAnswer::of_run(&status, now))?;
        Ok(if matches!(status.stop, Some(Stop::Api(_))) { self.unfinished() } else { outcome })
    }

    fn conclude(&self, answer: &RollAnswer) -> Result<Outcome> {
        if self.command.output == Format::Json {
            render::to_stdout(|out| roll_json::result(out, answer))?;
        }
        self.command.scheduled.iter().for_each(|_| in_cluster::leave_result(answer));
        Ok(match answer.result {
            RollResult::Done => Outcome::Fine,
            RollResult::Interrupted => self.unfinished(),
            _ => Outcome::Trouble,
        })
    }

    /// For a run that another could carry on at once.
    fn unfinished(&self) -> Outcome {
        if self.command.scheduled.is_some() { Outcome::Unfinished } else { Outcome::Trouble }
    }
}
