//! The API server's clock, as the `Date` of its answers shows it.

use std::time::{Duration, Instant};

use taintctl_core::api::time::Time;

use crate::api::Api;
use crate::error::Error;

impl Api {
    /// The time by the server's clock, once it has answered. It is up to a second behind, and never ahead.
    pub fn now(&self) -> Time {
        self.observed().date.map_or_else(local_time, |(date, then)| date + then.elapsed())
    }

    /// The time, and how far behind the server's it may be. This machine's finer clock is used if the server's agrees.
    pub(crate) async fn reference_time(&self) -> Result<(Time, Duration), Error> {
        const PRECISION: Duration = Duration::from_secs(1);
        let asked = Instant::now();
        self.get("/version").await?;
        let (server, local, lag) = (self.now(), local_time(), PRECISION + asked.elapsed());
        Ok(if (server..=server + lag).contains(&local) { (local, Duration::ZERO) } else { (server, lag) })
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
