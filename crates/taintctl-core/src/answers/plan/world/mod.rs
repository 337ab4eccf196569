//! A cluster on a pretend clock: pods are deleted, stop, are recreated, placed and become ready.

mod conclusion;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::replacement::Owners;
use super::tally::Tally;
use super::waiting::Waiting;
use super::{Arrival, Assumptions, Cause, Eviction, Loss, Replacement};
use crate::api::caveats::Caveats;
use crate::api::taint::{OUT_OF_SERVICE, Taint};
use crate::api::toleration::Stay;
use crate::api::{Kind, Phase, PodSpec, Readiness, Replacing};
use crate::kube::scheduler::{Candidate, Scheduler, open_to};
use crate::kube::taint_eviction::Reason;
use crate::state::{Cluster, FamilyId, Fleet, NodeSet, PodId};

/// The Job controller takes this finalizer off by itself.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// In the order in which things that fall on the same instant happen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// The replacement of this pod is ready.
    Ready(PodId),
    Unready(PodId),
    Delete(PodId),
    Gone(PodId),
}

#[derive(Clone, Copy, Default)]
struct Progress {
    unready: bool,
    deleted: bool,
    gone: bool,
    /// Whether its replacement is ready before it goes, so that no count dips.
    seamless: bool,
    /// Whether a taint that the fleet does not show yet keeps its DaemonSet from replacing it.
    is_shut_out: bool,
    /// Its place among the evictions.
    eviction: Option<u32>,
    /// Set while its controller waits for it to go.
    awaited: Option<Replacing>,
}

#[derive(Clone, Copy)]
enum Ticket {
    Replaces(PodId),
    /// With its workload's place among the arrivals.
    Joins(u32),
    /// It was waiting before the change, and only competes for room.
    Competes,
}

/// Why a deleted pod never goes away.
pub(super) enum Lingering<'a> {
    Finalizer(&'a str),
    Unreachable,
}

/// What happened in one instant.
#[derive(Default)]
pub(super) struct Moment {
    pub(super) gone: Vec<PodId>,
    pub(super) budgets_eased: bool,
}

pub(super) struct World<'a, 'f> {
    pub(super) cluster: &'a Cluster,
    fleet: &'f Fleet,
    assumptions: Assumptions,
    pub(super) now: Duration,
    /// The nodes that the change empties.
    leaving: NodeSet,
    /// In place of each pod's own grace period.
    pub(super) grace_seconds: Option<u32>,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    progress: Vec<Progress>,
    evictions: Vec<Eviction>,
    causes: HashSet<Rc<Cause>>,
    /// For each StatefulSet that replaces in order: its pods that are not back yet, and whether each has been recreated.
    ordered: HashMap<FamilyId, BTreeMap<(u32, PodId), bool>>,
    /// For each rollout, the pods that wait for a new one to be ready before they go.
    rollouts: HashMap<FamilyId, VecDeque<PodId>>,
    arrivals: Vec<Arrival<'a>>,
    waiting: Waiting<'a, Ticket>,
    /// What `Replacement::Pending` says until the controller has made the pod.
    unmade: Rc<str>,
    pub(super) scheduler: Scheduler<'f>,
    pub(super) owners: Owners<'a, 'f>,
    pub(super) tally: Tally<'a>,
    pub(super) caveats: Caveats,
}

impl<'a: 'f, 'f> World<'a, 'f> {
    /// `fleet` is the cluster's nodes after the change.
    pub(super) fn new(cluster: &'a Cluster, fleet: &'f Fleet, leaving: NodeSet, assumptions: Assumptions) -> Self {
        let mut world = Self {
            cluster,
            fleet,
            assumptions,
            now: Duration::ZERO,
            leaving,
            grace_seconds: None,
            events: BinaryHeap::new(),
            progress: vec![Progress::default(); cluster.objects().pods.len()],
            evictions: Vec::new(),
            causes: HashSet::new(),
            ordered: HashMap::new(),
            rollouts: HashMap::new(),
            arrivals: Vec::new(),
            waiting: Waiting::new(),
            unmade: "it is not recreated until the replicas before it are ready".into(),
            scheduler: Scheduler::new(cluster, fleet),
            owners: Owners::new(cluster, fleet),
            tally: Tally::new(cluster),
            caveats: cluster.caveats(),
        };
        for (id, _) in cluster.pods().filter(|(_, pod)| pod.is_terminating()) {
            world.progress[id.index()].deleted = true;
            world.stop(id);
            if cluster[id].owner_kind() == Some(Kind::StatefulSet)
                && let Ok(later) = world.owners.respond(id, &mut Caveats::default())
            {
                world.await_departure(id, later);
            }
        }
        world
    }

    pub(super) fn mark_unready(&mut self, pod: PodId, after: Duration) {
        self.events.push(Reverse((after, Event::Unready(pod))));
    }

    /// Has the pod's deletion begin at `after`, unless it begins sooner for another cause.
    pub(super) fn delete(&mut self, pod: PodId, after: Duration, cause: Cause) {
        if self.progress[pod.index()].deleted || self.eviction_of(pod).is_some_and(|known| known.after <= after) {
            return;
        }
        let cause = self.causes.get(&cause).cloned().unwrap_or_else(|| Rc::new(cause));
        self.causes.insert(Rc::clone(&cause));
        let replacement = Replacement::Pending(Rc::clone(&self.unmade));
        let eviction = Eviction { pod, after, cause, replacement };
        match self.eviction_of(pod) {
            Some(later) => *later = eviction,
            None => {
                self.progress[pod.index()].eviction = Some(self.evictions.len() as u32);
                self.evictions.push(eviction);
            }
        }
        if after == self.now {
            self.begin_deletion(pod);
        } else {
            self.events.push(Reverse((after, Event::Delete(pod))));
        }
    }

    /// Asks for a pod that replaces none.
    pub(super) fn start(&mut self, pod: Candidate<'a>) {
        let workload = pod.subject;
        let place = self.arrivals.iter().rposition(|known| known.workload == workload).unwrap_or_else(|| {
            self.arrivals.push(Arrival { workload, placed: 0, pending: 0, why: None });
            self.arrivals.len() - 1
        });
        self.arrivals[place].pending += 1;
        self.waiting.join(pod, Ticket::Joins(place as u32));
    }

    /// Queues the pods that are already waiting for a node. Those that the change gives a chance are reported.
    pub(super) fn queue_pending(&mut self, has_new_chance: impl Fn(PodId) -> bool) {
        let cluster = self.cluster;
        for (id, pod) in cluster.pods().filter(|(_, pod)| pod.node.is_none() && pod.is_active()) {
            let waiting = Candidate::in_place_of(cluster, id, cluster.admit_copy(pod, &mut self.caveats));
            if has_new_chance(id) { self.start(waiting) } else { self.waiting.join(waiting, Ticket::Competes) }
        }
    }

    /// The pod's replacement is ready before it goes.
    pub(super) fn make_seamless(&mut self, pod: PodId) {
        self.progress[pod.index()].seamless = true;
    }

    /// Evicts a DaemonSet's pod, if it minds the taint that its node gets now.
    pub(super) fn shut_out(&mut self, pod: PodId, taint: Taint) {
        let (wait, toleration) = match self.cluster[pod].spec.tolerations.stay(&taint) {
            Stay::ForEver => return,
            Stay::Untolerated => (0, None),
            Stay::For { seconds, toleration } => (seconds, Some(toleration.clone())),
        };
        self.progress[pod.index()].is_shut_out = true;
        self.delete(
            pod,
            self.now + Duration::from_secs(wait.min(u32::MAX.into())),
            Cause::Taint(Reason { taint, toleration }),
        );
    }

    /// Replaces the pods of one workload, `at_once` at a time.
    pub(super) fn roll(&mut self, mut pods: VecDeque<PodId>, at_once: usize) {
        pods.drain(..at_once.min(pods.len())).for_each(|pod| self.delete(pod, self.now, Cause::Rollout));
        if let Some(&next) = pods.front() {
            self.rollouts.insert(self.cluster.family_id(next), pods);
        }
    }

    pub(super) fn is_gone(&self, pod: PodId) -> bool {
        self.progress[pod.index()].gone
    }

    /// When something next happens by itself.
    pub(super) fn next_event(&mut self) -> Option<Duration> {
        self.place_waiting();
        if self.events.is_empty() {
            self.waiting.stir_all();
            self.place_waiting();
        }
        self.events.peek().map(|&Reverse((at, _))| at)
    }

    /// Moves the clock to `then`, which must not be past the next event.
    pub(super) fn advance_to(&mut self, then: Duration) -> Moment {
        self.now = then;
        let mut moment = Moment::default();
        while let Some(&Reverse((_, event))) = self.events.peek().filter(|Reverse((at, _))| *at <= then) {
            self.events.pop();
            match event {
                Event::Unready(pod) => self.lose(pod),
                Event::Delete(pod) => self.begin_deletion(pod),
                Event::Gone(pod) => {
                    self.finish_deletion(pod);
                    moment.gone.push(pod);
                }
                Event::Ready(pod) => {
                    if !self.progress[pod.index()].seamless {
                        self.tally.regain(pod, then);
                    }
                    moment.budgets_eased = true;
                    if let Some(missing) = self.ordered.get_mut(&self.cluster.family_id(pod)) {
                        missing.remove(&(self.cluster[pod].ordinal(), pod));
                        self.recreate_in_order(pod);
                    }
                    if let Some(next) =
                        self.rollouts.get_mut(&self.cluster.family_id(pod)).and_then(VecDeque::pop_front)
                    {
                        self.delete(next, then, Cause::Rollout);
                    }
                }
            }
        }
        moment
    }

    fn lose(&mut self, pod: PodId) {
        let progress = &mut self.progress[pod.index()];
        if !std::mem::replace(&mut progress.unready, true) && !progress.seamless && self.cluster[pod].is_healthy() {
            self.tally.lose(pod, self.now);
        }
    }

    fn begin_deletion(&mut self, id: PodId) {
        if std::mem::replace(&mut self.progress[id.index()].deleted, true) {
            return;
        }
        let pod = &self.cluster[id];
        self.lose(id);
        if let Some(node) = self.cluster.node_of(id).filter(|_| pod.phase != Phase::Finished) {
            self.scheduler.mark_terminating(node, pod.into());
            self.waiting.stir(node, &pod.meta.namespace);
        }
        self.stop(id);
        match self.owners.respond(id, &mut self.caveats) {
            Err(loss) => self.settle(id, Replacement::None(loss)),
            Ok(_) if self.progress[id.index()].is_shut_out => self.settle(id, Replacement::None(Loss::DaemonUnwanted)),
            Ok(Replacing::AtOnce) => self.recreate(id),
            Ok(later) => {
                self.await_departure(id, later);
                self.note_if_never_recreated(id);
            }
        }
    }

    fn await_departure(&mut self, id: PodId, replacing: Replacing) {
        let cluster = self.cluster;
        self.progress[id.index()].awaited = Some(replacing);
        if replacing == Replacing::InOrder {
            // A replica that is not ready now holds up those after it, for as long as it stays.
            let unready =
                || cluster.family_of(id).pods.iter().filter(|&&pod| cluster[pod].is_active() && !cluster[pod].ready);
            let stuck = || unready().map(|&pod| ((cluster[pod].ordinal(), pod), true)).collect();
            self.ordered.entry(cluster.family_id(id)).or_insert_with(stuck).insert((cluster[id].ordinal(), id), false);
        }
    }

    fn note_if_never_recreated(&mut self, id: PodId) {
        let why = match self.lingering(id) {
            None => return,
            Some(Lingering::Finalizer(name)) => {
                format!("it stays Terminating, and is not recreated, until finalizer {name} goes")
            }
            Some(Lingering::Unreachable) => {
                let doubt = format!(
                    "these pods stay Terminating, and are not recreated, until their node is back, deleted or tainted \
                     {OUT_OF_SERVICE}"
                );
                self.caveats.add_about(doubt, &self.cluster[id].meta);
                format!("it stays Terminating, and is not recreated, until the node is tainted {OUT_OF_SERVICE}")
            }
        };
        self.settle(id, Replacement::Pending(why.into()));
    }

    pub(super) fn lingering(&self, id: PodId) -> Option<Lingering<'a>> {
        let pod = &self.cluster[id];
        if let Some(name) = pod.extras().finalizers.iter().find(|name| *name != JOB_TRACKING) {
            return Some(Lingering::Finalizer(name));
        }
        let node = &self.fleet[self.cluster.node_of(id)?];
        let is_written_off = node.readiness != Readiness::Ready && node.has_taint_key(OUT_OF_SERVICE);
        (node.is_unreachable() && !is_written_off && !self.grace_of(id).is_zero()).then_some(Lingering::Unreachable)
    }

    pub(super) fn grace_of(&self, id: PodId) -> Duration {
        let pod = &self.cluster[id];
        let seconds = self.grace_seconds.or(pod.spec.grace_seconds).unwrap_or(PodSpec::DEFAULT_GRACE_SECONDS);
        Duration::from_secs(if pod.phase == Phase::Finished { 0 } else { seconds.into() })
    }

    fn stop(&mut self, id: PodId) {
        if self.lingering(id).is_none() {
            self.events.push(Reverse((self.now + self.assumptions.stop.min(self.grace_of(id)), Event::Gone(id))));
        }
    }

    fn finish_deletion(&mut self, id: PodId) {
        let pod = &self.cluster[id];
        self.progress[id.index()].gone = true;
        if let Some(node) = self.cluster.node_of(id).filter(|_| pod.phase != Phase::Finished) {
            self.scheduler.remove(node, pod.into());
            self.waiting.stir(node, &pod.meta.namespace);
        }
        match self.progress[id.index()].awaited {
            Some(Replacing::InOrder) => self.recreate_in_order(id),
            Some(_) if pod.mirror => self.accept(id, Replacement::Returns, Duration::ZERO),
            Some(_) => self.recreate(id),
            None => {}
        }
    }

    fn recreate_in_order(&mut self, sibling: PodId) {
        let missing = self.ordered.get_mut(&self.cluster.family_id(sibling));
        let Some((&(_, first), recreated)) = missing.and_then(|missing| missing.iter_mut().next()) else { return };
        if self.progress[first.index()].gone && !std::mem::replace(recreated, true) {
            self.recreate(first);
        }
    }

    fn recreate(&mut self, id: PodId) {
        let successor = self.owners.successor(id, &mut self.caveats);
        let (pod, home) = (&self.cluster[id], self.cluster.node_of(id));
        if pod.is_terminating() && home.is_some_and(|node| self.fleet[node].is_unreachable()) {
            // It was stuck until this change.
            return self.start(successor);
        } else if pod.is_active() && !pod.ready {
            self.caveats.add_about("pods that are not ready are taken to have replacements that will be", &pod.meta);
        }
        if self.cluster.objects().is_partial {
            let may_return = open_to(self.fleet, successor.spec()).meets(&self.leaving);
            return self.accept(
                id,
                if may_return { Replacement::Returns } else { Replacement::Placed },
                self.assumptions.start,
            );
        }
        self.waiting.join(successor, Ticket::Replaces(id));
    }

    fn place_waiting(&mut self) {
        for (ticket, placement) in self.waiting.place(&mut self.scheduler, &self.leaving) {
            match ticket {
                Ticket::Replaces(pod) => {
                    let returns = placement.may_return || self.cluster.node_of(pod) == Some(placement.node);
                    self.settle(pod, if returns { Replacement::Returns } else { Replacement::Placed });
                    if !self.fleet[placement.node].is_unreachable() {
                        self.events.push(Reverse((self.now + self.assumptions.start, Event::Ready(pod))));
                    }
                }
                Ticket::Competes => {}
                Ticket::Joins(place) => {
                    self.arrivals[place as usize].placed += 1;
                    self.arrivals[place as usize].pending -= 1;
                }
            }
        }
    }

    /// For a replacement that the scheduler is not asked about.
    fn accept(&mut self, pod: PodId, replacement: Replacement, ready_in: Duration) {
        self.settle(pod, replacement);
        self.events.push(Reverse((self.now + ready_in, Event::Ready(pod))));
    }

    fn settle(&mut self, pod: PodId, replacement: Replacement) {
        if let Some(eviction) = self.eviction_of(pod) {
            eviction.replacement = replacement;
        }
    }

    fn eviction_of(&mut self, pod: PodId) -> Option<&mut Eviction> {
        self.progress[pod.index()].eviction.map(|place| &mut self.evictions[place as usize])
    }
}
