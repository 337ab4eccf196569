//! A Lease on the wire.

use std::time::Duration;

use serde_json::{Value, json};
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
        Ok(Some(StoredLease { record, transitions, renewed_at, version: text(&stored["metadata"]["resourceVersion"]) }))
    }

    pub(crate) async fn put_lease(&self, write: &LeaseWrite) -> Result<(), Error> {
        let now = format!("{:.6}", jiff::Timestamp::now());
        let mut spec =
            json!({"holderIdentity": write.holder, "leaseDurationSeconds": write.duration.as_secs(), "renewTime": now});
        if let Some(transitions) = write.transitions {
            spec["acquireTime"] = json!(now);
            spec["leaseTransitions"] = json!(transitions);
        }
        let key = &write.key;
        match &write.version {
            Some(version) => {
                self.patch(&path(key), &json!({"metadata": {"resourceVersion": version}, "spec": spec})).await
            }
            None => self.post(&collection(key), &json!({"metadata": {"name": key.name}, "spec": spec})).await,
        }
        .map(drop)
    }

    pub(crate) async fn delete_lease(&self, key: &LeaseKey, version: &str) -> Result<(), Error> {
        self.delete(&path(key), &json!({"preconditions": {"resourceVersion": version}})).await.map(drop)
    }
}
