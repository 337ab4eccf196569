//! `toleration-near-miss`.

use std::collections::{BTreeMap, HashSet};

use super::finding::Finding;
use super::rule::{Rule, Severity};
use super::subject::Subject;
use super::wording::name_taints;
use crate::api::known_taints::meaning;
use crate::api::taint::Taint;
use crate::api::toleration::{Operator, Toleration};
use crate::api::toleration_index::TolerationIndex;
use crate::state::NodeSet;

pub(super) fn check<'a>(subject: &Subject<'a>, findings: &mut Vec<Finding<'a>>) {
    let fleet = &subject.cluster.fleet;
    let closed = subject.selected.clone().without(&subject.open);
    if subject.is_mirror || (subject.is_daemon && subject.is_bound_pod()) || closed.is_empty() {
        return;
    }
    let has_other_nodes = !subject.is_daemon && !subject.open.is_empty();
    let written = &subject.written.tolerations;
    let is_at_work: Vec<_> =
        written.iter().map(|it| subject.carriers.matched_by(it, |_| true).meets(&subject.selected)).collect();
    for (taint, carriers) in candidates(subject, &closed, |index| is_at_work[index] && has_other_nodes) {
        let mut numbered = written.iter().enumerate();
        let Some((index, toleration, difference)) = numbered.find_map(|(i, it)| Some((i, it, difference(it, taint)?)))
        else {
            continue;
        };
        // One that lets it onto team red's nodes was not meant for team blue's.
        let is_for_another_pool = difference != Difference::Effect && is_at_work[index];
        if is_for_another_pool && has_other_nodes {
            continue;
        }
        let nodes = carriers.clone().within(&closed);
        let message = format!(
            "{toleration} misses {} on {} only by {}",
            name_taints([taint]),
            fleet.describe(&nodes),
            difference.name()
        );
        let fix = format!("if it is meant for that taint, write:\n  - {}", Toleration::exactly(taint));
        let severity = Severity::Warning.unless(has_other_nodes || is_for_another_pool);
        let finding = subject.finding(Rule::TolerationNearMiss, message, fix).about([taint]);
        findings.push(finding.with_severity(severity).on_nodes(nodes).at_entry(index));
    }
}

/// The lasting taints that keep it off `closed`, without those that no toleration could be reported for.
fn candidates<'s, 'a>(
    subject: &'s Subject<'a>,
    closed: &'s NodeSet,
    can_miss_only_the_effect: impl Fn(usize) -> bool,
) -> BTreeMap<&'a Taint, &'s NodeSet> {
    let mut found = BTreeMap::new();
    let mut asked = HashSet::new();
    for (index, toleration) in subject.written.tolerations.iter().enumerate().filter(|(_, it)| !it.key.is_empty()) {
        // Tolerations that differ only in value are near the same taints, and there may be one for each node.
        if !asked.insert((&toleration.key, &toleration.effects, can_miss_only_the_effect(index))) {
            continue;
        }
        let is_near = |taint: &Taint| {
            if can_miss_only_the_effect(index) {
                toleration.key == taint.key && !toleration.effects.include(taint.effect)
            } else {
                toleration.key.eq_ignore_ascii_case(&taint.key) || is_typo(&toleration.key, &taint.key)
            }
        };
        found.extend(subject.carriers.repelling_on(closed, is_near).map(|(taint, nodes)| (*taint, nodes)));
    }
    let tolerations = TolerationIndex::new(subject.tolerations());
    found.retain(|taint, _| !subject.roles().is_transient(taint) && !tolerations.tolerates(taint));
    found
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Difference {
    Value,
    NoValue,
    Effect,
    LetterCase,
    Typo,
}

impl Difference {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Value => "its value",
            Self::NoValue => "having no value, which without operator Exists matches only an empty one",
            Self::Effect => "its effect",
            Self::LetterCase => "letter case",
            Self::Typo => "the spelling of its key",
        }
    }
}

/// The one thing that keeps `toleration` from matching `taint`.
pub(super) fn difference(toleration: &Toleration, taint: &Taint) -> Option<Difference> {
    let compares = matches!(toleration.operator, Operator::Omitted | Operator::Equal);
    let matching =
        (toleration.key == taint.key, toleration.accepts_value(&taint.value), toleration.effects.include(taint.effect));
    match matching {
        _ if toleration.key.is_empty() => None,
        (true, true, false) => Some(Difference::Effect),
        (true, false, true) if !compares => None,
        (true, false, true) if toleration.value.eq_ignore_ascii_case(&taint.value) => Some(Difference::LetterCase),
        (true, false, true) if toleration.value.is_empty() => Some(Difference::NoValue),
        (true, false, true) => Some(Difference::Value),
        (false, true, true) if toleration.key.eq_ignore_ascii_case(&taint.key) => Some(Difference::LetterCase),
        (false, true, true) if is_typo(&toleration.key, &taint.key) => Some(Difference::Typo),
        _ => None,
    }
}

fn is_typo(written: &str, real: &str) -> bool {
    // `gpu` and `cpu` are different words, and a long domain in front does not make them less so.
    let name = real.rsplit('/').next().unwrap_or(real);
    let is_in_prefix = real.contains('/') && written.split_once('/').is_some_and(|(_, own)| own == name);
    let slips = match name.len() {
        0..4 if is_in_prefix => 1,
        0..4 => return false,
        4..10 => 1,
        _ => 2,
    };
    meaning(written).is_none() && strsim::osa_distance(written, real) <= slips
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{taint, toleration};

    #[test]
    fn only_one_small_difference_is_a_near_miss() {
        for (written, carried, expected) in [
            ("pool=a:NoSchedule", "pool=b:NoSchedule", Some(Difference::Value)),
            ("pool=a:NoExecute", "pool=b:NoSchedule", None),
            ("Pool", "pool=b:NoSchedule", Some(Difference::LetterCase)),
            ("dedicatde", "dedicated:NoSchedule", Some(Difference::Typo)),
            ("example.com/cpu", "example.com/gpu:NoSchedule", None),
            ("nvida.com/gpu", "nvidia.com/gpu:NoSchedule", Some(Difference::Typo)),
            ("amd.com/gpu", "arm.com/gpu:NoSchedule", None),
            (":NoSchedule", "pool:NoExecute", None),
            ("node-role.kubernetes.io/controlplane", "node-role.kubernetes.io/control-plane:NoSchedule", None),
        ] {
            assert_eq!(difference(&toleration(written), &taint(carried)), expected, "{written}");
        }
    }
}
