//! Tries a spread constraint, or one more replica, on the workloads that fall to none.

use std::collections::BTreeMap;

use super::scenario::{Remedy, Scenario};
use super::threads::run_on_duplicates;
use super::weakness::{Flaw, Subject, Weakness, judge};
use crate::answers::plan::{Assumptions, Losses};
use crate::api::intern::Shared;
use crate::api::labels::Selector;
use crate::api::{Meta, Pod, Spread, Workload};
use crate::kube::scheduler::{Placed, Placer};
use crate::ops::has_replicas;
use crate::state::{Cluster, FamilyId, PodId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Repair {
    Spread,
    /// It has one replica, or they are tied to their volumes, so only a new one can be elsewhere.
    OneMore,
}

impl Repair {
    fn advice(self, key: &str) -> String {
        let constraint = format!(
            "a topologySpreadConstraint with topologyKey: {key}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule \
             and nodeTaintsPolicy: Honor"
        );
        match self {
            Self::Spread => format!("add {constraint}"),
            Self::OneMore => format!("add one replica, and {constraint}"),
        }
    }
}

fn falls_to_none(weakness: &Weakness) -> Option<FamilyId> {
    match (weakness.subject, weakness.flaw) {
        (Subject::Workload(family), Flaw::Outage | Flaw::NoneLeft) => Some(family),
        _ => None,
    }
}

pub(super) fn add_remedies(
    cluster: &mut Cluster,
    scenarios: &mut [Scenario],
    namespace: Option<&str>,
    assumptions: Assumptions,
    threads: usize,
) {
    let is_weak = |scenario: &&mut Scenario| scenario.weaknesses.iter().any(|it| falls_to_none(it).is_some());
    let weak = Vec::from_iter(scenarios.iter_mut().filter(is_weak));
    let found = run_on_duplicates(
        cluster,
        threads,
        &weak,
        |_| (),
        |cluster, (), it| remedies(cluster, it, namespace, assumptions),
    );
    weak.into_iter().zip(found).for_each(|(scenario, found)| scenario.remedies.extend(found));
}

/// All the workloads of the loss are repaired at once, and it is played again.
fn remedies(
    cluster: &mut Cluster,
    scenario: &Scenario,
    namespace: Option<&str>,
    assumptions: Assumptions,
) -> Vec<Remedy> {
    let Some(key) = scenario.unit.topology_key() else { return Vec::new() };
    let mut repaired = cluster.checkpoint();
    let weak = scenario.weaknesses.iter().filter_map(falls_to_none);
    let mut tried: BTreeMap<_, _> =
        weak.filter_map(|family| Some((family, repair(&mut repaired, family, key)?))).collect();
    if tried.is_empty() {
        return Vec::new();
    }
    let (aftermath, ()) = Losses::of(&mut repaired, assumptions).play(&mut repaired, &scenario.nodes, |_| ());
    let still_weak = judge(&repaired, &aftermath, namespace).weaknesses;
    still_weak.iter().filter_map(falls_to_none).for_each(|family| _ = tried.remove(&family));

    let mut cured: BTreeMap<Repair, Vec<_>> = BTreeMap::new();
    tried.into_iter().for_each(|(family, repair)| cured.entry(repair).or_default().push(Subject::Workload(family)));
    cured.into_iter().map(|(repair, cures)| Remedy { advice: repair.advice(key), cures, add_nodes: None }).collect()
}

/// Changes nothing unless every new pod finds a node.
fn repair(cluster: &mut Cluster, family: FamilyId, key: &str) -> Option<Repair> {
    let head = cluster[family].head.filter(|_| has_replicas(cluster, family))?;
    let pods: Vec<_> = cluster[family].pods.iter().copied().filter(|&pod| cluster[pod].is_healthy()).collect();
    let (&first, workload) = (pods.first()?, cluster[head].clone());
    let spread = Spread {
        selector: Some(Selector(workload.template.labels.requirements().collect())),
        match_keys: Box::default(),
        key: key.into(),
        max_skew: 1,
        min_domains: 1,
        honours_affinity: true,
        honours_taints: true,
    };
    let mut changed = cluster.checkpoint();
    let repair = if workload.claim_templates.is_empty() && pods.len() > 1 {
        pods.iter().for_each(|&pod| changed.set_pod_presence(pod, false));
        pods.iter().try_for_each(|&pod| add_copy(&mut changed, pod, None, &spread))?;
        Repair::Spread
    } else if !workload.template.claims.is_empty() {
        // Its replicas would share one volume.
        return None;
    } else {
        let replicas = changed.scale_of(family);
        add_copy(&mut changed, first, Some(format!("{}-{replicas}", workload.meta.name)), &spread)?;
        changed.update_workload(head, Workload { replicas: Some(replicas + 1), ..workload });
        Repair::OneMore
    };
    changed.keep();
    Some(repair)
}

/// Under a new name it is the workload's next pod, which gets volumes of its own.
fn add_copy(cluster: &mut Cluster, model: PodId, name: Option<String>, spread: &Spread) -> Option<()> {
    let mut spec = (*cluster[model].spec).clone();
    spec.topology.spread = spec.topology.spread.iter().chain([spread]).cloned().collect();
    let mut pod = Pod { spec: Shared::new(spec), ..cluster[model].clone() };
    if let Some(name) = name {
        pod = Pod { meta: Meta { name: name.into(), ..pod.meta }, extras: None, ..pod };
    }
    let id = cluster.create_pod(pod, cluster.family_id(model), cluster.maker(model));
    matches!(Placer::default().bind(cluster, id), Placed::On(..)).then_some(())
}
