//! The drain of one node, as a state machine with no clock and no I/O.

use std::collections::BTreeMap;

/// How far one pod has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Due,
    Asked,
    /// Its budget refused, and may allow it later.
    Held,
    /// Its deletion has begun.
    Leaving,
    /// Its budgets overlap, so asking again is of no use.
    Stuck,
}

/// The server's answer to an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    RefusedByBudget,
    OverlappingBudgets,
}

/// The pods, each known by a key `K`, that must still leave a node.
#[derive(Debug)]
pub struct Drain<K> {
    pods: BTreeMap<K, Step>,
}

impl<K: Clone + Ord> Drain<K> {
    pub fn new(pods: impl IntoIterator<Item = K>) -> Self {
        Self { pods: pods.into_iter().map(|pod| (pod, Step::Due)).collect() }
    }

    /// The next pod to evict. The caller owes an answer for it.
    pub fn next_eviction(&mut self) -> Option<K> {
        let (pod, step) = self.pods.iter_mut().find(|(_, step)| **step == Step::Due)?;
        *step = Step::Asked;
        Some(pod.clone())
    }

    pub fn answered(&mut self, pod: &K, answer: Answer) {
        let Some(step) = self.pods.get_mut(pod) else { return };
        *step = match answer {
            Answer::Accepted => Step::Leaving,
            Answer::RefusedByBudget => Step::Held,
            Answer::OverlappingBudgets => Step::Stuck,
        };
    }

    /// Some budget allows more than it did, for the pods that `covers` names.
    pub fn budget_eased(&mut self, covers: impl Fn(&K) -> bool) {
        let eased = self.pods.iter_mut().filter(|(pod, step)| **step == Step::Held && covers(pod));
        eased.for_each(|(_, step)| *step = Step::Due);
    }

    pub fn gone(&mut self, pod: &K) {
        self.pods.remove(pod);
    }

    pub fn remaining(&self) -> impl Iterator<Item = (&K, &Step)> {
        self.pods.iter()
    }

    pub fn is_done(&self) -> bool {
        self.pods.is_empty()
    }
}
