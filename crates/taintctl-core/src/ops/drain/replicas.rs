//! How many ready replicas each workload has, for pacing and for `--wait-ready`.

use std::cell::{Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::options::Mode;
use crate::Text;
use crate::api::time::Time;
use crate::api::{Kind, Pod, Workload};
use crate::ops::client::{Client, Lookup};
use crate::ops::failure::Failure;
use crate::ops::keys::{ObjectKey, PodKey};
use crate::ops::request::Query;
use crate::ops::runtime::{Semaphore, or};
use crate::ops::store::Index;
use crate::ops::watch::Watch;

/// Each watch takes a connection.
const MOST_IDLE_WATCHES: usize = 64;

/// The workload that a pod is a replica of.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct WorkloadKey {
    pub(super) namespace: Text,
    pub(super) kind: Text,
    pub(super) name: Text,
}

impl WorkloadKey {
    /// `None` for a pod that is no replica.
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let owner = pod.owner.as_ref().filter(|_| pod.is_replica())?;
        let (kind, name) = match pod.deployment_name() {
            Some(name) => (Kind::Deployment.name().into(), name.into()),
            None => (owner.kind_name.clone(), owner.name.clone()),
        };
        Some(Self { namespace: pod.meta.namespace.as_str().into(), kind, name })
    }
}

/// What a workload asks for.
#[derive(Clone)]
pub(super) enum Wanted {
    Replicas(Rc<Workload>),
    /// It is being deleted, or is gone.
    Nothing,
    Unknown,
}

impl Wanted {
    pub(super) fn scale(&self) -> Option<u32> {
        match self {
            Self::Replicas(workload) => Some(workload.scale()),
            Self::Nothing => Some(0),
            Self::Unknown => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) members: HashSet<PodKey>,
    pub(super) active: usize,
    /// The active pods that have no node, how often a pod has got one, and the active ones of a StatefulSet that have.
    pub(super) unbound: usize,
    pub(super) bindings: u64,
    pub(super) bound_names: HashSet<Box<str>>,
    /// The ready pods, but for those in `asked`; and the same by node, and by when they became ready.
    pub(super) serving: usize,
    pub(super) serving_on: HashMap<Text, usize>,
    pub(super) serving_since: BTreeMap<Time, usize>,
    pub(super) most_active: usize,
    /// The pods that this drain has asked to evict, which a watch that lags still shows as ready.
    asked: HashSet<PodKey>,
    /// How often its pods have changed.
    pub(super) changes: u64,
    /// With its `changes` before that was read.
    wanted: Option<(Wanted, u64)>,
    reading: Semaphore,
    pub(super) outlook: Option<Outlook>,
}

/// How many available replicas a workload can be expected to have, going by how it was when the drains first met it.
#[derive(Clone, Copy)]
pub(super) struct Outlook {
    pub(super) has_budget: bool,
    /// The most that it has been seen to have.
    pub(super) sure: u32,
    /// With those that were starting or moving, until they are overdue.
    pub(super) hoped: u32,
    pub(super) overdue_at: Time,
}

impl Counts {
    pub(super) fn is_serving(&self, pod: &Pod) -> bool {
        pod.is_healthy() && (self.asked.is_empty() || !self.asked.contains(&PodKey::of(pod)))
    }

    fn add_serving(&mut self, pod: &Pod) {
        if self.is_serving(pod) {
            self.serving += 1;
            *self.serving_on.entry(pod.node_name().unwrap_or_default().into()).or_default() += 1;
            *self.serving_since.entry(pod.ready_since).or_default() += 1;
        }
    }

    fn remove_serving(&mut self, pod: &Pod) {
        if self.is_serving(pod) {
            let node = pod.node_name().unwrap_or_default();
            let is_last =
                |count: Option<&mut usize>| count.is_some_and(|count| std::mem::replace(count, *count - 1) == 1);
            self.serving -= 1;
            if is_last(self.serving_on.get_mut(node)) {
                self.serving_on.remove(node);
            }
            if is_last(self.serving_since.get_mut(&pod.ready_since)) {
                self.serving_since.remove(&pod.ready_since);
            }
        }
    }
}

#[derive(Default)]
struct ByWorkload(HashMap<WorkloadKey, Rc<RefCell<Counts>>>);

impl Index<Pod> for ByWorkload {
    fn update(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        if let Some((pod, workload)) = old.zip(old.and_then(WorkloadKey::of)) {
            let mut counts = self.0[&workload].borrow_mut();
            counts.changes += 1;
            counts.active -= usize::from(pod.is_active());
            counts.unbound -= usize::from(pod.is_active() && pod.node.is_none());
            if pod.is_active() && pod.is_stateful() {
                counts.bound_names.remove(&pod.meta.name);
            }
            counts.remove_serving(pod);
            counts.members.remove(&PodKey::of(pod));
            if !new.is_some_and(Pod::is_active) {
                counts.asked.remove(&PodKey::of(pod));
            }
        }
        if let Some((pod, workload)) = new.zip(new.and_then(WorkloadKey::of)) {
            let mut counts = self.0.entry(workload).or_default().borrow_mut();
            counts.changes += 1;
            counts.active += usize::from(pod.is_active());
            counts.unbound += usize::from(pod.is_active() && pod.node.is_none());
            counts.bindings += u64::from(pod.node.is_some() && old.is_none_or(|old| old.node.is_none()));
            counts
                .bound_names
                .extend((pod.is_active() && pod.is_stateful() && pod.node.is_some()).then(|| pod.meta.name.clone()));
            counts.add_serving(pod);
            counts.members.insert(PodKey::of(pod));
            counts.most_active = counts.most_active.max(counts.active);
        }
    }
}

type NamespacePods = Watch<Pod, ByWorkload>;

/// Watches the pods of each namespace from when it is first asked about.
pub(super) struct Replicas {
    client: Client,
    mode: Mode,
    namespaces: RefCell<BTreeMap<Text, Rc<NamespacePods>>>,
}

impl Replicas {
    pub(super) fn new(client: &Client, mode: Mode) -> Self {
        Self { client: client.clone(), mode, namespaces: RefCell::default() }
    }

    /// `None` for a pod that is no replica.
    pub(super) fn of(&self, pod: &Pod) -> Option<WorkloadPods> {
        let key = WorkloadKey::of(pod)?;
        let mut namespaces = self.namespaces.borrow_mut();
        if self.mode == Mode::Live && namespaces.len() > MOST_IDLE_WATCHES && !namespaces.contains_key(&key.namespace) {
            namespaces.retain(|_, pods| is_in_use(pods));
        }
        let start = || Rc::new(Watch::start(&self.client, Query::in_namespace(Kind::Pod, &key.namespace)));
        let namespace = Rc::clone(namespaces.entry(key.namespace.clone()).or_insert_with(start));
        let counts = Rc::clone(namespace.store_mut().index.0.entry(key.clone()).or_default());
        Some(WorkloadPods { client: self.client.clone(), key, namespace, counts })
    }
}

fn is_in_use(pods: &Rc<NamespacePods>) -> bool {
    Rc::strong_count(pods) > 1 || pods.store().index.0.values().any(|counts| !counts.borrow().asked.is_empty())
}

/// The pods of one workload.
pub(super) struct WorkloadPods {
    client: Client,
    pub(super) key: WorkloadKey,
    namespace: Rc<NamespacePods>,
    counts: Rc<RefCell<Counts>>,
}

impl WorkloadPods {
    /// As they are, fresh or not.
    pub(super) fn counts(&self) -> Ref<'_, Counts> {
        self.counts.borrow()
    }

    pub(super) fn fresh(&self) -> impl Future<Output = Result<(), Failure>> {
        self.namespace.fresh()
    }

    /// Waits until its pods, or their count, are other than now.
    pub(super) fn changed(&self) -> impl Future<Output = Result<(), Failure>> {
        let state = || (self.counts().changes, self.counts().serving);
        let before = state();
        let changed = self.client.runtime.wait_for(move || (state() != before).then_some(Ok(())));
        or(changed, async { Err(self.namespace.lost().await) })
    }

    /// Waits until the watch is of no use any more.
    pub(super) fn lost(&self) -> impl Future<Output = Failure> {
        self.namespace.lost()
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.namespace.store().is_fresh()
    }

    pub(super) fn counts_mut(&self) -> RefMut<'_, Counts> {
        self.counts.borrow_mut()
    }

    /// From before the request is sent, until it is known to have had no effect.
    pub(super) fn set_asked(&self, key: &PodKey, is_asked: bool) {
        let pod = self.member(key);
        let mut counts = self.counts.borrow_mut();
        pod.iter().for_each(|pod| counts.remove_serving(pod));
        _ = if is_asked { counts.asked.insert(key.clone()) } else { counts.asked.remove(key) };
        pod.iter().for_each(|pod| counts.add_serving(pod));
    }

    /// A pod that its controller has let go of no longer counts for it.
    pub(super) fn member(&self, key: &PodKey) -> Option<Ref<'_, Pod>> {
        let is_member = self.counts().members.contains(key);
        Ref::filter_map(self.namespace.store(), |store| store.get(key).filter(|_| is_member)).ok()
    }

    /// What it asked for when that was last read, and whether its pods have stayed as they were since.
    pub(super) fn wanted(&self) -> Option<(Wanted, bool)> {
        let counts = self.counts();
        counts.wanted.clone().map(|(wanted, changes)| (wanted, changes == counts.changes))
    }

    /// `pod` is or was one of its replicas. If another of them is having it read, this only waits for that.
    pub(super) async fn read_wanted(&self, pod: &Pod) {
        let turn = self.counts().reading.try_lock();
        let Some(_turn) = turn else {
            return self.client.runtime.until(|| self.counts().reading.is_idle()).await;
        };
        let changes = self.counts().changes;
        let wanted = self.look_up_owner(pod).await.unwrap_or(Wanted::Unknown);
        self.counts.borrow_mut().wanted = Some((wanted, changes));
    }

    /// The pod's owner, or that one's Deployment.
    async fn look_up_owner(&self, pod: &Pod) -> Option<Wanted> {
        let key_of = |kind, name: &str| ObjectKey::new(kind, &self.key.namespace, name);
        let mut key = key_of(pod.owner_kind().filter(|kind| kind.is_workload())?, &pod.owner.as_ref()?.name);
        loop {
            key = match self.client.look_up::<Workload>(&key).await.ok()? {
                Lookup::Found(found) => match found.owner.as_ref().filter(|it| it.kind == Some(Kind::Deployment)) {
                    Some(deployment) if found.kind != Kind::Deployment => key_of(Kind::Deployment, &deployment.name),
                    _ if found.is_over => return Some(Wanted::Nothing),
                    _ => return Some(Wanted::Replicas(Rc::new(found))),
                },
                Lookup::NotFound => return Some(Wanted::Nothing),
                // Files often leave ReplicaSets out.
                Lookup::NotInInput if key.kind == Kind::ReplicaSet && self.key.kind == Kind::Deployment.name() => {
                    key_of(Kind::Deployment, &self.key.name)
                }
                Lookup::NotInInput => return None,
            };
        }
    }
}
