//! The API server's clock, as the `Date` of its answers shows it.

use std::time::{Duration, Instant, SystemTime};

use taintctl_core::api::time::Time;

use crate::api::Api;
use crate::error::Error;

/// The server's clock, carried on by one that nobody can set.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    epoch: Time,
    began: tokio::time::Instant,
}

impl Clock {
    pub(crate) fn start(api: &Api) -> Self {
        Self::at(api.now())
    }

    pub(crate) fn at(epoch: Time) -> Self {
        Self { epoch, began: tokio::time::Instant::now() }
    }

    pub(crate) fn now(self) -> Time {
        self.epoch + self.began.elapsed()
    }

    /// `None` for a time too far off.
    pub(crate) fn instant_of(self, time: Time) -> Option<tokio::time::Instant> {
        self.began.checked_add(time.since(self.epoch))
    }
}

/// Notices that the machine has been suspended: the wall clock has then gone on, and the steady one has not.
pub(crate) struct SleepDetector {
    wall: SystemTime,
    steady: Instant,
}

impl SleepDetector {
    /// Less than a Lease's margin, and more than a clock is slewed by.
    const SHORTEST_SLEEP: Duration = Duration::from_secs(1);

    pub(crate) fn new() -> Self {
        Self { wall: SystemTime::now(), steady: Instant::now() }
    }

    /// Since it was last asked. A wall clock that is set forward counts too, which costs one renewal and one list.
    pub(crate) fn slept(&mut self) -> Option<Duration> {
        let before = std::mem::replace(self, Self::new());
        let on_the_wall = self.wall.duration_since(before.wall).unwrap_or_default();
        on_the_wall.checked_sub(self.steady.duration_since(before.steady)).filter(|&time| time > Self::SHORTEST_SLEEP)
    }
}

impl Api {
    /// The time by the server's clock, once it has answered. It is up to a second behind, and never ahead.
    pub fn now(&self) -> Time {
        self.observed().date.map_or_else(local_time, |(date, then)| date + then.elapsed())
    }

    pub async fn check_reachable(&self) -> Result<(), Error> {
        self.get_retrying("/version").await.map(drop)
    }

    /// The time, and how far behind the server's it may be. This machine's finer clock is used if the server's agrees.
    ///
    /// If they differ, the server's may be wrong for a moment, or on one of its replicas. A time that is too late would
    /// cut stored countdowns short, so the earliest of a few readings counts.
    pub(crate) async fn reference_time(&self) -> Result<(Time, Duration), Error> {
        const PRECISION: Duration = Duration::from_secs(1);
        const READINGS: usize = 3;
        let mut readings = Vec::new();
        loop {
            let asked = Instant::now();
            self.observed().date = None;
            self.get("/version").await?;
            let (server, local, lag) = (self.now(), local_time(), PRECISION + asked.elapsed());
            if (server..=server + lag).contains(&local) {
                return Ok((local, Duration::ZERO));
            }
            readings.push((server, Instant::now(), lag));
            if readings.len() == READINGS {
                let carried_on = readings.iter().map(|&(time, then, lag)| (time + then.elapsed(), lag));
                return Ok(carried_on.min().expect("there are readings"));
            }
            tokio::time::sleep(PRECISION).await;
        }
    }

    /// Each date is a lower bound. One far below the best so far means that a clock was set.
    pub(crate) fn note_date(&self, date: Time) {
        let mut observed = self.observed();
        let best = observed.date.map(|(best, then)| best + then.elapsed());
        if best.is_none_or(|best| date > best || best.since(date) > self.timeout) {
            observed.date = Some((date, Instant::now()));
        }
    }
}

fn local_time() -> Time {
    Time::from_millis(jiff::Timestamp::now().as_millisecond())
}

/// A time as the API writes it, rounded down to the second. A huge toleration ends in the year 9999.
pub(crate) fn api_time(time: Time) -> String {
    format!("{:.0}", jiff::Timestamp::from_second(time.millis().div_euclid(1000)).unwrap_or(jiff::Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_is_noticed_once_and_a_clock_that_is_set_back_is_none() {
        let minute = Duration::from_secs(60);
        let mut slept = SleepDetector { wall: SystemTime::now() - minute, ..SleepDetector::new() };
        let mut set_back = SleepDetector { wall: SystemTime::now() + minute, ..SleepDetector::new() };
        assert_eq!([slept.slept(), slept.slept(), set_back.slept()].map(|time| time.is_some()), [true, false, false]);
    }
}
