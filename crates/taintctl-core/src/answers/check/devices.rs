//! `claim-unsatisfiable`, and `toleration-near-miss` for the taints of devices.

use std::collections::BTreeSet;

use super::finding::Finding;
use super::near_miss::difference;
use super::rule::{Rule, Severity};
use crate::api::intern::Shared;
use crate::api::taint::Effect;
use crate::api::toleration::{Effects, Stay, Toleration};
use crate::api::{Kind, Meta};
use crate::kube::devices::{Unknown, WantedClaim, lasting_lacks, stay_under};
use crate::state::Cluster;

/// A claim that was made from a template is judged as that template.
pub(super) fn check<'a>(cluster: &'a Cluster, findings: &mut Vec<Finding<'a>>) {
    let objects = cluster.objects();
    let templates = objects.resource_claim_templates.iter().map(|it| (Kind::ResourceClaimTemplate, &it.meta, &it.spec));
    let claims = objects.resource_claims.iter().filter(|it| !it.is_generated && !it.is_deleted);
    for (kind, meta, spec) in templates.chain(claims.map(|it| (Kind::ResourceClaim, &it.meta, &it.spec))) {
        let unsatisfiable = |why: String| {
            let fix = "correct its requests, or add such devices, or take their taint off";
            Finding::new(Rule::ClaimUnsatisfiable, kind, meta, format!("no node can satisfy it: {why}"), fix)
        };
        match WantedClaim::new(cluster, &meta.name, spec, &Shared::default()) {
            Ok(claim) => {
                findings.extend(near_misses(cluster, (kind, meta), &claim));
                let lacks = lasting_lacks(cluster, std::slice::from_ref(&claim));
                let is_hopeless = lacks.iter().map(|(_, nodes)| nodes.len()).sum::<usize>() == cluster.fleet.len();
                // A pool that is scaled to zero publishes no device.
                let may_come = !objects.node_pools.is_empty() || !objects.autoscaler_statuses.is_empty();
                let severity = Severity::Warning.unless(may_come);
                findings.extend(
                    lacks
                        .last()
                        .filter(|_| is_hopeless)
                        .map(|(lack, _)| unsatisfiable(lack.to_string()).with_severity(severity)),
                );
            }
            Err(missing @ Unknown::Missing(..)) => findings.push(unsatisfiable(format!("it needs {missing}"))),
            Err(_) => {}
        }
    }
}

fn near_misses<'a>(cluster: &Cluster, (kind, meta): (Kind, &'a Meta), claim: &WantedClaim<'_>) -> Vec<Finding<'a>> {
    let (mut findings, mut seen) = (Vec::new(), BTreeSet::new());
    for wanted in claim.requests.iter().flatten() {
        let (request, tolerations) = (&wanted.request.name, &wanted.request.tolerations);
        for (device, carried) in cluster.devices.taints.iter().filter(|(device, _)| wanted.selected.contains(*device)) {
            let taint = &carried.taint;
            let miss = if !tolerations.tolerate(taint) {
                tolerations.iter().find_map(|it| Some((it, format!("only by {}", difference(it, taint)?.name()))))
            } else if taint.effect == Effect::NoExecute && stay_under(tolerations, taint) == Stay::Untolerated {
                let without_effect = tolerations.iter().find(|it| it.effects == Effects::All && it.tolerates(taint));
                without_effect
                    .map(|it| (it, "by naming no effect, so that it gets the device and is evicted".to_owned()))
            } else {
                None
            };
            if let Some((toleration, how)) = miss.filter(|_| seen.insert((request, taint))) {
                let device = &cluster.devices.all[*device].name;
                let message =
                    format!("in request {request}, {toleration} misses {taint} on devices such as {device} {how}");
                let fix = format!("if it is meant for that taint, write:\n  - {}", Toleration::exactly(taint));
                findings.push(
                    Finding::new(Rule::TolerationNearMiss, kind, meta, message, fix)
                        .about([request.to_string(), taint.to_string()]),
                );
            }
        }
    }
    findings
}
