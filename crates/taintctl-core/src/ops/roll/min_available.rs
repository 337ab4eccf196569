//! The fewest ready pods that budgets and workloads must keep, and how many they have to spare.

use std::time::Duration;

use hashbrown::HashMap;

use super::obstacles::Hindrance;
use super::workloads::ReplicasBefore;
use crate::api::BudgetStatus;
use crate::api::caveats::Caveats;
use crate::kube::disruption::status_of;
use crate::kube::operators::{ManagedBudget, NotLifted};
use crate::kube::owners::{Way, way_of};
use crate::kube::{Assumptions, StartTime};
use crate::ops::drain::DrainOptions;
use crate::ops::pace::{Pace, TIME_TO_PULL, has_budget, is_in_set};
use crate::state::{BudgetId, Cluster, FamilyId, NodeSet, PodId};

/// In each turn, as many pods move as can be spared.
const MOST_TURNS_QUEUED: i64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum MinAvailable {
    Budget(BudgetId),
    /// A budget that its operator lifts, for one node at a time.
    Lifted(BudgetId),
    /// What a workload's pace leaves available, which is at least one replica.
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
        let is_kept_up =
            cluster[pod].is_replica() && !cluster[pod].is_expendable() && options.keep_up().covers(cluster, family);
        budgets.into_iter().map(of_budget).chain(is_kept_up.then_some(Self::Replica(family))).collect()
    }

    /// How many of its pods may be down at once, when all are well.
    pub(super) fn most_spare(self, cluster: &Cluster, options: &DrainOptions) -> u32 {
        match self {
            Self::Budget(id) => {
                let status = status_of(cluster, id, &mut Caveats::default());
                BudgetStatus { healthy: status.expected, ..status }.allowed()
            }
            Self::Lifted(_) => 1,
            Self::Replica(family) => {
                cluster.scale_of(family).saturating_sub(pace_of(cluster, family, options).0.floor(u32::MAX))
            }
        }
    }

    pub(super) fn name(self, cluster: &Cluster) -> String {
        match self {
            Self::Budget(id) | Self::Lifted(id) => format!("PDB {}", cluster[id].meta),
            Self::Replica(family) => cluster.name_of(family).to_string(),
        }
    }
}

/// Also returns whether the workload is a set that may need its majority, and has no PDB to say so.
fn pace_of(cluster: &Cluster, family: FamilyId, options: &DrainOptions) -> (Pace, bool) {
    let members = &cluster[family].pods;
    let active = || members.iter().copied().filter(|&pod| cluster.has_pod(pod) && cluster[pod].is_active());
    let first = active().next().unwrap_or(members[0]);
    let own = if options.disable_eviction { Vec::new() } else { cluster.budgets_of(first) };
    let are_alike = || cluster.has_common_budgets(family) || active().all(|pod| cluster.budgets_of(pod) == own);
    let has_budget = has_budget(&cluster[first], &own, are_alike);
    let pace = Pace::of(
        &cluster[first],
        cluster[family].head.map(|head| &cluster[head]),
        cluster.scale_of(family),
        has_budget,
    );
    (pace, pace.is_limited() && is_in_set(&cluster[first]))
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
    /// How many more a workload's pace can give up, down to its last replica, for pods that are pinned to one node. There
    /// are none while any other replica is down.
    pub(super) reserve: i64,
    /// How many ready pods the drains have yet to evict.
    pub(super) queued: i64,
    floor: u32,
}

/// Which pods count as up.
pub(super) struct Counting<'a> {
    /// The nodes whose pods that are not ready will not become so.
    pub(super) out: NodeSet,
    /// The nodes whose pods do not count at all.
    pub(super) leaving: &'a NodeSet,
    /// Otherwise a pod must be available already.
    pub(super) counts_starting: bool,
    pub(super) before: &'a ReplicasBefore,
}

/// Each minimum is counted when it is first asked for, so before any of its pods is changed.
pub(super) struct DisruptionsAllowed<'a> {
    allowances: HashMap<MinAvailable, Allowance>,
    pub(super) counting: Counting<'a>,
    options: &'a DrainOptions,
    assumptions: Assumptions,
}

impl Allowance {
    /// Whether the drains have so much to do under it that a further node would only stand cordoned and wait.
    pub(super) fn has_backlog(self) -> bool {
        self.queued >= MOST_TURNS_QUEUED * self.spare.max(1)
    }

    /// With the reserve that it has when no other replica is down.
    pub(super) fn with_whole_reserve(self) -> Self {
        Self { reserve: self.floor.saturating_sub(1).into(), ..self }
    }
}

impl<'a> DisruptionsAllowed<'a> {
    pub(super) fn new(counting: Counting<'a>, options: &'a DrainOptions, assumptions: Assumptions) -> Self {
        Self { allowances: HashMap::new(), counting, options, assumptions }
    }

    pub(super) fn is_up(&self, cluster: &Cluster, id: PodId) -> bool {
        let Counting { out, leaving, counts_starting, .. } = &self.counting;
        let (node, now) = (cluster.node_of(id), self.assumptions.now);
        if !cluster.has_pod(id) || cluster.has_lost_node(id) || node.is_some_and(|node| leaving.contains(node)) {
            false
        } else if node.is_some_and(|node| out.contains(node)) {
            cluster.is_healthy(id)
        } else if *counts_starting {
            cluster.is_healthy(id) || (node.is_some() && self.is_starting(cluster, id))
        } else {
            cluster.is_available(id, now)
        }
    }

    fn is_starting(&self, cluster: &Cluster, id: PodId) -> bool {
        let (pod, age) = (&cluster[id], self.assumptions.now.since(cluster[id].arrived));
        // No drain paces itself by a group that is restarting.
        let is_paced = !matches!(way_of(pod), Some(Way::RestartsGroup(_)));
        pod.is_active() && is_paced && (age < TIME_TO_PULL || age < time_to_start(cluster, id, &self.assumptions))
    }

    pub(super) fn replicas_up(&self, cluster: &Cluster, family: FamilyId) -> u32 {
        cluster[family].pods.iter().filter(|&&pod| self.is_up(cluster, pod)).count() as u32
    }

    /// A replica that was broken before the roll takes nothing from a workload's pace, unless that is its majority.
    fn allowance_of_workload(&self, cluster: &Cluster, family: FamilyId) -> Allowance {
        let (pace, needs_majority) = pace_of(cluster, family, self.options);
        let up = self.replicas_up(cluster, family);
        let is_leaving = |&&pod: &&PodId| cluster.node_of(pod).is_some_and(|node| self.counting.leaving.contains(node));
        let leaving = cluster[family].pods.iter().filter(|&&pod| cluster.is_healthy(pod)).filter(is_leaving);
        let expected = self.counting.before.of(cluster, family).max(up + leaving.count() as u32);
        let (floor, whole) = match needs_majority {
            true => (pace.floor(expected).max(pace.scale / 2 + 1), pace.scale),
            false => (pace.floor(expected), expected),
        };
        let allowance = Allowance { spare: i64::from(up) - i64::from(floor), floor, ..Allowance::default() };
        if up >= whole { allowance.with_whole_reserve() } else { allowance }
    }

    pub(super) fn allowance(&mut self, cluster: &Cluster, minimum: MinAvailable) -> Allowance {
        if let Some(&allowance) = self.allowances.get(&minimum) {
            return allowance;
        }
        let up = |pods: &[PodId]| pods.iter().filter(|&&pod| self.is_up(cluster, pod)).count() as i64;
        let spare = match minimum {
            MinAvailable::Replica(family) => {
                let allowance = self.allowance_of_workload(cluster, family);
                return *self.allowances.entry(minimum).or_insert(allowance);
            }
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
        *self.allowances.entry(minimum).or_insert(Allowance { spare, ..Allowance::default() })
    }

    pub(super) fn store(&mut self, minimum: MinAvailable, allowance: Allowance) {
        self.allowances.insert(minimum, allowance);
    }

    /// What to say of a minimum that has too little to spare.
    pub(super) fn hindrance(&self, cluster: &Cluster, minimum: MinAvailable, before: Allowance) -> Hindrance {
        let id = match minimum {
            MinAvailable::Budget(id) | MinAvailable::Lifted(id) => id,
            MinAvailable::Replica(_) if before.floor <= 1 || i64::from(before.floor) + before.spare <= 1 => {
                return Hindrance::LastReplica;
            }
            MinAvailable::Replica(_) => {
                return Hindrance::Pace { workload: minimum.name(cluster), floor: before.floor };
            }
        };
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
