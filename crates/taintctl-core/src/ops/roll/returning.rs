//! Whether a node that has shown its proof can take pods again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use super::context::RollContext;
use super::drivers;
use super::node_writer::NodeWriter;
use super::reasons::{Fault, Lack};
use super::workloads::{STATIC, owner_of};
use crate::Text;
use crate::api::known_taints::Role;
use crate::api::roll_marks::{RollMark, RollStage};
use crate::api::taint::{NETWORK_UNAVAILABLE, Taint};
use crate::api::time::Time;
use crate::api::{ContainersHash, Kind, Node, Pod, Readiness, Workload};
use crate::kube::daemonset::Daemon;
use crate::ops::client::typed;
use crate::ops::drain::Mode;
use crate::ops::keys::ObjectKey;
use crate::ops::request::{Query, Reply, Request};
use crate::ops::runtime::{alongside, or};
use crate::ops::store::Store;
use crate::ops::watch::Watch;

/// A container that crashes as it starts can be ready for a moment.
const TIME_TO_CRASH: Duration = Duration::from_secs(3);
/// For static pods whose statuses from before the reboot cannot be told from later ones. For etcd that would cost the quorum.
/// The same for devices.
const TIME_TO_REPORT: Duration = Duration::from_secs(10);
const DAEMON_SET_POLL: Duration = Duration::from_secs(2);

/// Kubernetes' own conditions, and those of the node problem detector.
const TROUBLES: [&str; 6] =
    ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "KernelDeadlock", "ReadonlyFilesystem"];

pub(super) fn troubles(node: &Node) -> impl Iterator<Item = &'static str> {
    TROUBLES.into_iter().filter(|kind| node.condition(kind) == Some(true))
}

/// Those that it did not have before its turn.
pub(super) fn new_troubles(node: &Node, mark: &RollMark) -> impl Iterator<Item = &'static str> {
    troubles(node).filter(|kind| mark.troubles.iter().all(|old| old != kind))
}

/// The containers of the node's agents, as their statuses name them.
pub(super) fn containers_in(pods: &Store<Pod>) -> Vec<ContainersHash> {
    pods.objects().filter(|pod| pod.is_active()).filter_map(|pod| pod.containers).collect()
}

struct Return<'a> {
    cx: &'a RollContext,
    mark: RollMark,
    pods: Watch<Pod>,
    /// The awaited DaemonSets that have been read. `None` for one that has been deleted.
    daemon_sets: RefCell<BTreeMap<Text, Option<Workload>>>,
    /// How many devices each driver was last seen to publish for the node.
    devices: RefCell<Vec<(Text, u32)>>,
}

/// `on_lacks` is told what it still waits for.
pub(super) async fn until_usable(
    cx: &RollContext,
    writer: &NodeWriter<'_>,
    deadline: Time,
    on_lacks: impl Fn(&[Lack]),
) -> Result<(), Fault> {
    let runtime = cx.runtime();
    let pods = Watch::start(&cx.client, Query::pods_on(&writer.name()));
    let node = Return { cx, mark: writer.mark(), pods, daemon_sets: RefCell::default(), devices: RefCell::default() };
    let mut last_look = None;
    let mut lacking = vec![Lack::NodeObject];
    // Since when nothing has been lacking, with the same boot and containers.
    let mut steady: Option<(Time, _)> = None;
    let verdict = runtime.wait_for(|| {
        let (nodes, pods) = (cx.nodes.store(), node.pods.store());
        if !nodes.is_fresh() || !pods.is_fresh() {
            steady = None;
            return None;
        }
        let revisions = (
            nodes.revision(),
            pods.revision(),
            node.daemon_sets.borrow().values().flatten().count(),
            node.lacking_devices().len(),
        );
        if (last_look.replace(revisions) != Some(revisions) || !lacking.is_empty())
            && let Some(stored) = writer.seen_in(&nodes)
        {
            lacking = stored.map_or(vec![Lack::NodeObject], |stored| node.lacks(stored, &pods));
            let state = (stored.map(|stored| stored.marks.boot.clone()), containers_in(&pods));
            let since = steady.take().filter(|(_, before)| *before == state).map_or(runtime.now(), |(since, _)| since);
            steady = lacking.is_empty().then_some((since, state));
            on_lacks(&lacking);
        }
        let time_to_prove = node.time_to_prove_steady();
        if let Some((since, _)) = steady {
            on_lacks(&[Lack::Steadiness(time_to_prove)]);
            return runtime.has_reached(since + time_to_prove).then_some(Ok(()));
        }
        let limit = cx.options.return_timeout;
        runtime.has_reached(deadline).then(|| Err(Fault::NotUsable { limit, lacks: lacking.clone() }))
    });
    let lost = async { Err(Fault::Api(or(node.pods.lost(), cx.nodes.lost()).await)) };
    alongside(alongside(or(verdict, lost), node.follow_daemon_sets()), node.follow_devices(writer.name())).await
}

impl Return<'_> {
    fn lacks(&self, node: &Node, pods: &Store<Pod>) -> Vec<Lack> {
        let holds_pods_back = |taint: &&Taint| {
            taint.is_node_down() || taint.key == NETWORK_UNAVAILABLE || matches!(Role::of(taint), Role::Startup(_))
        };
        let mut lacks = Vec::from_iter((node.readiness != Readiness::Ready).then_some(Lack::Readiness));
        lacks.extend(node.taints().filter(holds_pods_back).cloned().map(Lack::Tainted));
        lacks.extend(new_troubles(node, &self.mark).map(|kind| Lack::Condition(kind.into())));
        lacks.extend(self.lacking_devices());
        let missed = self.mark.awaited.iter().filter(|owner| self.is_missed(owner, node, pods));
        lacks.extend(missed.map(|owner| Lack::ReadyPod(owner.trim_start_matches(STATIC).into())));
        lacks
    }

    /// A simulated reboot leaves the devices as they are.
    fn lacking_devices(&self) -> Vec<Lack> {
        if self.cx.mode == Mode::Forecast {
            Vec::new()
        } else {
            drivers::lacking(&self.mark.devices, &self.devices.borrow())
        }
    }

    async fn follow_devices(&self, node: Text) {
        while self.cx.mode == Mode::Live && !self.mark.devices.is_empty() {
            let published = drivers::published_for(&self.cx.client, node.clone()).await;
            self.devices.replace(published.unwrap_or_default());
            self.cx.runtime().note_progress();
            self.cx.runtime().sleep(DAEMON_SET_POLL).await;
        }
    }

    fn is_missed(&self, owner: &Text, node: &Node, pods: &Store<Pod>) -> bool {
        let own = Vec::from_iter(pods.objects().filter(|pod| pod.is_active() && owner_of(pod).as_ref() == Some(owner)));
        // The kubelet reports a new boot before it corrects its pods' statuses.
        let is_stale = |pod: &Pod| pod.containers.is_some_and(|hash| self.mark.containers.contains(&hash));
        if self.mark.stage == RollStage::Failed {
            // The pods that have failed a node may just as well have left it.
            own.iter().any(|pod| !pod.ready)
        } else if own.is_empty() {
            let wants_node = |set: &Workload| !set.is_over && Daemon::new(&set.template.spec).selects(node);
            self.daemon_sets.borrow().get(owner).is_none_or(|set| set.as_ref().is_some_and(wants_node))
        } else {
            // A simulated reboot starts no new containers.
            !own.iter().any(|pod| pod.ready && (self.cx.mode == Mode::Forecast || !is_stale(pod)))
        }
    }

    /// A forecast's maintenance includes it.
    fn time_to_prove_steady(&self) -> Duration {
        if self.cx.mode == Mode::Forecast || (self.mark.awaited.is_empty() && self.mark.devices.is_empty()) {
            return Duration::ZERO;
        }
        let is_blind =
            self.mark.containers.is_empty() && self.mark.awaited.iter().any(|owner| owner.starts_with(STATIC));
        let least = if is_blind || !self.mark.devices.is_empty() { TIME_TO_REPORT } else { TIME_TO_CRASH };
        self.daemon_sets.borrow().values().flatten().map(Workload::min_ready).fold(least, Duration::max)
    }

    /// Reads each awaited DaemonSet, and again while it has no pod on the node: it may have been deleted.
    async fn follow_daemon_sets(&self) {
        while self.pods.fresh().await.is_ok() {
            for owner in self.mark.awaited.iter().filter(|owner| !owner.starts_with(STATIC)) {
                let has_pod =
                    self.pods.store().objects().any(|pod| pod.is_active() && owner_of(pod).as_ref() == Some(owner));
                let needs_min_ready = self.cx.mode == Mode::Live && !self.daemon_sets.borrow().contains_key(owner);
                if (!has_pod || needs_min_ready)
                    && let Some(found) = self.daemon_set(owner).await
                {
                    self.daemon_sets.borrow_mut().insert(owner.clone(), found);
                }
            }
            if self.cx.mode == Mode::Forecast {
                return;
            }
            self.cx.runtime().sleep(DAEMON_SET_POLL).await;
        }
    }

    /// One try. `None` if that does not tell.
    async fn daemon_set(&self, owner: &str) -> Option<Option<Workload>> {
        let (namespace, name) = owner.split_once('/')?;
        let get = async |kind| self.cx.client.send(Request::Get(ObjectKey::new(kind, namespace, name))).await;
        match get(Kind::DaemonSet).await {
            Ok(Reply::Object(found)) => found.map(|found| Some(typed(*found))),
            Err(failure) if failure.is_not_found() => match get(Kind::KruiseDaemonSet).await {
                Ok(Reply::Object(found)) => Some(found.map(|found| typed(*found))),
                _ => Some(None),
            },
            _ => None,
        }
    }
}
