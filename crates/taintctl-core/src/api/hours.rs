//! The hours of the day in which a roll may have nodes out.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::time::Time;

const MINUTES_A_DAY: u16 = 24 * 60;

/// `HH:MM-HH:MM`, in minutes since midnight. An end that is not after the start is on the next day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockRange {
    start: u16,
    end: u16,
}

impl FromStr for ClockRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let minutes = |clock: &str| {
            let is_number = |part: &str| matches!(part.len(), 1 | 2) && part.bytes().all(|it| it.is_ascii_digit());
            let (hour, minute) = clock.split_once(':').filter(|(h, m)| is_number(h) && is_number(m) && m.len() == 2)?;
            let (hour, minute): (u16, u16) = (hour.parse().ok()?, minute.parse().ok()?);
            Some(hour * 60 + minute).filter(|&all| minute < 60 && all <= MINUTES_A_DAY)
        };
        let range =
            text.split_once('-').and_then(|(start, end)| Some(Self { start: minutes(start)?, end: minutes(end)? }));
        match range.filter(|range| range.start < MINUTES_A_DAY) {
            None => Err("expected two times of day, such as 22:00-04:30"),
            Some(range) if range.start == range.end => Err("it ends when it begins; a whole day is 00:00-24:00"),
            Some(range) => Ok(range),
        }
    }
}

impl fmt::Display for ClockRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, end } = self;
        write!(f, "{:02}:{:02}-{:02}:{:02}", start / 60, start % 60, end / 60, end % 60)
    }
}

#[derive(Clone, Debug)]
pub struct Hours {
    pub range: ClockRange,
    pub zone: TimeZone,
}

impl Hours {
    /// The window that is open at `now`, if one is, and all later ones.
    pub fn windows_from(&self, now: Time) -> impl Iterator<Item = Range<Time>> {
        let today = Timestamp::from_millisecond(now.millis()).map(|now| self.zone.to_datetime(now).date());
        let days = std::iter::successors(today.and_then(Date::yesterday).ok(), |day| day.tomorrow().ok());
        let ClockRange { start, end } = self.range;
        let end = if end > start { end } else { end + MINUTES_A_DAY };
        let windows = days.map_while(move |day| Some(self.first_reached(day, start)?..self.first_reached(day, end)?));
        windows.filter(move |window| now < window.end && !window.is_empty())
    }

    /// When the clock first shows this time or a later one. A change of daylight saving skips some, and repeats others.
    fn first_reached(&self, day: Date, minutes: u16) -> Option<Time> {
        let clock = day.at(0, 0, 0, 0).checked_add(SignedDuration::from_mins(minutes.into())).ok()?;
        let candidates = self.zone.to_ambiguous_timestamp(clock);
        let earlier = candidates.earlier().ok()?;
        let instant = match candidates.offset() {
            AmbiguousOffset::Gap { .. } => self.zone.following(earlier).next()?.timestamp(),
            AmbiguousOffset::Fold { .. } | AmbiguousOffset::Unambiguous { .. } => earlier,
        };
        Some(Time::from_millis(instant.as_millisecond()))
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.range, self.zone.iana_name().unwrap_or("local time"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// In 2027 its clocks skip 02:00 to 03:00 on 28 March, and repeat that hour on 31 October.
    fn berlin(range: &str) -> Hours {
        Hours { range: range.parse().unwrap(), zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap() }
    }

    /// All times are in UTC.
    fn next_window(range: &str, now: &str) -> String {
        let now = Time::from_millis(format!("2027-{now}Z").parse::<Timestamp>().unwrap().as_millisecond());
        let window = berlin(range).windows_from(now).next().unwrap();
        let utc = |time: Time| Timestamp::from_millisecond(time.millis()).unwrap().strftime("%m-%d %H:%M").to_string();
        format!("{} to {}", utc(window.start), utc(window.end))
    }

    #[test]
    fn a_window_that_spans_midnight_is_one_window() {
        for now in ["01-09 20:00", "01-09 21:00", "01-09 23:00", "01-10 02:59"] {
            assert_eq!(next_window("22:00-04:00", now), "01-09 21:00 to 01-10 03:00", "{now}");
        }
        assert_eq!(next_window("22:00-04:00", "01-10 03:00"), "01-10 21:00 to 01-11 03:00");
        assert_eq!(next_window("22:00-24:00", "01-09 12:00"), next_window("22:00-00:00", "01-09 12:00"));
    }

    #[test]
    fn in_spring_the_night_is_an_hour_shorter_and_never_ends_late() {
        assert_eq!(next_window("22:00-04:00", "03-27 12:00"), "03-27 21:00 to 03-28 02:00");
        assert_eq!(next_window("01:00-02:30", "03-27 12:00"), "03-28 00:00 to 03-28 01:00");
        assert_eq!(next_window("02:30-04:00", "03-27 12:00"), "03-28 01:00 to 03-28 02:00");
        assert_eq!(next_window("02:10-02:50", "03-27 12:00"), "03-29 00:10 to 03-29 00:50");
    }

    #[test]
    fn in_autumn_the_night_is_an_hour_longer_and_a_repeated_time_counts_once() {
        assert_eq!(next_window("22:00-04:00", "10-30 12:00"), "10-30 20:00 to 10-31 03:00");
        assert_eq!(next_window("02:10-02:50", "10-30 12:00"), "10-31 00:10 to 10-31 00:50");
        assert_eq!(next_window("02:10-02:50", "10-31 01:20"), "11-01 01:10 to 11-01 01:50");
    }

    #[test]
    fn only_two_times_of_day_are_a_range() {
        for text in [
            "",
            "22-04",
            "22:00",
            "22:0-04:00",
            "25:00-04:00",
            "24:00-04:00",
            "22:60-04:00",
            "+2:00-04:00",
            "04:00-04:00",
        ] {
            assert!(text.parse::<ClockRange>().is_err(), "{text}");
        }
        assert_eq!("2:00-24:00".parse::<ClockRange>().unwrap().to_string(), "02:00-24:00");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn windows_follow_each_other_and_the_first_has_not_ended(
            range in "[0-2][0-9]:[0-5][0-9]-[0-2][0-9]:[0-5][0-9]", second in 1_790_000_000..1_830_000_000_i64
        ) {
            if range.parse::<ClockRange>().is_ok() {
                let now = Time::from_seconds(second);
                let windows = Vec::from_iter(berlin(&range).windows_from(now).take(3));
                prop_assert!(now < windows[0].end && windows[0].start.since(now).as_secs() < 48 * 3600);
                prop_assert!(windows[0].end <= windows[1].start && windows[1].end <= windows[2].start);
            }
        }
    }
}
