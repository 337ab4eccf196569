//! The drain of one node, as a state machine with no clock and no I/O.

use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use crate::Text;
use crate::api::Pod;
use crate::api::time::Time;

/// How often a pod is evicted before it counts as one that always comes back.
pub const MOST_EVICTIONS: u32 = 3;
/// How long errors that should pass are put up with.
pub const RETRY_LIMIT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);

/// How far one pod has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Due,
    Asked,
    /// Refused for now. It is asked for again when its budget eases, and at `retry` in any case.
    Held {
        why: String,
        retry: Option<Time>,
    },
    BackingOff {
        why: String,
        retry: Time,
    },
    /// Its deletion has begun.
    Leaving,
    Failed(String),
}

/// The server's answer to an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    /// A budget or a webhook says "not yet", which is waited out without limit.
    NotYet {
        why: String,
        retry_in: Option<Duration>,
    },
    /// An error that should pass, or overload.
    Trouble {
        why: String,
        retry_in: Option<Duration>,
    },
    /// Asking again is of no use.
    Never(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct KeepsReturning;

/// What a pod and its replacements have in common: the namespace, and the controller or else the name.
type Lineage = (Text, Text, Text);

#[derive(Debug)]
struct Tracked {
    step: Step,
    /// Taken when it is first asked for, and from then on a new pod of its lineage counts as it come back.
    lineage: Option<Lineage>,
    generation: u32,
    /// Whether its budget eased while the request was on its way, so that a refusal is already out of date.
    eased: bool,
    /// When the present run of errors began, and how many there have been.
    trouble: Option<(Time, u32)>,
}

/// The pods, each known by a key `K`, that must still leave a node.
#[derive(Debug)]
pub struct Drain<K> {
    pods: BTreeMap<K, Tracked>,
    /// The generations of evicted pods that have not come back yet.
    sent_away: BTreeMap<Lineage, BinaryHeap<u32>>,
    most_evictions: u32,
}

impl<K: Clone + Ord> Drain<K> {
    pub fn new(most_evictions: u32) -> Self {
        Self { pods: BTreeMap::new(), sent_away: BTreeMap::new(), most_evictions }
    }

    /// Takes on a pod that has passed the filters, whether it was there first or has come since.
    pub fn add(&mut self, key: K, pod: &Pod) -> Result<(), KeepsReturning> {
        let (kind, name) = pod.owner.as_ref().map_or(("", &*pod.meta.name), |owner| (&owner.kind_name, &owner.name));
        let lineage = ((*pod.meta.namespace).clone(), kind.into(), name.into());
        let generation = self.sent_away.get_mut(&lineage).and_then(BinaryHeap::pop).unwrap_or(0) + 1;
        if generation > self.most_evictions {
            return Err(KeepsReturning);
        }
        self.pods
            .insert(key, Tracked { step: Step::Due, lineage: Some(lineage), generation, eased: false, trouble: None });
        Ok(())
    }

    /// The next pod to evict. The caller owes an answer for it.
    pub fn next_eviction(&mut self, now: Time) -> Option<K> {
        let is_due = |pod: &Tracked| pod.step == Step::Due || retry_of(&pod.step).is_some_and(|retry| retry <= now);
        let (key, pod) = self.pods.iter_mut().find(|(_, pod)| is_due(pod))?;
        (pod.step, pod.eased) = (Step::Asked, false);
        if let Some(lineage) = pod.lineage.take() {
            self.sent_away.entry(lineage).or_default().push(pod.generation);
        }
        Some(key.clone())
    }

    pub fn answered(&mut self, key: &K, answer: Answer, now: Time) {
        let Some(pod) = self.pods.get_mut(key) else { return };
        let (began, errors) = pod.trouble.take().unwrap_or((now, 0));
        pod.step = match answer {
            Answer::Accepted => Step::Leaving,
            Answer::NotYet { .. } if pod.eased => Step::Due,
            Answer::NotYet { why, retry_in } => Step::Held { why, retry: retry_in.map(|wait| now + wait) },
            Answer::Trouble { why, .. } if now.since(began) >= RETRY_LIMIT => Step::Failed(why),
            Answer::Trouble { why, retry_in } => {
                pod.trouble = Some((began, errors + 1));
                let backoff = (FIRST_BACKOFF * 2_u32.pow(errors.min(8))).min(LONGEST_BACKOFF);
                Step::BackingOff { why, retry: now + retry_in.unwrap_or_default().clamp(backoff, RETRY_LIMIT) }
            }
            Answer::Never(why) => Step::Failed(why),
        };
    }

    /// Some budget now allows the eviction of the pods that `allows` names.
    pub fn budget_eased(&mut self, allows: impl Fn(&K) -> bool) {
        for (key, pod) in &mut self.pods {
            match pod.step {
                Step::Held { .. } if allows(key) => pod.step = Step::Due,
                Step::Asked if allows(key) => pod.eased = true,
                _ => {}
            }
        }
    }

    /// The pod no longer exists, or is no longer waited for. Returns how far it had got.
    pub fn gone(&mut self, key: &K) -> Option<Step> {
        self.pods.remove(key).map(|pod| pod.step)
    }

    /// When `next_eviction` will next have something without being told anything.
    pub fn next_retry(&self) -> Option<Time> {
        self.pods.values().filter_map(|pod| retry_of(&pod.step)).min()
    }

    pub fn remaining(&self) -> impl Iterator<Item = (&K, &Step)> {
        self.pods.iter().map(|(key, pod)| (key, &pod.step))
    }

    pub fn is_done(&self) -> bool {
        self.pods.is_empty()
    }
}

fn retry_of(step: &Step) -> Option<Time> {
    match step {
        Step::Held { retry, .. } => *retry,
        Step::BackingOff { retry, .. } => Some(*retry),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Owner;
    use crate::api::intern::Shared;

    const START: Time = Time::from_seconds(0);

    fn replica() -> Pod {
        Pod {
            owner: Some(Shared::new(Owner { kind: None, kind_name: "Set".into(), name: "web".into() })),
            ..Pod::default()
        }
    }

    fn asked() -> Drain<u32> {
        let mut drain = Drain::new(MOST_EVICTIONS);
        drain.add(0, &replica()).unwrap();
        assert_eq!((drain.next_eviction(START), drain.next_eviction(START)), (Some(0), None));
        drain
    }

    #[test]
    fn a_refusal_waits_for_the_budget_unless_that_eased_meanwhile() {
        let refusal = Answer::NotYet { why: String::new(), retry_in: None };
        let mut drain = asked();
        drain.answered(&0, refusal.clone(), START);
        assert_eq!(drain.next_eviction(Time::from_seconds(1000)), None);
        drain.budget_eased(|_| true);
        assert_eq!(drain.next_eviction(START), Some(0));
        drain.budget_eased(|_| true);
        drain.answered(&0, refusal, START);
        assert_eq!(drain.next_eviction(START), Some(0));
    }

    #[test]
    fn errors_are_retried_ever_more_slowly_and_not_for_ever() {
        let (mut drain, mut now, mut waits) = (asked(), START, Vec::new());
        loop {
            drain.answered(&0, Answer::Trouble { why: "down".into(), retry_in: None }, now);
            let Some(retry) = drain.next_retry() else { break };
            waits.push(retry.since(now));
            assert_eq!((drain.next_eviction(now), drain.next_eviction(retry)), (None, Some(0)));
            now = retry;
        }
        assert!(waits.is_sorted() && waits[0] == FIRST_BACKOFF && now.since(START) < RETRY_LIMIT + LONGEST_BACKOFF);
        assert_eq!(drain.gone(&0), Some(Step::Failed("down".into())));
    }

    #[test]
    fn many_replicas_are_not_one_that_keeps_coming_back() {
        let mut drain = Drain::new(MOST_EVICTIONS);
        (0..10).for_each(|key| drain.add(key, &replica()).unwrap());
        let mut come_back = |key| {
            while drain.next_eviction(START).is_some() {}
            drain.add(key, &replica())
        };
        assert_eq!([come_back(10), come_back(11), come_back(12)], [Ok(()), Ok(()), Err(KeepsReturning)]);
    }
}
