//! The NoExecute eviction machine (`pkg/controller/tainteviction`). Taints, pods and the time go in; deadlines come out.
//!
//! `plan` and `check` drive it with a pretend clock, so a forecast and a controller share these rules.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

use hashbrown::HashMap;

use crate::Text;
use crate::api::clocks::Record;
use crate::api::intern::Shared;
use crate::api::taint::{Effect, NODE_DOWN, NodeTaint, Taint};
use crate::api::time::Time;
use crate::api::toleration::{Stay, Toleration, Tolerations};
use crate::api::{Node, Pod};
use crate::state::Cluster;

/// Which controller evicts for NoExecute taints. They differ in what a change does to a running countdown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Evictor {
    /// The deadline stands, unless the pod now stays forever or must go at once.
    #[default]
    Kubernetes,
    /// Each taint has its own clock, and the deadline follows every change, in both directions.
    Taintctl,
}

impl Evictor {
    /// A controller that runs without an election has no Lease, but notes its clocks on nodes.
    pub fn running_in(cluster: &Cluster) -> Self {
        let has_clocks = || cluster.fleet.nodes().any(|node| !node.marks.clocks.is_empty());
        if cluster.objects().is_controller_leading.unwrap_or_else(has_clocks) {
            Self::Taintctl
        } else {
            Self::Kubernetes
        }
    }
}

/// The taint that ends a pod's stay, and the toleration that delays it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub taint: Taint,
    pub toleration: Option<Toleration>,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.toleration {
            None => write!(f, "does not tolerate {}", self.taint),
            Some(toleration) => write!(f, "tolerates {} only by {toleration}", self.taint),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadline {
    pub at: Time,
    pub reason: Reason,
}

/// A node's NoExecute taints, and since when it has had each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clocks {
    pub taints: Vec<(Taint, Time)>,
    /// Since when it has had `not-ready` or `unreachable` without a break.
    pub down_since: Option<Time>,
    /// Until then, those two evict nothing.
    pub down_held_until: Option<Time>,
}

impl Clocks {
    /// The clocks once the node has `taints`. Those that were there run on, and `start` dates the others.
    pub fn after<'a>(&self, taints: impl IntoIterator<Item = &'a Taint>, start: impl Fn(&Taint) -> Time) -> Self {
        let evicting = taints.into_iter().filter(|taint| taint.effect == Effect::NoExecute);
        let running: HashMap<_, _> = self.taints.iter().rev().map(|(taint, since)| (taint, *since)).collect();
        let since = |taint| running.get(taint).copied().unwrap_or_else(|| start(taint));
        let taints = Vec::from_iter(evicting.map(|taint| (taint.clone(), since(taint))));
        let down_since = taints.iter().filter(|(taint, _)| taint.is_node_down()).map(|&(_, since)| since).min();
        let down_held_until = down_since.and(self.down_held_until);
        Self { taints, down_since: down_since.map(|since| self.down_since.unwrap_or(since)), down_held_until }
    }

    pub fn since(&self, taint: &Taint) -> Option<Time> {
        self.taints.iter().find(|(known, _)| known == taint).map(|&(_, since)| since)
    }
}

#[derive(Debug)]
struct Resident {
    node: Shared<Text>,
    tolerations: Shared<Tolerations>,
    arrived: Time,
    /// Taints that it tolerated forever until then.
    timed_since: Vec<(Taint, Time)>,
    deadline: Option<Box<Deadline>>,
}

impl Resident {
    fn deadline_under(&self, clocks: &Clocks, evictor: Evictor) -> Option<Deadline> {
        let each = clocks.taints.iter().filter_map(|(taint, since)| {
            let (wait, toleration) = match self.tolerations.stay(taint) {
                Stay::ForEver => return None,
                Stay::Untolerated => (Duration::ZERO, None),
                Stay::For { seconds, toleration } => (wait_of(seconds, evictor)?, Some(toleration)),
            };
            let at = self.clock_start(taint, *since, clocks) + wait;
            Some((
                clocks.down_held_until.filter(|_| taint.is_node_down()).map_or(at, |held| held.max(at)),
                toleration,
                taint,
            ))
        });
        let untolerated =
            each.clone().filter(|(_, toleration, _)| toleration.is_none() && evictor == Evictor::Kubernetes);
        let (at, toleration, taint) = untolerated.min_by_key(|it| it.0).or_else(|| each.min_by_key(|it| it.0))?;
        Some(Deadline { at, reason: Reason { taint: taint.clone(), toleration: toleration.cloned() } })
    }

    fn clock_start(&self, taint: &Taint, since: Time, clocks: &Clocks) -> Time {
        let seconds_under = |key| match self.tolerations.stay(&Taint::valueless(key, Effect::NoExecute)) {
            Stay::For { seconds, .. } => Some(seconds),
            _ => None,
        };
        let spans_swap =
            taint.is_node_down() && matches!(NODE_DOWN.map(seconds_under), [Some(one), Some(other)] if one == other);
        let since = clocks.down_since.filter(|_| spans_swap).unwrap_or(since);
        let applies = |timed: &Taint| timed == taint || (spans_swap && timed.is_node_down());
        let timed_since = self.timed_since.iter().filter(|(timed, _)| applies(timed)).map(|&(_, since)| since);
        timed_since.fold(since.max(self.arrived), Time::max)
    }
}

/// `None` is forever.
fn wait_of(seconds: u64, evictor: Evictor) -> Option<Duration> {
    match evictor {
        Evictor::Taintctl => Some(Duration::from_secs(seconds)),
        // Kubernetes turns seconds into signed nanoseconds, lets that wrap, and takes a negative result as never.
        Evictor::Kubernetes => {
            u64::try_from(seconds.cast_signed().wrapping_mul(1_000_000_000)).ok().map(Duration::from_nanos)
        }
    }
}

#[derive(Debug)]
struct Host<K> {
    clocks: Clocks,
    pods: BTreeSet<K>,
}

impl<K> Default for Host<K> {
    fn default() -> Self {
        Self { clocks: Clocks::default(), pods: BTreeSet::new() }
    }
}

/// Tracks when each bound pod, known by a key `K`, must go. A pod stays due until it is removed.
#[derive(Debug)]
pub struct EvictionMachine<K> {
    evictor: Evictor,
    hosts: HashMap<Text, Host<K>>,
    residents: HashMap<K, Resident>,
    deadlines: BTreeSet<(Time, K)>,
    moved: BTreeSet<K>,
}

impl<K: Clone + Ord + Hash> EvictionMachine<K> {
    pub fn new(evictor: Evictor) -> Self {
        Self {
            evictor,
            hosts: HashMap::new(),
            residents: HashMap::new(),
            deadlines: BTreeSet::new(),
            moved: BTreeSet::new(),
        }
    }

    /// A machine that has been watching one node all along. A taint that does not say when it was added counts from
    /// `now`, so the real deadline can only be sooner.
    pub fn replay<'a>(evictor: Evictor, node: &Node, pods: impl IntoIterator<Item = (K, &'a Pod)>, now: Time) -> Self {
        let mut machine = Self::new(evictor);
        for (key, pod) in pods {
            let Some(node) = &pod.node else { continue };
            let arrived = if evictor == Evictor::Taintctl { pod.settled() } else { pod.arrived };
            machine.set_pod(key, node, &pod.spec.tolerations, arrived.min(now), now);
        }
        let record = Record::parse(&node.marks.clocks);
        let start = |carried: &NodeTaint| match record.vouching_for(carried) {
            Some(entry) => Some(entry.since),
            None => carried.added.filter(|_| evictor == Evictor::Kubernetes),
        };
        let mut history: Vec<_> = node.taints.iter().map(|it| (start(it).unwrap_or(now).min(now), &it.taint)).collect();
        history.sort();
        for step in history.chunk_by(|a, b| a.0 == b.0) {
            let then = step[0].0;
            let present = history.iter().filter(|(added, _)| *added <= then).map(|&(_, taint)| taint);
            machine.set_taints(node.name(), present, then);
        }
        let outage = node.taints.iter().filter(|it| it.taint.is_node_down()).find_map(|it| record.vouching_for(it));
        if let Some((entry, host)) = outage.zip(machine.hosts.get(node.name())) {
            machine.set_clocks(node.name(), Clocks { down_since: Some(entry.down_since), ..host.clocks.clone() });
        }
        machine
    }

    /// The node has these taints from `now` on.
    pub(crate) fn set_taints<'a>(&mut self, node: &str, taints: impl IntoIterator<Item = &'a Taint>, now: Time) {
        let clocks = self.hosts.entry(node.into()).or_default().clocks.after(taints, |_| now);
        self.set_clocks(node, clocks);
    }

    pub(crate) fn set_clocks(&mut self, node: &str, clocks: Clocks) {
        let host = self.hosts.entry(node.into()).or_default();
        if host.clocks != clocks {
            host.clocks = clocks;
            for key in host.pods.clone() {
                self.reconsider(&key);
            }
        }
        self.forget_if_idle(node);
    }

    /// The pod has been on `node` since `arrived`, and has these tolerations from `now` on.
    pub(crate) fn set_pod(
        &mut self,
        key: K,
        node: &Shared<Text>,
        tolerations: &Shared<Tolerations>,
        arrived: Time,
        now: Time,
    ) {
        if self.residents.get(&key).is_some_and(|known| known.node != *node) {
            self.remove_pod(&key);
        }
        let host = self.hosts.entry((**node).clone()).or_default();
        host.pods.insert(key.clone());
        let resident = self.residents.entry(key.clone()).or_insert_with(|| Resident {
            node: node.clone(),
            tolerations: tolerations.clone(),
            arrived,
            timed_since: Vec::new(),
            deadline: None,
        });
        for (taint, _) in host.clocks.taints.iter().filter(|_| resident.tolerations != *tolerations) {
            if resident.tolerations.stay(taint) == Stay::ForEver && tolerations.stay(taint) != Stay::ForEver {
                resident.timed_since.retain(|(timed, _)| timed != taint);
                resident.timed_since.push((taint.clone(), now));
            }
        }
        resident.tolerations = tolerations.clone();
        self.reconsider(&key);
    }

    pub fn remove_pod(&mut self, key: &K) {
        let Some(resident) = self.residents.remove(key) else { return };
        self.moved.remove(key);
        if let Some(deadline) = resident.deadline {
            self.deadlines.remove(&(deadline.at, key.clone()));
        }
        if let Some(host) = self.hosts.get_mut(resident.node.as_str()) {
            host.pods.remove(key);
        }
        self.forget_if_idle(&resident.node);
    }

    pub fn deadline(&self, key: &K) -> Option<&Deadline> {
        self.residents.get(key)?.deadline.as_deref()
    }

    /// Every pod that must go, and when, soonest first.
    pub(crate) fn deadlines(&self) -> impl Iterator<Item = (Time, &K)> {
        self.deadlines.iter().map(|(at, key)| (*at, key))
    }

    /// A pod whose deadline has changed since it was last returned here.
    pub(crate) fn next_moved(&mut self) -> Option<K> {
        self.moved.pop_first()
    }

    /// Whether some pod on the node tolerates the taint only for a time.
    pub(crate) fn is_timing(&self, node: &str, taint: &Taint) -> bool {
        let is_timed = |key: &K| matches!(self.residents[key].tolerations.stay(taint), Stay::For { seconds: 1.., .. });
        self.hosts.get(node).is_some_and(|host| host.pods.iter().any(is_timed))
    }

    fn reconsider(&mut self, key: &K) {
        let Some(resident) = self.residents.get_mut(key) else { return };
        let new = resident.deadline_under(&self.hosts[resident.node.as_str()].clocks, self.evictor);
        if self.evictor == Evictor::Kubernetes
            && let (Some(running), Some(new)) = (&resident.deadline, &new)
            && (new.reason.toleration.is_some() || running.reason.toleration.is_none())
        {
            return;
        }
        if resident.deadline.as_deref() != new.as_ref() {
            self.moved.insert(key.clone());
        }
        if let Some(old) = resident.deadline.take() {
            self.deadlines.remove(&(old.at, key.clone()));
        }
        if let Some(new) = new {
            self.deadlines.insert((new.at, key.clone()));
            resident.deadline = Some(Box::new(new));
        }
    }

    fn forget_if_idle(&mut self, node: &str) {
        if self.hosts.get(node).is_some_and(|host| host.pods.is_empty() && host.clocks.taints.is_empty()) {
            self.hosts.remove(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Evictor::{Kubernetes, Taintctl};
    use super::*;
    use crate::testing::{any_taint, any_tolerations, seeded, taint, tolerations};

    /// Runs steps of `SECOND taints LIST` and `SECOND pod TOLERATIONS`, and gives the deadline under each evictor.
    fn deadlines(steps: &[&str]) -> [Option<i64>; 2] {
        [Kubernetes, Taintctl].map(|evictor| {
            let mut machine = EvictionMachine::new(evictor);
            for step in steps {
                let step = step.replace("not-ready", NODE_DOWN[0]).replace("unreachable", NODE_DOWN[1]);
                let words: Vec<_> = step.split_whitespace().collect();
                let now = Time::from_seconds(words[0].parse().unwrap());
                if words[1] == "pod" {
                    machine.set_pod((), &"n".into(), &Shared::new(tolerations(&words[2..].join(" "))), now, now);
                } else {
                    machine.set_taints("n", &words[2..].iter().map(|it| taint(it)).collect::<Vec<_>>(), now);
                }
            }
            machine.deadline(&()).map(|deadline| deadline.at.millis() / 1000)
        })
    }

    #[test]
    fn both_evictors_agree_on_a_fresh_countdown() {
        assert_eq!(deadlines(&["0 pod", "5 taints a:NoExecute"]), [Some(5); 2]);
        assert_eq!(deadlines(&["0 pod", "5 taints a:NoSchedule"]), [None; 2]);
        assert_eq!(deadlines(&["0 pod a", "5 taints a:NoExecute"]), [None; 2]);
        assert_eq!(deadlines(&["0 pod a:NoExecute:9 b:NoExecute:3", "5 taints a:NoExecute b:NoExecute"]), [Some(8); 2]);
        assert_eq!(deadlines(&["0 taints a:NoExecute", "20 pod a:NoExecute:9"]), [Some(29); 2]);
        assert_eq!(deadlines(&["0 pod a", "0 taints a:NoExecute", "50 pod a:NoExecute:9"]), [Some(59); 2]);
    }

    #[test]
    fn both_evictors_cancel_and_cut_short() {
        let running = ["0 pod a:NoExecute:60", "0 taints a:NoExecute"];
        let then = |steps: &[&str]| deadlines(&[&running, steps].concat());
        assert_eq!(then(&["5 taints"]), [None; 2]);
        assert_eq!(then(&["5 pod a"]), [None; 2]);
        assert_eq!(then(&["5 taints", "7 taints a:NoExecute"]), [Some(67); 2]);
        assert_eq!(then(&["5 taints a:NoExecute b:NoExecute"]), [Some(5); 2]);
    }

    #[test]
    fn only_one_evictor_moves_a_running_deadline() {
        let pod = "0 pod a:NoExecute:60 b:NoExecute:10";
        assert_eq!(deadlines(&[pod, "0 taints a:NoExecute", "5 pod a:NoExecute:90"]), [Some(60), Some(90)]);
        assert_eq!(deadlines(&[pod, "0 taints a:NoExecute", "5 taints a:NoExecute b:NoExecute"]), [Some(60), Some(15)]);
        assert_eq!(deadlines(&[pod, "0 taints a:NoExecute b:NoExecute", "5 taints a:NoExecute"]), [Some(10), Some(60)]);
    }

    #[test]
    fn the_swap_of_node_down_taints_keeps_the_clock_for_equal_tolerations() {
        let swap = |pod| deadlines(&[pod, "0 taints not-ready:NoExecute", "40 taints unreachable:NoExecute"])[1];
        assert_eq!(swap("0 pod not-ready:NoExecute:300 unreachable:NoExecute:300"), Some(300));
        assert_eq!(swap("0 pod not-ready:NoExecute:300 unreachable:NoExecute:100"), Some(140));
    }

    #[test]
    fn huge_seconds_wrap_only_in_kubernetes() {
        assert_eq!(deadlines(&["0 pod a:NoExecute:18446744074", "0 taints a:NoExecute"]), [Some(0), Some(18446744074)]);
        assert_eq!(deadlines(&["0 pod a:NoExecute:9223372036854775807", "0 taints a:NoExecute"])[0], None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_pod_has_a_deadline_exactly_when_some_taint_ends_its_stay(
            steps in prop::collection::vec((prop::collection::vec(any_taint(), 0..3), any_tolerations()), 1..6),
            evictor in prop::sample::select(vec![Kubernetes, Taintctl]),
        ) {
            let mut machine = EvictionMachine::new(evictor);
            for (second, (taints, tolerations)) in steps.into_iter().enumerate() {
                let (now, tolerations) = (Time::from_seconds(second as i64), Shared::new(tolerations));
                machine.set_taints("n", &taints, now);
                machine.set_pod((), &"n".into(), &tolerations, now, now);
                let must_go = taints.iter().any(|it| it.effect == Effect::NoExecute && tolerations.stay(it) != Stay::ForEver);
                prop_assert_eq!(machine.deadlines().count(), usize::from(must_go));
            }
            machine.remove_pod(&());
            machine.set_taints("n", [], Time::default());
            prop_assert!(machine.hosts.is_empty() && machine.residents.is_empty() && machine.deadlines.is_empty());
        }
    }
}
