//! Removing one pod.

use serde_json::json;
use taintctl_core::api::{Kind, Uid};

use crate::api::{Api, DryRun};
use crate::error::Error;
use crate::query::path_of;

#[derive(Clone, Copy)]
pub(crate) enum Removal {
    /// Through the eviction API, which asks the budgets.
    Evict,
    Delete,
}

impl Api {
    /// Removes this very pod, and never a later one of its name.
    pub(crate) async fn remove_pod(
        &self,
        (namespace, name): (&str, &str),
        uid: &Uid,
        how: Removal,
        grace_seconds: Option<u32>,
    ) -> Result<(), Error> {
        let dry_run = (self.dry_run == DryRun::Server).then_some(["All"]);
        let options =
            json!({"preconditions": {"uid": uid.to_string()}, "gracePeriodSeconds": grace_seconds, "dryRun": dry_run});
        let path = path_of(Kind::Pod, (namespace, name));
        let sent = match how {
            Removal::Delete => self.delete(&path, &options).await,
            Removal::Evict => {
                let metadata = json!({"namespace": namespace, "name": name});
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
                self.post(&format!("{path}/eviction"), &eviction).await
            }
        };
        sent.map(drop)
    }
}
