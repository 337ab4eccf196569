//! Reading and changing one node, without losing anybody else's change.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use taintctl_core::api::intern::Interner;
use taintctl_core::api::labels::Selector;
use taintctl_core::api::roll_marks::ROLL;
use taintctl_core::api::taint::NodeTaint;
use taintctl_core::api::{Kind, Maintenance, Node};
use taintctl_core::ops::{DrainState, NodeChange, NodePatch, PatchedNode};
use taintctl_manifest::decode_object;

use crate::api::{Api, CONCURRENT_READS, DryRun};
use crate::clock::api_time;
use crate::error::Error;
use crate::pages::{FirstPage, list};
use crate::query::{Query, path_of};

pub(crate) fn new_taint_json(NodeTaint { taint, added }: &NodeTaint) -> Value {
    let value = (!taint.value.is_empty()).then(|| ("value", taint.value.to_string()));
    let fields = [("key", taint.key.to_string()), ("effect", taint.effect.to_string())];
    fields.into_iter().chain(value).chain(added.map(|added| ("timeAdded", api_time(added)))).collect()
}

fn node_path(name: &str) -> String {
    path_of(Kind::Node, ("", name))
}

/// A taint that `stored` has keeps the fields that the model lacks.
fn taints_json(taints: &[NodeTaint], stored: &Value) -> Value {
    let stored = stored["spec"]["taints"].as_array().map_or(&[][..], Vec::as_slice);
    let json_of = |carried: &NodeTaint| {
        let mut json = new_taint_json(carried);
        let old = stored.iter().find(|old| ["key", "value", "effect"].iter().all(|field| old[field] == json[field]));
        for (field, value) in old.and_then(Value::as_object).into_iter().flatten() {
            if field != "timeAdded" {
                json[field] = value.clone();
            }
        }
        json
    };
    if taints.is_empty() { Value::Null } else { taints.iter().map(json_of).collect() }
}

fn merge_patch(patch: &NodePatch, stored: &Value) -> Value {
    let mut json = json!({});
    if let Some(version) = &patch.version {
        json["metadata"]["resourceVersion"] = json!(version);
    }
    for change in &patch.changes {
        match change {
            NodeChange::Taints(taints) => json["spec"]["taints"] = taints_json(taints, stored),
            NodeChange::Unschedulable(is_set) => json["spec"]["unschedulable"] = json!(is_set.then_some(true)),
            NodeChange::Label(key, value) => json["metadata"]["labels"][key] = json!(value),
            NodeChange::Annotation(key, value) => json["metadata"]["annotations"][key] = json!(value),
            NodeChange::RollMark(mark) => {
                json["metadata"]["annotations"][ROLL] = json!(mark.as_ref().map(ToString::to_string));
            }
        }
    }
    json
}

impl Api {
    pub(crate) async fn node_once(&self, name: &str) -> Result<Node, Error> {
        let reply = self.get(&node_path(name)).await?;
        let object = decode_object(&Interner::default(), Kind::Node, &String::from_utf8_lossy(&reply.body));
        let node = object.and_then(|object| object.try_into().map_err(|kind| format!("it is a {kind}")));
        node.map_err(|cause| Error::Unreadable { what: format!("node {name}"), cause })
    }

    pub async fn whole_node(&self, name: &str) -> Result<Value, Error> {
        self.get_retrying(&node_path(name)).await?.json()
    }

    pub async fn nodes_named(&self, names: &[String]) -> Vec<Result<Node, Error>> {
        let read = async |name: &String| self.retrying(Error::is_transient, || self.node_once(name)).await;
        stream::iter(names).map(read).buffered(CONCURRENT_READS).collect().await
    }

    pub async fn nodes_selected(&self, selector: &Selector) -> Result<Vec<Node>, Error> {
        let query = Query::all(Kind::Node).with_labels(selector);
        Ok(list(self, &query, &Interner::default(), FirstPage::Retried).await?.0)
    }

    /// One try. Every write of a node's taints, labels, annotations and cordon goes through here.
    pub(crate) async fn patch_node(&self, patch: &NodePatch) -> Result<PatchedNode, Error> {
        let path = node_path(&patch.node);
        let is_pretended = self.dry_run == DryRun::Client;
        // If the node has changed since the patch was made, the write fails on its version.
        let needs_stored = patch.taints().is_some() && (patch.has_unknown_taint_fields || is_pretended);
        let mut stored = if needs_stored { self.get(&path).await?.json()? } else { Value::Null };
        let mut json = merge_patch(patch, &stored);
        if is_pretended && needs_stored {
            match json["spec"]["taints"].take() {
                Value::Null => _ = stored["spec"].as_object_mut().map(|spec| spec.remove("taints")),
                taints => stored["spec"]["taints"] = taints,
            }
            return Ok(PatchedNode {
                version: patch.version.clone().unwrap_or_default(),
                json: Some(stored.to_string()),
            });
        }
        let reply = self.patch(&path, &json).await?;
        let version = self.note_version(Kind::Node, &reply).into();
        Ok(PatchedNode { version, json: String::from_utf8(reply.body).ok().filter(|_| !is_pretended) })
    }

    /// `None` removes the conditions.
    pub(crate) async fn set_drain_state(&self, node: &str, state: Option<DrainState>) -> Result<(), Error> {
        let reason = state.map(|state| match state {
            DrainState::InProgress => "DrainStarted",
            DrainState::Drained => "DrainCompleted",
            DrainState::Ended => "DrainIncomplete",
        });
        let conditions = [(Node::DRAIN_IN_PROGRESS, DrainState::InProgress), (Node::DRAINED, DrainState::Drained)];
        let conditions = conditions.map(|(kind, holds_in)| (kind, state == Some(holds_in)));
        self.set_conditions(node, conditions, reason, "set by taintctl drain").await
    }

    pub(crate) async fn set_maintenance(&self, node: &str, state: Maintenance) -> Result<(), Error> {
        let conditions =
            [(Maintenance::PLANNED, Maintenance::Planned), (Maintenance::IN_PROGRESS, Maintenance::InProgress)];
        let conditions = conditions.map(|(kind, holds_in)| (kind, state == holds_in));
        let reason = (state != Maintenance::None).then_some(Maintenance::REASON);
        self.set_conditions(node, conditions, reason, "set by taintctl roll").await
    }

    /// Without a reason, it removes them.
    async fn set_conditions(
        &self,
        node: &str,
        conditions: [(&str, bool); 2],
        reason: Option<&str>,
        message: &str,
    ) -> Result<(), Error> {
        let now = api_time(self.now());
        let condition = |(kind, holds): (&str, bool)| match reason {
            None => json!({"type": kind, "$patch": "delete"}),
            Some(reason) => json!({
                "type": kind,
                "status": if holds { "True" } else { "False" },
                "reason": reason,
                "message": message,
                "lastTransitionTime": now,
                "lastHeartbeatTime": now,
            }),
        };
        let patch = json!({"status": {"conditions": conditions.map(condition)}});
        self.note_version(Kind::Node, &self.patch_status(&node_path(node), &patch).await?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use taintctl_core::api::taint::{Effect, Taint};
    use taintctl_core::api::time::Time;

    use super::*;

    #[test]
    fn a_taint_that_stays_keeps_the_fields_that_the_model_lacks() {
        let stored = json!({"spec": {"taints": [
            {"key": "goes", "effect": "NoSchedule", "reason": "a"},
            {"key": "stays", "effect": "NoExecute", "reason": "b", "timeAdded": "1970-01-01T00:00:01Z"},
        ]}});
        let taint = |key: &str, effect| Taint { key: key.into(), value: "".into(), effect };
        let restamped = NodeTaint { taint: taint("stays", Effect::NoExecute), added: Some(Time::from_seconds(2)) };
        assert_eq!(
            taints_json(&[restamped, taint("stays", Effect::NoSchedule).into()], &stored),
            json!([
                {"key": "stays", "effect": "NoExecute", "reason": "b", "timeAdded": "1970-01-01T00:00:02Z"},
                {"key": "stays", "effect": "NoSchedule"},
            ])
        );
    }
}
