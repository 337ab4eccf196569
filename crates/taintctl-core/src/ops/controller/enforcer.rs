//! Decides which pod to evict when, from a view of the cluster that can start, lag and break. When in doubt, it is late.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::attempts::Attempts;
use crate::Text;
use crate::api::clocks::{CLOCKS, Entry, Record};
use crate::api::intern::Shared;
use crate::api::taint::{Effect, NodeTaint, Taint};
use crate::api::time::Time;
use crate::api::toleration::Tolerations;
use crate::api::{Node, Pod, Uid};
use crate::kube::taint_eviction::{Clocks, Deadline, EvictionMachine, Evictor};
use crate::ops::failure::Refusal;
use crate::ops::node_patch::{NodeChange, NodePatch};
use crate::policy::Resident;

/// After an outage of the control plane, nodes need this long to report that they are well.
const TIME_TO_REPORT: Duration = Duration::from_secs(60);
/// A `timeAdded` this close to when its taint appeared is true, and need not be written again.
const FRESH_STAMP: Duration = Duration::from_secs(2);
/// The `Date` of an answer is rounded down to this.
const DATE_PRECISION: Duration = Duration::from_secs(1);
/// Two readings of one clock can differ by this much.
const CLOCK_NOISE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// If false, it evicts and stamps nothing.
    pub enforces: bool,
    /// Go through the eviction API until it has refused a pod for this long.
    pub budget_patience: Option<Duration>,
    /// The least time between two evictions.
    pub spacing: Duration,
    /// How far the time that it is given may be behind the API server's.
    pub clock_lag: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Nodes,
    Pods,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodName {
    pub namespace: Shared<Text>,
    pub name: Box<str>,
    pub uid: Uid,
}

impl PodName {
    fn of(pod: &Pod, uid: &Uid) -> Self {
        Self { namespace: pod.meta.namespace.clone(), name: pod.meta.name.clone(), uid: uid.clone() }
    }
}

#[derive(Clone, Debug)]
pub struct Eviction {
    pub pod: PodName,
    pub node: Shared<Text>,
    /// Those that the decision rests on.
    pub tolerations: Shared<Tolerations>,
    pub deadline: Deadline,
    pub asks_budgets: bool,
    /// How many tries have failed before this one.
    pub failures: u32,
}

/// Something that people should be told.
#[derive(Debug, PartialEq, Eq)]
pub enum Notice {
    /// A countdown has started, or has moved.
    Countdown(PodName, Deadline),
    Cancelled(PodName),
    /// Another controller is evicting this pod for a taint.
    Rival(PodName),
}

struct Host {
    node: Node,
    clocks: Clocks,
    /// The taints whose clocks have been written down once. If that is undone, it is not done again.
    written: Vec<Taint>,
}

struct Tenant {
    name: PodName,
    node: Shared<Text>,
    tolerations: Shared<Tolerations>,
    tolerations_changed: Option<Time>,
    announced: Option<Time>,
    /// Neither finished nor a mirror.
    is_resident: bool,
}

pub struct Enforcer {
    settings: Settings,
    machine: EvictionMachine<Uid>,
    hosts: BTreeMap<Box<str>, Host>,
    tenants: HashMap<Uid, Tenant>,
    attempts: Attempts,
    stale: Vec<View>,
    /// Whether dead nodes are owed their time to report, once the view is fresh.
    is_after_outage: bool,
    has_listed_pods: bool,
    /// With those that are terminating, and so are no tenants.
    marked_by_rival: HashSet<Uid>,
    /// Nodes whose record may need writing.
    unsaved: BTreeSet<Box<str>>,
    notices: VecDeque<Notice>,
}

impl Enforcer {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            machine: EvictionMachine::new(Evictor::Taintctl),
            hosts: BTreeMap::new(),
            tenants: HashMap::new(),
            attempts: Attempts::new(settings.spacing, settings.budget_patience),
            stale: vec![View::Nodes, View::Pods],
            is_after_outage: true,
            has_listed_pods: false,
            marked_by_rival: HashSet::new(),
            unsaved: BTreeSet::new(),
            notices: VecDeque::new(),
        }
    }

    pub fn is_fresh(&self) -> bool {
        self.stale.is_empty()
    }

    /// Nothing is evicted until this view has been listed again.
    pub fn lost(&mut self, view: View) {
        self.expired(view);
        self.is_after_outage = true;
    }

    /// The same, but the server has answered all along, so nodes have been able to report.
    pub fn expired(&mut self, view: View) {
        self.stale.extend((!self.stale.contains(&view)).then_some(view));
    }

    fn regained(&mut self, view: View, now: Time) {
        self.stale.retain(|stale| *stale != view);
        if self.is_fresh() && std::mem::take(&mut self.is_after_outage) {
            for (name, host) in self.hosts.iter_mut().filter(|(_, host)| host.clocks.down_since.is_some()) {
                host.clocks.down_held_until = Some(now + TIME_TO_REPORT);
                self.machine.set_clocks(name, host.clocks.clone());
            }
        }
    }

    /// The server's clock reads `server` or later. If that is later than was thought, the next leader would find the
    /// stored clocks too early, so they are written again. No write may be on its way.
    pub fn compare_clocks(&mut self, server: Time, now: Time) {
        if server > now + self.settings.clock_lag + CLOCK_NOISE {
            self.settings.clock_lag = server.since(now) + DATE_PRECISION;
            for (name, host) in self.hosts.iter_mut().filter(|(_, host)| !host.written.is_empty()) {
                host.written.clear();
                self.unsaved.insert(name.clone());
            }
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.hosts.values().map(|host| &host.node)
    }

    pub fn residents(&self) -> impl Iterator<Item = Resident<'_>> {
        let tenants = self.tenants.values().filter(|tenant| tenant.is_resident);
        tenants.map(|Tenant { name, node, .. }| Resident { namespace: &name.namespace, name: &name.name, node })
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.hosts.get(name).map(|host| &host.node)
    }

    /// Anything may have happened since the nodes were last seen, so only an unchanged `timeAdded` keeps a clock going.
    pub fn nodes_listed(&mut self, nodes: Vec<Node>, now: Time) {
        let mut before = std::mem::take(&mut self.hosts);
        for node in nodes {
            let (known, record) = (before.remove(&node.meta.name), Record::parse(&node.marks.clocks));
            let down_held_until = known.as_ref().and_then(|host| host.clocks.down_held_until);
            let (mut clocks, mut written) = (Clocks { down_held_until, ..Clocks::default() }, Vec::new());
            for carried in node.taints.iter().filter(|it| it.taint.effect == Effect::NoExecute) {
                let entry = record.vouching_for(carried);
                let remembered = known.as_ref().filter(|_| entry.is_some()).map(|host| &host.clocks);
                let since = remembered.and_then(|it| it.since(&carried.taint)).or(entry.map(|it| it.since));
                let Some(since) = since else { continue };
                // A taint that is there has begun, whatever a leader with a fast clock has stored.
                clocks.taints.push((carried.taint.clone(), since.min(now)));
                written.push(carried.taint.clone());
                if carried.taint.is_node_down() {
                    clocks.down_since = entry.map(|it| it.down_since.min(now)).max(clocks.down_since);
                }
            }
            self.hosts.insert(node.meta.name.clone(), Host { node: node.clone(), clocks, written });
            self.node_changed(node, now);
        }
        before.keys().for_each(|gone| self.machine.set_clocks(gone, Clocks::default()));
        self.regained(View::Nodes, now);
    }

    /// A taint that is seen to appear starts now, whatever its `timeAdded` says.
    pub fn node_changed(&mut self, node: Node, now: Time) {
        let name = node.meta.name.clone();
        let (clocks, mut written) =
            self.hosts.remove(&name).map(|host| (host.clocks, host.written)).unwrap_or_default();
        let clocks = clocks.after(node.taints(), |_| now);
        written.retain(|taint| clocks.since(taint).is_some());
        if !(clocks.taints.is_empty() && node.marks.clocks.is_empty()) {
            self.unsaved.insert(name.clone());
        }
        self.machine.set_clocks(&name, clocks.clone());
        self.hosts.insert(name, Host { node, clocks, written });
    }

    /// Kubernetes' pod garbage collector sees to the pods of a deleted node.
    pub fn node_removed(&mut self, name: &str) {
        self.hosts.remove(name);
        self.machine.set_clocks(name, Clocks::default());
    }

    pub fn pods_listed(&mut self, pods: Vec<Pod>, now: Time) {
        let present: HashSet<_> = pods.iter().filter_map(|pod| pod.uid.as_ref()).collect();
        let gone: Vec<_> = self.tenants.keys().filter(|uid| !present.contains(uid)).cloned().collect();
        gone.iter().for_each(|uid| self.untrack(uid));
        self.marked_by_rival.retain(|uid| present.contains(uid));
        for pod in &pods {
            self.look_for_rival(pod);
            let Some(uid) = &pod.uid else { continue };
            if self.tenants.get(uid).is_some_and(|known| known.tolerations_changed != pod.extras().tolerations_changed)
            {
                self.machine.remove_pod(uid);
            }
            self.track(pod, pod.settled().min(now), now);
        }
        self.tenants.shrink_to_fit();
        self.has_listed_pods = true;
        self.regained(View::Pods, now);
    }

    pub fn pod_changed(&mut self, pod: &Pod, now: Time) {
        self.look_for_rival(pod);
        self.track(pod, now, now);
    }

    /// A mark in the first list may be from before the other evictor was turned off.
    fn look_for_rival(&mut self, pod: &Pod) {
        let Some(uid) = pod.uid.as_ref().filter(|_| pod.is_marked_by_other_evictor) else { return };
        if self.marked_by_rival.insert(uid.clone()) && self.has_listed_pods && self.settings.enforces {
            self.notices.push_back(Notice::Rival(PodName::of(pod, uid)));
        }
    }

    fn track(&mut self, pod: &Pod, arrived: Time, now: Time) {
        let Some(uid) = &pod.uid else { return };
        let Some(node) = pod.node.as_ref().filter(|_| !pod.is_terminating()) else { return self.untrack(uid) };
        let tenant = self.tenants.entry(uid.clone()).or_insert_with(|| Tenant {
            name: PodName::of(pod, uid),
            node: node.clone(),
            tolerations: pod.spec.tolerations.clone(),
            tolerations_changed: None,
            announced: None,
            is_resident: false,
        });
        (tenant.tolerations, tenant.tolerations_changed) =
            (pod.spec.tolerations.clone(), pod.extras().tolerations_changed);
        tenant.is_resident = pod.is_active() && !pod.mirror;
        self.machine.set_pod(uid.clone(), node, &pod.spec.tolerations, arrived, now);
        if self.machine.deadline(uid).is_some() {
            self.unsaved.insert(node.as_str().into());
        }
    }

    pub fn pod_removed(&mut self, uid: &Uid) {
        self.marked_by_rival.remove(uid);
        self.untrack(uid);
    }

    fn untrack(&mut self, uid: &Uid) {
        self.tenants.remove(uid);
        self.attempts.forget(uid);
        self.machine.remove_pod(uid);
    }

    /// To be asked again just before each request.
    pub fn is_due(&self, uid: &Uid, now: Time) -> bool {
        self.is_fresh() && self.machine.deadline(uid).is_some_and(|deadline| deadline.at <= now)
    }

    /// The caller owes `evicted` or `postpone` for it.
    pub fn next_eviction(&mut self, now: Time) -> Option<Eviction> {
        if !self.settings.enforces || !self.is_fresh() || self.attempts.slot() > now {
            return None;
        }
        let due = self.machine.deadlines().take_while(|&(at, _)| at <= now).map(|(_, uid)| uid);
        let uid = self.attempts.choose(due, now)?;
        let (tenant, deadline) = (self.tenants.get(uid)?, self.machine.deadline(uid)?.clone());
        Some(Eviction {
            pod: tenant.name.clone(),
            node: tenant.node.clone(),
            tolerations: tenant.tolerations.clone(),
            asks_budgets: self.attempts.asks_budgets(uid, deadline.at, now),
            failures: self.attempts.begin(uid, now),
            deadline,
        })
    }

    pub fn evicted(&mut self, uid: &Uid) {
        self.untrack(uid);
    }

    /// The eviction API has said no. The caller still owes `postpone`.
    pub fn refused(&mut self, uid: &Uid, refusal: &Refusal, now: Time) {
        self.attempts.refused(uid, refusal, now);
    }

    /// It is tried again, ever more slowly, for as long as it is due.
    pub fn postpone(&mut self, uid: &Uid, now: Time) {
        self.attempts.postpone(uid, self.machine.deadline(uid).map(|deadline| deadline.at), now);
    }

    /// When `next_eviction` may next have something without being told anything.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let mut wake = None;
        for (at, uid) in self.machine.deadlines().filter(|_| self.settings.enforces && self.is_fresh()) {
            wake = wake.into_iter().chain(self.attempts.ready_at(uid, at)).min();
            if wake.is_some_and(|wake| wake <= now.max(at)) {
                break;
            }
        }
        wake.map(|wake| wake.max(self.attempts.slot()))
    }

    /// How many pods have a countdown running, and how many are due.
    pub fn backlog(&self, now: Time) -> (usize, usize) {
        let due = self.machine.deadlines().take_while(|&(at, _)| at <= now).count();
        (self.machine.deadlines().count() - due, due)
    }

    pub fn next_notice(&mut self, now: Time) -> Option<Notice> {
        while self.notices.is_empty() && self.is_fresh() {
            let uid = self.machine.next_moved()?;
            let Some(tenant) = self.tenants.get_mut(&uid) else { continue };
            match self.machine.deadline(&uid) {
                Some(deadline) if deadline.at > now && tenant.announced.replace(deadline.at) != Some(deadline.at) => {
                    return Some(Notice::Countdown(tenant.name.clone(), deadline.clone()));
                }
                Some(_) => {}
                None => {
                    self.attempts.call_off(&uid);
                    self.notices.extend(tenant.announced.take().map(|_| Notice::Cancelled(tenant.name.clone())));
                }
            }
        }
        self.notices.pop_front()
    }

    /// A write that saves the clocks on which a countdown depends, or that clears the record of a taint that has gone.
    pub fn next_write(&mut self) -> Option<NodePatch> {
        while self.settings.enforces && self.is_fresh() {
            let name = self.unsaved.pop_first()?;
            if let Some(write) = self.hosts.get(&name).and_then(|host| self.write_for(host)) {
                return Some(write);
            }
        }
        None
    }

    fn write_for(&self, Host { node, clocks, written }: &Host) -> Option<NodePatch> {
        let stored = Record::parse(&node.marks.clocks);
        let kept = stored.0.iter().filter(|entry| written.contains(&entry.taint));
        let (mut record, mut taints) = (Record(kept.cloned().collect()), node.taints.clone());
        // API times hold whole seconds, and a start that is rounded down would be early.
        let rounded_up =
            |time: Time| Time::from_seconds(((time + self.settings.clock_lag).millis() + 999).div_euclid(1000));
        for NodeTaint { taint, added } in taints.iter_mut().filter(|it| !written.contains(&it.taint)) {
            let Some(seen) = clocks.since(taint).filter(|_| self.machine.is_timing(node.name(), taint)) else {
                continue;
            };
            let since = rounded_up(seen);
            let stamp = added.filter(|&added| added <= since && seen.since(added) <= FRESH_STAMP).unwrap_or(since);
            let down_since = clocks.down_since.filter(|_| taint.is_node_down()).map_or(since, rounded_up);
            *added = Some(stamp);
            record.0.push(Entry { taint: taint.clone(), stamp, since, down_since });
        }
        let annotation = NodeChange::Annotation(CLOCKS, (!record.0.is_empty()).then(|| record.to_string().into()));
        (record != stored).then(|| NodePatch::of(node, vec![NodeChange::Taints(taints), annotation]))
    }

    /// The write has been stored. After a conflict nothing need be said, as the node's change is on its way.
    pub fn saved(&mut self, write: &NodePatch) {
        let Some(host) = self.hosts.get_mut(write.node.as_str()) else { return };
        let is_current = |entry: &Entry| host.clocks.since(&entry.taint).is_some_and(|since| since <= entry.since);
        let entries: Vec<_> =
            Record::parse(write.annotation(CLOCKS).unwrap_or_default()).0.into_iter().filter(is_current).collect();
        host.written = entries.into_iter().map(|entry| entry.taint).collect();
    }

    /// The write failed for some other reason, and `next_write` should offer it again.
    pub fn not_saved(&mut self, write: NodePatch) {
        self.unsaved.insert(write.node.as_str().into());
    }
}
