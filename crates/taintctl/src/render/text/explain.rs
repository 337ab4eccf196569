use taintctl_core::answers::explain::{BudgetExplanation, Explanation, NodeExplanation};
use taintctl_core::api::known_taints::meaning;
use taintctl_core::api::prose::{count, list};
use taintctl_core::api::{BudgetStatus, Kind, ObjectRef};
use taintctl_core::kube::scheduler::{Exclusion, Obstacle};
use taintctl_core::state::{Cluster, Fleet, PodId};

use super::nodes::nodes;
use crate::render::Page;
use crate::render::page::{BAD, GOOD, PLAIN, RISKY, STRONG};

const ENTRIES: usize = 12;

fn describe(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Taint(taint) if let Some(meaning) = meaning(&taint.key) => format!("{obstacle} ({meaning})"),
        _ => obstacle.to_string(),
    }
}

pub(crate) fn explanation(page: &mut Page, cluster: &Cluster, it: &Explanation<'_>) {
    let fleet = &cluster.fleet;
    let share = format!("{} of {}", it.fits.len(), count(fleet.len(), "node"));
    let roomy = it.crowded.iter().fold(it.fits.clone(), |nodes, crowded| nodes.without(&crowded.nodes));
    let verdict = match (it.subject.kind, &it.keeps) {
        _ if roomy != it.fits => {
            format!(
                "{} wants a pod on {share}, and has no room on {}.",
                it.subject,
                count(it.fits.len() - roomy.len(), "node")
            )
        }
        (_, Some(_)) => format!("{} wants a pod on {share}.", it.subject),
        ("Pod", _) => format!("{} would fit on {share}.", it.subject),
        _ => format!("One more pod of {} would fit on {share}.", it.subject),
    };
    page.paragraph((PLAIN, ""), if it.fits.is_empty() { BAD } else { STRONG }, verdict);
    if let Some((place, closest)) = it.deciding.as_ref().filter(|_| it.fits.is_empty()) {
        let (named, why) = (nodes(page, fleet, closest), describe(&it.excluded[*place].obstacle));
        page.paragraph((PLAIN, ""), PLAIN, format_args!("It comes closest on {named}, where {why}."));
    }

    if !roomy.is_empty() {
        page.heading(GOOD, "Fits");
        page.indented(2, nodes(page, fleet, &roomy));
    }
    exclusions(page, fleet, "No room for its pod", &Vec::from_iter(&it.crowded));
    let mut excluded = Vec::from_iter(&it.excluded);
    it.deciding.iter().for_each(|&(place, _)| excluded[..=place].rotate_right(1));
    exclusions(page, fleet, "Kept off", &excluded);
    if !it.if_taints_honoured.is_empty() {
        page.heading(STRONG, "What would help");
        page.indented(2, "in its topologySpreadConstraints entry:");
        page.line(&[(STRONG, "    nodeTaintsPolicy: Honor")]);
    }
    if let Some(keeps) = it.keeps.as_ref().filter(|keeps| !keeps.is_empty()) {
        page.heading(STRONG, "A pod that is already there would be left running on");
        page.indented(2, nodes(page, fleet, keeps));
    }
    if !it.openings.is_empty() {
        page.heading(STRONG, "The smallest tolerations that would help");
        page.some(&it.openings, ENTRIES, |page, shown| {
            for opening in shown {
                page.indented(2, format_args!("for {}:", nodes(page, fleet, &opening.nodes)));
                opening
                    .tolerations
                    .iter()
                    .for_each(|toleration| page.line(&[(STRONG, &format!("    - {toleration}"))]));
            }
        });
        page.indented(2, "Tolerating does not attract: only a nodeSelector or node affinity keeps it to those nodes.");
    }
    page.caveats(&it.caveats);
}

fn exclusions(page: &mut Page, fleet: &Fleet, heading: &str, all: &[&Exclusion]) {
    if all.is_empty() {
        return;
    }
    page.heading(RISKY, heading);
    page.some(all, ENTRIES, |page, shown| {
        for exclusion in shown {
            page.paragraph((PLAIN, "  "), STRONG, nodes(page, fleet, &exclusion.nodes));
            page.indented(4, describe(&exclusion.obstacle));
        }
    });
}

pub(crate) fn node(page: &mut Page, cluster: &Cluster, it: &NodeExplanation<'_>) {
    let node = &cluster.fleet[it.node];
    let taints = if node.taints.is_empty() { "no taints".to_owned() } else { list(node.taints()) };
    let cordoned = if node.unschedulable { "is cordoned and " } else { "" };
    page.paragraph((PLAIN, ""), STRONG, format_args!("Node {} {cordoned}has {taints}.", node.name()));

    let workloads = |page: &mut Page, indent, all: &[ObjectRef<'_>]| {
        page.some(all, ENTRIES, |page, shown| shown.iter().for_each(|workload| page.indented(indent, workload)));
    };
    page.heading(GOOD, "May run here, if there is room");
    workloads(page, 2, &it.admits);
    if it.admits.is_empty() {
        page.indented(2, "no workload in the input");
    }
    if !it.repels.is_empty() {
        page.heading(RISKY, "Kept off");
        page.some(&Vec::from_iter(&it.repels), ENTRIES, |page, shown| {
            for (obstacle, kept_off) in shown {
                page.paragraph((PLAIN, "  "), STRONG, describe(obstacle));
                workloads(page, 4, kept_off);
            }
        });
    }
    page.caveats(&it.caveats);
}

pub(crate) fn budget(page: &mut Page, cluster: &Cluster, it: &BudgetExplanation) {
    let (budget, allowed) = (&cluster[it.budget], it.status.allowed());
    let BudgetStatus { expected, desired, healthy, sync_failed } = it.status;
    let verdict = format!("{} allows {} now.", budget.meta.as_ref(Kind::Budget), count(allowed as usize, "eviction"));
    page.paragraph((PLAIN, ""), if allowed == 0 { BAD } else { STRONG }, verdict);
    let sum = match sync_failed {
        true => format!("With {} it needs the scale of its pods' owner, which has none.", budget.rule),
        false => format!(
            "With {} it wants {desired} of {} ready, and has {healthy}.",
            budget.rule,
            count(expected as usize, "pod")
        ),
    };
    page.paragraph((PLAIN, ""), PLAIN, sum);
    if let Some(operator) = &it.lifted_by {
        page.paragraph((PLAIN, ""), PLAIN, format_args!("{operator} should lift it when a drain begins."));
    }
    let row = |&(id, may_go): &(PodId, bool)| {
        let pod = &cluster[id];
        let answer = |is_so| if is_so { "yes" } else { "no" };
        [&*pod.meta.name, pod.node_name().unwrap_or("<none>"), answer(pod.is_healthy()), answer(may_go)]
            .map(str::to_owned)
    };
    let mut pods = it.pods.clone();
    pods.sort_by_key(|&(pod, _)| cluster[pod].is_healthy());
    if !pods.is_empty() {
        page.heading(STRONG, "Pods");
        page.some(&pods, ENTRIES, |page, shown| {
            page.table(2, Some(["POD", "NODE", "READY", "MAY GO"]), &Vec::from_iter(shown.iter().map(row)));
        });
    }
    if !it.holds.is_empty() {
        page.heading(RISKY, "Holds up a drain of");
        page.indented(2, nodes(page, &cluster.fleet, &it.holds));
    }
    page.caveats(&it.caveats);
}
