//! The reports of all operations as one type, so that the simulator can run any mix of them.

use crate::api::time::Time;
use crate::ops::cordon::CordonReport;
use crate::ops::drain::Report;
use crate::ops::roll::RollReport;
use crate::ops::{Observation, Operation, Turn};

/// What a roll's drains report comes as that of any drain.
pub(crate) enum Reported {
    Drain(Report),
    Roll(RollReport),
    #[cfg(test)]
    Taint(crate::ops::taint::TaintReport),
    /// Only gives a test's inspector a turn.
    #[cfg(test)]
    Probe,
}

impl From<Report> for Reported {
    fn from(report: Report) -> Self {
        Self::Drain(report)
    }
}

impl From<CordonReport> for Reported {
    fn from(report: CordonReport) -> Self {
        Self::Drain(match report {
            CordonReport::Cordoned(cordoned) => Report::Cordoned(cordoned),
            CordonReport::Leftover(leftover) => Report::Leftover(leftover),
        })
    }
}

impl From<RollReport> for Reported {
    fn from(report: RollReport) -> Self {
        match report {
            RollReport::Drain(report) => Self::Drain(report),
            other => Self::Roll(other),
        }
    }
}

pub(super) struct Reporting<O>(pub(super) O);

impl<O: Operation<Report: Into<Reported>>> Operation for Reporting<O> {
    type Report = Reported;

    fn observe(&mut self, observation: Observation) {
        self.0.observe(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<Reported> {
        let Turn { reports, actions, deadline, is_done } = self.0.poll(now);
        Turn { reports: reports.into_iter().map(Into::into).collect(), actions, deadline, is_done }
    }
}
