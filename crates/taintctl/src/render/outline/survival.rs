//! All that is said about losses, for the terminal and the report alike.

use std::collections::{BTreeMap, BTreeSet};

use taintctl_core::answers::survive::{Flaw, Headroom, Scenario, Subject, Unit};
use taintctl_core::api::ObjectRef;
use taintctl_core::api::prose::{count, list, sample};
use taintctl_core::state::Cluster;

pub(in crate::render) const NAMES: usize = 4;

pub(in crate::render) fn by_unit(scenarios: &[Scenario]) -> impl Iterator<Item = (&Unit, &[Scenario])> {
    scenarios.chunk_by(|a, b| a.unit == b.unit).map(|all| (&all[0].unit, all))
}

/// `zone a`, `node a or b`, or `any of 300 nodes (a, b and 298 more)`.
pub(in crate::render) fn losses(scenarios: &[&Scenario], most: usize) -> String {
    let (unit, values) = (&scenarios[0].unit, Vec::from_iter(scenarios.iter().map(|it| it.value.as_str())));
    match values[..] {
        [only] => unit.name(only),
        [ref others @ .., last] if values.len() <= most => unit.name(&format!("{} or {last}", others.join(", "))),
        _ => format!("{} of the {} ({})", values.len(), unit.plural(), sample(&values, most.min(NAMES - 1))),
    }
}

pub(in crate::render) fn in_short(flaw: Flaw, number: usize) -> String {
    match flaw {
        Flaw::Quorum => "the control plane would stop".to_owned(),
        Flaw::NoneLeft => format!("{} would end with no ready replica", count(number, "workload")),
        Flaw::Outage => format!("{} would lose all replicas for a time", count(number, "workload")),
        Flaw::NoRoom => format!("{} would lack room", count(number, "workload")),
        Flaw::Budget => format!("{} would stay broken", count(number, "PodDisruptionBudget")),
    }
}

pub(in crate::render) fn headline(scenarios: &[Scenario]) -> String {
    let sentence = |(unit, all): (&Unit, &[Scenario])| {
        let failed = Vec::from_iter(all.iter().filter(|it| !it.survives()));
        let mut subjects: BTreeMap<Flaw, BTreeSet<Subject>> = BTreeMap::new();
        failed
            .iter()
            .flat_map(|it| &it.weaknesses)
            .for_each(|it| _ = subjects.entry(it.flaw).or_default().insert(it.subject));
        let flaws = list(subjects.into_iter().map(|(flaw, subjects)| in_short(flaw, subjects.len())));
        match all {
            _ if !failed.is_empty() => format!("Does not survive {}: {flaws}.", losses(&failed, NAMES)),
            [only] => format!("Survives {}.", only.name()),
            _ => format!("Survives any one {}.", unit.noun()),
        }
    };
    Vec::from_iter(by_unit(scenarios).map(sentence)).join(" ")
}

pub(in crate::render) fn headroom(Headroom { percent, resource, pool }: &Headroom) -> String {
    format!("{percent}% of the {resource} of {pool} is left")
}

/// The workloads that suffer in these losses without failing them, under their headings. No list is empty.
pub(in crate::render) fn set_back<'a, 's>(
    cluster: &'a Cluster,
    scenarios: impl IntoIterator<Item = &'s Scenario>,
) -> Vec<(&'static str, BTreeSet<ObjectRef<'a>>)> {
    let without_weakness = |it: &'s Scenario| {
        let weak = BTreeSet::from_iter(it.weaknesses.iter().map(|weakness| weakness.subject));
        it.workloads.iter().filter(move |dip| !weak.contains(&Subject::Workload(dip.workload)))
    };
    let mut found = vec![
        ("Down until they restart elsewhere", BTreeSet::new()),
        ("Short of a replica until the nodes are back", BTreeSet::new()),
    ];
    for dip in scenarios.into_iter().flat_map(without_weakness) {
        found[usize::from(dip.after < dip.before)].1.insert(cluster.name_of(dip.workload));
    }
    found.retain(|(_, names)| !names.is_empty());
    found
}
