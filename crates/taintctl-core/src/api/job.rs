//! How a Job takes the failure of a pod.

use super::time::Time;

/// What a `podFailurePolicy` rule does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureAction {
    Ignore,
    #[default]
    Count,
    FailIndex,
    FailJob,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FailureCondition {
    DisruptionTarget,
    ExitCodeIn(Box<[i64]>),
    ExitCodeNotIn(Box<[i64]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobPolicy {
    /// The first rule that matches decides.
    pub rules: Box<[(FailureCondition, FailureAction)]>,
    /// How many more failed pods it survives under `backoffLimit`.
    pub failures_left: u32,
    /// `backoffLimitPerIndex`.
    pub retries_per_index: Option<u32>,
    /// How many more failed indexes it survives under `maxFailedIndexes`.
    pub failed_indexes_left: Option<u32>,
    pub created: Option<Time>,
}

impl JobPolicy {
    /// A deleted pod ends by SIGTERM or by SIGKILL, and the worse of the two counts.
    pub(crate) fn action(&self, is_disruption: bool) -> FailureAction {
        let [terminated, killed] = [143, 137].map(|code| {
            let matches = |(condition, _): &&(FailureCondition, _)| match condition {
                FailureCondition::DisruptionTarget => is_disruption,
                FailureCondition::ExitCodeIn(codes) => codes.contains(&code),
                FailureCondition::ExitCodeNotIn(codes) => !codes.contains(&code),
            };
            self.rules.iter().find(matches).map_or(FailureAction::Count, |&(_, action)| action)
        });
        terminated.max(killed)
    }
}
