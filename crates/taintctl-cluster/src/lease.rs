//! A Lease on the wire.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};
use taintctl_core::api::roll_record::{HOOKS, PAUSES, Pause, RollRecord, SUMMARY};
use taintctl_core::api::time::Time;
use taintctl_core::ops::{LeaseKey, LeaseRecord, LeaseWrite, StoredLease};

use crate::api::Api;
use crate::error::Error;
use crate::query::escaped;

fn collection(key: &LeaseKey) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", escaped(&key.namespace))
}

fn path(key: &LeaseKey) -> String {
    format!("{}/{}", collection(key), escaped(&key.name))
}

fn list_or_null(items: &[impl Serialize]) -> Value {
    if items.is_empty() { Value::Null } else { json!(items).to_string().into() }
}

/// Whatever stands in the annotation of the pauses is one, so that no roll overlooks a pause that it cannot read.
pub(crate) fn roll_record(lease: &Value) -> Result<RollRecord, Error> {
    let annotation = |key: &str| lease["metadata"]["annotations"][key].as_str();
    let pauses = annotation(PAUSES).map(|text| {
        serde_json::from_str(text)
            .unwrap_or_else(|_| vec![Pause { by: "somebody".into(), reason: text.to_owned(), at: None }])
    });
    let hooks = annotation(HOOKS).map(serde_json::from_str).transpose().map_err(|error| Error::Unreadable {
        what: format!("annotation {HOOKS} of Lease {}", lease["metadata"]["name"].as_str().unwrap_or_default()),
        cause: error.to_string(),
    })?;
    let summary = annotation(SUMMARY).and_then(|text| serde_json::from_str(text).ok());
    Ok(RollRecord { pauses: pauses.unwrap_or_default(), hooks: hooks.unwrap_or_default(), summary })
}

impl Api {
    pub(crate) async fn lease(&self, key: &LeaseKey) -> Result<Option<StoredLease>, Error> {
        let stored: Value = match self.get(&path(key)).await {
            Err(error) if error.is_not_found() => return Ok(None),
            found => found?.json()?,
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().into();
        let spec = &stored["spec"];
        let record = LeaseRecord {
            holder: text(&spec["holderIdentity"]),
            renewal: text(&spec["renewTime"]),
            duration: spec["leaseDurationSeconds"].as_u64().map(Duration::from_secs),
        };
        let transitions = spec["leaseTransitions"].as_u64().and_then(|count| count.try_into().ok());
        let renewed_at = record.renewal.parse().ok().map(|time: jiff::Timestamp| Time::from_seconds(time.as_second()));
        let (version, roll) = (text(&stored["metadata"]["resourceVersion"]), Box::new(roll_record(&stored)?));
        Ok(Some(StoredLease { record, transitions, renewed_at, version, roll }))
    }

    pub(crate) async fn put_lease(&self, write: &LeaseWrite) -> Result<(), Error> {
        let now = format!("{:.6}", jiff::Timestamp::now());
        let mut spec =
            json!({"holderIdentity": write.holder, "leaseDurationSeconds": write.duration.as_secs(), "renewTime": now});
        if let Some(transitions) = write.transitions {
            spec["acquireTime"] = json!(now);
            spec["leaseTransitions"] = json!(transitions);
        }
        let mut annotations = Map::new();
        annotations.extend(write.notes.hooks.as_ref().map(|hooks| (HOOKS.to_owned(), list_or_null(hooks))));
        annotations.extend(write.notes.pauses.as_ref().map(|pauses| (PAUSES.to_owned(), list_or_null(pauses))));
        let summary = write.notes.summary.as_ref().map(|summary| json!(summary).to_string());
        annotations.extend(summary.map(|summary| (SUMMARY.to_owned(), summary.into())));
        self.write_lease(&write.key, write.version.as_deref(), annotations, spec).await
    }

    pub(crate) async fn set_pauses(
        &self,
        key: &LeaseKey,
        version: Option<&str>,
        pauses: &[Pause],
    ) -> Result<(), Error> {
        self.write_lease(key, version, Map::from_iter([(PAUSES.to_owned(), list_or_null(pauses))]), json!({})).await
    }

    /// Without a version, it creates the Lease. An annotation that is null is removed.
    async fn write_lease(
        &self,
        key: &LeaseKey,
        version: Option<&str>,
        mut annotations: Map<String, Value>,
        spec: Value,
    ) -> Result<(), Error> {
        match version {
            Some(version) => {
                let metadata = json!({"resourceVersion": version, "annotations": annotations});
                self.patch(&path(key), &json!({"metadata": metadata, "spec": spec})).await
            }
            None => {
                annotations.retain(|_, value| !value.is_null());
                let metadata = json!({"name": key.name, "annotations": annotations});
                self.post(&collection(key), &json!({"metadata": metadata, "spec": spec})).await
            }
        }
        .map(drop)
    }

    pub(crate) async fn delete_lease(&self, key: &LeaseKey, version: &str) -> Result<(), Error> {
        self.delete(&path(key), &json!({"preconditions": {"resourceVersion": version}})).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_of_a_rolls_record_is_read_whole() {
        let pauses = json!([{"by": "alice", "reason": "incident 7", "at": 1_772_452_800_000_i64}]);
        let running = json!({"hook": "before", "process": "5e11aa00", "deadline": 1_772_454_600_000_i64});
        let hooks = json!([{"node": "a", "fingerprint": "9f21", "running": running}]);
        let summary = json!({
            "result": "gate", "message": "it has held", "selection": "--all", "runBy": "bob", "began": 1000, "updated": 2000,
            "waitingFor": {"reason": "gate", "message": "closed"}, "secondsLeft": 60, "commands": {"--exec": "00aa"},
            "nodes": [{"node": "a", "phase": "not-needed", "reason": "deleted", "message": "gone"}],
        });
        let annotations = json!({PAUSES: pauses.to_string(), HOOKS: hooks.to_string(), SUMMARY: summary.to_string()});
        let record = roll_record(&json!({"metadata": {"annotations": annotations}})).unwrap();
        assert_eq!(json!([record.pauses, record.hooks, record.summary]), json!([pauses, hooks, summary]));
    }

    #[test]
    fn a_pause_that_cannot_be_read_holds_and_such_hooks_are_an_error() {
        let record_with = |key: &str| roll_record(&json!({"metadata": {"annotations": {key: "stop"}}}));
        assert_eq!(record_with(PAUSES).unwrap().pauses[0].reason, "stop");
        assert!(record_with(HOOKS).is_err() && record_with(SUMMARY).is_ok());
    }
}
