//! Small seeded clusters with a little of everything that a drain has to deal with.

use fastrand::Rng;

use crate::api::intern::Shared;
use crate::api::node_choice::NodeChoice;
use crate::api::surge_marks::Bounds;
use crate::api::{
    Amount, Autoscaler, Budget, BudgetRule, Claim, Kind, Meta, Node, Owner, Pod, PodSpec, PodTerm, Replacing, Rollout,
    Template, Topology, Uid, Unmodelled, Volume, Workload,
};
use crate::kube::autoscaler::{HOSTNAME, ZONE};
use crate::state::{Cluster, Inventory};
use crate::testing::{labels, node_taints, resources, tolerations};

pub(super) const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// No workload has more at first.
pub(super) const MOST_REPLICAS: u32 = 3;
const NAMESPACE: &str = "shop";

fn owner(kind: Kind, name: &str) -> Owner {
    Owner { kind: Some(kind), kind_name: kind.name().into(), name: name.into() }
}

fn node(name: &str) -> Node {
    Node {
        meta: Meta::named("", name),
        labels: Shared::new(labels(&format!("host={name}"))),
        allocatable: Some(Shared::new(resources("pods=30"))),
        ..Node::default()
    }
}

fn template(rng: &mut Rng, app: &str, kind: Kind) -> Template {
    let apart = PodTerm { selector: format!("app={app}").parse().ok(), key: "host".into(), ..PodTerm::default() };
    let anti_affinity = (kind != Kind::DaemonSet && rng.u8(..5) == 0).then_some(apart).into_iter().collect();
    let spec = PodSpec {
        tolerations: Shared::new(tolerations(if rng.u8(..12) == 0 { "node.kubernetes.io/unschedulable" } else { "" })),
        topology: Topology { anti_affinity, ..Topology::default() },
        ..PodSpec::default()
    };
    let tier = if rng.u8(..4) == 0 { "back" } else { "front" };
    let labels = labels(&format!("app={app},tier={tier},pod-template-hash=1"));
    Template { labels: Shared::new(labels), spec: Shared::new(spec), ..Template::default() }
}

fn add_workload(rng: &mut Rng, objects: &mut Inventory, app: &str, kind: Kind) {
    let replicas = if kind == Kind::DaemonSet { NODES.len() as u32 } else { rng.u32(1..=MOST_REPLICAS) };
    let workload = Workload {
        replicas: (kind != Kind::DaemonSet).then_some(replicas),
        replacing: if kind == Kind::StatefulSet { Replacing::InOrder } else { Replacing::AtOnce },
        rollout: Rollout::Rolling { unavailable: Amount::Pods(1), surge: Amount::Pods(0), from_ordinal: 0 },
        ..Workload::new(kind, Meta::named(NAMESPACE, app), template(rng, app, kind))
    };
    let controller =
        if kind == Kind::Deployment { owner(Kind::ReplicaSet, &format!("{app}-1")) } else { owner(kind, app) };
    let is_spread = kind == Kind::DaemonSet || !workload.template.spec.topology.anti_affinity.is_empty();
    for number in 0..replicas as usize {
        objects.pods.push(Pod {
            meta: Meta::named(NAMESPACE, &format!("{app}-{number}")),
            uid: Some(Uid::new(&format!("{app}-{number}"))),
            labels: workload.template.labels.clone(),
            owner: Some(Shared::new(controller.clone())),
            spec: workload.template.spec.clone(),
            node: Some(NODES[if is_spread { number } else { rng.usize(..3) }].into()),
            ready: true,
            ..Pod::default()
        });
    }
    let rules = [
        BudgetRule::MinAvailable(Amount::Pods(replicas)),
        BudgetRule::MinAvailable(Amount::Pods(replicas - 1)),
        BudgetRule::MaxUnavailable(Amount::Pods(1)),
    ];
    // Only a Deployment can get past a budget that keeps every replica.
    if let Some(&rule) = rules.get(rng.usize(usize::from(kind != Kind::Deployment)..5)) {
        let rule = if kind == Kind::DaemonSet { rules[1] } else { rule };
        let selector = format!("app={app}").parse().ok();
        objects.budgets.push(Budget {
            meta: workload.meta.clone(),
            selector,
            rule,
            lifted_by: None,
            owned_by: None,
            always_allows_unready: false,
            status: None,
        });
    }
    if kind == Kind::Deployment && rng.u8(..3) == 0 {
        objects.autoscalers.push(Autoscaler {
            kind: if rng.bool() { Kind::Autoscaler } else { Kind::ScaledObject },
            meta: workload.meta.clone(),
            version: "1".into(),
            target: owner(kind, app),
            bounds: Bounds { min: rng.bool().then_some(replicas), max: Some(replicas + rng.u32(..2)) },
            is_kedas: false,
            is_pinned: false,
            surge: None,
        });
    }
    objects.workloads.push(workload);
}

pub(super) fn random_cluster(seed: u64) -> Cluster {
    let rng = &mut Rng::with_seed(seed);
    let mut objects = Inventory { nodes: NODES.map(node).into(), ..Inventory::default() };
    for number in 0..rng.usize(2..6) {
        let kind = if rng.u8(..4) == 0 { Kind::StatefulSet } else { Kind::Deployment };
        add_workload(rng, &mut objects, &format!("app{number}"), kind);
    }
    add_workload(rng, &mut objects, "agent", Kind::DaemonSet);
    Cluster::new(objects)
}

/// The same, with StatefulSets whose pods each have a volume on their node.
pub(super) fn random_cluster_with_pinned_sets(seed: u64) -> Cluster {
    let rng = &mut Rng::with_seed(seed ^ 0x91ed);
    let mut objects = random_cluster(seed).to_inventory();
    for app in (0..rng.usize(..3)).map(|number| format!("db{number}")) {
        add_workload(rng, &mut objects, &app, Kind::StatefulSet);
        let mut homes = NODES;
        rng.shuffle(&mut homes);
        for (pod, home) in objects.pods.iter_mut().filter(|pod| pod.labels.get("app") == Some(&app)).zip(homes) {
            let name = &*pod.meta.name.clone();
            pod.node = Some(home.into());
            pod.extras_mut().claims.push(name.into());
            let nodes = Shared::new(NodeChoice { selector: labels(&format!("host={home}")), ..NodeChoice::default() });
            let (meta, labels) = (Meta::named("", name), Shared::default());
            objects.volumes.push(Volume {
                meta,
                labels,
                nodes,
                driver: None,
                is_shareable: false,
                is_loose_host_path: false,
            });
            let (meta, volume) = (Meta::named(NAMESPACE, name), Some(name.into()));
            objects.claims.push(Claim { meta, volume, is_unusable: false, single_pod: false, single_node: true });
        }
    }
    Cluster::new(objects)
}

/// The same, in two zones, on nodes that have little room to spare.
pub(crate) fn random_tight_cluster(seed: u64) -> Cluster {
    let rng = &mut Rng::with_seed(seed ^ 0x7167);
    let cluster = random_cluster_with_pinned_sets(seed);
    let mut objects = cluster.to_inventory();
    for ((id, _), node) in cluster.fleet.iter().zip(&mut objects.nodes) {
        let zone = if id.index() % 2 == 0 { "even" } else { "odd" };
        node.labels = Shared::new(node.labels.with([(ZONE, zone), (HOSTNAME, node.name())]));
        node.allocatable =
            Some(Shared::new(resources(&format!("pods={}", cluster.pods_on(id).len() + rng.usize(..3)))));
    }
    Cluster::new(objects)
}

/// A tight cluster, with ample room under a NoExecute taint that some workloads tolerate only for a time.
pub(super) fn random_cluster_with_spot_node(seed: u64) -> Cluster {
    let rng = &mut Rng::with_seed(seed ^ 0x5907);
    let mut objects = random_tight_cluster(seed).to_inventory();
    objects.nodes.push(Node { taints: node_taints("spot:NoExecute"), ..node("spot") });
    for workload in objects.workloads.iter_mut().filter(|workload| !workload.is_daemon()) {
        let tolerated = ["", "spot:NoExecute", "spot:NoExecute:5", "spot:NoExecute:86400"][rng.usize(..4)];
        let tolerations = Shared::new(tolerations(tolerated));
        workload.template.spec = Shared::new(PodSpec { tolerations, ..PodSpec::clone(&workload.template.spec) });
        let replicas = objects.pods.iter_mut().filter(|pod| pod.labels.get("app") == Some(&workload.meta.name));
        replicas.for_each(|pod| pod.spec = workload.template.spec.clone());
    }
    Cluster::new(objects)
}

/// A tight or a roomy cluster, with replacements that may not start although there is room, and pods that nothing replaces.
pub(crate) fn random_awkward_cluster(seed: u64) -> Cluster {
    let rng = &mut Rng::with_seed(seed ^ 0xa3c3);
    let cluster = if rng.bool() { random_tight_cluster(seed) } else { random_cluster_with_pinned_sets(seed) };
    let mut objects = cluster.to_inventory();
    let Inventory { workloads, pods, claims, volumes, budgets, .. } = &mut objects;
    for workload in workloads.iter_mut().filter(|workload| workload.meta.name.starts_with("app")) {
        let name = &*workload.meta.name.clone();
        let mut replicas = Vec::from_iter(pods.iter_mut().filter(|pod| pod.labels.get("app") == Some(name)));
        let is_spread = !workload.template.spec.topology.anti_affinity.is_empty();
        match rng.u8(..10) {
            0 | 1 if workload.kind == Kind::Deployment && !is_spread => {
                // All its replicas share one disk, and so one node.
                let (meta, volume) = (Meta::named(NAMESPACE, name), Some(name.into()));
                claims.push(Claim { meta, volume, is_unusable: false, single_pod: false, single_node: true });
                let (meta, labels, nodes) = (Meta::named("", name), Shared::default(), Shared::default());
                volumes.push(Volume {
                    meta,
                    labels,
                    nodes,
                    driver: Some("disk".into()),
                    is_shareable: false,
                    is_loose_host_path: false,
                });
                workload.template.claims = [name.into()].into();
                let home = replicas[0].node.clone();
                for pod in replicas {
                    pod.node = home.clone();
                    pod.extras_mut().claims.push(name.into());
                }
            }
            0..=2 if workload.kind == Kind::StatefulSet => {
                replicas[0].ready = false;
                // Without such a PDB, the set's pace would keep every other replica in place.
                let own = budgets.iter_mut().filter(|budget| *budget.meta.name == *name);
                own.for_each(|budget| budget.rule = BudgetRule::MinAvailable(Amount::Pods(1)));
            }
            3 => {
                let unmodelled = [Unmodelled::Scheduler("other".into())].into();
                workload.template.spec = Shared::new(PodSpec { unmodelled, ..PodSpec::clone(&workload.template.spec) });
                replicas.iter_mut().for_each(|pod| pod.spec = workload.template.spec.clone());
            }
            4 if rng.u8(..3) == 0 => replicas[0].owner = None,
            _ => {}
        }
    }
    Cluster::new(objects)
}

/// A copy in which the simulated pods have names and UIDs, as another process would read them.
pub(super) fn as_read_anew(cluster: &Cluster) -> Cluster {
    let mut objects = cluster.to_inventory();
    for pod in &mut objects.pods {
        if let Some(Uid::Simulated(number)) = pod.uid {
            pod.uid = Some(Uid::new(&format!("new-{number}")));
            if pod.meta.name.is_empty() {
                pod.meta.name = format!("new-{number}").into();
            }
        }
    }
    Cluster::new(objects)
}
