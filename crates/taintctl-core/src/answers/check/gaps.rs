//! `daemonset-gap`.

use super::finding::{Finding, Step};
use super::repository::pools_for;
use super::rule::{Rule, Severity};
use super::subject::Subject;
use super::wording::{name_taints, narrow_tolerations};
use crate::api::NodePool;
use crate::api::known_taints::{Role, Roles};
use crate::api::prose::list;
use crate::api::taint::Taint;
use crate::api::toleration_index::TolerationIndex;
use crate::kube::daemonset::Daemon;

/// Whether this taint makes a gap by itself. Others are named only on a node that has such a one.
pub(super) fn matters(roles: &Roles<'_>, taint: &Taint) -> bool {
    matches!(roles.of(taint), Role::Pool | Role::SystemPool | Role::Platform)
}

pub(super) fn check<'a>(subject: &Subject<'a>, findings: &mut Vec<Finding<'a>>) {
    if !subject.kind.is_daemon_set() {
        return;
    }
    let (fleet, tolerations) = (&subject.cluster.fleet, TolerationIndex::new(subject.tolerations()));
    let roles = subject.roles();
    let matters = |taint: &Taint| matters(roles, taint);
    let skipped = subject.selected.clone().without(&subject.open);
    let takes_daemons = |taints: &[Taint]| !taints.iter().any(|taint| roles.of(taint) == Role::Virtual);
    let makes_gap = |taint: &Taint| tolerations.is_repelled_by(taint) && matters(taint);
    let serious = fleet.by_taints(|taints| takes_daemons(taints) && taints.iter().any(makes_gap));
    let (serious, harmless) = (skipped.clone().within(&serious), skipped.without(&serious));

    let daemon = Daemon::new(subject.written);
    let has_nodes =
        |pool: &NodePool| fleet.nodes().any(|node| node.labels.get(NodePool::LABEL) == Some(&pool.meta.name));
    let pools = pools_for(subject.cluster, subject.meta);
    let pools: Vec<_> =
        pools.filter(|pool| daemon.shut_out_of(pool).into_iter().any(matters) && !has_nodes(pool)).collect();

    let mut taints = subject.repelled_on(&serious);
    taints.extend(pools.iter().flat_map(|pool| daemon.shut_out_of(pool)));
    taints.retain(|taint| !roles.is_transient(taint));
    if !taints.is_empty() {
        let pools: Vec<_> = pools.iter().map(|pool| pool.stand_in()).collect();
        let places = (!serious.is_empty()).then(|| fleet.describe(&serious)).into_iter().chain(pools.iter().cloned());
        let message =
            format!("it skips {}, as it does not tolerate {}", list(places), name_taints(taints.iter().copied()));
        let mut fix = format!("to run there, add to its tolerations:{}", narrow_tolerations(taints.iter().copied()));
        // The wildcard would send pods to virtual nodes too.
        if harmless.is_within(&fleet.by_taints(takes_daemons)) {
            fix.push_str("\nor, for an agent that belongs on every node:\n  - {operator: Exists}");
        }
        if taints.iter().any(|taint| roles.of(taint) == Role::Platform) {
            fix.push_str("\nor, if its image cannot run there, say so with a nodeSelector on kubernetes.io/os or arch");
        }
        for closed in subject.cluster.foreign_to(&subject.meta.namespace).filter(|it| it.nodes.meets(&serious)) {
            fix.push_str(&format!(
                "\nand have dedicated pool {} list its namespace among the visitors",
                closed.pool.name()
            ));
        }
        let steps = taints.iter().map(|&taint| Step::Tolerate(taint.clone()));
        let finding = subject.finding(Rule::DaemonSetGap, message, fix).about(&taints).repaired_by(steps);
        findings.push(Finding { pools, ..finding.on_nodes(serious).at_entry(0) });
    }

    if !harmless.is_empty() {
        let taints: Vec<_> = subject.repelled_on(&harmless).into_iter().collect();
        let message =
            format!("it skips {}, as it does not tolerate {}", fleet.describe(&harmless), name_taints(taints.clone()));
        let lasting: Vec<_> = taints.into_iter().filter(|taint| roles.of(taint) == Role::ControlPlane).collect();
        let fix = match lasting.is_empty() {
            true => "nothing to do, unless the taint stays on a node that needs this agent".to_owned(),
            false => format!("if it belongs there too, add to its tolerations:{}", narrow_tolerations(lasting)),
        };
        let finding = subject.finding(Rule::DaemonSetGap, message, fix);
        findings.push(finding.with_severity(Severity::Note).on_nodes(harmless).at_entry(0));
    }
}
