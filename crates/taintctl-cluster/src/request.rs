//! An operation's requests, in the API's terms.

use serde_json::{Value, json};
use taintctl_core::api::intern::Interner;
use taintctl_core::api::surge_marks::{DELETION_COST, DELETION_COST_BEFORE};
use taintctl_core::api::{Kind, Uid};
use taintctl_core::ops::{ObjectKey, PodKey, Reply, Request};
use taintctl_manifest::decode_object;

use crate::api::{Api, DryRun};
use crate::error::Error;
use crate::pages::{FirstPage, list};
use crate::pod::Removal;
use crate::query::path_of;
use crate::surge;

fn path(key: &ObjectKey) -> String {
    path_of(key.kind, (&key.namespace, &key.name))
}

fn uid_of(pod: &PodKey) -> Result<&Uid, Error> {
    pod.uid.as_ref().ok_or_else(|| Error::Unreadable { what: format!("pod {pod}"), cause: "it has no UID".to_owned() })
}

impl Api {
    /// One try. The operation decides whether to try again.
    pub(crate) async fn serve(&self, request: Request, interner: &Interner) -> Result<Reply, Error> {
        match request {
            Request::Get(key) => {
                let reply = self.get(&path(&key)).await?;
                self.note_version(key.kind, &reply);
                let object = decode_object(interner, key.kind, &String::from_utf8_lossy(&reply.body));
                let object = object.map_err(|cause| Error::Unreadable { what: key.to_string(), cause })?;
                return Ok(Reply::Object(Some(Box::new(object))));
            }
            Request::List(query) => {
                return match list(self, &(&query).into(), interner, FirstPage::Once).await {
                    Err(error) if query.kind.may_be_absent() && error.is_not_found() => Ok(Reply::Objects(Vec::new())),
                    listed => Ok(Reply::Objects(listed?.0)),
                };
            }
            Request::Evict { pod, grace_seconds } => self.remove(pod, Removal::Evict, grace_seconds).await?,
            Request::Delete { pod, grace_seconds } => self.remove(pod, Removal::Delete, grace_seconds).await?,
            Request::SetDeletionCost { pod, cost } => {
                let annotations = json!({DELETION_COST: cost.current, DELETION_COST_BEFORE: cost.before});
                let metadata = json!({"uid": uid_of(&pod)?.to_string(), "annotations": annotations});
                let key = ObjectKey { kind: Kind::Pod, namespace: pod.namespace.as_str().into(), name: pod.name };
                self.patch_object(&key, &json!({"metadata": metadata})).await?;
            }
            Request::PatchNode(patch) => return self.patch_node(&patch).await.map(Reply::Patched),
            Request::SetDrainState { node, state } => self.set_drain_state(&node, state).await?,
            Request::SetMaintenance { node, state } => self.set_maintenance(&node, state).await?,
            Request::Scale { deployment, version, replicas, mark } => {
                self.patch_object(&deployment, &surge::scale(&version, replicas, &mark)).await?;
            }
            Request::SetBounds { autoscaler, version, bounds, mark } => {
                self.patch_object(&autoscaler, &surge::set_bounds(autoscaler.kind, &version, bounds, mark)).await?;
            }
            Request::RemoveSurgeMark { object, version } => {
                let stored = self.get(&path(&object)).await?.json()?;
                self.patch_object(&object, &surge::remove_mark(object.kind, &version, stored)).await?;
            }
            Request::GetLease(key) => return self.lease(&key).await.map(Reply::Lease),
            Request::PutLease(write) => self.put_lease(&write).await?,
            Request::SetPauses { key, version, pauses } => self.set_pauses(&key, version.as_deref(), &pauses).await?,
            Request::DeleteLease { key, version } => self.delete_lease(&key, &version).await?,
        }
        Ok(Reply::Done)
    }

    async fn patch_object(&self, key: &ObjectKey, patch: &Value) -> Result<(), Error> {
        self.note_version(key.kind, &self.patch(&path(key), patch).await?);
        Ok(())
    }

    async fn remove(&self, pod: PodKey, how: Removal, grace_seconds: Option<u32>) -> Result<(), Error> {
        self.remove_pod((&pod.namespace, &pod.name), uid_of(&pod)?, how, grace_seconds).await?;
        if self.dry_run == DryRun::None {
            self.observed().versions.removed.push(pod);
        }
        Ok(())
    }
}
