//! Losses that are survived and those that are not. Losses that fail in one way are one entry.

use std::collections::{BTreeMap, BTreeSet};

use taintctl_core::answers::survive::{Case, Flaw, Remedy, Scenario, Subject, Weakness};
use taintctl_core::api::caveats::Caveats;
use taintctl_core::api::prose::sample;
use taintctl_core::state::Cluster;

use crate::render::Page;
use crate::render::outline::survival::{NAMES, by_unit, headline, headroom, in_short, losses, set_back};
use crate::render::page::{BAD, FAINT, GOOD, PLAIN, RISKY, STRONG};

const SUBJECTS: usize = 5;

/// `hidden` are the cases that a baseline has accepted.
pub(crate) fn survival(
    page: &mut Page,
    cluster: &Cluster,
    scenarios: &[Scenario],
    hidden: &BTreeSet<Case>,
    caveats: &Caveats,
) {
    let style = if scenarios.iter().all(Scenario::survives) { GOOD } else { BAD };
    page.paragraph((PLAIN, ""), style, headline(scenarios));
    for (_, all) in by_unit(scenarios) {
        let mut by_flaw: BTreeMap<Flaw, Vec<_>> = BTreeMap::new();
        for (scenario, weakness) in all.iter().flat_map(|it| it.weaknesses.iter().map(move |weakness| (it, weakness))) {
            if !hidden.contains(&Case::of(scenario, weakness)) {
                by_flaw.entry(weakness.flaw).or_default().push((scenario, weakness));
            }
        }
        by_flaw.into_iter().for_each(|(flaw, cases)| entry(page, cluster, flaw, &cases));
    }
    passes(page, cluster, scenarios);
    page.caveats(caveats);
}

fn entry(page: &mut Page, cluster: &Cluster, flaw: Flaw, cases: &[(&Scenario, &Weakness)]) {
    let mut scenarios = Vec::from_iter(cases.iter().map(|&(scenario, _)| scenario));
    scenarios.dedup_by_key(|it| &it.value);
    let mut by_subject = BTreeMap::new();
    cases.iter().for_each(|case| _ = by_subject.entry(case.1.subject.name(cluster)).or_insert(case));
    let total = by_subject.len();
    page.blank();
    let lead = format!("Without {}, {}", losses(&scenarios, page.most(NAMES)), in_short(flaw, total));
    page.paragraph((PLAIN, ""), if flaw <= Flaw::Outage { BAD } else { RISKY }, lead);
    page.some(&Vec::from_iter(by_subject), SUBJECTS, |page, shown| {
        for (name, (scenario, weakness)) in shown {
            let when = if scenarios.len() > 1 { format!(", without {}", scenario.name()) } else { String::new() };
            page.line(&[(PLAIN, "  "), (STRONG, &name.to_string()), (FAINT, &when)]);
            page.indented(4, &weakness.message);
        }
    });

    // Of the counts of one kind of node, the largest serves for all these losses.
    let mut remedies: BTreeMap<&str, (&Remedy, BTreeSet<Subject>)> = BTreeMap::new();
    for (remedy, subject) in
        cases.iter().filter_map(|(it, weakness)| Some((it.remedy_for(weakness)?, weakness.subject)))
    {
        let key = remedy.add_nodes.as_ref().map_or(remedy.advice.as_str(), |(_, like)| like);
        let (best, subjects) = remedies.entry(key).or_insert((remedy, BTreeSet::new()));
        *best = std::cmp::max_by_key(*best, remedy, |it| it.add_nodes.as_ref().map(|&(count, _)| count));
        subjects.insert(subject);
    }
    page.some(&Vec::from_iter(remedies.into_values()), SUBJECTS, |page, shown| {
        for (remedy, subjects) in shown {
            let names = sample(subjects.iter().map(|it| it.name(cluster)), page.most(2));
            let text =
                if subjects.len() == total { remedy.advice.clone() } else { format!("for {names}: {}", remedy.advice) };
            page.paragraph((GOOD, "  fix: "), PLAIN, text);
        }
    });
}

/// What is left at worst, and what is down without failing anything.
fn passes(page: &mut Page, cluster: &Cluster, scenarios: &[Scenario]) {
    let mut lines = Vec::new();
    for (_, all) in by_unit(scenarios) {
        let passed = all.iter().filter(|it| it.survives());
        let tightest = passed.filter_map(|it| Some((it.headroom.as_ref()?, it.name()))).min();
        lines.extend(tightest.map(|(least, name)| format!("without {name}, {}", headroom(least))));
    }
    if !lines.is_empty() {
        page.heading(STRONG, "The least headroom where it survives");
        lines.iter().for_each(|line| page.indented(2, line));
    }
    for (title, names) in set_back(cluster, scenarios.iter().filter(|it| it.survives())) {
        page.heading(STRONG, title);
        page.indented(2, sample(names, page.most(NAMES)));
    }
}
