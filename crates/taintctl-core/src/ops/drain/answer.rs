//! What the server's answer to an eviction means.

use crate::ops::failure::{Failure, Refusal};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    /// The pod was gone already.
    Gone,
    /// Its budget says "not yet", which is waited out without limit.
    Budget(String),
    /// So is the same from a webhook, or from a namespace that is being deleted.
    NotYet(String),
    /// An error that should pass, or overload.
    Trouble(String),
    /// Asking again is of no use.
    Never(String),
}

impl Answer {
    /// Whether the request is known to have had no effect.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self, Self::Budget(_) | Self::NotYet(_) | Self::Never(_))
    }

    pub(super) fn of(failure: &Failure) -> Self {
        let refusal = match failure {
            Failure::Refused(refusal) => refusal,
            Failure::Unreachable(reason) => return Self::Trouble(reason.clone()),
            Failure::Other(reason) => return Self::Never(reason.clone()),
        };
        let reason = refusal.message.clone();
        match refusal.code {
            _ if refusal.shows_pod_gone() => Self::Gone,
            Refusal::TOO_MANY_REQUESTS if let Some(cause) = refusal.cause("DisruptionBudget") => {
                Self::Budget(cause.to_owned())
            }
            // Operators that move their own pods answer so from a webhook until they are done.
            Refusal::TOO_MANY_REQUESTS if reason.contains("admission webhook") => Self::NotYet(reason),
            Refusal::TOO_MANY_REQUESTS => Self::Trouble(format!("the server is overloaded: {reason}")),
            Refusal::FORBIDDEN if refusal.cause("NamespaceTerminating").is_some() => Self::NotYet(reason),
            500 if reason.contains("more than one PodDisruptionBudget") => Self::Never(reason),
            // Strimzi's webhook refuses so, and its operator then restarts the pod.
            500 if reason.contains("admission webhook") && reason.contains("will be rolled by the Strimzi") => {
                Self::NotYet(reason)
            }
            Refusal::NOT_FOUND | Refusal::CONFLICT => Self::Trouble(reason),
            _ if refusal.is_transient() => Self::Trouble(reason),
            _ => Self::Never(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overload_is_told_from_a_budget() {
        let overload = Refusal::new(429, "Too many requests, please try again later.");
        assert!(matches!(Answer::of(&Failure::from(overload.clone())), Answer::Trouble(_)));
        let stale = Refusal { causes: vec![("DisruptionBudget".into(), "not counted yet".into())], ..overload };
        assert_eq!(Answer::of(&Failure::from(stale)), Answer::Budget("not counted yet".into()));
    }

    #[test]
    fn strimzi_is_waited_for_without_limit_and_another_500_is_not() {
        let denied =
            |why| Answer::of(&Refusal::new(500, format!("admission webhook \"x\" denied the request: {why}")).into());
        assert!(matches!(denied("The pod will be rolled by the Strimzi Cluster Operator"), Answer::NotYet(_)));
        assert!(matches!(denied("out of memory"), Answer::Trouble(_)));
    }
}
