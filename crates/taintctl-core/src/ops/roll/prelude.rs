//! From the choice of a node until its cordon: the gates, `--before`, and a last look for a pause.

use super::gates::pass_gates;
use super::hooks::{forgive, owe, run_before};
use super::reasons::{Fault, Stop};
use super::status::NodePhase;
use super::turn::{NodeRoll, Setback};
use crate::api::roll_record::Hook;
use crate::ops::runtime::or;

impl NodeRoll<'_> {
    /// These take time, so the chooser is asked again at the end. The gates come first, as a hook may well close one.
    pub(super) async fn prelude(&self) -> Result<(), Setback> {
        loop {
            // A gate may be closed until this very node is back.
            if !self.is_in_maintenance.get() {
                self.await_gates().await?;
            }
            self.note_start();
            self.before_hook().await?;
            let has_waited = self.unless_deferred(self.await_clearance(NodePhase::AwaitingStart(None))).await??;
            let steering = &self.cx.options.steering;
            if !has_waited || steering.gates.is_empty() || steering.commands.before.is_some() {
                return Ok(());
            }
        }
    }

    async fn await_gates(&self) -> Result<(), Setback> {
        let (cx, name) = (self.cx, self.writer.name());
        self.past_gates.take();
        self.set_phase(NodePhase::AwaitingGates(None));
        let opened = pass_gates(cx, &name, |closed| self.set_phase(NodePhase::AwaitingGates(Some(closed.clone()))));
        let too_late = cx.runtime().wait_for(|| {
            cx.next_would_outlast_window().then(|| cx.stop(Stop::Window))?;
            Some(false)
        });
        self.unless_deferred(or(too_late, opened)).await?.then_some(()).ok_or(Setback::Defer)
    }

    pub(super) fn note_start(&self) {
        self.past_gates.replace(Some(self.cx.past_gates.permit()));
        let status = &mut self.cx.status.borrow_mut().nodes[self.id.0];
        (status.started, status.emptied) = (Some(self.now()), None);
    }

    async fn before_hook(&self) -> Result<(), Setback> {
        let (cx, name) = (self.cx, self.writer.name());
        if cx.options.steering.commands.before.is_none() {
            return Ok(());
        }
        self.set_phase(NodePhase::RunningBefore);
        owe(cx, &name, Some(Hook::Before));
        self.unless_deferred(cx.record()).await.inspect_err(|_| forgive(cx, &name))?;
        run_before(cx, &name).await.map_err(|failure| Fault::Before(failure).into())
    }

    /// The renewal is a write to the Lease, so a pause is either seen here, or sees that the node has started.
    pub(super) async fn record_cordon(&self) -> Result<(), Setback> {
        let (cx, name) = (self.cx, self.writer.name());
        owe(cx, &name, None);
        let outcome = self.unless_deferred(cx.record()).await;
        if outcome.is_err() && cx.options.steering.commands.before.is_none() {
            forgive(cx, &name);
        }
        outcome
    }

    /// For the time before the cordon. That no further node fits into the window does not hold this one back.
    async fn unless_deferred<T>(&self, wait: impl Future<Output = T>) -> Result<T, Setback> {
        let cx = self.cx;
        let deferred = cx.runtime().wait_for(|| {
            let is_stopped = cx.status.borrow().stop.as_ref().is_some_and(|stop| *stop != Stop::Window);
            (is_stopped || cx.is_paused() || self.check_window().is_err()).then_some(Err(Setback::Defer))
        });
        let gone = cx.nodes.seen(|nodes| self.writer.seen_in(nodes)?.is_none().then_some(Err(Setback::Gone)));
        or(or(deferred, gone), async { Ok(wait.await) }).await
    }
}
