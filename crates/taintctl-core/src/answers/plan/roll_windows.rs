//! The windows that a roll has. Its forecast plays a run in each, and lays them end to end.

use std::time::Duration;

use crate::api::caveats::Caveats;
use crate::api::prose::span;
use crate::api::time::Time;
use crate::ops::roll::{PROGRESS_LASTS, RollOptions, Steering};

/// For `--window`, which does not say when the next one is.
const MOST_WINDOWS: usize = 100;

/// The options of each run that can count on the last one's progress. A roll without windows has one run.
pub(super) fn runs(options: &RollOptions, now: Time) -> impl Iterator<Item = RollOptions> + use<> {
    let Steering { window, hours, .. } = &options.steering;
    let lengths: Vec<Option<Duration>> = match hours {
        None => vec![*window; window.map_or(1, |_| MOST_WINDOWS)],
        Some(hours) => {
            let first = hours.windows_from(now).next().map_or(now, |first| first.start.max(now));
            let in_time = hours.windows_from(now).take_while(|later| later.start.since(first) < PROGRESS_LASTS);
            let lengths = in_time.map(|open| open.end.since(open.start.max(now)));
            lengths.map(|length| Some(window.map_or(length, |window| window.min(length)))).collect()
        }
    };
    let options = options.clone();
    lengths.into_iter().enumerate().map(move |(number, window)| RollOptions {
        steering: Steering { window, window_began: None, hours: None, ..options.steering.clone() },
        restart: options.restart && number == 0,
        ..options.clone()
    })
}

/// `windows` is how many the roll takes.
pub(super) fn note_windows(steering: &Steering, windows: usize, now: Time, caveats: &mut Caveats) {
    let next = steering.hours.as_ref().and_then(|hours| Some((hours, hours.windows_from(now).next()?)));
    if let Some((hours, next)) = next.filter(|(_, next)| now < next.start) {
        let wait = span(next.start.since(now));
        caveats.add(format!("the hours {hours} begin in {wait}; no node starts until the command is run in them"));
    }
    if windows > 1 {
        caveats.add(format!(
            "the same command has to be run in each window, within {} of the first; the times leave out the gaps between them",
            span(PROGRESS_LASTS)
        ));
    }
}
