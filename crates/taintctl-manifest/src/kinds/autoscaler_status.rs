//! cluster-autoscaler's status: a ConfigMap that holds YAML, or up to 1.29 text (`cluster-autoscaler/clusterstate`).
//!
//! Nobody writes it by hand, so what cannot be understood is no error. It is just not relied on.

use serde_json::Value;
use serde_json::value::RawValue;
use taintctl_core::api::time::Time;
use taintctl_core::api::{AutoscalerStatus, NodeGroup, Remarks};

use crate::convert::{Converter, Result, parse_time};
use crate::source;
use crate::wire::{Loose, object, wire};

const TEXT_START: &str = "Cluster-autoscaler status at ";

object! {
    ConfigMap (pruned by prune) {
        "data" => data: Data<'a>,
    }
}

wire! {
    Data (free_keys) {
        "status" => status: Loose<'a>,
    }
}

/// Text that is no status may be anything.
fn prune(map: &mut ConfigMap<'_>) {
    map.metadata.managers.clear();
    if parse(map.data.status.text()).is_none() {
        map.data.status = Loose::Null;
    }
}

/// Whether this is the metadata of that ConfigMap. No other is decoded, since it may hold anything.
pub(crate) fn is_autoscaler_status(metadata: Option<&RawValue>) -> bool {
    let metadata = metadata.map(RawValue::get).filter(|text| text.contains(AutoscalerStatus::NAME));
    let metadata: Value = metadata.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    metadata["name"] == AutoscalerStatus::NAME
}

pub(super) fn convert(converter: &Converter<'_>, wire: &ConfigMap<'_>) -> Result<AutoscalerStatus> {
    let status = if let Loose::Text(text) = &wire.data.status { parse(text) } else { None };
    Ok(AutoscalerStatus { meta: converter.meta(&wire.metadata, Remarks::NONE), ..status.unwrap_or_default() })
}

fn parse(text: &str) -> Option<AutoscalerStatus> {
    match text.trim_start().strip_prefix(TEXT_START) {
        Some(rest) => from_text(rest),
        None => from_yaml(text),
    }
}

fn from_yaml(text: &str) -> Option<AutoscalerStatus> {
    let status: Value = serde_json::from_reader(source::as_json(text.as_bytes()).ok()?).ok()?;
    let group = |group: &Value| {
        let health = &group["health"];
        let size = |key: &str| u32::try_from(health[key].as_u64()?).ok();
        Some(NodeGroup {
            name: group["name"].as_str()?.into(),
            is_healthy: health["status"] == "Healthy" && group["scaleUp"]["status"] != "Unhealthy",
            is_backed_off: group["scaleUp"]["status"] == "Backoff",
            target: size("cloudProviderTarget").unwrap_or(0),
            max_size: size("maxSize").unwrap_or(0),
        })
    };
    Some(AutoscalerStatus {
        updated: Some(go_time(status["time"].as_str()?)?),
        is_healthy: status["autoscalerStatus"] == "Running" && status["clusterWide"]["health"]["status"] == "Healthy",
        groups: status["nodeGroups"].as_array().into_iter().flatten().filter_map(group).collect(),
        ..AutoscalerStatus::default()
    })
}

/// `text` begins with the time. The lines before the first `Name:` are about the whole cluster.
fn from_text(text: &str) -> Option<AutoscalerStatus> {
    let mut status = AutoscalerStatus { updated: Some(go_time(text)?), ..AutoscalerStatus::default() };
    for (field, rest) in text.lines().filter_map(|line| line.trim_start().split_once(':')) {
        let word = rest.split_whitespace().next().unwrap_or_default();
        let size = |key: &str| rest.split([' ', '(', ')', ',']).find_map(|it| it.strip_prefix(key)?.parse().ok());
        match (field, status.groups.last_mut()) {
            ("Name", _) => status.groups.push(NodeGroup { name: word.into(), ..NodeGroup::default() }),
            ("Health", None) => status.is_healthy = word == "Healthy",
            ("Health", Some(group)) => {
                group.is_healthy = word == "Healthy";
                group.target = size("cloudProviderTarget=").unwrap_or(0);
                group.max_size = size("maxSize=").unwrap_or(0);
            }
            ("ScaleUp", Some(group)) => {
                group.is_healthy &= word != "Unhealthy";
                group.is_backed_off = word == "Backoff";
            }
            _ => {}
        }
    }
    Some(status)
}

/// As Go prints one: `2026-01-31 12:00:00.123456789 +0000 UTC`.
fn go_time(text: &str) -> Option<Time> {
    let mut words = text.split_whitespace();
    let date = words.next()?;
    parse_time(date).ok().or_else(|| parse_time(&format!("{date}T{}{}", words.next()?, words.next()?)).ok())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TIME: &str = "2026-03-02 13:00:00.25 +0100 CET";

    fn health(is_healthy: bool) -> &'static str {
        if is_healthy { "Healthy" } else { "Unhealthy" }
    }

    /// As YAML, and as text.
    fn written(status: &AutoscalerStatus) -> [String; 2] {
        let whole = health(status.is_healthy);
        let mut yaml = format!(
            "time: {TIME}\nautoscalerStatus: Running\nclusterWide:\n  health:\n    status: {whole}\nnodeGroups:\n"
        );
        let mut text = format!(
            "{TEXT_START}{TIME}:\nCluster-wide:\n  Health:      {whole} (ready=9 unready=0)\n  \
             ScaleUp:     Backoff (ready=9 registered=9)\n\nNodeGroups:\n"
        );
        for NodeGroup { name, is_healthy, is_backed_off, target, max_size } in &status.groups {
            let (own, growth) = (health(*is_healthy), if *is_backed_off { "Backoff" } else { "NoActivity" });
            yaml += &format!(
                "- name: {name}\n  health:\n    status: {own}\n    cloudProviderTarget: {target}\n    \
                 maxSize: {max_size}\n  scaleUp:\n    status: {growth}\n"
            );
            text += &format!(
                "  Name:        {name}\n  Health:      {own} (ready=1 unready=0 (resourceUnready=0) registered=1 \
                 cloudProviderTarget={target} (minSize=0, maxSize={max_size}))\n               LastProbeTime:      {TIME}\n  \
                 ScaleUp:     {growth} (ready=1 cloudProviderTarget={target})\n\n"
            );
        }
        [yaml, text]
    }

    fn any_status() -> impl Strategy<Value = AutoscalerStatus> {
        let group = ("(https://cloud/)?ng-[a-z0-9-]{1,12}", any::<[bool; 2]>(), any::<[u32; 2]>()).prop_map(
            |(name, [is_healthy, is_backed_off], [target, max_size])| NodeGroup {
                name: name.into(),
                is_healthy,
                is_backed_off,
                target,
                max_size,
            },
        );
        (any::<bool>(), prop::collection::vec(group, 0..4)).prop_map(|(is_healthy, groups)| AutoscalerStatus {
            updated: parse_time("2026-03-02T12:00:00.25Z").ok(),
            is_healthy,
            groups,
            ..AutoscalerStatus::default()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn both_formats_read_back_as_they_were_written(status in any_status()) {
            for text in written(&status) {
                prop_assert_eq!(parse(&text), Some(status.clone()));
            }
        }

        #[test]
        fn a_status_that_is_cut_short_shows_no_larger_group(status in any_status(), cut: prop::sample::Index) {
            for text in written(&status) {
                let read = parse(&text[..cut.index(text.len())]).unwrap_or_default();
                prop_assert!(read.groups.iter().zip(&status.groups).all(|(read, whole)| read.max_size <= whole.max_size));
            }
        }
    }
}
