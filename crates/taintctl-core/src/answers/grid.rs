//! Every workload against every pool of nodes. Room, volumes and other pods are not looked at.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use crate::api::caveats::Caveats;
use crate::api::default_tolerations::daemon_pod_tolerations;
use crate::api::intern::Shared;
use crate::api::node_choice::Unmet;
use crate::api::prose::{count, list};
use crate::api::taint::Taint;
use crate::api::{Meta, ObjectRef, PodSpec};
use crate::kube::scheduler::{Exclusion, Obstacle, obstacles_at, open_to};
use crate::state::{Cluster, Family, NodeId, NodeSet};

/// The smallest pools beyond this share one column.
const MOST_COLUMNS: usize = 100;

pub struct Column<'a> {
    pub name: String,
    pub nodes: NodeSet,
    /// The lasting taints of any of its nodes.
    pub taints: BTreeSet<&'a Taint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    /// How many of the column's nodes the workload selects, and how many of those would take its pod.
    pub selected: usize,
    pub open: usize,
    /// Each reason, with how many nodes it rules out.
    pub reasons: Vec<(String, usize)>,
}

pub struct Row<'a> {
    pub workload: ObjectRef<'a>,
    /// Its place in `Grid::shapes`.
    pub shape: usize,
    /// The node of each pod that it has now.
    pub pods: Vec<NodeId>,
}

pub struct Grid<'a> {
    /// The workloads under each PDB.
    pub guards: Vec<(&'a Meta, BTreeSet<ObjectRef<'a>>)>,
    pub columns: Vec<Column<'a>>,
    pub rows: Vec<Row<'a>>,
    /// For each distinct way of choosing nodes, the place in `cells` of each column's cell.
    pub shapes: Vec<Vec<usize>>,
    pub cells: Vec<Cell>,
}

/// All that a row's cells depend on.
#[derive(PartialEq, Eq, Hash)]
struct Shape<'a> {
    spec: PodSpec,
    is_daemon: bool,
    refusal: Option<String>,
    closed: Vec<&'a str>,
}

pub fn grid<'a>(cluster: &'a Cluster, namespace: Option<&str>) -> Grid<'a> {
    let columns = columns(cluster);
    let mut grid =
        Grid { guards: guards(cluster, namespace), columns, rows: Vec::new(), shapes: Vec::new(), cells: Vec::new() };
    let (mut shapes, mut cells) = (HashMap::new(), HashMap::new());
    for family in cluster.families() {
        let Some((workload, shape)) = shape_of(cluster, family, namespace) else { continue };
        let shape = *shapes.entry(shape).or_insert_with_key(|shape| {
            let place = |cell: Cell| {
                *cells.entry(cell).or_insert_with_key(|cell| {
                    grid.cells.push(cell.clone());
                    grid.cells.len() - 1
                })
            };
            grid.shapes.push(cells_of(cluster, shape, &grid.columns).into_iter().map(place).collect());
            grid.shapes.len() - 1
        });
        let active = family.pods.iter().filter(|&&pod| cluster[pod].is_active());
        let pods = active.filter_map(|&pod| cluster.node_of(pod)).collect();
        grid.rows.push(Row { workload, shape, pods });
    }
    grid.rows.sort_by_key(|row| row.workload);
    grid
}

/// Nodes go by their pool's label, and without one by their taints.
fn columns(cluster: &Cluster) -> Vec<Column<'_>> {
    let (fleet, roles) = (&cluster.fleet, cluster.taint_roles());
    let mut pools = BTreeMap::new();
    for (id, node) in fleet.iter() {
        let taints = node.taints().filter(|it| node.pool().is_none() && !roles.is_transient(it));
        pools.entry((node.pool(), Vec::from_iter(taints))).or_insert_with(|| fleet.none()).insert(id);
    }
    let named = |((pool, _), nodes): ((Option<&str>, _), NodeSet)| {
        let only_node = (nodes.len() == 1).then(|| fleet.describe(&nodes));
        (pool.map(str::to_owned).or(only_node).unwrap_or_else(|| "no pool".to_owned()), nodes)
    };
    let mut pools = Vec::from_iter(pools.into_iter().map(named));
    if pools.len() > MOST_COLUMNS {
        pools.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
        let (rest, mut nodes) = (pools.split_off(MOST_COLUMNS - 1), fleet.none());
        rest.iter().for_each(|(_, more)| nodes.add_all(more));
        pools.sort_by(|a, b| a.0.cmp(&b.0));
        pools.push((count(rest.len(), "smaller pool"), nodes));
    }
    let column = |(name, nodes): (String, NodeSet)| {
        let taints = nodes.iter().flat_map(|node| fleet[node].taints()).filter(|it| !roles.is_transient(it)).collect();
        Column { name, nodes, taints }
    };
    pools.into_iter().map(column).collect()
}

/// `None` for what makes no more pods, and for a pod that belongs to one node.
fn shape_of<'a>(cluster: &'a Cluster, family: &Family, namespace: Option<&str>) -> Option<(ObjectRef<'a>, Shape<'a>)> {
    let (workload, admitted, daemon) = match family.head.map(|head| &cluster[head]) {
        Some(head) if head.is_history() => return None,
        Some(head) => {
            (head.as_ref(), cluster.admit_replica(head, &mut Caveats::default()), head.is_daemon().then_some(head))
        }
        None => {
            let &pod =
                family.pods.iter().find(|&&pod| cluster[pod].is_active() && cluster[pod].own_node().is_none())?;
            (cluster.family_name(pod), cluster.admit_copy(&cluster[pod], &mut Caveats::default()), None)
        }
    };
    let from = daemon.map_or(&admitted.spec, |daemon| &daemon.template.spec);
    let tolerations = daemon.map_or(from.tolerations.clone(), |_| Shared::new(daemon_pod_tolerations(from)));
    let closed =
        cluster.closed_to(workload.namespace, &tolerations, daemon.is_some()).map(|it| it.pool.name()).collect();
    let spec =
        PodSpec { tolerations, choice: from.choice.clone(), node_name: from.node_name.clone(), ..PodSpec::default() };
    let shape = Shape { spec, is_daemon: daemon.is_some(), refusal: admitted.refusal, closed };
    namespace.is_none_or(|wanted| workload.namespace == wanted).then_some((workload, shape))
}

fn cells_of(
    cluster: &Cluster,
    Shape { spec, is_daemon, refusal, closed }: &Shape<'_>,
    columns: &[Column<'_>],
) -> Vec<Cell> {
    let (fleet, selected) = (&cluster.fleet, cluster.fleet.selected_by(spec));
    let tolerated = fleet.tolerated_by(&spec.tolerations);
    let passing = if *is_daemon { selected.clone().within(&tolerated) } else { open_to(fleet, spec) };
    let stopped = selected.clone().without(&passing);

    let taints = fleet.repelling(&spec.tolerations, &stopped).into_iter();
    let mut exclusions: Vec<_> =
        taints.map(|(taint, nodes)| Exclusion::new(Obstacle::Taint(taint.clone()), nodes)).collect();
    let by_cordon_alone = stopped.within(&tolerated);
    exclusions.push(Exclusion::new(Obstacle::Cordoned, by_cordon_alone));
    exclusions.extend(cluster.pool_nodes().filter(|it| closed.contains(&it.pool.name())).map(Exclusion::from));
    exclusions.extend(refusal.clone().map(|why| Exclusion::new(Obstacle::Refused(why), fleet.all())));

    let failing = |test| (fleet.all_but(&fleet.passing(&test)), Unmet::Selector(test));
    let by_selector: Vec<_> = spec.choice.selector.requirements().map(failing).collect();

    let cell = |column: &Column<'_>| {
        let (wanted, others) = (column.nodes.clone().within(&selected), column.nodes.clone().without(&selected));
        let (mut open, mut reasons) = (wanted.clone(), Vec::new());
        for exclusion in exclusions.iter().filter(|exclusion| exclusion.nodes.meets(&wanted)) {
            reasons.push((exclusion.obstacle.to_string(), wanted.clone().within(&exclusion.nodes).len()));
            open = open.without(&exclusion.nodes);
        }
        // Each label of the node selector by itself, then the rest as it stands on the first node that is left.
        let mut rest = others.clone();
        for (failing, test) in by_selector.iter().filter(|(failing, _)| failing.meets(&others)) {
            reasons.push((format!("not selected, as {test}"), others.clone().within(failing).len()));
            rest = rest.without(failing);
        }
        if let Some(first) = rest.iter().next() {
            let unmet = obstacles_at(&fleet[first], spec).into_iter().filter(Obstacle::is_selection);
            reasons.push((format!("not selected, as {}", list(unmet)), rest.len()));
        }
        Cell { selected: wanted.len(), open: open.len(), reasons }
    };
    columns.iter().map(cell).collect()
}

fn guards<'a>(cluster: &'a Cluster, namespace: Option<&str>) -> Vec<(&'a Meta, BTreeSet<ObjectRef<'a>>)> {
    let budgets = cluster.budgets().filter(|(_, budget)| namespace.is_none_or(|it| *budget.meta.namespace == *it));
    budgets
        .map(|(id, budget)| {
            (&budget.meta, cluster.pods_under(id).into_iter().map(|pod| cluster.family_name(pod)).collect())
        })
        .collect()
}
