//! A roll's forecast times, and how long is left by those and by what has been measured.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::roll_marks::TurnTimes;
use crate::api::time::Time;

/// One node's way through a roll. The times count from the roll's start, with its windows laid end to end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeStep {
    pub node: Text,
    pub start: Duration,
    pub empty: Duration,
    pub done: Duration,
    /// Counted from 1.
    pub window: usize,
}

impl NodeStep {
    /// A later window has another run, and another forecast.
    pub(super) fn times_from(&self, began: Time) -> TurnTimes {
        let at = |after| (self.window == 1).then_some(began + after);
        TurnTimes { started: at(self.start), emptied: at(self.empty), done: at(self.done) }
    }

    fn length(&self) -> Duration {
        self.done.saturating_sub(self.start)
    }
}

/// The forecast has the order, and the nodes that are `done` have the real pace. Each of those comes with the time that it
/// has taken, and each of the others with the time that it has had so far.
pub(super) fn time_left(done: &[(&NodeStep, Duration)], to_do: &[(&NodeStep, Duration)]) -> Duration {
    let forecast: Duration = done.iter().map(|(step, _)| step.length()).sum();
    let measured: Duration = done.iter().map(|&(_, taken)| taken).sum();
    let pace = if forecast.is_zero() { 1.0 } else { measured.div_duration_f64(forecast) };
    let rest = |&(step, spent): &(&NodeStep, Duration)| step.start.mul_f64(pace) + spent..step.done.mul_f64(pace);
    covered_by(to_do.iter().map(rest).collect())
}

fn covered_by(mut spans: Vec<Range<Duration>>) -> Duration {
    spans.sort_by_key(|span| span.start);
    let (mut total, mut reached) = (Duration::ZERO, Duration::ZERO);
    for span in spans {
        total += span.end.saturating_sub(span.start.max(reached));
        reached = reached.max(span.end);
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_is_the_forecasts_until_a_node_has_been_measured() {
        let seconds = Duration::from_secs;
        let step = |start, done| NodeStep {
            node: "".into(),
            start: seconds(start),
            empty: seconds(start),
            done: seconds(done),
            window: 1,
        };
        let (canary, second, last) = (step(0, 300), step(300, 600), step(600, 900));
        let others = [(&second, seconds(0)), (&second, seconds(0)), (&last, seconds(0))];
        assert_eq!(time_left(&[], &[&[(&canary, seconds(100))], &others[..]].concat()), seconds(800));
        assert_eq!(time_left(&[(&canary, seconds(30))], &others), seconds(60));
        assert_eq!(
            time_left(&[(&canary, seconds(600))], &[(&second, seconds(9000)), (&last, seconds(0))]),
            seconds(600)
        );
    }
}
