//! How many ready replicas each workload has, for pacing and for `--wait-ready`.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::options::Mode;
use crate::Text;
use crate::api::{Kind, Pod, Workload};
use crate::ops::client::{Client, Lookup};
use crate::ops::failure::Failure;
use crate::ops::keys::{ObjectKey, PodKey};
use crate::ops::outage::KeepUp;
use crate::ops::request::Query;
use crate::ops::runtime::or;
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

#[derive(Default)]
pub(super) struct Counts {
    pub(super) active: usize,
    /// The ready pods, but for those in `asked`.
    pub(super) serving: usize,
    most_active: usize,
    /// The pods that this drain has asked to evict, which a watch that lags still shows as ready.
    asked: HashSet<PodKey>,
    /// How often its pods have changed.
    changes: u64,
    /// The replicas that it asks for, if that can be read, and its `changes` before that was read.
    scale: Option<(Option<u32>, u64)>,
}

impl Counts {
    fn is_serving(&self, pod: &Pod) -> bool {
        pod.is_healthy() && (self.asked.is_empty() || !self.asked.contains(&PodKey::of(pod)))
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
            counts.serving -= usize::from(counts.is_serving(pod));
            if !new.is_some_and(Pod::is_active) {
                counts.asked.remove(&PodKey::of(pod));
            }
        }
        if let Some((pod, workload)) = new.zip(new.and_then(WorkloadKey::of)) {
            let mut counts = self.0.entry(workload).or_default().borrow_mut();
            counts.changes += 1;
            counts.active += usize::from(pod.is_active());
            counts.serving += usize::from(counts.is_serving(pod));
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

    /// From before the request is sent, until it is known to have had no effect.
    pub(super) fn set_asked(&self, pod: &PodKey, is_asked: bool) {
        let store = self.namespace.store();
        let mut counts = self.counts.borrow_mut();
        let serving =
            |counts: &Counts| usize::from(self.member(store.get(pod)).is_some_and(|it| counts.is_serving(it)));
        counts.serving -= serving(&counts);
        _ = if is_asked { counts.asked.insert(pod.clone()) } else { counts.asked.remove(pod) };
        counts.serving += serving(&counts);
    }

    /// A pod that its controller has let go of no longer counts for it.
    fn member<'a>(&self, pod: Option<&'a Pod>) -> Option<&'a Pod> {
        pod.filter(|pod| WorkloadKey::of(pod).as_ref() == Some(&self.key))
    }

    /// Whether evicting the pod at this moment would be an outage.
    pub(super) async fn must_stay(&self, pod: &Pod, keep_up: KeepUp) -> Result<bool, Failure> {
        loop {
            self.fresh().await?;
            if !self.is_last_ready(pod) {
                return Ok(false);
            }
            match self.known_scale() {
                Some(scale) => return Ok(keep_up.covers_scale(scale.unwrap_or(self.counts().most_active as u32))),
                None => self.read_scale(pod).await,
            }
        }
    }

    fn is_last_ready(&self, pod: &Pod) -> bool {
        let (store, counts) = (self.namespace.store(), self.counts());
        let watched = self.member(store.get(&PodKey::of(pod)));
        // Either of the two watches may be the first to learn that it is ready.
        let is_ready = pod.ready || watched.is_some_and(Pod::is_healthy);
        is_ready && counts.serving == usize::from(watched.is_some_and(|pod| counts.is_serving(pod)))
    }

    /// `None` unless its scale has been read since its pods last changed. The inner `None` is one that cannot be read.
    pub(super) fn known_scale(&self) -> Option<Option<u32>> {
        let counts = self.counts();
        counts.scale.filter(|&(_, changes)| changes == counts.changes).map(|(scale, _)| scale)
    }

    /// `pod` is or was one of its replicas.
    pub(super) async fn read_scale(&self, pod: &Pod) {
        let changes = self.counts().changes;
        let scale = self.wanted_replicas(pod).await;
        self.counts.borrow_mut().scale = Some((scale, changes));
    }

    /// From the pod's owner, or from that one's Deployment.
    async fn wanted_replicas(&self, pod: &Pod) -> Option<u32> {
        let key_of = |kind, name: &str| ObjectKey::new(kind, &self.key.namespace, name);
        let mut key = key_of(pod.owner_kind().filter(|kind| kind.is_workload())?, &pod.owner.as_ref()?.name);
        loop {
            key = match self.client.look_up::<Workload>(&key).await.ok()? {
                Lookup::Found(found) => match found.owner.as_ref().filter(|it| it.kind == Some(Kind::Deployment)) {
                    Some(deployment) if found.kind != Kind::Deployment => key_of(Kind::Deployment, &deployment.name),
                    _ => return Some(if found.is_over { 0 } else { found.scale() }),
                },
                Lookup::NotFound => return Some(0),
                // Files often leave ReplicaSets out.
                Lookup::NotInInput if key.kind == Kind::ReplicaSet && self.key.kind == Kind::Deployment.name() => {
                    key_of(Kind::Deployment, &self.key.name)
                }
                Lookup::NotInInput => return None,
            };
        }
    }
}
