//! Flag values, in kubectl's spellings.

use std::ffi::OsString;
use std::time::Duration;

use clap::ArgAction;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use taintctl_core::answers::plan::Cloud;
use taintctl_core::api::Amount;
use taintctl_core::api::names::{BadName, check_key};
use taintctl_core::api::typical_pools::{TYPICAL_POOLS, TypicalPool};
use taintctl_core::kube::taint_eviction::Evictor;

/// Such as `90s`, `1m30s` or `0`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let signed = if text == "0" { Ok(jiff::SignedDuration::ZERO) } else { text.parse() };
    signed
        .ok()
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| "expected a duration such as 90s, 5m or 1h30m".to_owned())
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or_else(|| "it must be more than 0".to_owned())
}

/// A number of nodes, or a percentage of them.
pub(super) fn nodes(text: &str) -> Result<Amount, &'static str> {
    let amount = match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|&it| it <= 100).map(Amount::Percent),
        None => text.parse().ok().map(Amount::Pods),
    };
    amount.ok_or("expected a number of nodes or a percentage, such as 3 or 25%")
}

pub(super) fn label_key(text: &str) -> Result<String, BadName> {
    check_key(text).map(|()| text.to_owned())
}

pub(super) fn cloud() -> impl TypedValueParser<Value = Cloud> {
    PossibleValuesParser::new(["eks", "gke", "aks"]).map(|name| match name.as_str() {
        "eks" => Cloud::Eks,
        "gke" => Cloud::Gke,
        _ => Cloud::Aks,
    })
}

/// A duration, or a bare number of seconds.
pub(super) fn duration_or_seconds(text: &str) -> Result<Duration, String> {
    text.parse().map(Duration::from_secs).or_else(|_| duration(text))
}

pub(super) fn typical_pool() -> impl TypedValueParser<Value = &'static TypicalPool> {
    PossibleValuesParser::new(TYPICAL_POOLS.iter().map(|pool| pool.name))
        .try_map(|name| TypicalPool::named(&name).ok_or("no such pool"))
}

pub(super) fn evictor() -> impl TypedValueParser<Value = Evictor> {
    let evictor = |name: String| if name == "taintctl" { Evictor::Taintctl } else { Evictor::Kubernetes };
    PossibleValuesParser::new(["kubernetes", "taintctl"]).map(evictor)
}

/// Whether others are relied on.
pub(super) fn rely_on() -> impl TypedValueParser<Value = bool> {
    PossibleValuesParser::new(["all", "none"]).map(|whom| whom == "all")
}

/// `NODE=COUNT`.
pub(super) fn copies(text: &str) -> Result<(String, u32), String> {
    const MOST_NODES: u32 = 5000;
    let parts = text.split_once('=').and_then(|(node, count)| Some((node.to_owned(), count.parse().ok()?)));
    parts
        .filter(|(node, count)| !node.is_empty() && *count <= MOST_NODES)
        .ok_or_else(|| format!("expected a node's name and a count of at most {MOST_NODES}, such as worker-1=2"))
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// Runbooks write `--force=true` and `--force=false`, which clap takes only at the price of an uglier help.
pub(super) fn with_plain_switches(command: &clap::Command, words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    fn is_switch(command: &clap::Command, name: &str) -> bool {
        let named = |arg: &clap::Arg| arg.get_long() == Some(name) && matches!(arg.get_action(), ArgAction::SetTrue);
        command.get_arguments().any(named) || command.get_subcommands().any(|inner| is_switch(inner, name))
    }

    let mut plain = Vec::new();
    for word in words {
        let switch = word
            .to_str()
            .and_then(|word| word.split_once('='))
            .and_then(|(flag, value)| is_switch(command, flag.strip_prefix("--")?).then_some((flag, boolean(value)?)));
        match switch {
            Some((flag, true)) => plain.push(flag.into()),
            Some((flag, false)) => plain.retain(|earlier| earlier != flag),
            None => plain.push(word),
        }
    }
    plain
}

pub(super) fn dns_label(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
    let is_label = is_plain && (1..=63).contains(&text.len()) && text.trim_matches('-') == text;
    is_label.then(|| text.to_owned()).ok_or("expected up to 63 lower-case letters, digits and inner dashes")
}
