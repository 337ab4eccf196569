//! Whether a node that has shown its proof can take pods again.

use std::time::Duration;

use super::context::RollContext;
use super::health::{STATIC, owner_of};
use super::node_writer::NodeWriter;
use super::reasons::{Fault, Lack};
use crate::Text;
use crate::api::known_taints::Role;
use crate::api::roll_marks::{RollMark, RollStage};
use crate::api::taint::{NETWORK_UNAVAILABLE, Taint};
use crate::api::time::Time;
use crate::api::{Node, Pod, Readiness};
use crate::ops::request::Query;
use crate::ops::runtime::or;
use crate::ops::store::Store;
use crate::ops::watch::Watch;

/// Right after a reboot, a pod's status can still be that from before it. For etcd that would cost the quorum.
const TIME_TO_REPORT: Duration = Duration::from_secs(10);

/// `on_lacks` is told what it still waits for.
pub(super) async fn until_usable(
    cx: &RollContext,
    writer: &NodeWriter<'_>,
    deadline: Time,
    on_lacks: impl Fn(&[Lack]),
) -> Result<(), Fault> {
    let (runtime, mark) = (cx.runtime(), writer.mark());
    let has_static_pods = mark.awaited.iter().any(|owner| owner.starts_with(STATIC));
    let not_before = runtime.now() + if has_static_pods { TIME_TO_REPORT } else { Duration::ZERO };
    let pods = Watch::<Pod>::start(&cx.client, Query::pods_on(&writer.name()));
    let mut last_look = None;
    let mut lacking = vec![Lack::NodeObject];
    let verdict = runtime.wait_for(|| {
        let (nodes, pods) = (cx.nodes.store(), pods.store());
        if !nodes.is_fresh() || !pods.is_fresh() {
            return None;
        }
        let revisions = (nodes.revision(), pods.revision());
        if last_look.replace(revisions) != Some(revisions)
            && let Some(node) = writer.seen_in(&nodes)
        {
            lacking = node.map_or(vec![Lack::NodeObject], |node| lacks(node, &pods, &mark));
            on_lacks(&lacking);
        }
        if lacking.is_empty() {
            return runtime.has_reached(not_before).then_some(Ok(()));
        }
        let limit = cx.options.return_timeout;
        runtime.has_reached(deadline).then(|| Err(Fault::NotUsable { limit, lacks: lacking.clone() }))
    });
    or(verdict, async { Err(Fault::Api(or(pods.lost(), cx.nodes.lost()).await)) }).await
}

fn lacks(node: &Node, pods: &Store<Pod>, mark: &RollMark) -> Vec<Lack> {
    let has_pod = |owner: &Text, ready: bool| {
        pods.objects().any(|pod| pod.is_active() && pod.ready == ready && owner_of(pod).as_ref() == Some(owner))
    };
    // The pods that have failed a node may just as well have left it.
    let is_missed =
        |owner: &&Text| if mark.stage == RollStage::Failed { has_pod(owner, false) } else { !has_pod(owner, true) };
    let holds_pods_back = |taint: &&Taint| {
        taint.is_node_down() || taint.key == NETWORK_UNAVAILABLE || matches!(Role::of(taint), Role::Startup(_))
    };
    let mut lacks = Vec::from_iter((node.readiness != Readiness::Ready).then_some(Lack::Readiness));
    lacks.extend(node.taints().filter(holds_pods_back).cloned().map(Lack::Tainted));
    let missed = mark.awaited.iter().filter(is_missed);
    lacks.extend(missed.map(|owner| Lack::ReadyPod(owner.trim_start_matches(STATIC).into())));
    lacks
}
