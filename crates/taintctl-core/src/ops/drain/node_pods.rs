//! Empties one node of its pods, including those that arrive during the drain.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;

use super::eviction::Eviction;
use super::filter::{Objection, Treatment};
use super::node_context::NodeContext;
use super::options::Mode;
use super::report::{DrainError, Report, Wait};
use super::returns::MOST_EVICTIONS;
use crate::api::{Kind, Phase, Pod, Workload};
use crate::ops::client::Lookup;
use crate::ops::failure::Failure;
use crate::ops::keys::{ObjectKey, PodKey};
use crate::ops::request::Query;
use crate::ops::runtime::{Tasks, or, try_join_all, try_zip};
use crate::ops::store::{Store, WatchEvent};

/// After a failure, how long pods that are on their way out are still waited for.
const WIND_DOWN: Duration = Duration::from_secs(2);
/// How long a controller and the scheduler get to put a pod back before the node counts as empty.
const TIME_TO_RETURN: Duration = Duration::from_millis(1500);
const WATCH_CURRENT_FOR: Duration = Duration::from_millis(500);

/// What the filters have decided for a pod.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Stays,
    Goes,
}

pub(super) struct NodePods {
    node: Rc<NodeContext>,
    /// It keeps the pods that have gone, so that a late event brings none back.
    fates: RefCell<HashMap<PodKey, Fate>>,
    /// For each pod that has yet to go.
    evictions: RefCell<BTreeMap<PodKey, Rc<Eviction>>>,
    daemon_set_exists: RefCell<HashMap<ObjectKey, bool>>,
}

impl NodePods {
    pub(super) fn new(node: &Rc<NodeContext>) -> Self {
        Self {
            node: Rc::clone(node),
            fates: RefCell::default(),
            evictions: RefCell::default(),
            daemon_set_exists: RefCell::default(),
        }
    }

    /// Evicts until a fresh list shows the node empty, or an error is among the node's.
    pub(super) async fn empty(&self) -> Result<(), DrainError> {
        loop {
            self.evict_all().await?;
            if self.node.has_failed() || self.last_look().await? {
                return Ok(());
            }
        }
    }

    /// Evicts what the watch shows, and waits until that is gone.
    pub(super) async fn evict_all(&self) -> Result<(), DrainError> {
        let (node, runtime) = (&*self.node, self.node.cx.runtime());
        let any = |test: fn(&Eviction) -> bool| {
            self.evictions.borrow().values().any(|it| test(it) && node.is_released(&it.pod))
        };
        let tasks = Tasks::new(runtime);
        let supervise = async {
            loop {
                self.filter_arrivals().await?;
                for (key, eviction) in self.evictions.borrow().iter().filter(|&(key, _)| !tasks.contains(key)) {
                    tasks.spawn(key.clone(), self.evict(Rc::clone(eviction)));
                }
                let arrival = node.pods.wait_for(|pods| self.arrivals(pods).next().map(|_| true));
                let end = runtime.wait_for(|| (tasks.is_empty() || node.has_failed()).then_some(Ok(false)));
                let has_arrival = or(arrival, end).await?;
                if !has_arrival || node.has_failed() {
                    break;
                }
            }
            // Like kubectl, it asks once for every pod that was there, whatever the answers for the others.
            let is_calm = || tasks.is_empty() || !any(Eviction::is_under_way);
            runtime.timeout(WIND_DOWN, runtime.until(is_calm)).await;
            Ok(())
        };
        or(node.cordon.keep_confirming(|| any(Eviction::is_still_to_ask)), tasks.run_under(supervise)).await
    }

    async fn evict(&self, eviction: Rc<Eviction>) -> Result<(), DrainError> {
        eviction.run(&self.node).await?;
        self.evictions.borrow_mut().remove(&eviction.pod);
        Ok(())
    }

    /// Lists the node's pods afresh, and reads its cordon. Returns whether the node is empty.
    async fn last_look(&self) -> Result<bool, DrainError> {
        let node = &*self.node;
        if std::mem::take(&mut node.returns.borrow_mut().are_expected) {
            node.cx.runtime().sleep(TIME_TO_RETURN).await;
        }
        if self.is_watch_current() {
            node.cordon.confirm().await?;
            return Ok(self.arrivals(&node.pods.store()).next().is_none());
        }
        try_zip(async { Ok(self.list_afresh().await?) }, node.cordon.confirm()).await?;
        Ok(self.arrivals(&node.pods.store()).next().is_none())
    }

    /// Adds what the watch has not shown yet.
    pub(super) async fn list_afresh(&self) -> Result<(), Failure> {
        let node = &*self.node;
        let listed = node.client.list::<Pod>(Query::pods_on(&node.name)).await?;
        let mut store = node.pods.store_mut();
        for pod in listed {
            let key = PodKey::of(&pod);
            // What was taken for gone, on the word of a proxy or of an old list, is evicted again.
            if self.fates.borrow().get(&key) == Some(&Fate::Goes) {
                self.fates.borrow_mut().remove(&key);
            }
            if store.get(&key).is_none() {
                store.apply(WatchEvent::Changed(Box::new(pod)));
            }
        }
        Ok(())
    }

    pub(super) fn has_arrival_to_evict(&self) -> impl Future<Output = Result<bool, Failure>> {
        let cx = &self.node.cx;
        let stays = |pod: &Pod| {
            let treatment = cx.options.treat(pod, true, cx.runtime().now());
            !pod.takes_room() || matches!(treatment, Treatment::Leave | Treatment::LeaveDaemon)
        };
        self.node.pods.wait_for(move |pods| Some(!self.arrivals(pods).all(stays)))
    }

    /// Whether the watch has just proved as good as a list. It must have shown every evicted pod go.
    fn is_watch_current(&self) -> bool {
        let (node, pods) = (&*self.node, self.node.pods.store());
        let is_recent = |departure| node.cx.runtime().now().since(departure) <= WATCH_CURRENT_FOR;
        let has_evicted_pod = pods.iter().any(|(key, _)| self.fates.borrow().get(key) == Some(&Fate::Goes));
        node.cx.options.trusts_watch
            && node.last_departure.get().is_some_and(is_recent)
            && pods.is_fresh()
            && !has_evicted_pod
    }

    /// The pods that have not been through the filters yet.
    fn arrivals<'a>(&self, pods: &'a Store<Pod>) -> impl Iterator<Item = &'a Pod> {
        let fates = self.fates.borrow();
        pods.iter().filter(move |(key, _)| !fates.contains_key(*key)).map(|(_, pod)| pod)
    }

    /// Takes every pod that is on the node through the filters.
    pub(super) async fn filter_arrivals(&self) -> Result<(), DrainError> {
        loop {
            let arrivals = self.node.pods.wait_for(|pods| Some(Vec::from_iter(self.arrivals(pods).cloned()))).await?;
            let mut unknown = BTreeSet::from_iter(arrivals.iter().filter_map(daemon_set_of));
            unknown.retain(|key| !self.daemon_set_exists.borrow().contains_key(key));
            if unknown.is_empty() {
                self.filter(arrivals);
                return Ok(());
            }
            try_join_all(unknown.into_iter().map(|key| self.look_up_daemon_set(key))).await?;
        }
    }

    async fn look_up_daemon_set(&self, key: ObjectKey) -> Result<(), Failure> {
        let exists = !matches!(self.node.client.look_up::<Workload>(&key).await?, Lookup::NotFound);
        self.daemon_set_exists.borrow_mut().insert(key, exists);
        Ok(())
    }

    /// One pod that needs a flag means that none of those which came with it is touched.
    fn filter(&self, arrivals: Vec<Pod>) {
        let cx = &self.node.cx;
        let mut objected: BTreeMap<Objection, Vec<PodKey>> = BTreeMap::new();
        let mut ignored = Vec::new();
        let mut to_evict = Vec::new();
        for pod in arrivals {
            let key = PodKey::of(&pod);
            let owner_exists = daemon_set_of(&pod).is_none_or(|owner| self.daemon_set_exists.borrow()[&owner]);
            self.fates.borrow_mut().insert(key.clone(), Fate::Stays);
            match cx.options.treat(&pod, owner_exists, cx.runtime().now()) {
                Treatment::Leave => {}
                Treatment::LeaveDaemon => ignored.push(pod),
                Treatment::Evict => to_evict.push(pod),
                Treatment::Object(objections) if cx.mode == Mode::Forecast => {
                    to_evict.extend((objections != [Objection::DaemonSet]).then_some(pod));
                    cx.report(Report::Objected { pod: key, objections });
                }
                Treatment::Object(objections) => {
                    for objection in objections {
                        objected.entry(objection).or_default().push(key.clone());
                    }
                }
            }
        }
        if !objected.is_empty() {
            return self.node.errors.borrow_mut().push(DrainError::Objections(objected));
        }
        if !ignored.is_empty() {
            cx.report(Report::Ignoring(ignored));
        }
        let unmanaged = to_evict.iter().filter(|pod| pod.owner.is_none() && pod.phase != Phase::Finished);
        let unmanaged = Vec::from_iter(unmanaged.map(PodKey::of));
        if !unmanaged.is_empty() {
            cx.report(Report::Unmanaged(unmanaged));
        }
        to_evict.iter().for_each(|pod| self.admit(pod));
    }

    /// Has the pod evicted, unless it has come back too often.
    fn admit(&self, pod: &Pod) {
        let (node, key) = (&*self.node, PodKey::of(pod));
        let generation = node.returns.borrow_mut().on_arrival(pod);
        if generation > 1 && node.cx.options.ignore_returning {
            node.cx.report(Report::CameBack { pod: key, node: node.name.clone() });
        } else if generation > MOST_EVICTIONS {
            node.errors.borrow_mut().push(DrainError::KeepsReturning(key));
        } else {
            node.returns.borrow_mut().on_admission();
            node.cordon.on_new_pod();
            self.fates.borrow_mut().insert(key.clone(), Fate::Goes);
            self.evictions.borrow_mut().insert(key.clone(), Rc::new(Eviction::new(&node.cx, key, generation)));
        }
    }

    /// The pods that have yet to go, and that are neither finished nor terminating.
    pub(super) fn to_evict(&self) -> Vec<Pod> {
        let store = self.node.pods.store();
        self.evictions.borrow().keys().filter_map(|key| store.get(key)).filter(|it| it.is_active()).cloned().collect()
    }

    /// Lets the pods go that wait for their turn, or else the last ready replicas. Returns whether there were any.
    pub(super) fn lift_pacing(&self) -> bool {
        if self.node.released.take().is_some() {
            return true;
        }
        self.evictions.borrow().values().filter(|eviction| eviction.lift_pacing()).count() > 0
    }

    pub(super) fn waits(&self) -> Vec<Wait> {
        let store = self.node.pods.store();
        let mut waits = Vec::from_iter(store.failure().cloned().map(Wait::Server));
        let evictions = self.evictions.borrow();
        let released = evictions.values().filter(|eviction| self.node.is_released(&eviction.pod));
        waits.extend(released.map(|eviction| eviction.wait(store.get(&eviction.pod))));
        waits
    }
}

fn daemon_set_of(pod: &Pod) -> Option<ObjectKey> {
    let owner = pod.owner.as_ref().filter(|it| it.kind == Some(Kind::DaemonSet) && pod.phase != Phase::Finished)?;
    Some(ObjectKey::new(Kind::DaemonSet, &pod.meta.namespace, &owner.name))
}
