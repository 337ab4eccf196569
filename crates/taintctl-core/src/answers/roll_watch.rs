//! Where each roll stands, for the controller's metrics. A roll that is done leaves no mark, so then its Job tells.

use std::collections::BTreeMap;

use super::roll_result::RollAnswer;
use crate::Text;
use crate::api::roll_record::{RollPhase, RollResult};
use crate::api::time::Time;
use crate::ops::roll::OpenRoll;

/// A Job of a scheduled roll, or of its forecast.
pub struct JobRun {
    pub roll: Text,
    pub is_forecast: bool,
    pub created: Time,
    pub ended: Option<Time>,
    pub state: JobState,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobState {
    Active,
    Complete,
    /// With the result that its last pod has given.
    Failed(Option<RollResult>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Standing {
    /// That of a scheduled roll, or else its ID.
    pub name: Text,
    /// `None` before its first run.
    pub result: Option<RollResult>,
    /// One for each node, while it is unfinished.
    pub phases: Vec<RollPhase>,
    pub waiting_for: Option<Text>,
    pub last_progress: Option<Time>,
    /// By its last forecast.
    pub would_finish: Option<bool>,
}

pub fn standings(open: &[OpenRoll], jobs: &[JobRun]) -> Vec<Standing> {
    let mut rolls = BTreeMap::<Text, Standing>::new();
    let mut jobs = Vec::from_iter(jobs);
    jobs.sort_by_key(|job| job.created);
    for job in jobs {
        let standing = rolls.entry(job.roll.clone()).or_default();
        match (job.is_forecast, job.state) {
            (true, JobState::Active) => {}
            (true, state) => standing.would_finish = Some(state == JobState::Complete),
            (false, state) => {
                standing.result = Some(result_of(state));
                standing.last_progress = job.ended.or(Some(job.created));
            }
        }
    }
    for roll in open {
        let answer = RollAnswer::of_stored(roll);
        let standing = rolls.entry(answer.name.unwrap_or_else(|| roll.id.clone())).or_default();
        // A run that was refused has stored nothing, and between two pods of a Job no process runs.
        let is_jobs_word_newer = match standing.result {
            Some(RollResult::Refused) => !answer.is_alive && answer.result != RollResult::Failed,
            Some(RollResult::Running | RollResult::Failed) => answer.result == RollResult::Interrupted,
            _ => false,
        };
        standing.result = standing.result.filter(|_| is_jobs_word_newer).or(Some(answer.result));
        standing.phases = answer.nodes.iter().map(|node| node.phase).collect();
        standing.waiting_for = answer.waiting_for.map(|why| why.reason);
        let marked = roll.marks.iter().filter_map(|(_, mark)| mark.at).max();
        standing.last_progress = standing.last_progress.max(marked).max(answer.began);
    }
    rolls.into_iter().map(|(name, standing)| Standing { name, ..standing }).collect()
}

fn result_of(state: JobState) -> RollResult {
    match state {
        JobState::Active => RollResult::Running,
        JobState::Complete => RollResult::Done,
        // Its Job has no retry left.
        JobState::Failed(None | Some(RollResult::Interrupted | RollResult::Done)) => RollResult::Failed,
        JobState::Failed(Some(result)) => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_job_counts_and_one_that_has_failed_is_never_done() {
        let job = |created, is_forecast, state| JobRun {
            roll: "nightly".into(),
            is_forecast,
            created: Time::from_seconds(created),
            ended: None,
            state,
        };
        let standing = |last| {
            let jobs = [
                job(9, false, last),
                job(1, false, JobState::Complete),
                job(2, true, last),
                job(3, true, JobState::Active),
            ];
            let standing = standings(&[], &jobs).remove(0);
            (standing.result.unwrap(), standing.would_finish)
        };
        assert_eq!(standing(JobState::Complete), (RollResult::Done, Some(true)));
        assert_eq!(standing(JobState::Active), (RollResult::Running, None));
        assert_eq!(standing(JobState::Failed(Some(RollResult::Window))), (RollResult::Window, Some(false)));
        for said in [None, Some(RollResult::Done), Some(RollResult::Interrupted)] {
            assert_eq!(standing(JobState::Failed(said)).0, RollResult::Failed);
        }
    }
}
