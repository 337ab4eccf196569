//! The forecast for a cloud's own upgrade of its node pools, from each cloud's documents.
//!
//! All three add new nodes first, and drain as kubectl does, with no pacing. AKS then reimages each old node, and the
//! others delete it. EKS and AKS end by draining the nodes that they have too many.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::HashMap;

use super::blocked::Blocker;
use super::drain_log::DrainLog;
use super::forecast::Plan;
use super::left_behind::{note_empty_dirs, note_local_traffic};
use super::outcome::play;
use super::schedule::{Schedule, Skipped};
use super::verdict::HazardReason;
use crate::Text;
use crate::api::prose::{count, list, span};
use crate::api::{Amount, Kind, Node};
use crate::kube::autoscaler::{successor_of, zone_of};
use crate::kube::{Assumptions, Cause};
use crate::ops::cordon::{Direction, cordon};
use crate::ops::drain::{Drain, DrainError, DrainOptions, Mode, Report, Wait};
use crate::ops::roll::NodeStep;
use crate::sim::{Reported, Scene, Step};
use crate::state::{Cluster, NodeId, PodId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Eks,
    Gke,
    Aks,
}

impl Cloud {
    pub fn name(self) -> &'static str {
        match self {
            Self::Eks => "EKS",
            Self::Gke => "GKE",
            Self::Aks => "AKS",
        }
    }

    fn drain_limit(self) -> Duration {
        Duration::from_mins(match self {
            Self::Eks => 15,
            Self::Gke => 60,
            Self::Aks => 30,
        })
    }

    /// EKS gives load balancers time before it ends a machine.
    fn pause_when_empty(self) -> Duration {
        Duration::from_secs(if self == Self::Eks { 60 } else { 0 })
    }
}

/// A percentage is of each pool, and is rounded up.
pub struct ManagedUpgrade {
    pub cloud: Cloud,
    pub max_surge: Option<Amount>,
    pub max_unavailable: Option<Amount>,
}

/// One pool's upgrade, or on GKE that of one of its zones. They go one after another.
struct Pool {
    /// By zone.
    nodes: Vec<NodeId>,
    /// How many more nodes it may have than its size, how many fewer, and how many are drained at once.
    surge: usize,
    unavailable: usize,
    lanes: usize,
    /// GKE does not wait for a new Spot machine.
    waits_for_new_nodes: bool,
    /// When each new node that has been asked for is ready.
    ready: Vec<Duration>,
    /// The new nodes that go again at the end.
    surplus: Vec<Text>,
    begun: usize,
    deleted: usize,
}

impl Pool {
    fn new(cluster: &Cluster, nodes: &[NodeId], upgrade: &ManagedUpgrade) -> Self {
        let of_pool = |amount: Option<Amount>| amount.map(|it| it.of(nodes.len() as u32) as usize);
        let (surge, unavailable) = (of_pool(upgrade.max_surge), of_pool(upgrade.max_unavailable));
        let (surge, unavailable, lanes) = if upgrade.cloud == Cloud::Eks {
            let zones = BTreeSet::from_iter(nodes.iter().map(|&node| zone_of(&cluster.fleet[node]))).len();
            let lanes = unavailable.unwrap_or(1).max(1);
            (surge.unwrap_or(lanes.max(2 * zones)), 0, lanes)
        } else {
            let usual_surge = if upgrade.cloud == Cloud::Aks { nodes.len().div_ceil(10) } else { 1 };
            let (surge, unavailable) = (surge.unwrap_or(usual_surge), unavailable.unwrap_or(0));
            (surge, unavailable, (surge + unavailable).max(1))
        };
        let unavailable = unavailable.max(lanes.saturating_sub(surge));
        let is_spot = |&node: &NodeId| {
            ["cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible"]
                .iter()
                .any(|key| cluster.fleet[node].labels.get(key) == Some("true"))
        };
        let waits_for_new_nodes = upgrade.cloud != Cloud::Gke || !nodes.iter().any(is_spot);
        Self {
            nodes: nodes.into(),
            surge,
            unavailable,
            lanes,
            waits_for_new_nodes,
            ready: Vec::new(),
            surplus: Vec::new(),
            begun: 0,
            deleted: 0,
        }
    }
}

/// What a cloud's upgrade would do. `order` is the nodes to upgrade.
pub fn managed_upgrade<'a>(
    cluster: &'a mut Cluster,
    order: &[NodeId],
    upgrade: &ManagedUpgrade,
    assumptions: Assumptions,
) -> Plan<'a> {
    let targets = cluster.fleet.set_of(order.iter().copied());
    let mut order = order.to_vec();
    let fleet = &cluster.fleet;
    order.sort_by_key(|&node| (fleet[node].pool(), zone_of(&fleet[node])));
    let part_of = |node: NodeId| (fleet[node].pool(), zone_of(&fleet[node]).filter(|_| upgrade.cloud == Cloud::Gke));
    let pools = order.chunk_by(|&a, &b| part_of(a) == part_of(b)).rev();
    let options = DrainOptions {
        force: true,
        ignore_daemonsets: true,
        delete_emptydir_data: true,
        timeout: Some(upgrade.cloud.drain_limit()),
        ..DrainOptions::default()
    };
    let mut script = Script {
        cloud: upgrade.cloud,
        options: options.clone(),
        node_start: assumptions.node_start,
        pools: pools.map(|nodes| Pool::new(cluster, nodes, upgrade)).collect(),
        starts: HashMap::new(),
        has_failed: false,
        log: DrainLog::default(),
        schedule: Schedule::default(),
    };
    let rounds: usize = script.pools.iter().map(|pool| pool.nodes.len().div_ceil(pool.surge + pool.unavailable)).sum();
    let lanes = script.pools.iter().map(|pool| pool.lanes).max().unwrap_or(1);
    let steps = vec![Step::Later(script.go_on(cluster, Duration::ZERO, Duration::ZERO))];
    let (outcome, ()) = play(cluster, assumptions, steps, &mut |scene, report| script.note(scene, report), |_| ());

    let cluster = &*cluster;
    let mut plan = outcome.into_plan(cluster, targets);
    let Script { log, mut schedule, .. } = script;
    let is_accounted = BTreeSet::from_iter(
        schedule.steps.iter().map(|it| it.node.clone()).chain(schedule.skipped.iter().map(|it| it.node.clone())),
    );
    let failed = schedule.skipped.first().map(|it| it.node.clone()).unwrap_or_default();
    for node in order.iter().map(|&node| cluster.fleet[node].name()).filter(|&name| !is_accounted.contains(name)) {
        let (hazard, message) = (HazardReason::Refused, format!("the upgrade has failed on {failed}"));
        schedule.skipped.push(Skipped::plain(node.into(), hazard, message));
    }
    schedule.is_managed = true;
    schedule.skipped.sort_by(|a, b| a.node.cmp(&b.node));
    schedule.steps.sort_by(|a, b| (a.start, &a.node).cmp(&(b.start, &b.node)));
    if schedule.skipped.is_empty() {
        // Without a surge, a node is done before its successor is there.
        let last = schedule.steps.iter().map(|step| step.done).max().unwrap_or_default();
        schedule.lower_bound = assumptions.node_start.saturating_mul(rounds as u32).min(last);
    }
    schedule.pace = Some(format!("{} takes {} at a time", upgrade.cloud.name(), count(lanes, "node")));
    leave_out_agents(&mut plan);
    note_empty_dirs(&mut plan);
    note_local_traffic(&mut plan);
    plan.caveats.add(format!(
        "each node is taken to be replaced by one like it, in {} (--assume-node-start); the cloud chooses the order",
        span(assumptions.node_start)
    ));
    plan.schedule = Some(schedule);
    log.complete(&mut plan, &options);
    // The cloud forces what kubectl would ask about, so a loss is a hazard.
    plan.judged(&DrainOptions::default())
}

/// Every node's agents go with it, and come again on its successor.
pub(super) fn leave_out_agents(plan: &mut Plan<'_>) {
    let cluster = plan.cluster;
    let is_agent = |workload| {
        cluster.name_of(workload).kind == Kind::DaemonSet.name()
            || cluster[workload].pods.iter().any(|&pod| cluster[pod].mirror)
    };
    plan.evictions.retain(|it| *it.cause != Cause::NodeDeleted || cluster[it.pod].own_node().is_none());
    plan.arrivals.retain(|it| !is_agent(it.workload));
    plan.dips.retain(|it| !is_agent(it.workload));
}

/// Answers the end of each drain with the cloud's next steps.
struct Script {
    cloud: Cloud,
    options: DrainOptions,
    node_start: Duration,
    /// The last is the one under way.
    pools: Vec<Pool>,
    starts: HashMap<Text, Duration>,
    has_failed: bool,
    log: DrainLog,
    schedule: Schedule,
}

impl Script {
    /// What the cloud does `after` this moment, which is `now` into the upgrade.
    fn go_on(&mut self, cluster: &Cluster, now: Duration, after: Duration) -> Vec<(Duration, Step)> {
        let Some(pool) = self.pools.last_mut().filter(|_| !self.has_failed) else { return Vec::new() };
        let mut steps = Vec::new();
        let wanted = match self.cloud {
            Cloud::Gke => pool.nodes.len().min(pool.deleted + pool.surge),
            Cloud::Eks => pool.deleted + pool.surge,
            Cloud::Aks => pool.surge,
        };
        while pool.ready.len() < wanted {
            let (round, place) = (pool.ready.len() / pool.nodes.len(), pool.ready.len() % pool.nodes.len());
            let mark = if round == 0 { "new".to_owned() } else { format!("new {}", round + 1) };
            let successor = successor_of(cluster, pool.nodes[place], &mark);
            // An Auto Scaling group ends its oldest machines first.
            pool.surplus
                .extend((self.cloud != Cloud::Gke && pool.ready.len() < pool.surge).then(|| successor.name().into()));
            steps.push((after + self.node_start, Step::PutNode(Box::new(successor))));
            pool.ready.push(now + after + self.node_start);
        }
        if self.cloud == Cloud::Eks && pool.begun == 0 {
            let nodes = pool.nodes.iter().map(|&node| cluster.fleet[node].clone()).collect();
            steps.push((after + self.node_start, Step::run(cordon(nodes, Direction::Cordon, false))));
        }
        while pool.begun < pool.nodes.len().min(pool.deleted + pool.lanes) {
            let awaited = pool
                .begun
                .checked_sub(pool.unavailable)
                .and_then(|place| pool.ready.get(place))
                .filter(|_| pool.waits_for_new_nodes);
            let start = awaited.map_or(now + after, |&ready| ready.max(now + after));
            let node = &cluster.fleet[pool.nodes[pool.begun]];
            self.starts.insert(node.name().into(), start);
            if self.cloud != Cloud::Aks {
                steps.push((start - now, Step::MarkLeaving(cluster.fleet.set_of([pool.nodes[pool.begun]]))));
            }
            steps.push((start - now, drain(node, self.options.clone())));
            pool.begun += 1;
        }
        if pool.deleted == pool.nodes.len() {
            let all_ready = pool.ready.last().map_or(now, |&ready| ready).max(now + after);
            if let Some(node) = pool.surplus.pop().and_then(|name| cluster.fleet.find(&name)) {
                self.starts.insert(cluster.fleet[node].name().into(), all_ready);
                steps.push((all_ready - now, drain(&cluster.fleet[node], self.options.clone())));
            } else {
                self.pools.pop();
                steps.extend(self.go_on(cluster, now, after));
            }
        }
        steps
    }

    fn note(&mut self, scene: &mut Scene<'_, '_>, report: Reported) {
        let Reported::Drain(Report::NodeEnded { node, errors, .. }) = report else {
            return self.log.note(scene, report, &self.options);
        };
        let api = &scene.plane.api;
        let now = api.now.since(api.assumptions.now);
        let Some(id) = api.cluster.fleet.find(&node) else { return };
        let is_forced = self.schedule.forced.iter().any(|(other, _)| *other == node);
        if errors.is_empty() || is_forced {
            let steps = self.finish(api.cluster, id, now);
            return scene.steps.extend(steps);
        }

        let stuck = self.stuck_pod(scene, &errors);
        let cluster = &*scene.plane.api.cluster;
        let why = match &stuck {
            Some((pod, blockers)) => format!("pod {}: {}", cluster[*pod].meta, list(blockers)),
            None => list(&errors),
        };
        let limit = self.cloud.drain_limit();
        if self.cloud == Cloud::Gke {
            let forcing = DrainOptions {
                disable_eviction: true,
                ignore_returning: true,
                skip_wait_after: Some(Duration::from_secs(1)),
                ..self.options.clone()
            };
            let deadline = self.starts.get(&node).map_or(now, |&start| start + limit);
            scene.steps.push((deadline.saturating_sub(now), drain(&cluster.fleet[id], forcing)));
            return self
                .schedule
                .forced
                .push((node, format!("after {} GKE deletes its pods by force; {why}", span(limit))));
        }
        let fate = if self.cloud == Cloud::Eks { "fails with PodEvictionFailure" } else { "stops" };
        let message = format!("after {} the upgrade {fate}; {why}", span(limit));
        let (hazard, reason) = match stuck.as_ref().and_then(|(_, blockers)| blockers.first()) {
            Some(blocker) => (HazardReason::Blocked, blocker.name()),
            None => (HazardReason::Timeout, HazardReason::Timeout.name()),
        };
        self.schedule.skipped.push(Skipped {
            reason,
            pod: stuck.as_ref().map(|it| it.0),
            ..Skipped::plain(node, hazard, message)
        });
        self.log.blockers.extend(stuck.map(|(pod, blockers)| (pod, BTreeSet::from_iter(blockers))));
        self.has_failed = true;
    }

    /// What the cloud does with a node that is empty, and next.
    fn finish(&mut self, cluster: &Cluster, id: NodeId, now: Duration) -> Vec<(Duration, Step)> {
        let (node, pause) = (&cluster.fleet[id], self.cloud.pause_when_empty());
        let mut last = (pause, Step::RemoveNode(id));
        if let Some(pool) = self.pools.last_mut().filter(|pool| pool.deleted < pool.nodes.len()) {
            pool.deleted += 1;
            if self.cloud == Cloud::Aks {
                pool.ready.push(now + self.node_start);
                last = (self.node_start, Step::run(cordon(vec![node.clone()], Direction::Uncordon, false)));
            }
            let start = self.starts.get(node.name()).copied().unwrap_or_default();
            self.schedule.steps.push(NodeStep {
                node: node.name().into(),
                start,
                empty: now,
                done: now + last.0,
                window: 1,
            });
        }
        std::iter::once(last).chain(self.go_on(cluster, now, pause)).collect()
    }

    /// The first pod that has held the drain, with its blockers.
    fn stuck_pod(&mut self, scene: &mut Scene<'_, '_>, errors: &[DrainError]) -> Option<(PodId, Vec<Blocker>)> {
        let key = errors.iter().find_map(|error| match error {
            DrainError::Eviction { pod, .. } => Some(pod),
            DrainError::TimedOut(_, waits) => waits.iter().find_map(|wait| match wait {
                Wait::Retry(pod, _) | Wait::Answer(pod) | Wait::Stopping { pod, .. } => Some(pod),
                _ => None,
            }),
            _ => None,
        })?;
        let pod = key.find_in(scene.plane.api.cluster)?;
        let blockers = self.log.why_stuck(scene.plane, scene.trace, pod, &self.options);
        let first = scene.trace.first_pod(pod);
        (!blockers.is_empty() && !scene.plane.api.cluster.is_simulated(first)).then_some((first, blockers))
    }
}

/// Unlike a forecast, it keeps to its time limit.
fn drain(node: &Node, options: DrainOptions) -> Step {
    Step::run(Drain::new(vec![node.clone()], options, Mode::Live, Vec::new()))
}
