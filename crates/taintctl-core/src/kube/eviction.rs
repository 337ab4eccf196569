//! The API server's `eviction` subresource (`pkg/registry/core/pod/storage/eviction.go`), with the operators that
//! answer its refusals.

use super::apiserver::ApiServer;
use super::disruption::{Verdict, judge};
use super::event::{Cause, Event};
use super::operators::{Lift, Lifter, ManagedBudget, NotLifted};
use crate::api::BudgetStatus;
use crate::state::{BudgetId, NodeId, PodId};

impl ApiServer<'_> {
    pub(crate) fn evict_pod(&mut self, pod: PodId, grace_seconds: Option<u32>) -> Verdict {
        let mut verdict = self.judge_eviction(pod);
        if let (Verdict::Refused, &[budget]) = (verdict, &self.cluster.budgets_of(pod)[..]) {
            match self.ask_operator(budget, pod) {
                Some(Ok(Lift::Excused)) => {
                    self.operators.excused.insert(pod);
                    verdict = Verdict::Allowed;
                }
                Some(Ok(Lift::Switchover(relabelled))) => {
                    relabelled.into_iter().for_each(|(id, new)| self.put_pod(id, new));
                    // The budget of the replicas has yet to agree.
                    verdict = self.judge_eviction(pod);
                }
                Some(Err(_)) | None => {}
            }
        }
        if let Some(lifter) =
            Lifter::without_budget(&self.cluster[pod]).filter(|_| self.cluster.budgets_of(pod).is_empty())
        {
            self.emit(Event::BudgetLifted { pod, lifter });
        }
        if verdict == Verdict::Allowed {
            for budget in self.cluster.budgets_of(pod) {
                self.operators.on_eviction(self.cluster, budget, pod);
                if self.cluster[pod].is_healthy() {
                    self.disruption.spend(self.cluster, budget);
                }
            }
            self.delete_pod(pod, Cause::Drain, grace_seconds);
        }
        verdict
    }

    /// An operator that restarts a single instance does so now, whether or not anybody relies on it.
    pub(super) fn tell_operators_of_cordon(&mut self, node: NodeId) {
        self.operators.cordoned.insert(node);
        for pod in self.cluster.pods_on(node).to_vec() {
            let is_primary = self.cluster[pod].is_stateful() && self.cluster[pod].is_active();
            let budgets = if is_primary { self.cluster.budgets_of(pod) } else { Vec::new() };
            let mut managed = budgets.into_iter().filter_map(|budget| ManagedBudget::of(self.cluster, budget));
            if let Some(lifter) = managed.find(|it| it.restarts_only_instance(self.cluster)).map(|it| it.lifter()) {
                self.operators.excused.insert(pod);
                self.emit(Event::BudgetLifted { pod, lifter });
                self.delete_pod(pod, Cause::Operator, None);
            }
        }
    }

    fn judge_eviction(&mut self, pod: PodId) -> Verdict {
        let ids = self.cluster.budgets_of(pod);
        ids.iter().for_each(|&budget| self.disruption.note_doubts(self.cluster, budget, &mut self.caveats));
        let statuses: Vec<_> = ids.iter().map(|&budget| self.budget_status(budget)).collect();
        let budgets: Vec<_> = ids.iter().map(|&budget| &self.cluster[budget]).zip(statuses).collect();
        judge(&self.cluster[pod], &budgets)
    }

    /// `None` for a budget that no operator manages.
    fn ask_operator(&mut self, budget: BudgetId, pod: PodId) -> Option<Result<Lift, NotLifted>> {
        let lifter = ManagedBudget::of(self.cluster, budget)?.lifter();
        let answer = self.operator_answer(budget, pod)?;
        match answer {
            Ok(_) => self.emit(Event::BudgetLifted { pod, lifter }),
            Err(_) => _ = self.operators.not_lifted.insert(budget),
        }
        Some(answer)
    }

    /// Why the budget's operator does not let the pod go now.
    pub(crate) fn why_not_lifted(&mut self, budget: BudgetId, pod: PodId) -> Option<NotLifted> {
        self.operator_answer(budget, pod)?.err()
    }

    fn operator_answer(&mut self, budget: BudgetId, pod: PodId) -> Option<Result<Lift, NotLifted>> {
        let status = self.budget_status(budget);
        let answer = self.operators.lift(self.cluster, budget, status, pod, self.now)?;
        let (old, migrates) = (&self.cluster[pod], ManagedBudget::of(self.cluster, budget)?.lifter().migrates);
        Some(match answer {
            Ok(_) if !self.assumptions.relies_on_others => Err(NotLifted::NotReliedOn),
            Ok(_) if migrates && self.quotas.check(self.cluster, &old.meta.namespace, &old.spec).is_err() => {
                Err(NotLifted::NoQuota)
            }
            other => other,
        })
    }

    /// What a client sees. A budget that waits for its operator looks open, so that each change has it ask again.
    pub(crate) fn shown_budget_status(&mut self, budget: BudgetId) -> BudgetStatus {
        let status = self.budget_status(budget);
        if self.operators.not_lifted.contains(&budget) { BudgetStatus { desired: 0, ..status } } else { status }
    }
}
