//! Which Deployments need one more replica before their budget lets a pod go, and where that would be unsafe.

use std::collections::BTreeMap;

use super::{DrainOptions, Treatment};
use crate::api::caveats::Caveats;
use crate::api::time::Time;
use crate::api::{Budget, Kind, Rollout, Workload};
use crate::kube::disruption::{Coverage, Verdict, judge};
use crate::state::{Cluster, NodeSet, PodId, WorkloadId};

pub struct Surge {
    pub deployment: WorkloadId,
    /// Its pods on the nodes to drain.
    pub pods: Vec<PodId>,
    /// Why it must not be done.
    pub refusal: Option<String>,
}

pub fn surges(cluster: &Cluster, nodes: &NodeSet, options: &DrainOptions, now: Time) -> Vec<Surge> {
    if !options.surge || options.disable_eviction {
        return Vec::new();
    }
    let (coverage, mut found) = (Coverage::new(cluster), BTreeMap::new());
    for &id in nodes.iter().flat_map(|node| cluster.pods_on(node)) {
        let head = cluster.family_of(id).head.filter(|&head| cluster[head].kind == Kind::Deployment);
        let (Some(head), &[index]) = (head, coverage.budgets_of(id)) else { continue };
        let (pod, deployment, budget) = (&cluster[id], &cluster[head], &cluster.objects().budgets[index]);
        let status = coverage.status(cluster, index, &mut Caveats::default());

        // The size that the budget's pods settle at: what a rollout or a crash adds or takes for now does not count.
        let others = coverage
            .members(index)
            .iter()
            .filter(|&&it| cluster[it].is_active() && cluster.family_of(it).head != Some(head));
        let size = others.count() as u32 + deployment.scale();
        let allows_at = |size| budget.rule.status(size, size, Some(size)).allowed() > 0;
        let is_stuck = !allows_at(size) && judge(pod, &[(budget, status)]) == Verdict::Refused;
        if (is_stuck || deployment.surge.is_some())
            && pod.is_active()
            && options.treat(pod, true, now) != Treatment::Leave
        {
            let refusal = || is_stuck.then(|| refusal(cluster, deployment, budget, allows_at(size + 1))).flatten();
            found
                .entry(head)
                .or_insert_with(|| Surge { deployment: head, pods: Vec::new(), refusal: refusal() })
                .pods
                .push(id);
        }
    }
    found.into_values().collect()
}

fn refusal(cluster: &Cluster, deployment: &Workload, budget: &Budget, earns_allowance: bool) -> Option<String> {
    let by_claim =
        deployment.template.claims.iter().find_map(|name| match cluster.claim(&deployment.meta.namespace, name) {
            Some(claim) if claim.single_pod => Some(format!("its claim {name} is ReadWriteOncePod")),
            Some(claim) if claim.single_node => Some(format!("its claim {name} is ReadWriteOnce")),
            Some(_) => None,
            None => Some(format!("its claim {name} cannot be read, and may be ReadWriteOnce")),
        });
    if deployment.rollout == Rollout::AllAtOnce {
        Some("its strategy is Recreate, so two copies may be unsafe".to_owned())
    } else if let Some(claim) = by_claim {
        Some(format!("{claim}, so two copies may be unsafe"))
    } else if !earns_allowance {
        Some(format!("budget {} ({}) would allow nothing with one more replica either", budget.meta.name, budget.rule))
    } else if deployment.is_mid_rollout {
        Some("its rollout is not finished".to_owned())
    } else if let Some(autoscaler) = cluster.autoscaler_of(deployment) {
        Some(format!("the autoscaler {} (a HorizontalPodAutoscaler) would undo it", autoscaler.meta.name))
    } else {
        let is_hidden = cluster.objects().forbidden.contains(&Kind::Autoscaler);
        is_hidden.then(|| "RBAC hides whether an autoscaler would undo it".to_owned())
    }
}
