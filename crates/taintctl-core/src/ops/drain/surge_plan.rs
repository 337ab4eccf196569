//! Which Deployments need one more replica before a pod can go, and where that would be unsafe.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::filter::Treatment;
use super::options::DrainOptions;
use crate::Text;
use crate::api::caveats::Caveats;
use crate::api::time::Time;
use crate::api::{Autoscaler, BudgetRule, Kind, Pod, Rollout, Workload};
use crate::kube::dependencies::depends_on_itself;
use crate::kube::disruption::{Verdict, judge, status_of};
use crate::ops::keys::ObjectKey;
use crate::state::{BudgetId, Cluster, NodeSet, PodId, WorkloadId};

#[derive(Clone, Debug)]
pub struct Surge {
    pub deployment: ObjectKey,
    /// The names of its pods' ReplicaSets.
    pub(super) owners: BTreeSet<Text>,
    /// The autoscaler whose bounds must rise with the count.
    pub(super) autoscaler: Option<ObjectKey>,
    /// The replica count at which its budget allows nothing.
    pub(super) stuck_at: Option<u32>,
    /// The replica count that lets a pod go.
    pub(super) raised_to: u32,
    /// Why it must not be done.
    pub refusal: Option<SurgeRefusal>,
}

impl Surge {
    pub(in crate::ops) fn covers(&self, pod: &Pod) -> bool {
        *pod.meta.namespace == self.deployment.namespace
            && pod.owner.as_ref().is_some_and(|it| self.owners.contains(&it.name))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SurgeRefusal {
    Recreate,
    Claim(Text, AccessMode),
    UnknownClaim(Text),
    Useless(Text, BudgetRule),
    MidRollout,
    Autoscaled(ObjectKey),
    Pinned(Text),
    SeveralAutoscalers,
    UnknownScaledObject,
    UnknownAutoscalers,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadWriteOncePod,
}

pub fn plan_surges(cluster: &Cluster, nodes: &NodeSet, options: &DrainOptions, now: Time) -> Vec<Surge> {
    if !options.may_surge() {
        return Vec::new();
    }
    let mut sizes = HashMap::new();
    let mut found = BTreeMap::new();
    for &id in nodes.iter().flat_map(|node| cluster.pods_on(node)) {
        let pod = &cluster[id];
        let Some(head) = cluster.family_of(id).head.filter(|&head| cluster[head].kind == Kind::Deployment) else {
            continue;
        };
        if !pod.is_active() || options.treat(pod, true, now) == Treatment::Leave {
            continue;
        }
        let deployment = &cluster[head];
        let stuck = if options.disable_eviction { None } else { stuck_under(cluster, id, head, &mut sizes) };
        let is_lone = deployment.scale() == 1 && pod.ready && (options.no_downtime || depends_on_itself(cluster, pod));
        // A surge that a killed drain left is taken over.
        if stuck.is_none() && !is_lone && deployment.surged_from().is_none() {
            continue;
        }
        let surge = found.entry(head).or_insert_with(|| {
            let autoscaler = autoscaler_to_raise(cluster, deployment, options);
            let refusal = why_not(cluster, deployment, stuck).or(autoscaler.clone().err());
            let own = deployment.surged_from().filter(|_| stuck.is_none()).unwrap_or(deployment.scale());
            Surge {
                deployment: ObjectKey::of(Kind::Deployment, &deployment.meta),
                owners: BTreeSet::new(),
                autoscaler: autoscaler.unwrap_or_default(),
                stuck_at: stuck.map(|_| deployment.scale()),
                raised_to: own.saturating_add(1),
                refusal: refusal.filter(|_| stuck.is_some() || is_lone),
            }
        });
        surge.owners.extend(pod.owner.as_ref().map(|owner| owner.name.clone()));
    }
    found.into_values().collect()
}

/// A budget that allows nothing with all its pods ready, and their number.
#[derive(Clone, Copy)]
struct StuckBudget {
    id: BudgetId,
    size: u32,
}

fn stuck_under(
    cluster: &Cluster,
    pod: PodId,
    deployment: WorkloadId,
    sizes: &mut HashMap<(BudgetId, WorkloadId), u32>,
) -> Option<StuckBudget> {
    let [id] = cluster.budgets_of(pod)[..] else { return None };
    // The size that the budget's pods settle at: what a rollout or a crash adds or takes for now does not count.
    let size = *sizes.entry((id, deployment)).or_insert_with(|| {
        let is_other = |it: &PodId| cluster[*it].is_active() && cluster.family_of(*it).head != Some(deployment);
        cluster.pods_under(id).into_iter().filter(is_other).count() as u32 + cluster[deployment].scale()
    });
    let is_refused =
        || judge(&cluster[pod], &[(&cluster[id], status_of(cluster, id, &mut Caveats::default()))]) == Verdict::Refused;
    (cluster[id].rule.with_all_ready(size).allowed() == 0 && is_refused()).then_some(StuckBudget { id, size })
}

fn why_not(cluster: &Cluster, deployment: &Workload, stuck: Option<StuckBudget>) -> Option<SurgeRefusal> {
    if deployment.rollout == Rollout::AllAtOnce {
        return Some(SurgeRefusal::Recreate);
    }
    for name in &deployment.template.claims {
        match cluster.claim(&deployment.meta.namespace, name) {
            Some(claim) if claim.single_pod => {
                return Some(SurgeRefusal::Claim(name.clone(), AccessMode::ReadWriteOncePod));
            }
            Some(claim) if claim.single_node => {
                return Some(SurgeRefusal::Claim(name.clone(), AccessMode::ReadWriteOnce));
            }
            Some(_) => {}
            None => return Some(SurgeRefusal::UnknownClaim(name.clone())),
        }
    }
    if let Some(StuckBudget { id, size }) = stuck
        && cluster[id].rule.with_all_ready(size + 1).allowed() == 0
    {
        return Some(SurgeRefusal::Useless(cluster[id].meta.name.as_ref().into(), cluster[id].rule));
    }
    deployment.is_mid_rollout.then_some(SurgeRefusal::MidRollout)
}

fn autoscaler_to_raise(
    cluster: &Cluster,
    deployment: &Workload,
    options: &DrainOptions,
) -> Result<Option<ObjectKey>, SurgeRefusal> {
    // KEDA rewrites the HorizontalPodAutoscaler that it keeps, so its ScaledObject is the one to change.
    let (kedas, own): (Vec<&Autoscaler>, Vec<_>) = cluster.autoscalers_of(deployment).partition(|it| it.is_kedas);
    match own[..] {
        _ if !kedas.is_empty() && own.iter().all(|it| it.kind != Kind::ScaledObject) => {
            Err(SurgeRefusal::UnknownScaledObject)
        }
        [] if cluster.objects().forbidden.contains(&Kind::Autoscaler) => Err(SurgeRefusal::UnknownAutoscalers),
        [] => Ok(None),
        [only] if only.is_pinned => Err(SurgeRefusal::Pinned(only.meta.name.as_ref().into())),
        [only] if options.no_downtime => Ok(Some(ObjectKey::of(only.kind, &only.meta))),
        [only] => Err(SurgeRefusal::Autoscaled(ObjectKey::of(only.kind, &only.meta))),
        _ => Err(SurgeRefusal::SeveralAutoscalers),
    }
}
