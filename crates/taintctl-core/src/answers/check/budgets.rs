//! The rules about disruption budgets.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::Finding;
use super::rule::{Rule, Severity};
use crate::api::caveats::Caveats;
use crate::api::prose::{count, sample};
use crate::api::{Amount, Budget, BudgetRule, BudgetStatus, Kind, Workload};
use crate::kube::disruption::{has_scale, status_of};
use crate::state::{BudgetId, Cluster, in_namespace};

pub(super) fn check<'a>(cluster: &'a Cluster, findings: &mut Vec<Finding<'a>>, caveats: &mut Caveats) {
    let objects = cluster.objects();
    let mut all_templates = templates_by_budget(cluster);
    let has_anything = !(objects.pods.is_empty() && objects.workloads.is_empty());
    if !has_anything && !objects.budgets.is_empty() {
        caveats.add("the input has no pods or workloads, so budget-overlap and budget-selects-nothing were left out");
    }
    for (id, budget) in cluster.budgets() {
        let finding = |rule, message, fix: &str| Finding::new(rule, Kind::Budget, &budget.meta, message, fix);
        let members = cluster.pods_under(id);
        let templates = all_templates.remove(&id).unwrap_or_default();

        if members.is_empty() && templates.is_empty() {
            let counted = budget.status.map_or(0, |status| status.expected.max(status.healthy));
            if has_anything && counted == 0 && !selects_by_added_labels(cluster, budget) {
                let selector = budget.selector.as_ref().map_or("(none)".to_owned(), ToString::to_string);
                let message = format!("its selector {selector} matches no pod and no template in its namespace");
                let fix = "compare its selector and namespace with its workload's";
                let severity = Severity::Warning.unless(objects.has_custom_workloads && objects.pods.is_empty());
                findings.push(finding(Rule::BudgetSelectsNothing, message, fix).with_severity(severity));
                continue;
            }
        }

        let at_best = match (budget.status, &members[..]) {
            (Some(status), []) if status.expected > 0 => Some(BudgetStatus { healthy: status.expected, ..status }),
            (_, []) => status_from_templates(cluster, budget, &templates),
            _ => {
                let status = status_of(cluster, id, caveats);
                let active = members.iter().filter(|&&pod| cluster[pod].is_active()).count() as u32;
                // Finished pods count as expected, but can never be healthy.
                let healthy = status.expected.saturating_sub(members.len() as u32 - active).max(active);
                let by_count = matches!(budget.rule, BudgetRule::MinAvailable(Amount::Pods(_)));
                (active > 0)
                    .then_some(BudgetStatus { healthy: if by_count { healthy } else { status.expected }, ..status })
            }
        };
        if let Some((message, fix)) = never_allows(budget, at_best) {
            let is_idle = at_best.is_none() && has_anything;
            findings
                .push(finding(Rule::BudgetBlocksDrain, message, fix).with_severity(Severity::Warning.unless(is_idle)));
        }

        let by_template =
            templates.iter().flat_map(|it| cluster.budgets_selecting(&budget.meta.namespace, &it.template.labels));
        let by_pod = members.iter().filter(|&&pod| cluster[pod].is_active()).flat_map(|&pod| cluster.budgets_of(pod));
        let rivals: BTreeSet<_> = by_pod.chain(by_template).filter(|&other| other != id).collect();
        if !rivals.is_empty() {
            let rivals = sample(rivals.iter().map(|&other| &cluster[other].meta.name), 5);
            let message =
                format!("it shares pods with {rivals}, and the eviction API refuses any pod with two budgets");
            findings.push(finding(Rule::BudgetOverlap, message, "narrow the selectors until each pod has one budget"));
        }
    }
}

/// The topmost workloads whose new pods each budget would select.
fn templates_by_budget(cluster: &Cluster) -> BTreeMap<BudgetId, Vec<&Workload>> {
    let mut templates: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let is_topmost = |it: &&Workload| it.owner.as_ref().is_none_or(|owner| owner.kind.is_none()) && !it.is_over;
    for workload in cluster.objects().workloads.iter().filter(is_topmost) {
        for budget in cluster.budgets_selecting(&workload.meta.namespace, &workload.template.labels) {
            templates.entry(budget).or_default().push(workload);
        }
    }
    templates
}

/// Whether it could select a template's pods once their controller has labelled them.
fn selects_by_added_labels(cluster: &Cluster, budget: &Budget) -> bool {
    const ADDED: [&str; 4] = [
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
        "job-name",
        "batch.kubernetes.io/job-name",
    ];
    let Some(selector) = &budget.selector else { return false };
    let (added, written): (Vec<_>, Vec<_>) = selector.0.iter().partition(|test| ADDED.contains(&test.key.as_str()));
    let could_match = |it: &Workload| written.iter().all(|test| test.matches(&it.template.labels));
    let nearby = in_namespace(&cluster.objects().workloads, |it| &it.meta, &budget.meta.namespace);
    !added.is_empty() && cluster.objects().pods.is_empty() && nearby.iter().any(could_match)
}

/// The status once every replica is ready, before any pod exists.
fn status_from_templates(cluster: &Cluster, budget: &Budget, templates: &[&Workload]) -> Option<BudgetStatus> {
    if !templates.iter().all(|it| has_scale(it.kind)) {
        return Some(budget.rule.status(0, 0, None)).filter(|status| status.sync_failed);
    }
    let least = |it: &&Workload| cluster.autoscalers_of(it).next().map_or(it.scale(), |autoscaler| autoscaler.floor());
    let scale = templates.iter().map(least).fold(0, u32::saturating_add);
    (scale > 0).then(|| budget.rule.status(scale, scale, Some(scale)))
}

/// `at_best` is the status with every pod ready, where that is known.
fn never_allows(budget: &Budget, at_best: Option<BudgetStatus>) -> Option<(String, &'static str)> {
    let rule = budget.rule;
    let is_frozen = matches!(
        rule,
        BudgetRule::MaxUnavailable(Amount::Pods(0) | Amount::Percent(0))
            | BudgetRule::MinAvailable(Amount::Percent(100..))
            | BudgetRule::Unset
    );
    let (cause, fix) = match at_best {
        _ if is_frozen => (format!("with {rule}"), "allow one pod at a time, with maxUnavailable: 1"),
        Some(status) if status.sync_failed || status.expected == 0 => (
            format!("as {rule} needs a scale, which DaemonSets, Jobs and bare pods lack"),
            "give minAvailable a whole number",
        ),
        Some(status) if status.allowed() == 0 => (
            format!("with {rule} and {}", count(status.healthy as usize, "replica")),
            "add a replica, or use maxUnavailable: 1",
        ),
        _ => return None,
    };
    Some((format!("it can never allow an eviction, {cause}, so drains and upgrades will hang"), fix))
}
