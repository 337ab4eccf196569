//! What it means not to survive.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use crate::answers::check::Rule;
use crate::answers::plan::{Aftermath, Dip, Eviction, NotStarted, Replacement, is_expendable};
use crate::api::prose::{count, list, span};
use crate::api::{Kind, Meta, Node, ObjectRef};
use crate::kube::dependencies::QuorumLoss;
use crate::kube::operators::ManagedBudget;
use crate::kube::owners::serves_one_node;
use crate::kube::scheduler::Diagnosis;
use crate::ops::KeepUp;
use crate::state::{BudgetId, Cluster, FamilyId, NodeId, PodId};

/// From worst to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// The control plane stops, although it has several nodes.
    Quorum,
    /// A workload ends with no ready replica.
    NoneLeft,
    /// One of two or more replicas falls to none for a time.
    Outage,
    NoRoom,
    Budget,
}

impl Flaw {
    pub fn name(self) -> &'static str {
        match self {
            Self::Quorum => "quorum",
            Self::NoneLeft => "none-left",
            Self::Outage => "outage",
            Self::NoRoom => "no-room",
            Self::Budget => "budget",
        }
    }
}

/// What has the weakness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Workload(FamilyId),
    Budget(BudgetId),
    Node(NodeId),
}

impl Subject {
    pub fn name(self, cluster: &Cluster) -> ObjectRef<'_> {
        match self {
            Self::Workload(family) => cluster.name_of(family),
            Self::Node(node) => cluster.fleet[node].meta.as_ref(Kind::Node),
            Self::Budget(budget) => cluster[budget].meta.as_ref(Kind::Budget),
        }
    }

    /// The object of the input that stands for it.
    pub(super) fn object(self, cluster: &Cluster) -> (Kind, &Meta) {
        match self {
            Self::Budget(budget) => (Kind::Budget, &cluster[budget].meta),
            Self::Node(node) => (Kind::Node, &cluster.fleet[node].meta),
            Self::Workload(family) => match cluster[family].head {
                Some(head) => (cluster[head].kind, &cluster[head].meta),
                None => (Kind::Pod, &cluster[cluster[family].pods[0]].meta),
            },
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Weakness {
    pub subject: Subject,
    pub flaw: Flaw,
    /// A sentence about "it".
    pub message: String,
}

/// Pods that one more node like their own could take.
#[derive(Default)]
pub(super) struct Shortage {
    pub(super) pods: usize,
    pub(super) subjects: BTreeSet<Subject>,
}

/// By the pool that the pods come from.
pub(super) type Shortages = BTreeMap<String, Shortage>;

pub(super) struct Judgement {
    pub(super) weaknesses: Vec<Weakness>,
    pub(super) shortages: Shortages,
}

/// Nodes without a pool go by their taints.
pub(super) fn pool_of(cluster: &Cluster, node: &Node) -> String {
    let roles = || cluster.taint_roles();
    match node.pool() {
        Some(pool) => format!("pool {pool}"),
        None => match list(node.taints().filter(|taint| !roles().is_transient(taint))) {
            taints if taints.is_empty() => "the nodes without a pool".to_owned(),
            taints => format!("the nodes with {taints}"),
        },
    }
}

/// An agent, or a static pod, serves only the node that it goes with.
pub(super) fn is_shown(cluster: &Cluster, dip: &Dip) -> bool {
    let is_per_node = |&pod: &PodId| cluster[pod].own_node().is_some() || serves_one_node(&cluster[pod]);
    (dip.least == 0 || dip.after < dip.before) && !cluster[dip.workload].pods.first().is_some_and(is_per_node)
}

fn could_use_a_node(eviction: &Eviction) -> bool {
    eviction.diagnosis().is_some_and(|diagnosis| match diagnosis {
        Diagnosis::Excluded(obstacle, _) => !obstacle.plugin().starts_with("Volume"),
        Diagnosis::SelectsNoNode(_) | Diagnosis::Repelled(_) => true,
    })
}

/// Leaves out what is outside `namespace`, and what carries the ignore annotation.
pub(super) fn judge(cluster: &Cluster, aftermath: &Aftermath, namespace: Option<&str>) -> Judgement {
    let mut stuck: HashMap<FamilyId, Vec<&Eviction>> = HashMap::new();
    for eviction in aftermath.evictions.iter().filter(|it| !it.replacement.starts()) {
        stuck.entry(cluster.family_id(eviction.pod)).or_default().push(eviction);
    }
    let quorum = aftermath.quorum.filter(|(_, loss)| !loss.is_of_only_node());
    let of_quorum = |(node, loss): (NodeId, QuorumLoss)| Weakness {
        subject: Subject::Node(node),
        flaw: Flaw::Quorum,
        message: loss.to_string(),
    };
    let mut found = Vec::from_iter(quorum.map(of_quorum));
    for dip in aftermath.dips.iter().filter(|dip| dip.least == 0 && dip.is_due_to_change && is_shown(cluster, dip)) {
        found.extend(of_dip(cluster, dip, stuck.get(&dip.workload).map(|evictions| evictions[0])));
    }
    found.extend(stuck.iter().filter_map(|(&family, evictions)| of_room(cluster, family, evictions)));
    for broken in aftermath.violations.iter().filter(|it| ManagedBudget::of(cluster, it.budget).is_none()) {
        found.extend(broken.ends_at.map(|healthy| Weakness {
            subject: Subject::Budget(broken.budget),
            flaw: Flaw::Budget,
            message: format!("it wants {} ready, and ends with {healthy}", broken.desired),
        }));
    }
    found.retain(|it| {
        let (_, meta) = it.subject.object(cluster);
        let is_ignored = meta.remarks().ignored_rules.iter().any(|name| name == Rule::Survive.name());
        let gives_way = matches!(it.subject, Subject::Workload(family) if is_expendable(cluster, family));
        !is_ignored && !gives_way && namespace.is_none_or(|wanted| *meta.namespace == wanted)
    });
    found.sort_by_key(|it| (it.flaw, it.subject.name(cluster)));
    Judgement { shortages: shortages(cluster, aftermath, &found), weaknesses: found }
}

fn of_dip(cluster: &Cluster, dip: &Dip, stuck: Option<&Eviction>) -> Option<Weakness> {
    let (flaw, message) = match dip.lasting {
        None => {
            let why = stuck.map(|it| format!(": {}", it.replacement)).unwrap_or_default();
            (Flaw::NoneLeft, format!("it ends with no ready replica{why}"))
        }
        Some(time) if dip.is_outage(cluster, KeepUp::Replicated) => {
            (Flaw::Outage, format!("its ready replicas fall from {} to none, for {}", dip.before, span(time)))
        }
        Some(_) => return None,
    };
    Some(Weakness { subject: Subject::Workload(dip.workload), flaw, message })
}

fn of_room(cluster: &Cluster, family: FamilyId, evictions: &[&Eviction]) -> Option<Weakness> {
    let crowded_out = || evictions.iter().filter(|it| it.is_crowded_out(cluster));
    let first = crowded_out().next()?;
    let why = match (&first.replacement, first.diagnosis()?) {
        (Replacement::Pending(why), Diagnosis::Excluded(obstacle, _))
            if matches!(**why, NotStarted::Unschedulable(_)) =>
        {
            format!("on the nodes that it may use, {obstacle}")
        }
        (refused_by_autoscalers, _) => refused_by_autoscalers.to_string(),
    };
    let message = format!("it has no room for {}: {why}", count(crowded_out().count(), "pod"));
    Some(Weakness { subject: Subject::Workload(family), flaw: Flaw::NoRoom, message })
}

fn shortages(cluster: &Cluster, aftermath: &Aftermath, weaknesses: &[Weakness]) -> Shortages {
    let weak = BTreeSet::from_iter(weaknesses.iter().map(|it| (it.subject, it.flaw)));
    let mut shortages = Shortages::new();
    for eviction in aftermath.evictions.iter().filter(|it| could_use_a_node(it)) {
        let workload = Subject::Workload(cluster.family_id(eviction.pod));
        let own = [eviction.lacks_only_room().then_some((workload, Flaw::NoRoom)), Some((workload, Flaw::NoneLeft))];
        let budgets = cluster.budgets_of(eviction.pod).into_iter().map(|it| (Subject::Budget(it), Flaw::Budget));
        let subjects: Vec<_> = own.into_iter().flatten().chain(budgets).filter(|it| weak.contains(it)).collect();
        if let Some(node) = cluster.node_of(eviction.pod).filter(|_| !subjects.is_empty()) {
            let shortage = shortages.entry(pool_of(cluster, &cluster.fleet[node])).or_default();
            shortage.pods += 1;
            shortage.subjects.extend(subjects.into_iter().map(|(subject, _)| subject));
        }
    }
    shortages
}
