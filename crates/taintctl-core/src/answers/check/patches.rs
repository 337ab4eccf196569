//! Findings about fields that a Kustomize patch sets.

use super::budgets::templates_by_budget;
use super::finding::Finding;
use super::rule::{Rule, Severity};
use crate::api::{Budget, Field, Kind, Meta, Origin, Workload};
use crate::state::{Cluster, in_namespace};

/// The fields that decide whether a rule has a finding. A person would fix it in the first.
fn rests_on(rule: Rule) -> &'static [Field] {
    use Field::{Allowance, Labels, NodeChoice, Nodes, Replicas, Requests, Tolerations, Topology};
    match rule {
        Rule::TolerationInvalid
        | Rule::TolerationShadowed
        | Rule::TolerationOutdated
        | Rule::AlphaAnnotation
        | Rule::ToleratesEverything => &[Tolerations],
        Rule::RunsNowhere
        | Rule::DaemonSetGap
        | Rule::WouldNotReturn
        | Rule::TolerationNearMiss
        | Rule::PoolIntruder
        | Rule::EvictionLoop => &[Tolerations, NodeChoice, Nodes],
        Rule::TolerationWithoutAffinity => &[Tolerations, NodeChoice, Nodes, Topology, Requests],
        Rule::PinnedToNode => &[NodeChoice],
        Rule::SpreadCountsTainted => &[Topology, Tolerations, NodeChoice, Nodes, Replicas],
        Rule::WouldBeRefused => &[Requests],
        Rule::PoolTaintUndeclared => &[Nodes],
        Rule::BudgetBlocksDrain => &[Allowance, Replicas, Labels],
        Rule::BudgetOverlap | Rule::BudgetSelectsNothing | Rule::WebhookLocksItselfOut => &[Labels],
        // These are about what runs now.
        Rule::PodPending
        | Rule::ClaimUnsatisfiable
        | Rule::EvictionPending
        | Rule::StartupTaintStuck
        | Rule::DrainedTaintLeft
        | Rule::SurgeLeft
        | Rule::Survive => &[],
    }
}

/// Points findings at the patches that were applied, and makes notes of those that another patch may undo.
pub(super) fn weigh(cluster: &Cluster, findings: &mut [Finding<'_>]) {
    for finding in findings.iter_mut().filter(|it| it.origin == it.object.origin) {
        let repaired_in = rests_on(finding.rule).first();
        let patch = finding.object.remarks().patched.iter().rfind(|it| it.is_applied && Some(&it.field) == repaired_in);
        finding.origin = patch.map_or(finding.origin, |it| it.origin);
    }
    if !cluster.objects().has_unapplied_patches {
        return;
    }
    let templates = templates_by_budget(cluster);
    for finding in findings.iter_mut().filter(|it| it.severity != Severity::Note) {
        let (namespace, name) = finding.object.key();
        let budget = cluster.find_budget(namespace, name).filter(|_| finding.kind == Kind::Budget);
        let patch = match budget {
            Some(id) => {
                under_budget(cluster, finding.rule, &cluster[id], templates.get(&id).map_or(&[], Vec::as_slice))
            }
            None => {
                let workload = cluster.find_workload(finding.kind, namespace, name).map(|id| &cluster[id]);
                let autoscaler = workload.and_then(|it| cluster.autoscaler_of(it));
                deciding_patch(cluster, finding.rule, finding.object)
                    .or_else(|| unapplied(&autoscaler?.meta, rests_on(finding.rule)))
            }
        };
        if let Some(origin) = patch {
            let place = cluster.objects().place_of(origin);
            finding.message.push_str(&format!("; the patch at {place} may change that, and -k would tell"));
            finding.severity = Severity::Note;
        }
    }
}

/// A patch that was not applied, and sets something of this object or of a node that the rule rests on.
pub(super) fn deciding_patch(cluster: &Cluster, rule: Rule, object: &Meta) -> Option<Origin> {
    if !cluster.objects().has_unapplied_patches {
        return None;
    }
    let fields = rests_on(rule);
    let own: Vec<_> = fields.iter().copied().filter(|&field| field != Field::Nodes).collect();
    let pools = cluster.objects().node_pools.iter().map(|pool| &pool.meta);
    let mut nodes = cluster.fleet.nodes().map(|node| &node.meta).chain(pools).filter(|_| own.len() < fields.len());
    unapplied(object, &own).or_else(|| nodes.find_map(|meta| unapplied(meta, &[Field::Nodes])))
}

fn under_budget(cluster: &Cluster, rule: Rule, budget: &Budget, templates: &[&Workload]) -> Option<Origin> {
    let (objects, fields) = (cluster.objects(), rests_on(rule));
    let namespace = &budget.meta.namespace;
    let of_template =
        |it: &&Workload| unapplied(&it.meta, fields).or_else(|| unapplied(&cluster.autoscaler_of(it)?.meta, fields));
    let own = unapplied(&budget.meta, fields).or_else(|| templates.iter().find_map(of_template));
    own.or_else(|| match rule {
        Rule::BudgetOverlap => {
            in_namespace(&objects.budgets, |it| &it.meta, namespace).iter().find_map(|it| unapplied(&it.meta, fields))
        }
        Rule::BudgetSelectsNothing => objects.workloads.iter().find_map(|it| {
            if it.meta.namespace == *namespace {
                return unapplied(&it.meta, &[Field::Labels, Field::CommonLabels]);
            }
            budget.selector.as_ref().filter(|selector| selector.matches(&it.template.labels))?;
            [&it.meta, &budget.meta].into_iter().find_map(|meta| unapplied(meta, &[Field::Namespace]))
        }),
        _ => None,
    })
}

fn unapplied(object: &Meta, fields: &[Field]) -> Option<Origin> {
    object.remarks().patched.iter().rfind(|it| !it.is_applied && fields.contains(&it.field)).map(|it| it.origin)
}
