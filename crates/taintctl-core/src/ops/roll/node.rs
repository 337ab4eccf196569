//! One node's turn in a roll. Each stage that a rerun must know of is written to the node before it begins.

use std::rc::Rc;
use std::time::Duration;

use super::comeback::{Ending, await_earlier_proof, bring_back, uncordon_once_usable};
use super::command::{await_earlier_command, record_start, run_command};
use super::node_writer::Written;
use super::options::Goal;
use super::patch::Wanted;
use super::reasons::{Fault, Skip, Stop};
use super::report::RollReport;
use super::returning::troubles;
use super::status::NodePhase;
use super::turn::{NodeRoll, Setback};
use super::workloads::owner_of;
use crate::Text;
use crate::api::roll_marks::{RollMark, RollStage};
use crate::api::time::Time;
use crate::api::{Node, Pod};
use crate::ops::drain::{DrainError, Mode, NodeDrain};
use crate::ops::failure::Failure;
use crate::ops::request::Query;
use crate::ops::runtime::Permit;
use crate::ops::watch::Watch;

/// Without `--timeout`. It is as long as Kubernetes waits before it detaches a volume by force.
const TIME_TO_DETACH: Duration = Duration::from_secs(6 * 60);
/// How long what was seen of the node, or of the cluster, is good enough to begin a command on.
const LOOK_LASTS: Duration = Duration::from_secs(3);
/// How often a node is drained in one turn, and how often its command is about to begin, before it is given up.
const MOST_TRIES: usize = 5;

impl NodeRoll<'_> {
    /// Takes the node through its maintenance. `chosen` keeps other nodes from draining until this one is cordoned.
    pub(super) async fn run(&self, chosen: Permit) {
        self.conclude(self.maintain(chosen).await).await;
    }

    async fn maintain(&self, chosen: Permit) -> Result<(), Setback> {
        let chosen = if self.cx.options.steering.has_prelude() {
            drop(chosen);
            Box::pin(self.prelude()).await?;
            self.cx.cordoning.permit()
        } else {
            self.note_start();
            chosen
        };
        Box::pin(self.check_need()).await?;
        let staying_claims = self.survey().await?;
        self.record_cordon().await?;
        self.cx.report(RollReport::Started(self.writer.name()));
        let node = self.cordon(chosen).await?;
        Box::pin(self.await_jobs()).await?;
        self.leave_balancers().await?;
        for _ in 0..MOST_TRIES {
            let drain = self.drain(&node).await?;
            let drained_at = self.now();
            self.await_detachment(staying_claims).await?;
            self.note_empty();
            if self.cx.options.goal == Goal::Retire {
                return self.release(NodePhase::Done).await;
            }
            let ending = match Box::pin(self.prepare_command(drain, drained_at)).await? {
                Prepared::HasNewPods => continue,
                Prepared::ShowsProof => Ending::unseen(),
                Prepared::MayBegin => run_command(self).await?,
            };
            return Box::pin(bring_back(self, ending)).await;
        }
        Err(Skip::KeepsFilling.into())
    }

    /// Carries on with a node that an earlier run has left out of service.
    pub(super) async fn resume(&self) {
        let outcome = match self.writer.mark().stage {
            RollStage::Started => Box::pin(self.resume_command()).await,
            _ => uncordon_once_usable(self, self.now() + self.cx.options.return_timeout).await,
        };
        self.conclude(outcome).await;
    }

    async fn resume_command(&self) -> Result<(), Setback> {
        self.cx.report(RollReport::Resumed(self.writer.name()));
        let ending = await_earlier_command(self).await?;
        if await_earlier_proof(self).await {
            return bring_back(self, ending).await;
        }
        let node = self.writer.read().await?.ok_or(Setback::Gone)?;
        // Somebody else may have put it back into service.
        self.is_in_maintenance.set(node.unschedulable);
        Err(Setback::Repeat)
    }

    /// For a node that an earlier run has left draining, and that has to start anew.
    pub(super) async fn put_back(&self) {
        self.conclude(Err(Setback::Halt)).await;
    }

    pub(super) async fn end_soak(&self) -> Result<(), Failure> {
        let wanted = Wanted { mark: Some(RollMark { is_soaking: false, ..self.writer.mark() }), ..Wanted::default() };
        self.writer.write(|_| Some(wanted.clone())).await.map(drop)
    }

    /// For the node that the roll runs on. It stays in service, and the run ends.
    pub(super) async fn hand_over(&self) {
        let mark = Some(RollMark { has_handed_over: true, ..self.writer.mark() });
        let wanted = Wanted { mark, is_steered: true, ..Wanted::default() };
        match self.writer.write(|_| Some(wanted.clone())).await {
            Ok(_) => self.cx.stop(Stop::Handover(self.writer.name())),
            Err(failure) => self.cx.stop(Stop::Api(failure)),
        }
    }

    /// For a node that has not started in this run.
    pub(super) async fn skip(&self, why: Skip) {
        self.conclude(Err(why.into())).await;
    }

    /// Notes which agents must be back: one that is not ready now is not waited for later. Returns the number of claims
    /// of the pods that stay, whose volumes stay attached.
    async fn survey(&self) -> Result<usize, Setback> {
        self.set_phase(NodePhase::Cordoning);
        let watch = Watch::<Pod>::start(&self.cx.client, Query::pods_on(&self.writer.name()));
        watch.fresh().await?;
        let pods = watch.store();
        let active = || pods.objects().filter(|pod| pod.is_active());
        let is_agent = |pod: &Pod| pod.own_node().is_some();

        let awaited = &mut self.writer.mark.borrow_mut().awaited;
        awaited.extend(active().filter(|pod| is_agent(pod) && pod.ready).filter_map(owner_of));
        awaited.sort();
        awaited.dedup();
        let staying = active().filter(|pod| is_agent(pod) || !self.cx.drains.options.concerns(pod));
        Ok(staying.map(|pod| pod.extras().claims.len()).sum())
    }

    async fn cordon(&self, _chosen: Permit) -> Result<Box<Node>, Setback> {
        // A node whose command an earlier run has begun keeps that stage, and what its proof is measured against.
        let stage = if self.is_in_maintenance.get() { RollStage::Started } else { RollStage::Draining };
        let wanted = |node: &Node| {
            let mut mark = RollMark { stage, times: self.times(), ..self.writer.mark() };
            if stage == RollStage::Draining {
                mark.troubles = troubles(node).map(Text::from).collect();
            }
            Some(Wanted { mark: Some(mark), set: self.cx.options.settings_while_out(), ..Wanted::default() })
        };
        match self.writer.write(wanted).await? {
            Written::Done(node) => Ok(node),
            Written::Declined | Written::Gone => Err(Setback::Gone),
        }
    }

    /// Also waits until every node that was chosen with this one is cordoned.
    async fn leave_balancers(&self) -> Result<(), Setback> {
        let (runtime, time) = (self.cx.runtime(), self.cx.options.leave_balancers);
        self.set_phase(time.map_or(NodePhase::Cordoning, |_| NodePhase::LeavingBalancers));
        let end = self.now() + time.unwrap_or_default();
        self.unless_called_off(runtime.until(|| runtime.has_reached(end) && self.cx.cordoning.is_idle())).await
    }

    async fn drain(&self, node: &Node) -> Result<Rc<NodeDrain>, Setback> {
        self.set_phase(NodePhase::Draining(Vec::new()));
        let drain = Rc::new(NodeDrain::new(&self.cx.drains, node, &self.route.borrow()));
        self.cx.draining.borrow_mut().insert(self.id, Rc::clone(&drain));
        let drained = Box::pin(drain.run(&|| self.cx.is_halted())).await;
        self.cx.draining.borrow_mut().remove(&self.id);

        match &drained.errors[..] {
            _ if self.cx.nodes.store().get(node.name()).is_none() => Err(Setback::Gone),
            [] => Ok(drain),
            _ if self.cx.is_halted() => Err(Setback::Halt),
            [DrainError::Stalled(_)] => Err(Setback::PutBack(Box::new(Skip::Drain(drained.errors)))),
            // The pods of the next node would fare no better.
            [DrainError::Idle(..)] if drained.has_unready_replacements => {
                Err(Fault::Replacements(drained.errors).into())
            }
            _ => Err(Skip::Drain(drained.errors).into()),
        }
    }

    /// A machine that stops first keeps its disks from their new pods for minutes.
    async fn await_detachment(&self, staying_claims: usize) -> Result<(), Setback> {
        self.set_phase(NodePhase::Detaching);
        let attached = |node: Option<&Node>| node.map(|it| it.marks.volumes_attached.to_vec()).unwrap_or_default();
        // A forecast does not know which pod has which volume.
        let is_detached =
            |node: Option<&Node>| attached(node).len() <= staying_claims || self.cx.mode == Mode::Forecast;
        let detached = self.writer.wait_for(|node| is_detached(node).then_some(()));
        let limit = self.cx.options.drain.timeout.unwrap_or(TIME_TO_DETACH);
        if self.unless_called_off(self.cx.runtime().timeout(limit, detached)).await?.transpose()?.is_some() {
            return Ok(());
        }
        let node = self.writer.read().await?;
        if is_detached(node.as_ref()) { Ok(()) } else { Err(Skip::Volumes(attached(node.as_ref())).into()) }
    }

    fn note_empty(&self) {
        self.cx.status.borrow_mut().nodes[self.id.0].emptied = Some(self.now());
        self.cx.report(RollReport::Emptied(self.writer.name()));
    }

    /// Checks everything again that the command rests on. The caller must begin it without another wait.
    async fn prepare_command(&self, drain: Rc<NodeDrain>, mut listed_at: Time) -> Result<Prepared, Setback> {
        let is_old = |time| self.cx.mode == Mode::Live && self.now().since(time) > LOOK_LASTS;
        let mut may_wait = true;
        for _ in 0..MOST_TRIES {
            if is_old(listed_at) {
                self.unless_called_off(drain.look_again()).await??;
                listed_at = self.now();
            }
            self.unless_called_off(self.await_clearance(NodePhase::AwaitingClearance(None))).await??;
            let cleared_at = self.now();
            if self.unless_called_off(drain.has_new_pods()).await?? {
                return Ok(Prepared::HasNewPods);
            } else if is_old(listed_at) && std::mem::take(&mut may_wait) {
                continue;
            }
            self.check_window()?;
            if !record_start(self, &drain.containers()).await? {
                return Ok(Prepared::ShowsProof);
            } else if self.cx.is_halted() {
                return Err(Setback::Halt);
            } else if self.cx.client.may_write() && !is_old(cleared_at) {
                return Ok(Prepared::MayBegin);
            }
            self.unless_called_off(self.cx.runtime().until(|| self.cx.client.may_write())).await?;
        }
        Err(Failure::no_answer_within(LOOK_LASTS).into())
    }
}

enum Prepared {
    MayBegin,
    HasNewPods,
    /// It needs no command any more.
    ShowsProof,
}
