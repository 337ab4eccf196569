//! Where a workload or a pod can run, and what may run on a node.

use std::collections::BTreeMap;

use super::closest::deciding;
use crate::Text;
use crate::api::caveats::Caveats;
use crate::api::known_taints::Role;
use crate::api::taint::Taint;
use crate::api::toleration::Toleration;
use crate::api::{BudgetStatus, Kind, ObjectRef, Phase, PodSpec, Workload};
use crate::kube::admission::QuotaUsage;
use crate::kube::daemonset::{Daemon, Decision};
use crate::kube::disruption::{Verdict, judge, status_of};
use crate::kube::operators::ManagedBudget;
use crate::kube::scheduler::{
    Candidate, Exclusion, Obstacle, nodes_if_taints_honoured, note_unknown_sizes, obstacles_at, survey,
};
use crate::policy::REFUSED_DAEMON;
use crate::state::{BudgetId, Cluster, NodeId, NodeSet, PodId, WorkloadId};

pub struct Explanation<'a> {
    pub subject: ObjectRef<'a>,
    pub fits: NodeSet,
    /// Only for a DaemonSet: nodes outside `fits` where its controller would leave a running pod.
    pub keeps: Option<NodeSet>,
    pub excluded: Vec<Exclusion>,
    /// The place in `excluded` of what keeps it off the nodes that come closest, and those nodes.
    pub deciding: Option<(usize, NodeSet)>,
    /// Only for a DaemonSet: nodes in `fits` that lack its pod and have no room for one.
    pub crowded: Vec<Exclusion>,
    pub openings: Vec<Opening>,
    /// Nodes outside `fits` that `nodeTaintsPolicy: Honor` would open.
    pub if_taints_honoured: NodeSet,
    pub caveats: Caveats,
}

/// Nodes that nothing but lasting taints keep the pod from, and the least that it would have to tolerate.
pub struct Opening {
    pub tolerations: Vec<Toleration>,
    pub nodes: NodeSet,
}

pub fn workload(cluster: &Cluster, id: WorkloadId) -> Explanation<'_> {
    let mut caveats = caveats_of(cluster);
    let mut candidate = Candidate::replica(cluster, id, &mut caveats);
    if cluster[id].is_daemon() {
        return daemon_set(cluster, &cluster[id], &candidate, caveats).with_crowded(cluster, id, &candidate);
    }
    if let Err(exceeded) = QuotaUsage::default().check(cluster, candidate.namespace, candidate.spec()) {
        candidate.admitted.refusal.get_or_insert(exceeded.to_string());
    }
    let excluded = exclusions(cluster, &candidate, &mut caveats);
    conclude(cluster, candidate.subject, excluded, caveats)
        .with_taints_honoured(cluster, nodes_if_taints_honoured(cluster, &candidate))
}

/// Where the pod could go if it left its node.
pub fn pod(cluster: &mut Cluster, id: PodId) -> (&Cluster, Explanation<'_>) {
    let mut caveats = caveats_of(cluster);
    let (excluded, honoured) = {
        let mut cluster = cluster.checkpoint();
        cluster.set_pod_presence(id, false);
        let copy = Candidate::in_place_of(&cluster, id, cluster.admit_copy(&cluster[id], &mut caveats));
        let copy = Candidate { subject: cluster[id].meta.as_ref(Kind::Pod), ..copy };
        (exclusions(&cluster, &copy, &mut caveats), nodes_if_taints_honoured(&cluster, &copy))
    };
    let answer = conclude(cluster, cluster[id].meta.as_ref(Kind::Pod), excluded, caveats);
    (cluster, answer.with_taints_honoured(cluster, honoured))
}

impl Explanation<'_> {
    /// `nodes` are those where the pod would fit with `nodeTaintsPolicy: Honor`.
    fn with_taints_honoured(mut self, cluster: &Cluster, nodes: NodeSet) -> Self {
        self.if_taints_honoured = nodes.without(&self.fits);
        if !self.if_taints_honoured.is_empty() {
            // A toleration would also even out the spread, but by sending pods where they are not wanted.
            self.openings.clear();
            self.caveats.add(format!(
                "its topology spread counts nodes that it cannot use, and with nodeTaintsPolicy: Honor it would fit on {}",
                cluster.fleet.describe(&self.if_taints_honoured)
            ));
        }
        self
    }

    /// The controller makes a pod whether or not there is room, and the scheduler then leaves it Pending.
    fn with_crowded(mut self, cluster: &Cluster, daemon_set: WorkloadId, pod: &Candidate<'_>) -> Self {
        let pods = cluster.family_around(daemon_set).pods.iter().filter(|&&pod| cluster[pod].phase != Phase::Finished);
        let lacking = self.fits.clone().without(&cluster.fleet.set_of(pods.filter_map(|&pod| cluster.node_of(pod))));
        for Exclusion { obstacle, nodes, .. } in survey(cluster, pod, &mut Caveats::default()) {
            let nodes = nodes.within(&lacking);
            if (matches!(obstacle, Obstacle::Insufficient { .. } | Obstacle::PortTaken(_))
                || obstacle.is_lack_of_free_devices())
                && !nodes.is_empty()
            {
                let doubt = format!("its pod stays Pending unless it can preempt, as {obstacle}, on");
                cluster.fleet.names(&nodes).into_iter().for_each(|node| self.caveats.add_about(&doubt, node));
                self.crowded.push(Exclusion::new(obstacle, nodes));
            }
        }
        self
    }
}

fn caveats_of(cluster: &Cluster) -> Caveats {
    let mut caveats = cluster.caveats();
    if cluster.fleet.is_empty() {
        caveats.add("the input has no nodes, so nothing can fit; add them with -f, --live or --assume-pool");
    }
    caveats
}

fn exclusions(cluster: &Cluster, candidate: &Candidate<'_>, caveats: &mut Caveats) -> Vec<Exclusion> {
    if !candidate.spec().resources.total().is_empty() {
        note_unknown_sizes(cluster, caveats);
    }
    survey(cluster, candidate, caveats)
}

fn daemon_set<'a>(
    cluster: &Cluster,
    workload: &'a Workload,
    pod: &Candidate<'_>,
    mut caveats: Caveats,
) -> Explanation<'a> {
    let (fleet, template) = (&cluster.fleet, &workload.template.spec);
    let mut found = BTreeMap::new();
    found.extend(
        pod.admitted.refusal.clone().filter(|_| !fleet.is_empty()).map(|why| (Obstacle::Refused(why), fleet.all())),
    );
    let daemon = Daemon::new(template);
    let closed = cluster.closed_to(&workload.meta.namespace, &daemon.tolerations, true).map(Exclusion::from);
    found.extend(closed.filter(|it| !it.nodes.is_empty()).map(|it| (it.obstacle, it.nodes)));
    let wanted = fleet.selected_by(template).within(&fleet.tolerated_by(&daemon.tolerations));
    if found.iter().any(|(obstacle, nodes)| matches!(obstacle, Obstacle::Dedicated(_)) && nodes.meets(&wanted)) {
        caveats.add(REFUSED_DAEMON);
    }
    for (id, node) in fleet.iter() {
        for obstacle in daemon.obstacles_at(node) {
            found.entry(obstacle).or_insert_with(|| fleet.none()).insert(id);
        }
    }
    let excluded = found.into_iter().map(|(obstacle, nodes)| Exclusion::new(obstacle, nodes)).collect();
    let answer = conclude(cluster, workload.as_ref(), excluded, caveats);
    let keeps = fleet.filter(|node| match daemon.decide(node) {
        Decision::Run => pod.admitted.refusal.is_none(),
        decision => decision == Decision::Keep,
    });
    Explanation { keeps: Some(keeps.without(&answer.fits)), ..answer }
}

fn conclude<'a>(
    cluster: &Cluster,
    subject: ObjectRef<'a>,
    excluded: Vec<Exclusion>,
    caveats: Caveats,
) -> Explanation<'a> {
    let fleet = &cluster.fleet;
    let (mut fits, mut within_reach) = (fleet.all(), fleet.all());
    let roles = cluster.taint_roles();
    let is_worth_tolerating = |taint: &Taint| match roles.of(taint) {
        Role::Virtual => subject.kind != Kind::DaemonSet.name(),
        role => !role.is_transient(),
    };
    let mut in_the_way: Vec<&Taint> = Vec::new();
    for exclusion in &excluded {
        fits = fits.without(&exclusion.nodes);
        match &exclusion.obstacle {
            Obstacle::Taint(taint) if is_worth_tolerating(taint) => in_the_way.push(taint),
            _ => within_reach = within_reach.without(&exclusion.nodes),
        }
    }
    // A toleration would not open a pool to an outsider, and would get its pods refused.
    for closed in cluster.foreign_to(subject.namespace) {
        within_reach = within_reach.without(closed.nodes);
    }
    let mut needed: BTreeMap<Vec<&Taint>, NodeSet> = BTreeMap::new();
    for group in fleet.taint_groups().iter().filter(|group| group.nodes.meets(&within_reach)) {
        let taints: Vec<_> = in_the_way.iter().copied().filter(|taint| group.taints.contains(taint)).collect();
        if !taints.is_empty() {
            needed.entry(taints).or_insert_with(|| fleet.none()).add_all(&group.nodes.clone().within(&within_reach));
        }
    }
    let opening = |(taints, nodes): (Vec<&Taint>, _)| Opening {
        tolerations: taints.into_iter().map(Toleration::exactly).collect(),
        nodes,
    };
    let openings = needed.into_iter().map(opening).collect();
    Explanation {
        subject,
        fits,
        keeps: None,
        deciding: deciding(cluster, &excluded),
        excluded,
        crowded: Vec::new(),
        openings,
        if_taints_honoured: fleet.none(),
        caveats,
    }
}

/// What one node's name, labels, taints and cordon mean for each workload. Room is not looked at.
pub struct NodeExplanation<'a> {
    pub node: NodeId,
    pub admits: Vec<ObjectRef<'a>>,
    /// Each obstacle, with the workloads that it keeps away.
    pub repels: BTreeMap<Obstacle, Vec<ObjectRef<'a>>>,
    pub caveats: Caveats,
}

pub fn node<'a>(cluster: &'a Cluster, id: NodeId, namespace: Option<&str>) -> NodeExplanation<'a> {
    let node = &cluster.fleet[id];
    let mut answer =
        NodeExplanation { node: id, admits: Vec::new(), repels: BTreeMap::new(), caveats: cluster.caveats() };
    let heads = cluster.families().iter().filter_map(|family| Some(&cluster[family.head?]));
    for workload in heads.filter(|it| !it.is_over && namespace.is_none_or(|wanted| *it.meta.namespace == wanted)) {
        let admitted = cluster.admit_replica(workload, &mut answer.caveats);
        let spec: &PodSpec = &admitted.spec;
        let mut obstacles = match workload.is_daemon() {
            true => Daemon::new(&workload.template.spec).obstacles_at(node),
            false => obstacles_at(node, spec),
        };
        let closed = cluster.closed_to(&workload.meta.namespace, &spec.tolerations, workload.is_daemon());
        obstacles.extend(closed.filter(|it| it.nodes.contains(id)).map(|it| Exclusion::from(it).obstacle));
        obstacles.extend(admitted.refusal.map(Obstacle::Refused));
        if obstacles.is_empty() {
            answer.admits.push(workload.as_ref());
        }
        obstacles.into_iter().for_each(|obstacle| answer.repels.entry(obstacle).or_default().push(workload.as_ref()));
    }
    answer.admits.sort();
    answer.repels.values_mut().for_each(|workloads| workloads.sort());
    answer
}

/// A budget's arithmetic, and what it holds now.
pub struct BudgetExplanation {
    pub budget: BudgetId,
    pub status: BudgetStatus,
    /// Each with whether the eviction API would let it go.
    pub pods: Vec<(PodId, bool)>,
    /// The nodes whose drains would have to wait for it.
    pub holds: NodeSet,
    /// The operator that lifts it for a drain.
    pub lifted_by: Option<Text>,
    pub caveats: Caveats,
}

pub fn budget(cluster: &Cluster, id: BudgetId) -> BudgetExplanation {
    let mut caveats = cluster.caveats();
    let status = status_of(cluster, id, &mut caveats);
    let may_go = |pod: PodId| {
        let budgets = Vec::from_iter(cluster.budgets_of(pod).into_iter().map(|other| (&cluster[other], status)));
        judge(&cluster[pod], &budgets) == Verdict::Allowed
    };
    let pods = Vec::from_iter(cluster.pods_under(id).into_iter().map(|pod| (pod, may_go(pod))));
    let mut holds = cluster.fleet.none();
    let mut healthy_on: BTreeMap<NodeId, u32> = BTreeMap::new();
    for (node, pod, may_go) in pods.iter().filter_map(|&(pod, may_go)| Some((cluster.node_of(pod)?, pod, may_go))) {
        let healthy = healthy_on.entry(node).or_default();
        *healthy += u32::from(cluster[pod].is_healthy());
        if !may_go || *healthy > status.allowed() {
            holds.insert(node);
        }
    }
    let lifted_by = ManagedBudget::of(cluster, id).map(|it| it.lifter().name);
    BudgetExplanation { budget: id, status, pods, holds, lifted_by, caveats }
}
