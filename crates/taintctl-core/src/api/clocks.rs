//! The node annotation that lets countdowns outlive the controller that started them.
//!
//! `timeAdded` alone cannot be trusted: kubectl sets none, and a copied manifest brings an old one. So the controller
//! notes each `timeAdded` that it vouches for, and a taint that was removed and added again no longer matches the note.

use std::fmt;

use crate::Text;
use crate::api::taint::{Effect, NodeTaint, Taint};
use crate::api::time::Time;

pub(crate) const CLOCKS: &str = "taintctl.dev/clocks";
/// The node annotation that lists the taints which the controller set, and so may remove.
pub(crate) const CONDITION_TAINTS: &str = "taintctl.dev/condition-taints";
const FORMAT: &str = "v1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) taint: Taint,
    /// The taint's `timeAdded`.
    pub(crate) stamp: Time,
    pub(crate) since: Time,
    /// Earlier than `since` for a node-down taint that took over from the other one.
    pub(crate) down_since: Time,
}

/// `v1 KEY=VALUE,STAMP,SINCE,DOWN_SINCE ...`, with times in Unix seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record(pub(crate) Vec<Entry>);

impl Record {
    /// What cannot be read vouches for nothing, which only makes a countdown start again.
    pub(crate) fn parse(text: &str) -> Self {
        let entry = |word: &str| {
            let [pair, stamp, since, down_since] = word.split(',').collect::<Vec<_>>()[..] else { return None };
            let (key, value) = pair.split_once('=')?;
            let time = |seconds: &str| seconds.parse().ok().map(Time::from_seconds);
            let taint = Taint { key: key.into(), value: Text::from(value), effect: Effect::NoExecute };
            Some(Entry { taint, stamp: time(stamp)?, since: time(since)?, down_since: time(down_since)? })
        };
        let mut words = text.split(' ');
        Self(if words.next() == Some(FORMAT) { words.filter_map(entry).collect() } else { Vec::new() })
    }

    pub(crate) fn vouching_for(&self, carried: &NodeTaint) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.taint == carried.taint && Some(entry.stamp) == carried.added)
    }
}

impl fmt::Display for Record {
    /// Nothing at all if it has no entries.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "" } else { FORMAT })?;
        self.0.iter().try_for_each(|Entry { taint, stamp, since, down_since }| {
            let [stamp, since, down_since] = [stamp, since, down_since].map(|time| time.millis() / 1000);
            write!(f, " {}={},{stamp},{since},{down_since}", taint.key, taint.value)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_still_opens_and_damage_vouches_for_nothing() {
        let text = "v1 repair=disk,100,101,101 node.kubernetes.io/unreachable=,200,200,150";
        let record = Record::parse(text);
        assert_eq!((record.to_string().as_str(), record.0[1].down_since), (text, Time::from_seconds(150)));
        for damaged in ["", "v2 a=,1,1,1", "v1 a=,1,1", "v1 a=,x,1,1"] {
            assert_eq!(Record::parse(damaged), Record::default());
        }
    }
}
