//! The fewest ready pods that budgets and workloads must keep, and how many they have to spare.

use std::time::Duration;

use hashbrown::HashMap;

use super::obstacles::Hindrance;
use crate::api::BudgetStatus;
use crate::api::caveats::Caveats;
use crate::kube::disruption::status_of;
use crate::kube::operators::{ManagedBudget, NotLifted};
use crate::kube::{Assumptions, StartTime};
use crate::ops::drain::DrainOptions;
use crate::state::{BudgetId, Cluster, FamilyId, NodeSet, PodId};

/// On top of twice its usual time, for a new node that has to pull the image.
const TIME_TO_PULL: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum MinAvailable {
    Budget(BudgetId),
    /// A budget that its operator lifts, for one node at a time.
    Lifted(BudgetId),
    /// One ready replica.
    Replica(FamilyId),
}

impl MinAvailable {
    pub(super) fn all_of(
        cluster: &Cluster,
        pod: PodId,
        options: &DrainOptions,
        assumptions: &Assumptions,
    ) -> Vec<Self> {
        let of_budget = |id| match ManagedBudget::of(cluster, id) {
            Some(it) if assumptions.relies_on_others && it.lasting_obstacle(cluster).is_none() => Self::Lifted(id),
            _ => Self::Budget(id),
        };
        let budgets = if options.disable_eviction { Vec::new() } else { cluster.budgets_of(pod) };
        let family = cluster.family_id(pod);
        let is_kept_up = cluster[pod].is_replica() && options.keep_up().covers(cluster, family);
        budgets.into_iter().map(of_budget).chain(is_kept_up.then_some(Self::Replica(family))).collect()
    }

    /// How many of its pods may be down at once, when all are well.
    pub(super) fn most_spare(self, cluster: &Cluster) -> u32 {
        match self {
            Self::Budget(id) => {
                let status = status_of(cluster, id, &mut Caveats::default());
                BudgetStatus { healthy: status.expected, ..status }.allowed()
            }
            Self::Lifted(_) => 1,
            Self::Replica(family) => cluster.scale_of(family).saturating_sub(1),
        }
    }

    pub(super) fn name(self, cluster: &Cluster) -> String {
        match self {
            Self::Budget(id) | Self::Lifted(id) => format!("PDB {}", cluster[id].meta),
            Self::Replica(family) => cluster.name_of(family).to_string(),
        }
    }
}

/// How long a new pod may be unready without anything being wrong.
pub(super) fn time_to_start(cluster: &Cluster, pod: PodId, assumptions: &Assumptions) -> Duration {
    StartTime::of(cluster, cluster.family_id(pod), assumptions).duration * 2 + TIME_TO_PULL
}

#[derive(Clone, Copy, Default)]
pub(super) struct Allowance {
    /// The pods that will be ready, once what is under way has settled, above the minimum.
    pub(super) spare: i64,
    /// How many spare pods the drains need: a pod that moves takes one for as long as its replacement starts.
    pub(super) needed: i64,
}

/// Each minimum is counted when it is first asked for, so before any of its pods is changed.
pub(super) struct DisruptionsAllowed {
    allowances: HashMap<MinAvailable, Allowance>,
    /// The nodes whose pods that are not ready will not become so.
    pub(super) out: NodeSet,
    assumptions: Assumptions,
}

impl DisruptionsAllowed {
    pub(super) fn new(out: NodeSet, assumptions: Assumptions) -> Self {
        Self { allowances: HashMap::new(), out, assumptions }
    }

    /// Whether the pod is ready, or starting.
    pub(super) fn is_up(&self, cluster: &Cluster, id: PodId) -> bool {
        let pod = &cluster[id];
        let is_starting = || {
            let has_node = cluster.node_of(id).is_some_and(|node| !self.out.contains(node));
            has_node && self.assumptions.now.since(pod.arrived) < time_to_start(cluster, id, &self.assumptions)
        };
        cluster.has_pod(id) && pod.is_active() && (pod.ready || is_starting())
    }

    pub(super) fn allowance(&mut self, cluster: &Cluster, minimum: MinAvailable) -> Allowance {
        if let Some(&allowance) = self.allowances.get(&minimum) {
            return allowance;
        }
        let up = |pods: &[PodId]| pods.iter().filter(|&&pod| self.is_up(cluster, pod)).count() as i64;
        let spare = match minimum {
            MinAvailable::Replica(family) => up(&cluster[family].pods) - 1,
            MinAvailable::Lifted(id) => {
                let mut pods = cluster.pods_under(id);
                pods.retain(|&pod| cluster[pod].takes_room());
                i64::from(up(&pods) == pods.len() as i64)
            }
            MinAvailable::Budget(id) => match status_of(cluster, id, &mut Caveats::default()) {
                status if status.sync_failed || status.expected == 0 => 0,
                status => up(&cluster.pods_under(id)) - i64::from(status.desired),
            },
        };
        *self.allowances.entry(minimum).or_insert(Allowance { spare, needed: 0 })
    }

    pub(super) fn store(&mut self, minimum: MinAvailable, allowance: Allowance) {
        self.allowances.insert(minimum, allowance);
    }

    /// What to say of a minimum that has too little to spare.
    pub(super) fn hindrance(&self, cluster: &Cluster, minimum: MinAvailable, before: Allowance) -> Hindrance {
        let (MinAvailable::Budget(id) | MinAvailable::Lifted(id)) = minimum else { return Hindrance::LastReplica };
        let name = cluster[id].meta.name.as_ref().into();
        if let Some(managed) = ManagedBudget::of(cluster, id) {
            let usual =
                if minimum == MinAvailable::Lifted(id) { NotLifted::OthersUnready } else { NotLifted::NotReliedOn };
            let why = managed.lasting_obstacle(cluster).unwrap_or(usual);
            return Hindrance::Operator { budget: name, operator: managed.lifter().name, why };
        }
        let status = status_of(cluster, id, &mut Caveats::default());
        let healthy = (i64::from(status.desired) + before.spare).try_into().unwrap_or(0);
        Hindrance::Budget { name, rule: cluster[id].rule, status: BudgetStatus { healthy, ..status } }
    }
}
