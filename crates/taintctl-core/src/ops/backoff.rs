//! The one policy for trying a request again.

use std::time::Duration;

use super::failure::Failure;
use crate::api::time::Time;

/// How long errors that should pass are usually put up with.
pub(super) const RETRY_LIMIT: Duration = Duration::from_secs(60);
/// How long an API server that has just started may take to read its roles.
pub(super) const TIME_TO_AUTHORIZE: Duration = Duration::from_secs(15);
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// One run of errors, and the ever longer waits between tries.
pub struct Backoff {
    limit: Duration,
    since: Option<Time>,
    errors: u32,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::within(RETRY_LIMIT)
    }
}

impl Backoff {
    pub(super) fn within(limit: Duration) -> Self {
        Self { limit, since: None, errors: 0 }
    }

    /// When to try again after this failure. `None` once the errors have gone on for too long.
    pub fn next_try(&mut self, failure: &Failure, now: Time) -> Option<Time> {
        if now.since(*self.since.get_or_insert(now)) >= self.limit {
            return None;
        }
        let own = (FIRST_WAIT * 2_u32.pow(self.errors.min(8))).min(LONGEST_WAIT);
        let asked = failure.refusal().and_then(|refusal| refusal.retry_after).unwrap_or_default();
        self.errors += 1;
        Some(now + asked.clamp(own, RETRY_LIMIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Node;
    use crate::ops::client::Client;
    use crate::ops::runtime::{Procedure, Reports, Runtime};
    use crate::ops::{Action, ObjectKey, Observation, Operation, Refusal};

    /// Answers every try of a request with `failure`, and returns the waits between them.
    fn waits_after(failure: Failure) -> Vec<Duration> {
        let mut procedure = Procedure::of(async |runtime: Runtime, _: Reports<()>| {
            Client::new(&runtime).get::<Node>(&ObjectKey::node("a")).await.unwrap_err();
        });
        let (mut now, mut waits) = (Time::default(), Vec::new());
        loop {
            let turn = procedure.poll(now);
            match (&turn.actions[..], turn.deadline) {
                ([Action::Send(id, _)], None) => procedure.observe(Observation::Reply(*id, Err(failure.clone()))),
                ([], Some(then)) => waits.push(then.since(std::mem::replace(&mut now, then))),
                ([], None) if turn.is_done => return waits,
                other => panic!("{other:?}"),
            }
        }
    }

    #[test]
    fn errors_are_retried_ever_more_slowly_and_not_for_ever() {
        let waits = waits_after(Failure::Unreachable("down".into()));
        assert!(waits.is_sorted() && waits[0] == FIRST_WAIT);
        assert!((RETRY_LIMIT..RETRY_LIMIT + LONGEST_WAIT).contains(&waits.iter().sum()));
    }

    #[test]
    fn retry_after_is_honoured_and_a_refusal_is_final() {
        let wait = Duration::from_secs(20);
        assert_eq!(waits_after(Failure::from(Refusal { retry_after: Some(wait), ..Refusal::new(429, "") })), [wait; 3]);
        assert_eq!(waits_after(Failure::from(Refusal::new(403, ""))), []);
    }
}
