//! Reading and changing one node, without losing anybody else's change.

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use taintctl_core::api::intern::Interner;
use taintctl_core::api::labels::Selector;
use taintctl_core::api::taint::{Effect, NodeTaint};
use taintctl_core::api::taint_edit::{EditRefused, TaintEdit};
use taintctl_core::api::{Kind, Node, Object};
use taintctl_core::ops::controller::NodeWrite;
use taintctl_core::ops::{DrainState, Refusal};
use taintctl_manifest::{Page, decode_object};

use crate::api::{Api, CONCURRENT_READS, DryRun};
use crate::clock::api_time;
use crate::error::Error;
use crate::list::{FirstPage, each_page};
use crate::query::{Query, path_of};
use crate::retry::Retries;

/// A node, with what a write to it needs to know.
#[derive(Clone)]
pub struct StoredNode {
    pub node: Node,
    /// As the server has them, so that fields newer than taintctl survive.
    taints: Vec<Value>,
}

/// What an edit does when somebody else has written the node since it was read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnChange {
    EditAnew,
    /// With a conflict.
    Fail,
}

#[derive(Debug, thiserror::Error)]
pub enum TaintError {
    #[error(transparent)]
    Refused(#[from] EditRefused),
    #[error(transparent)]
    Api(#[from] Error),
}

impl TaintError {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Api(error) if error.status() == Some(409))
    }
}

impl StoredNode {
    fn decode(json: &str) -> Result<Self, String> {
        let Object::Node(node) = decode_object(&Interner::default(), Kind::Node, json)? else {
            return Err("it is no node".into());
        };
        let whole: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        Ok(Self { node, taints: whole["spec"]["taints"].as_array().cloned().unwrap_or_default() })
    }

    fn path(&self) -> String {
        node_path(self.node.name())
    }
}

pub(crate) fn new_taint_json(NodeTaint { taint, added }: &NodeTaint) -> Value {
    let value = (!taint.value.is_empty()).then(|| ("value", taint.value.to_string()));
    let fields = [("key", taint.key.to_string()), ("effect", taint.effect.to_string())];
    fields.into_iter().chain(value).chain(added.map(|added| ("timeAdded", api_time(added)))).collect()
}

fn node_path(name: &str) -> String {
    path_of(Kind::Node, ("", name))
}

impl Api {
    pub async fn node(&self, name: &str) -> Result<StoredNode, Error> {
        self.retrying(Error::is_transient, || self.node_once(name)).await
    }

    pub(crate) async fn node_once(&self, name: &str) -> Result<StoredNode, Error> {
        let reply = self.get(&node_path(name)).await?;
        let unreadable = |cause| Error::Unreadable { what: format!("node {name}"), cause };
        StoredNode::decode(&String::from_utf8_lossy(&reply.body)).map_err(unreadable)
    }

    pub async fn whole_node(&self, name: &str) -> Result<Value, Error> {
        self.get_retrying(&node_path(name)).await?.json()
    }

    pub async fn nodes_named(&self, names: &[String]) -> Vec<Result<StoredNode, Error>> {
        stream::iter(names).map(|name| self.node(name)).buffered(CONCURRENT_READS).collect().await
    }

    pub async fn nodes_selected(&self, selector: &Selector) -> Result<Vec<StoredNode>, Error> {
        let (query, mut nodes) = (Query::all(Kind::Node).with_labels(selector), Vec::new());
        self.each_item(&query, |json| StoredNode::decode(json).map(|node| nodes.push(node))).await.map(|()| nodes)
    }

    /// Hands over the JSON of each object, for the few uses that need fields which the model lacks.
    pub(crate) async fn each_item(
        &self,
        query: &Query,
        mut read: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: Value,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }

        let last = each_page(self, query, FirstPage::Retried, |reply| {
            let list: List<'_> = serde_json::from_slice(&reply.body).map_err(|error| error.to_string())?;
            list.items.iter().flatten().try_for_each(|item| read(item.get()))?;
            let next = list.metadata["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
            Ok(Page { next, resource_version: None })
        });
        last.await.map(drop)
    }

    /// Edits the node's taints, and returns the node as it then is.
    pub async fn edit_taints(
        &self,
        stored: &StoredNode,
        edit: &TaintEdit,
        on_change: OnChange,
    ) -> Result<Value, TaintError> {
        let name = stored.node.name();
        let mut current = stored.clone();
        let mut retries = Retries::new();
        let mut may_be_written = false;
        loop {
            let error = match self.edit_taints_once(&current, edit).await {
                Err(TaintError::Api(error)) => error,
                outcome => return outcome,
            };
            if error.is_transient() {
                may_be_written = true;
                retries.wait_after(self, error).await?;
                continue;
            } else if error.status() != Some(Refusal::CONFLICT) {
                return Err(error.into());
            }
            if on_change == OnChange::EditAnew {
                retries.wait_after(self, error.clone()).await?;
            }
            current = self.node(name).await?;
            // The conflict may be with this very write, whose answer was lost.
            if may_be_written && edit.holds_for(&current.node.taints) {
                return Ok(self.whole_node(name).await?);
            } else if on_change == OnChange::Fail {
                return Err(error.into());
            }
        }
    }

    /// Fails with a conflict if the node is no longer as in `current`.
    pub(crate) async fn edit_taints_once(&self, current: &StoredNode, edit: &TaintEdit) -> Result<Value, TaintError> {
        let edited = edit.apply(current.node.name(), &current.node.taints)?;
        let taints =
            (!edited.is_empty()).then(|| edited.iter().map(|it| self.taint_json(it, current)).collect::<Value>());
        if self.dry_run == DryRun::Client {
            let mut node: Value = self.whole_node(current.node.name()).await?;
            node["spec"].as_object_mut().map(|spec| spec.remove("taints"));
            taints.into_iter().for_each(|taints| node["spec"]["taints"] = taints);
            return Ok(node);
        }
        let patch = json!({"metadata": {"resourceVersion": current.node.marks.version}, "spec": {"taints": taints}});
        Ok(self.patch(&current.path(), &patch).await?.json()?)
    }

    fn taint_json(&self, carried: &NodeTaint, on: &StoredNode) -> Value {
        if let Some(place) = on.node.taints.iter().position(|old| old == carried) {
            return on.taints[place].clone();
        }
        let added = (carried.taint.effect == Effect::NoExecute).then(|| self.now());
        new_taint_json(&NodeTaint { added, ..carried.clone() })
    }

    pub(crate) async fn write_node(&self, write: &NodeWrite) -> Result<(), Error> {
        let mut metadata = json!({"resourceVersion": write.version});
        if let Some((key, value)) = &write.annotation {
            metadata["annotations"] = json!({*key: (!value.is_empty()).then_some(value)});
        }
        let taints: Vec<_> = write.taints.iter().map(new_taint_json).collect();
        self.patch(&node_path(&write.node), &json!({"metadata": metadata, "spec": {"taints": taints}})).await.map(drop)
    }

    pub(crate) async fn set_unschedulable(&self, node: &str, unschedulable: bool) -> Result<(), Error> {
        self.patch(&node_path(node), &json!({"spec": {"unschedulable": unschedulable.then_some(true)}})).await.map(drop)
    }

    /// `None` removes the conditions.
    pub(crate) async fn set_drain_state(&self, node: &str, state: Option<DrainState>) -> Result<(), Error> {
        let now = api_time(self.now());
        let condition = |(kind, holds_in): (&str, DrainState)| {
            let reason = match state {
                None => return json!({"type": kind, "$patch": "delete"}),
                Some(DrainState::InProgress) => "DrainStarted",
                Some(DrainState::Drained) => "DrainCompleted",
                Some(DrainState::Ended) => "DrainIncomplete",
            };
            json!({
                "type": kind,
                "status": if state == Some(holds_in) { "True" } else { "False" },
                "reason": reason,
                "message": "set by taintctl drain",
                "lastTransitionTime": now,
                "lastHeartbeatTime": now,
            })
        };
        let conditions = [(Node::DRAIN_IN_PROGRESS, DrainState::InProgress), (Node::DRAINED, DrainState::Drained)];
        self.patch_status(&node_path(node), &json!({"status": {"conditions": conditions.map(condition)}}))
            .await
            .map(drop)
    }
}
