//! The rule about surges that a killed drain has left.

use super::finding::Finding;
use super::rule::Rule;
use crate::api::prose::shell_word;
use crate::api::surge_marks::{SURGED_FOR, SURGED_FROM};
use crate::state::Cluster;

pub(super) fn check<'a>(cluster: &'a Cluster, findings: &mut Vec<Finding<'a>>) {
    for (_, deployment) in cluster.workloads() {
        let Some((mark, from)) = deployment.surge.as_ref().zip(deployment.surged_from()) else { continue };
        let nodes = cluster.fleet.filter(|node| mark.is_for(node.name()));
        let node = cluster.fleet.names(&nodes).first().copied();
        let message = format!(
            "it has {} replicas in place of its own {from}, for a drain of node {} that has not ended",
            deployment.scale(),
            node.unwrap_or(&mark.node)
        );
        let fix = match node {
            Some(node) => {
                format!("unless that drain still runs, run it again, or `taintctl uncordon {}`", shell_word(node))
            }
            None => format!("scale it to {from}, and remove its labels {SURGED_FROM} and {SURGED_FOR}"),
        };
        findings.push(Finding::new(Rule::SurgeLeft, deployment.kind, &deployment.meta, message, fix).on_nodes(nodes));
    }
}
