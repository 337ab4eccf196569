//! The tries to evict each due pod: whose turn it is, how fast they go, and how long a budget may hold one.

use std::time::Duration;

use hashbrown::HashMap;

use crate::api::Uid;
use crate::api::time::Time;
use crate::ops::failure::Refusal;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// A rate limit makes up for a timer that fires this late, and no more.
const TIMER_SLACK: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Attempt {
    /// `None` while a request is on its way.
    retry: Option<Time>,
    failures: u32,
    /// When the eviction API first refused it.
    held_since: Option<Time>,
    /// `next_slot` as its last try left it.
    slot_after: i128,
}

pub(super) struct Attempts {
    spacing: Duration,
    budget_patience: Option<Duration>,
    of_pod: HashMap<Uid, Attempt>,
    /// In microseconds, since a rate limit's spacing need not be whole milliseconds.
    next_slot: i128,
}

impl Attempts {
    pub(super) fn new(spacing: Duration, budget_patience: Option<Duration>) -> Self {
        Self { spacing, budget_patience, of_pod: HashMap::new(), next_slot: 0 }
    }

    /// When the rate limit allows the next try.
    pub(super) fn slot(&self) -> Time {
        Time::from_millis(((self.next_slot + 999) / 1000).try_into().unwrap_or(i64::MAX))
    }

    /// When a pod with this deadline may be tried. `None` while it is being tried.
    pub(super) fn ready_at(&self, uid: &Uid, deadline: Time) -> Option<Time> {
        self.of_pod.get(uid).map_or(Some(deadline), |attempt| Some(attempt.retry?.max(deadline)))
    }

    /// A first try goes before any retry, and retries take turns, so that pods which cannot go hold up no other.
    pub(super) fn choose<'a>(&self, due: impl Iterator<Item = &'a Uid>, now: Time) -> Option<&'a Uid> {
        let mut longest_waiting = None;
        for uid in due {
            let Some(attempt) = self.of_pod.get(uid) else { return Some(uid) };
            let ready = attempt.retry.filter(|&retry| retry <= now).map(|retry| (retry, uid));
            longest_waiting = longest_waiting.into_iter().chain(ready).min();
        }
        longest_waiting.map(|(_, uid)| uid)
    }

    /// Takes a slot, and returns how many tries have failed before.
    pub(super) fn begin(&mut self, uid: &Uid, now: Time) -> u32 {
        let earliest = i128::from(now.millis()) * 1000 - TIMER_SLACK.min(self.spacing * 20).as_micros() as i128;
        self.next_slot = self.next_slot.max(earliest) + self.spacing.as_micros() as i128;
        let attempt = self.of_pod.entry(uid.clone()).or_default();
        (attempt.retry, attempt.slot_after) = (None, self.next_slot);
        attempt.failures
    }

    pub(super) fn asks_budgets(&self, uid: &Uid, deadline: Time, now: Time) -> bool {
        self.budget_patience.is_some() && self.patience_ends(uid, deadline).is_none_or(|end| now < end)
    }

    /// The wait counts from the first refusal, since a deadline can be long past when the pod's turn comes.
    fn patience_ends(&self, uid: &Uid, deadline: Time) -> Option<Time> {
        Some(self.of_pod.get(uid)?.held_since?.max(deadline) + self.budget_patience?)
    }

    /// A refusal evicts nothing, so it gives its slot back, unless a later try has been spaced from it.
    pub(super) fn refused(&mut self, uid: &Uid, refusal: &Refusal, now: Time) {
        let Some(attempt) = self.of_pod.get_mut(uid).filter(|_| is_about_the_pod(refusal)) else { return };
        attempt.held_since.get_or_insert(now);
        if attempt.slot_after == self.next_slot {
            self.next_slot -= self.spacing.as_micros() as i128;
        }
    }

    pub(super) fn postpone(&mut self, uid: &Uid, deadline: Option<Time>, now: Time) {
        let patience_ends = deadline.and_then(|deadline| self.patience_ends(uid, deadline));
        let Some(attempt) = self.of_pod.get_mut(uid) else { return };
        let retry = now + (FIRST_BACKOFF * 2_u32.pow(attempt.failures.min(8))).min(LONGEST_BACKOFF);
        attempt.retry = Some(patience_ends.filter(|&end| end > now).map_or(retry, |end| end.min(retry)));
        attempt.failures += 1;
    }

    /// The pod need not go any more. A try that is on its way stays known, so that there is never a second.
    pub(super) fn call_off(&mut self, uid: &Uid) {
        if self.of_pod.get(uid).is_some_and(|attempt| attempt.retry.is_some()) {
            self.forget(uid);
        }
    }

    pub(super) fn forget(&mut self, uid: &Uid) {
        self.of_pod.remove(uid);
    }
}

/// A gateway, or an overloaded server, answers without asking a budget or a webhook.
fn is_about_the_pod(refusal: &Refusal) -> bool {
    match refusal.code {
        Refusal::TOO_MANY_REQUESTS => refusal.cause("DisruptionBudget").is_some() || refusal.retry_after.is_none(),
        Refusal::NOT_FOUND | 408 | 502.. => false,
        _ => true,
    }
}
