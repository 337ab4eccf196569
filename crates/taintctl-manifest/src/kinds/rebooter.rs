//! kured and system-upgrade-controller, which are known by their images.

use std::time::Duration;

use serde::Deserialize;
use taintctl_core::api::time::Time;
use taintctl_core::api::{KuredLock, Rebooter};

/// As kured's `pkg/daemonsetlock` writes it: one entry, or above a concurrency of 1 a list of them.
#[derive(Deserialize)]
struct Lock {
    #[serde(rename = "nodeID")]
    node: Option<String>,
    created: Option<String>,
    /// In nanoseconds. 0 never expires.
    #[serde(rename = "TTL")]
    time_to_live: Option<u64>,
    locks: Option<Vec<Lock>>,
}

/// `lock` is kured's annotation, or empty.
pub(super) fn recognize<'a>(images: impl Iterator<Item = &'a str>, lock: &str) -> Option<Rebooter> {
    let mut programs = images.filter_map(|image| image.split('@').next()?.rsplit('/').next()?.split(':').next());
    match programs.find(|program| ["kured", "system-upgrade-controller"].contains(program)) {
        Some("system-upgrade-controller") => Some(Rebooter::SystemUpgradeController),
        None if lock.is_empty() => None,
        _ => Some(Rebooter::Kured(entries(lock))),
    }
}

/// kured reboots nothing under a lock that it cannot read, so that is held too.
fn entries(text: &str) -> Vec<KuredLock> {
    match serde_json::from_str::<Lock>(text) {
        Ok(mut lock) => lock.locks.take().into_iter().flatten().chain([lock]).filter_map(entry).collect(),
        Err(_) if text.is_empty() => Vec::new(),
        Err(_) => vec![KuredLock { holder: "somebody".into(), expires: None }],
    }
}

fn entry(Lock { node, created, time_to_live, .. }: Lock) -> Option<KuredLock> {
    let created = created.and_then(|text| text.parse::<jiff::Timestamp>().ok());
    let expires = created.zip(time_to_live.filter(|&nanoseconds| nanoseconds > 0));
    Some(KuredLock {
        holder: node?.into(),
        expires: expires
            .map(|(created, left)| Time::from_millis(created.as_millisecond()) + Duration::from_nanos(left)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_kureds_lock_is_read() {
        let holders =
            |text| Vec::from_iter(entries(text).into_iter().map(|lock| (lock.holder.to_string(), lock.expires)));
        let single =
            r#"{"nodeID":"n1","metadata":{"unschedulable":false},"created":"1970-01-01T00:00:10.5Z","TTL":2000000000}"#;
        assert_eq!(holders(single), [("n1".to_owned(), Some(Time::from_millis(12_500)))]);
        assert_eq!(holders(r#"{"nodeID":"manual"}"#), [("manual".to_owned(), None)]);
        assert_eq!(holders(r#"{"maxOwners":2,"locks":[{"nodeID":"a","TTL":0}]}"#), [("a".to_owned(), None)]);
        assert_eq!(holders("{"), [("somebody".to_owned(), None)]);
        for free in ["", r#"{"maxOwners":2,"locks":[]}"#, r#"{"maxOwners":2,"locks":null}"#] {
            assert_eq!(holders(free), []);
        }
    }

    #[test]
    fn only_the_last_part_of_an_images_name_counts() {
        let of = |image| recognize([image].into_iter(), "");
        assert_eq!(of("mirror.example:5000/kubereboot/kured:1.20@sha256:ab"), Some(Rebooter::Kured(Vec::new())));
        assert_eq!(of("rancher/system-upgrade-controller"), Some(Rebooter::SystemUpgradeController));
        assert_eq!((of("kured/exporter"), of("kured-silencer:1")), (None, None));
    }
}
