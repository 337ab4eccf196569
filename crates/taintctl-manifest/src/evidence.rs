//! Events, VolumeAttachments and NodeClaims. They only explain, so one that cannot be understood is passed over.

use serde_json::Value;
use taintctl_core::Text;
use taintctl_core::api::Uid;
use taintctl_core::api::evidence::{Clue, Event};

use crate::convert::parse_time;
use crate::documents::{items, text};

/// `None` for any other kind.
pub(crate) fn clue(api_version: &str, kind: &str, json: &str) -> Option<Clue> {
    let read = match (api_version.split_once('/').map_or("", |(group, _)| group), kind) {
        ("" | "events.k8s.io", "Event") => event,
        ("storage.k8s.io", "VolumeAttachment") => attachment,
        ("karpenter.sh", "NodeClaim") => drift,
        _ => return None,
    };
    read(&serde_json::from_str(json).ok()?)
}

/// The two API groups have other names for some fields.
fn event(object: &Value) -> Option<Clue> {
    let first = |pointers: &[&str]| {
        pointers.iter().find_map(|it| object.pointer(it).filter(|it| !it.is_null())).unwrap_or(&Value::Null)
    };
    let about = first(&["/involvedObject", "/regarding"]);
    let seen = first(&["/series/lastObservedTime", "/lastTimestamp", "/deprecatedLastTimestamp", "/eventTime"]);
    let event = Event {
        uid: about["uid"].as_str().map(Uid::new),
        is_warning: object["type"] == "Warning",
        reason: text(&object["reason"]).into(),
        message: text(first(&["/message", "/note"])).into(),
        count: first(&["/series/count", "/count", "/deprecatedCount"])
            .as_u64()
            .and_then(|it| it.try_into().ok())
            .unwrap_or(1),
        last_seen: parse_time(text(seen)).unwrap_or_default(),
    };
    let namespace = about["namespace"].as_str().or(object["metadata"]["namespace"].as_str()).unwrap_or("default");
    Some(Clue::Event { about: [about["kind"].as_str()?, namespace, about["name"].as_str()?].map(Text::from), event })
}

fn attachment(object: &Value) -> Option<Clue> {
    let spec = Some(&object["spec"]).filter(|_| object["status"]["attached"] == true)?;
    Some(Clue::Attachment {
        volume: spec["source"]["persistentVolumeName"].as_str()?.into(),
        node: spec["nodeName"].as_str()?.into(),
    })
}

fn drift(object: &Value) -> Option<Clue> {
    let status = &object["status"];
    let drifted = items(&status["conditions"]).iter().find(|it| it["type"] == "Drifted" && it["status"] == "True")?;
    Some(Clue::Drift {
        node: status["nodeName"].as_str()?.into(),
        since: parse_time(text(&drifted["lastTransitionTime"])).unwrap_or_default(),
    })
}
