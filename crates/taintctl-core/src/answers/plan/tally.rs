//! Keeps count of ready pods, for each budget and each workload, as a forecast runs.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Dip, Violation};
use crate::api::caveats::Caveats;
use crate::api::{Budget, BudgetStatus};
use crate::kube::disruption::{Coverage, Verdict, judge};
use crate::state::{Cluster, FamilyId, PodId};

struct Account {
    status: BudgetStatus,
    /// The fewest healthy pods after a loss that left fewer than desired.
    breach: Option<u32>,
}

struct Curve {
    member: PodId,
    before: u32,
    ready: u32,
    least: u32,
    at_least_for: Duration,
    changed: Duration,
    steps: Vec<(u32, u32)>,
}

pub(super) struct Tally<'a> {
    cluster: &'a Cluster,
    coverage: Coverage,
    accounts: BTreeMap<usize, Account>,
    curves: BTreeMap<FamilyId, Curve>,
    pub(super) caveats: Caveats,
}

impl<'a> Tally<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let coverage = Coverage::new(cluster);
        Self { cluster, coverage, accounts: BTreeMap::new(), curves: BTreeMap::new(), caveats: Caveats::default() }
    }

    fn account(&mut self, budget: usize) -> &mut Account {
        let open = || Account { status: self.coverage.status(self.cluster, budget, &mut self.caveats), breach: None };
        self.accounts.entry(budget).or_insert_with(open)
    }

    /// The pod's budgets, as they stand now.
    pub(super) fn budgets_of(&mut self, pod: PodId) -> Vec<(&'a Budget, BudgetStatus)> {
        let budgets = &self.cluster.objects().budgets;
        let covering = self.coverage.budgets_of(pod).to_vec();
        covering.into_iter().map(|budget| (&budgets[budget], self.account(budget).status)).collect()
    }

    pub(super) fn judge(&mut self, pod: PodId) -> Verdict {
        judge(&self.cluster[pod], &self.budgets_of(pod))
    }

    /// The pod's budget has one more ready pod, and its owner one more replica.
    pub(super) fn surge(&mut self, pod: PodId) {
        for budget in self.coverage.budgets_of(pod).to_vec() {
            let rule = self.cluster.objects().budgets[budget].rule;
            let status = &mut self.account(budget).status;
            *status = rule.status(status.expected + 1, status.healthy + 1, Some(status.expected + 1));
        }
    }

    pub(super) fn lose(&mut self, pod: PodId, now: Duration) {
        for budget in self.coverage.budgets_of(pod).to_vec() {
            let Account { status, breach } = self.account(budget);
            status.healthy = status.healthy.saturating_sub(1);
            if status.healthy < status.desired {
                *breach = Some(breach.map_or(status.healthy, |least| least.min(status.healthy)));
            }
        }
        self.shift(pod, -1, now);
    }

    /// The replacement of `pod` is ready.
    pub(super) fn regain(&mut self, pod: PodId, now: Duration) {
        self.coverage.budgets_of(pod).to_vec().into_iter().for_each(|budget| self.account(budget).status.healthy += 1);
        self.shift(pod, 1, now);
    }

    fn shift(&mut self, pod: PodId, by: i32, now: Duration) {
        let cluster = self.cluster;
        let curve = self.curves.entry(cluster.family_id(pod)).or_insert_with(|| {
            let ready = cluster.family_of(pod).pods.iter().filter(|&&pod| cluster[pod].is_healthy()).count() as u32;
            Curve {
                member: pod,
                before: ready,
                ready,
                least: ready,
                at_least_for: Duration::ZERO,
                changed: now,
                steps: Vec::new(),
            }
        });
        if curve.ready == curve.least {
            curve.at_least_for += now - curve.changed;
        }
        curve.changed = now;
        curve.ready = curve.ready.saturating_add_signed(by);
        let second = now.as_secs().try_into().unwrap_or(u32::MAX);
        // A dip that ends within its second must still show.
        curve.steps.pop_if(|&mut (then, ready)| then == second && (by < 0 || ready > curve.least));
        curve.steps.push((second, curve.ready));
        if curve.ready < curve.least {
            (curve.least, curve.at_least_for) = (curve.ready, Duration::ZERO);
        }
    }

    pub(super) fn violations(&self) -> Vec<Violation<'a>> {
        let budgets = &self.cluster.objects().budgets;
        let violation = |(&index, account): (&usize, &Account)| {
            Some(Violation { budget: &budgets[index], desired: account.status.desired, least: account.breach? })
        };
        self.accounts.iter().filter_map(violation).collect()
    }

    pub(super) fn dips(&self) -> Vec<Dip<'a>> {
        let dip = |curve: &Curve| Dip {
            workload: self.cluster.family_name(curve.member),
            before: curve.before,
            least: curve.least,
            lasting: (curve.ready > curve.least).then_some(curve.at_least_for),
            after: curve.ready,
            steps: curve.steps.as_slice().into(),
        };
        let mut dips: Vec<_> = self.curves.values().filter(|curve| curve.least < curve.before).map(dip).collect();
        dips.sort_by_key(|dip| dip.workload);
        dips
    }
}
