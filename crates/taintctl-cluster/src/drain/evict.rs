//! One eviction, and what the server's answer means.

use std::time::Duration;

use taintctl_core::api::Pod;
use taintctl_core::ops::drain::Answer;

use super::Drainer;
use crate::error::Error;
use crate::pod::Removal;

/// Only a net, where a watch of the budget says when to ask again.
const RETRY_WATCHED: Duration = Duration::from_secs(5);
const RETRY_UNWATCHED: Duration = Duration::from_secs(1);

impl Drainer<'_> {
    /// `None` if the pod was gone already.
    pub(super) async fn evict(&self, pod: &Pod) -> Option<Answer> {
        let options = &self.order.options;
        let budget = self.budgets.of(pod).into_iter().next().filter(|_| !options.disable_eviction);
        // Evictions under one budget conflict in the server, which then makes each loser sleep for half a second.
        let _turn = match &budget {
            Some(budget) => Some(self.turn_at(format!("budget {}", budget.meta)).await),
            None => None,
        };
        let _slot = self.in_flight.acquire().await;
        let how = if options.disable_eviction { Removal::Delete } else { Removal::Evict };
        let Some(uid) = &pod.uid else { return Some(Answer::Never("the server gave it no UID".to_owned())) };
        match self.api.remove_pod(pod.meta.key(), uid, how, options.grace_seconds).await {
            Ok(existed) => existed.then_some(Answer::Accepted),
            Err(error) => Some(answer_for(&error, if budget.is_some() { RETRY_WATCHED } else { RETRY_UNWATCHED })),
        }
    }
}

fn answer_for(error: &Error, retry_in: Duration) -> Answer {
    let Error::Refused(refusal) = error else {
        let why = error.to_string();
        return if error.is_transient() { Answer::Trouble { why, retry_in: None } } else { Answer::Never(why) };
    };
    let why = refusal.message.clone();
    match refusal.code {
        429 if let Some(cause) = refusal.cause("DisruptionBudget") => {
            Answer::NotYet { why: cause.to_owned(), retry_in: Some(retry_in) }
        }
        // Operators that move their own pods answer so from a webhook until they are done.
        429 if why.contains("admission webhook") => Answer::NotYet { why, retry_in: Some(RETRY_UNWATCHED) },
        429 => Answer::Trouble { why: format!("the server is overloaded: {why}"), retry_in: refusal.retry_after },
        403 if refusal.cause("NamespaceTerminating").is_some() => Answer::NotYet { why, retry_in: Some(RETRY_WATCHED) },
        500 if why.contains("more than one PodDisruptionBudget") => Answer::Never(why),
        408 | 409 | 500.. => Answer::Trouble { why, retry_in: refusal.retry_after },
        _ => Answer::Never(why),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Refusal;

    #[test]
    fn overload_is_told_from_a_budget() {
        let wait = Some(Duration::from_secs(10));
        let answer = |body: &str| answer_for(&Error::Refused(Refusal::new(429, wait, body.as_bytes())), RETRY_WATCHED);
        assert!(
            matches!(answer("Too many requests, please try again later."), Answer::Trouble { retry_in, .. } if retry_in == wait)
        );
        let stale = r#"{"message": "no", "details": {"causes": [{"reason": "DisruptionBudget", "message": "not counted yet"}]}}"#;
        assert_eq!(answer(stale), Answer::NotYet { why: "not counted yet".into(), retry_in: Some(RETRY_WATCHED) });
    }
}
