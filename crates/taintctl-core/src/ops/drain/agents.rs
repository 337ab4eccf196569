//! `--evict-daemonsets`: a NoExecute taint, last of all, so that node agents stop in good order.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use hashbrown::HashMap;

use super::node_context::NodeContext;
use super::options::Mode;
use super::report::{AgentsRefusal, DrainError, Report, Wait};
use crate::api::taint::{DRAINED, Taint};
use crate::api::taint_edit::TaintEdit;
use crate::api::{Budget, BudgetStatus, Kind, Node, Pod};
use crate::ops::keys::{ObjectKey, PodKey};
use crate::ops::lock::Lock;
use crate::ops::node_patch::NodePatch;
use crate::ops::request::Query;
use crate::ops::runtime::or;
use crate::ops::store::Stored;
use crate::ops::watch::Watch;

/// Without `--timeout`, how long the volumes of the evicted pods get to detach.
const TIME_TO_DETACH: Duration = Duration::from_secs(30);
const NODE_POLL: Duration = Duration::from_millis(500);
const AFTER_CONFLICT: Duration = Duration::from_millis(100);

/// What the taint would do.
struct Impact {
    agents: Vec<PodKey>,
    /// Each budget, with the healthy pods that it would lose.
    losses: Vec<(Budget, u32)>,
}

/// If this fails or is cancelled, the caller releases the lock.
pub(super) async fn evict_agents(node: &NodeContext, lock: &Lock) -> Result<(), DrainError> {
    await_detachment(node).await?;
    let _turn = node.cx.runtime().wait_for(|| node.cx.evicting_agents.try_lock()).await;
    let agents = set_taint(node, lock).await?;
    node.cx.report(Report::AgentsTainted { node: node.name.clone() });
    lock.release().await;
    await_departure(node, agents).await
}

/// A storage agent that goes first leaves its volumes stuck on the node.
async fn await_detachment(node: &NodeContext) -> Result<(), DrainError> {
    let runtime = node.cx.runtime();
    let give_up_at = runtime.now() + node.cx.options.timeout.unwrap_or(TIME_TO_DETACH);
    loop {
        let attached = read_cordoned(node).await?.marks.volumes_attached.into_vec();
        if attached.is_empty() {
            node.waits.take();
            return Ok(());
        } else if runtime.now() > give_up_at {
            return Err(DrainError::Agents(AgentsRefusal::VolumesAttached(attached)));
        }
        node.waits.replace(vec![Wait::Volumes(attached)]);
        runtime.sleep(NODE_POLL).await;
    }
}

/// Writes the taint to the node as it was judged, under the lock if a budget is concerned. Returns the pods that it evicts.
async fn set_taint(node: &NodeContext, lock: &Lock) -> Result<Vec<PodKey>, DrainError> {
    let runtime = node.cx.runtime();
    let edit = TaintEdit { add: vec![Taint::drained()], overwrite: true, ..TaintEdit::default() };
    let mut locked_until = None;
    loop {
        let stored = read_cordoned(node).await?;
        let Impact { agents, losses } = impact_on(node, &stored).await?;
        let needs_lock = node.cx.mode == Mode::Live && !losses.is_empty();
        if locked_until.is_some() || !needs_lock {
            check_budgets(node, &losses).await?;
        }
        if locked_until.map_or(needs_lock, |end| end < runtime.now()) {
            locked_until = Some(lock.acquire(|rival| _ = node.waits.replace(vec![Wait::Lock(rival.clone())])).await?);
            node.waits.take();
            continue;
        }
        let patch = NodePatch::editing_taints(&stored, &edit, runtime.now()).expect("an edit that overwrites applies");
        match lock.client.patch_node(patch).await {
            Err(failure) if failure.is_conflict() => runtime.sleep(AFTER_CONFLICT).await,
            written => return Ok(written.map(|_| agents)?),
        }
    }
}

async fn read_cordoned(node: &NodeContext) -> Result<Node, DrainError> {
    match node.client.get::<Node>(&ObjectKey::node(&node.name)).await? {
        Some(stored) if stored.unschedulable => Ok(stored),
        Some(_) | None => Err(DrainError::Uncordoned),
    }
}

async fn impact_on(node: &NodeContext, stored: &Node) -> Result<Impact, DrainError> {
    let are_budgets_known = node.cx.budgets.fresh().await.is_ok();
    let mut evicted: Vec<Pod> = node.client.list(Query::pods_on(&node.name)).await?;
    evicted.retain(|pod| pod.spec.tolerations.end_stay_under(&Taint::drained()));
    let (agents, others): (Vec<_>, Vec<_>) = evicted.into_iter().partition(Pod::is_daemon);
    let others = Vec::from_iter(others.iter().filter(|pod| !pod.is_terminating()).map(PodKey::of));
    if !others.is_empty() {
        return Err(DrainError::Agents(AgentsRefusal::OtherPods(others)));
    } else if !are_budgets_known && !agents.is_empty() {
        return Err(DrainError::Agents(AgentsRefusal::BudgetsUnread));
    }
    let mut losses = BTreeMap::new();
    // With the taint there already, as after a lost reply, the agents go whatever is decided.
    let is_loss = |pod: &&Pod| pod.is_healthy() && !stored.taints().any(|taint| *taint == Taint::drained());
    for budget in agents.iter().filter(is_loss).flat_map(|pod| node.cx.budgets.stored_of(pod)) {
        losses.entry(budget.key()).or_insert((budget, 0)).1 += 1;
    }
    Ok(Impact { agents: agents.iter().map(PodKey::of).collect(), losses: losses.into_values().collect() })
}

/// A taint asks no budget. The stored status may lag, so the pods are counted too, without those that a taint is
/// about to evict.
async fn check_budgets(node: &NodeContext, losses: &[(Budget, u32)]) -> Result<(), DrainError> {
    if losses.is_empty() {
        return Ok(());
    }
    let nodes: Vec<Node> = node.client.list_if_allowed(Query::all(Kind::Node)).await?.unwrap_or_default();
    let nodes: HashMap<_, _> = nodes.iter().map(|node| (node.name(), node)).collect();
    let stays = |pod: &Pod| {
        let taints = pod.node_name().and_then(|name| nodes.get(name)).into_iter().flat_map(|node| node.taints());
        pod.is_healthy() && pod.spec.tolerations.evicted_by(taints).is_none()
    };
    for (budget, loss) in losses {
        let name = budget.meta.to_string();
        let Some(status) = budget.status else { return Err(DrainError::Agents(AgentsRefusal::StaleBudget(name))) };
        let pods = node.client.list_if_allowed::<Pod>(Query::in_namespace(Kind::Pod, &budget.meta.namespace)).await?;
        let counted = pods.map(|pods| pods.iter().filter(|pod| stays(pod) && budget.selects(&pod.labels)).count());
        let healthy = counted.map_or(status.healthy, |counted| status.healthy.min(counted as u32));
        if (BudgetStatus { healthy: healthy.saturating_sub(*loss), ..status }).is_broken() {
            return Err(DrainError::Agents(AgentsRefusal::BreaksBudget(name)));
        }
    }
    Ok(())
}

async fn await_departure(node: &NodeContext, mut agents: Vec<PodKey>) -> Result<(), DrainError> {
    agents.sort();
    // The node's own watch may not have shown every agent of the fresh list yet, and would show it as gone.
    let pods = Watch::<Pod>::start(&node.client, Query::pods_on(&node.name));
    let have_gone = pods.until(|pods| {
        agents.retain(|agent| pods.get(agent).is_some());
        node.waits.replace(agents.iter().map(|pod| Wait::Stopping { pod: pod.clone(), finalizer: None }).collect());
        agents.is_empty()
    });
    or(async { Ok(have_gone.await?) }, until_taken_back(node)).await
}

/// Without the taint the agents stay. This ends only with an error.
async fn until_taken_back(node: &NodeContext) -> Result<(), DrainError> {
    if node.cx.mode == Mode::Forecast {
        return pending().await;
    }
    loop {
        node.cx.runtime().sleep(NODE_POLL).await;
        if !read_cordoned(node).await?.has_taint_key(DRAINED) {
            return Err(DrainError::Agents(AgentsRefusal::TaintRemoved));
        }
    }
}
