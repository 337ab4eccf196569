//! Conversions that need to know nothing about the input.

use taintctl_core::Text;
use taintctl_core::api::time::Time;
use taintctl_core::api::{Kind, Owner};

use crate::wire::{self, Int, Loose, Str};

pub fn parse_time(text: &str) -> Result<Time, String> {
    let stamp: jiff::Timestamp =
        text.parse().map_err(|_| format!("{text:?} is not a time such as 2026-03-02T12:00:00Z"))?;
    Ok(Time::from_millis(stamp.as_millisecond()))
}

/// An object's time. The API server stores years that no calendar library takes, and those become the nearest that do.
pub(super) fn parse_stored_time(text: &str) -> Result<Time, String> {
    const YEAR_ZERO: Time = Time::from_seconds(-62_167_219_200);
    parse_time(text).or_else(|cause| {
        let (year, rest) = text.strip_prefix('-').unwrap_or(text).split_once('-').ok_or(&cause)?;
        // In a leap year, every day of any year exists.
        match (year.parse::<u64>(), parse_time(&format!("2000-{rest}"))) {
            (Ok(_), Ok(_)) if text.starts_with('-') => Ok(YEAR_ZERO),
            (Ok(9999..), Ok(_)) => Ok(Time::from_seconds(jiff::Timestamp::MAX.as_second())),
            _ => Err(cause),
        }
    })
}

pub(crate) fn reference(wire: &wire::Reference<'_>) -> Owner {
    Owner { kind: Kind::of(&wire.api_version, &wire.kind), kind_name: (*wire.kind).into(), name: (*wire.name).into() }
}

pub(crate) fn version(metadata: &wire::Metadata<'_>) -> Text {
    match &metadata.version {
        Loose::Text(version) => (**version).into(),
        _ => Text::default(),
    }
}

pub(crate) fn texts(list: &[Str<'_>]) -> Box<[Text]> {
    list.iter().map(|text| (**text).into()).collect()
}

pub(crate) fn non_empty(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| text.into())
}

/// A kubelet writes each type once. Where some other writer has appended a second, that is the newer.
pub(crate) fn condition<'w, 'a>(conditions: &'w [wire::Condition<'a>], kind: &str) -> Option<&'w wire::Condition<'a>> {
    conditions.iter().rfind(|condition| *condition.kind == *kind)
}

pub(crate) fn holds(conditions: &[wire::Condition<'_>], kind: &str) -> bool {
    condition(conditions, kind).is_some_and(|condition| &*condition.status == "True")
}

pub(crate) fn has_reason(condition: &wire::Condition<'_>, reason: &str) -> bool {
    matches!(&condition.reason, Loose::Text(text) if **text == *reason)
}

pub(crate) fn priority(written: Option<Int>) -> i32 {
    written.map_or(0, |Int(priority)| priority.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}
