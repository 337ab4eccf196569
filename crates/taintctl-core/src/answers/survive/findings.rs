//! Weaknesses as the findings of a gate.

use std::collections::BTreeMap;

use super::scenario::Scenario;
use super::weakness::{Flaw, Subject, Weakness};
use crate::answers::check::{Finding, Rule, Severity};
use crate::api::prose::sample;
use crate::state::Cluster;

/// What a finding is for. Pods move, so it goes by the kind of loss, and not by the node or the zone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    flaw: Flaw,
    unit: String,
    subject: Subject,
}

impl Case {
    pub fn of(scenario: &Scenario, weakness: &Weakness) -> Self {
        Self { flaw: weakness.flaw, unit: scenario.unit.noun(), subject: weakness.subject }
    }
}

/// The worst first.
pub fn findings<'a>(cluster: &'a Cluster, scenarios: &[Scenario]) -> Vec<(Case, Finding<'a>)> {
    let mut by_case: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for scenario in scenarios {
        for weakness in &scenario.weaknesses {
            by_case.entry(Case::of(scenario, weakness)).or_default().push((scenario, weakness));
        }
    }
    let finding = |(case, all): (Case, Vec<(&Scenario, &Weakness)>)| {
        let (kind, object) = case.subject.object(cluster);
        let losses = sample(all.iter().map(|(scenario, _)| scenario.name()), 3);
        let message = format!("it does not survive the loss of {losses}: {}", all[0].1.message);
        let remedies = all.iter().filter_map(|(scenario, weakness)| scenario.remedy_for(weakness));
        let fix = remedies.max_by_key(|it| it.add_nodes.as_ref().map(|&(count, _)| count)).map(|it| it.advice.as_str());
        let fix = fix.unwrap_or("no remedy that was tried helps; `taintctl plan fail --gone` shows each pod");
        let mut nodes = cluster.fleet.none();
        all.iter().for_each(|(scenario, _)| nodes.add_all(&scenario.nodes));
        let finding = Finding::new(Rule::Survive, kind, object, message, fix)
            .with_severity(Severity::Error)
            .about([format!("{}: {}", case.unit, case.flaw.name())])
            .on_nodes(nodes);
        (case, finding)
    };
    by_case.into_iter().map(finding).collect()
}
