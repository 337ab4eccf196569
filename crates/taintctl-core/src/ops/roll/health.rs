//! Whether the finished nodes are well, and whether what ran before the roll runs again.

use std::collections::BTreeMap;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use hashbrown::{HashMap, HashSet};

use super::decision::Progress;
use super::look::{Look, UNDER_WAY};
use super::min_available::time_to_start;
use super::obstacles::{Ailment, Hold, Shortfall};
use super::options::Goal;
use super::workloads::{ReplicasBefore, is_steady, key_of, owner_of, steady_replicas};
use crate::Text;
use crate::api::Readiness;
use crate::api::roll_marks::{RollMark, Setting};
use crate::api::time::Time;
use crate::kube::scheduler::is_pinned;
use crate::ops::drain::{Mode, Treatment};
use crate::ops::keys::PodKey;
use crate::ops::pace::TIME_TO_PULL;
use crate::state::{Cluster, FamilyId, NodeId, PodId};

/// A kubelet can refuse a pod or two by a race with the scheduler.
const MOST_REFUSALS: usize = 2;
/// A StatefulSet deletes a pod that has failed, and makes it again.
const TIME_TO_RECREATE: Duration = Duration::from_secs(10);
/// The scheduler's backoff for a pod that has waited is up to 10 s.
const TIME_TO_BIND: Duration = Duration::from_secs(15);
/// How long the workloads must stay whole, since a container that crashes as it starts can be ready for a moment.
const TIME_TO_CRASH: Duration = Duration::from_secs(2);

/// The worst of its ailments counts for a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// A pod is starting whose drain is still under way.
    Arriving,
    /// The node still counts as unavailable.
    Starting,
    /// No node or command starts meanwhile.
    Late,
    /// The node has failed.
    Unhealthy,
}

#[derive(Clone)]
pub(super) struct Finding {
    pub(super) severity: Severity,
    pub(super) ailment: Ailment,
    pub(super) owner: Option<Text>,
    pub(super) workload: Option<(Text, u32)>,
}

pub(super) enum Recovery {
    Whole,
    /// `None` while the workloads only have to stay as they are.
    Pending(Option<Shortfall>),
    Overdue(Shortfall),
}

/// An ailment as one look shows it.
#[derive(Clone)]
struct Symptom {
    ailment: Ailment,
    owner: Option<Text>,
    /// How long it may last without anything being wrong.
    usual: Duration,
    /// The workload's `minReadySeconds`, which does not count against the limit.
    min_ready: Duration,
    is_arriving: bool,
    /// When the oldest of the pods that ail came to the node.
    arrived: Time,
    seen: Time,
}

/// A finished node's index, and the workload or owner that ails there. That is empty for the node itself.
type Subject = (usize, Text);

#[derive(Default)]
pub(super) struct HealthCheck {
    pub(super) before: ReplicasBefore,
    /// With when each was first seen.
    symptoms: BTreeMap<Subject, (Symptom, Time)>,
    /// The workloads whose pods have waited for a node, and are back.
    returned: HashSet<Subject>,
    refused: HashMap<usize, HashSet<PodKey>>,
    /// The finished nodes on which a replica has been available.
    pub(super) nodes_with_replicas: FixedBitSet,
    short_since: Option<Time>,
    whole_since: Option<Time>,
}

/// One look at all the finished nodes.
struct Round<'a> {
    cluster: &'a Cluster,
    look: &'a Look<'a>,
    now: Time,
    is_short: HashMap<FamilyId, bool>,
    symptoms: BTreeMap<Subject, Symptom>,
}

impl Round<'_> {
    fn symptom(&self, ailment: Ailment, usual: Duration) -> Symptom {
        Symptom {
            ailment,
            owner: None,
            usual,
            min_ready: Duration::ZERO,
            is_arriving: false,
            arrived: Time::default(),
            seen: self.now,
        }
    }

    /// Its symptom has lasted no longer than `lasted`.
    fn symptom_of_pod(&self, id: PodId, lasted: Duration) -> Symptom {
        let (cluster, pod) = (self.cluster, &self.cluster[id]);
        // Every pod has the time to pull. The rest takes a look at all its workload's pods, and matters only after that.
        let is_early = lasted + TIME_TO_RECREATE < TIME_TO_PULL;
        let usual = if is_early { TIME_TO_PULL } else { time_to_start(cluster, id, &self.look.assumptions) };
        let symptom = self.symptom(Ailment::PodUnavailable(PodKey::of(pod)), usual);
        Symptom { owner: owner_of(pod), min_ready: cluster.min_ready_of(id), arrived: pod.arrived, ..symptom }
    }

    /// Whether the pod that the symptom was about is on the node, and well now.
    fn has_recovered(&self, index: usize, symptom: &Symptom) -> bool {
        let (Ailment::PodUnavailable(key), Some(node)) = (&symptom.ailment, self.look.ids[index]) else { return false };
        let cluster = self.cluster;
        cluster.pods_on(node).iter().any(|&pod| is_steady(cluster, pod, self.now) && PodKey::of(&cluster[pod]) == *key)
    }

    /// The pods that wait for room take whichever node is back first, so one may be left to wait for another node.
    fn may_wait_for_other_node(&self, family: FamilyId, home: NodeId) -> bool {
        let (cluster, look) = (self.cluster, self.look);
        let is_awaited = |(_, node): (usize, NodeId)| {
            cluster.fleet[node].marks.roll.as_ref().is_some_and(|mark| !mark.moved.pinned.is_empty())
        };
        let lacks_room = |&pod: &PodId| {
            let is_unbound = cluster.has_pod(pod) && cluster[pod].is_active() && cluster[pod].node.is_none();
            is_unbound && !is_pinned(cluster, pod, home, cluster.fleet.cordoned())
        };
        look.options.allows_pending
            && look.present(UNDER_WAY).any(is_awaited)
            && cluster[family].pods.iter().any(lacks_room)
    }

    /// A workload that is as well as before the roll blames no node, whatever some pod of it does.
    fn is_short(&mut self, before: &ReplicasBefore, family: FamilyId) -> bool {
        let (cluster, now) = (self.cluster, self.now);
        *self
            .is_short
            .entry(family)
            .or_insert_with(|| steady_replicas(cluster, family, now) < before.of(cluster, family))
    }
}

impl HealthCheck {
    /// The finished nodes that are not well, by their indexes.
    pub(super) fn examine(&mut self, cluster: &Cluster, look: &Look<'_>) -> BTreeMap<usize, Finding> {
        let now = look.assumptions.now;
        let mut round = Round { cluster, look, now, is_short: HashMap::new(), symptoms: BTreeMap::new() };
        let no_mark = RollMark::default();
        for (index, node) in look.present(&[Progress::Finished]) {
            let mark = cluster.fleet[node].marks.roll.as_deref().unwrap_or(&no_mark);
            if look.options.goal == Goal::Retire {
                examine_retired(&mut round, index, node);
                continue;
            } else if cluster.fleet[node].readiness != Readiness::Ready {
                round.symptoms.insert((index, Text::default()), round.symptom(Ailment::NotReady, Duration::ZERO));
            }
            self.examine_pods(&mut round, (index, node), mark);
            self.examine_pinned(&mut round, (index, node), mark);
        }
        self.keep_symptoms_of_vanished_pods(&mut round);

        let earlier = std::mem::take(&mut self.symptoms);
        let mut findings: BTreeMap<usize, Finding> = BTreeMap::new();
        for (subject, symptom) in std::mem::take(&mut round.symptoms) {
            let since = match earlier.get(&subject) {
                // Pods that arrive and start well, one after another, are not one ailment.
                Some((old, since)) if round.has_recovered(subject.0, old) => {
                    symptom.arrived.clamp(*since, now.max(*since))
                }
                Some(&(_, since)) => since,
                None => now,
            };
            let severity = symptom.severity(now.since(since), look.options.return_timeout);
            if findings.get(&subject.0).is_none_or(|worst| worst.severity < severity) {
                let Symptom { ailment, owner, .. } = symptom.clone();
                findings
                    .insert(subject.0, Finding { severity, ailment, owner, workload: self.before.entry(&subject.1) });
            }
            self.symptoms.insert(subject, (symptom, since));
        }
        if !findings.is_empty() || !look.is_idle() {
            self.whole_since = None;
        }
        findings
    }

    fn examine_pods(&mut self, round: &mut Round<'_>, (index, node): (usize, NodeId), mark: &RollMark) {
        let (cluster, look, now) = (round.cluster, round.look, round.now);
        let finished = mark.at.unwrap_or(mark.began);
        for &id in cluster.pods_on(node) {
            let pod = &cluster[id];
            // A reboot restarts every agent.
            let is_agent_up = || pod.own_node().is_some() && cluster.is_available(id, now);
            if cluster.is_settled(id) || is_steady(cluster, id, now) || is_agent_up() {
                if !self.nodes_with_replicas.contains(index) && pod.is_replica() {
                    self.nodes_with_replicas.grow_and_insert(index);
                }
                continue;
            }
            let is_agent = pod.own_node().is_some();
            let refusal = pod.extras().refusal.clone().filter(|_| pod.arrived >= finished);
            if !pod.is_active() && refusal.is_none() {
                continue;
            }
            let family = cluster.family_id(id);

            if let Some(reason) = refusal.filter(|_| self.before.of(cluster, family) > 0) {
                let refused = self.refused.entry(index).or_default();
                refused.insert(PodKey::of(pod));
                if refused.len() > MOST_REFUSALS {
                    let ailment = Ailment::RefusesPods { pod: PodKey::of(pod), reason };
                    round.symptoms.insert(
                        (index, Text::default()),
                        Symptom { ailment, ..round.symptom_of_pod(id, Duration::ZERO) },
                    );
                }
                continue;
            }
            let subject = match owner_of(pod) {
                Some(owner) if is_agent && mark.awaited.contains(&owner) => (index, owner),
                _ if pod.is_active() && pod.is_replica() && round.is_short(&self.before, family) => {
                    (index, key_of(cluster, family))
                }
                _ => continue,
            };
            let age = now.since(pod.arrived.max(finished));
            let lasted = self.symptoms.get(&subject).map_or(age, |&(_, since)| age.max(now.since(since)));
            let symptom = round.symptom_of_pod(id, lasted);
            // A pod that has run on the node for long did start there. Only the last look asks for everything.
            let is_new = age < symptom.usual + look.options.return_timeout;
            if is_new || self.symptoms.contains_key(&subject) || !look.state.may_start {
                let is_arriving =
                    !is_agent && pod.arrived > look.state.ready_by && !mark.moved.pinned.contains(&subject.1);
                let known = round.symptoms.entry(subject).or_insert(Symptom { is_arriving, ..symptom });
                known.is_arriving &= is_arriving;
                known.arrived = known.arrived.min(pod.arrived);
            }
        }
    }

    /// A pod that has waited for the node may not exist yet, or may be kept off by the taint that outlasts a cordon.
    fn examine_pinned(&mut self, round: &mut Round<'_>, (index, node): (usize, NodeId), mark: &RollMark) {
        let (cluster, now) = (round.cluster, round.now);
        for subject in mark.moved.pinned.iter().map(|workload| (index, workload.clone())) {
            if self.returned.contains(&subject) || round.symptoms.contains_key(&subject) {
                continue;
            }
            let is_here = |family| {
                cluster
                    .pods_on(node)
                    .iter()
                    .any(|&pod| cluster.family_id(pod) == family && is_steady(cluster, pod, now))
            };
            match round.look.workloads.find(cluster, &subject.1) {
                Some(family) if round.may_wait_for_other_node(family, node) => {}
                Some(family) if round.is_short(&self.before, family) && !is_here(family) => {
                    let ailment = Ailment::PinnedPodMissing(cluster.name_of(family).to_string());
                    round.symptoms.insert(subject, round.symptom(ailment, TIME_TO_PULL));
                }
                _ => _ = self.returned.insert(subject),
            }
        }
    }

    /// Pods that fail and are made again, one after another, are one ailment.
    fn keep_symptoms_of_vanished_pods(&self, round: &mut Round<'_>) {
        let cluster = round.cluster;
        for (subject, (symptom, _)) in &self.symptoms {
            let Ailment::PodUnavailable(pod) = &symptom.ailment else { continue };
            let Some(node) = round.look.ids[subject.0].filter(|_| !round.symptoms.contains_key(subject)) else {
                continue;
            };
            let is_there =
                cluster.pods_on(node).iter().any(|&id| cluster[id].is_active() && PodKey::of(&cluster[id]) == *pod);
            if !is_there
                && round.now.since(symptom.seen) < TIME_TO_RECREATE
                && round
                    .look
                    .workloads
                    .find(cluster, &subject.1)
                    .is_some_and(|family| round.is_short(&self.before, family))
            {
                round.symptoms.insert(subject.clone(), symptom.clone());
            }
        }
    }

    /// For a moment when no node is under way, and every finished one is well.
    pub(super) fn recovery(&mut self, cluster: &Cluster, look: &Look<'_>) -> Recovery {
        let now = look.assumptions.now;
        // Replicas may be waiting for a node that an earlier run has left cordoned.
        if look.present(&[Progress::Waiting]).any(|(_, node)| cluster.fleet[node].is_set_by_roll(Setting::Cordon)) {
            return Recovery::Whole;
        }
        let shortfall = |key: &Text| {
            let family = look.workloads.find(cluster, key)?;
            let (available, before) = (steady_replicas(cluster, family, now), self.before.of(cluster, family));
            let min_ready = cluster[family].head.map_or(Duration::ZERO, |head| cluster[head].min_ready());
            let shortfall = || Shortfall { workload: cluster.name_of(family).to_string(), available, before };
            (available < before).then(|| (shortfall(), min_ready))
        };
        let Some((shortfall, min_ready)) = self.before.keys().find_map(shortfall) else {
            let must_last = look.state.mode == Mode::Live && self.before.keys().next().is_some();
            if must_last && now.since(*self.whole_since.get_or_insert(now)) < TIME_TO_CRASH {
                return Recovery::Pending(None);
            }
            self.short_since = None;
            return Recovery::Whole;
        };
        self.whole_since = None;
        match now.since(*self.short_since.get_or_insert(now)) < look.options.return_timeout + min_ready {
            true => Recovery::Pending(Some(shortfall)),
            false => Recovery::Overdue(shortfall),
        }
    }

    /// For a node that is just back, and lacks a pod that has waited for it. A drain's new pods could take its room.
    pub(super) fn pinned_pod_due(&self, look: &Look<'_>) -> Option<Hold> {
        self.symptoms.iter().find_map(|(&(index, _), (Symptom { ailment, .. }, since))| {
            let is_due =
                matches!(ailment, Ailment::PinnedPodMissing(_)) && look.assumptions.now.since(*since) < TIME_TO_BIND;
            is_due.then(|| Hold::Unsettled { node: look.name(index), ailment: ailment.clone() })
        })
    }

    /// A moved pod that the scheduler is about to bind, perhaps to a finished node.
    pub(super) fn unbound_pod(&self, cluster: &Cluster, look: &Look<'_>) -> Option<PodKey> {
        let is_pinned = |family| {
            let key = key_of(cluster, family);
            look.marks(cluster).any(|mark| mark.moved.pinned.contains(&key))
        };
        let (_, pod) = cluster.unbound_pods().find(|&(id, pod)| {
            let family = cluster.family_id(id);
            look.assumptions.now.since(pod.arrived) < TIME_TO_RECREATE
                && self.before.of(cluster, family) > 0
                && !is_pinned(family)
        })?;
        Some(PodKey::of(pod))
    }
}

fn examine_retired(round: &mut Round<'_>, index: usize, node: NodeId) {
    let (cluster, drains) = (round.cluster, round.look.options.for_drains());
    let must_go = |&pod: &PodId| {
        let stays = matches!(drains.treat(&cluster[pod], true, round.now), Treatment::Leave | Treatment::LeaveDaemon);
        cluster[pod].is_active() && !stays && !drains.ignore_returning
    };
    if !cluster.fleet[node].unschedulable || cluster.pods_on(node).iter().any(must_go) {
        round.symptoms.insert((index, Text::default()), round.symptom(Ailment::BackInUse, Duration::ZERO));
    }
}

impl Symptom {
    fn severity(&self, lasted: Duration, limit: Duration) -> Severity {
        match self.ailment {
            Ailment::RefusesPods { .. } | Ailment::BackInUse => Severity::Unhealthy,
            _ if lasted >= limit + self.min_ready => Severity::Unhealthy,
            _ if lasted >= self.usual + self.min_ready => Severity::Late,
            _ if self.is_arriving => Severity::Arriving,
            _ => Severity::Starting,
        }
    }
}
