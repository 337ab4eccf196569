//! `--surge`: one more replica for as long as a node drains.
//!
//! All that an undo needs is on the objects, so that a later run can do it after a kill. The Deployment's marks are
//! labels, since its annotations are copied to its ReplicaSets and come back with a rollback.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use taintctl_core::api::surge_marks::SURGED_FROM;
use taintctl_core::api::{Kind, Meta, Pod, Workload};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};

use super::{Drainer, Report};
use crate::api::{Query, path_of, retrying};
use crate::error::Error;
use crate::watch::Watch;

/// The label that says which node's drain a surge is for.
const SURGED_FOR: &str = "taintctl.dev/surged-for";
const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The annotation that keeps a pod's own deletion cost meanwhile. Empty if it had none.
const COST_BEFORE: &str = "taintctl.dev/deletion-cost-before";
/// How long a ReplicaSet gets to act on a lower count.
const TIME_TO_SHRINK: Duration = Duration::from_secs(10);

/// A Deployment that needs one more replica before these pods can go.
pub struct SurgeOrder {
    pub deployment: Meta,
    pub pods: Vec<Pod>,
}

/// A node's hold on its Deployments, so that nodes which drain at once take turns with each.
#[derive(Default)]
pub(super) struct Turn {
    held: Vec<OwnedMutexGuard<()>>,
    needs_undo: bool,
}

/// A label's value is shorter than a node's name may be.
fn label_for(node: &str) -> &str {
    node[..node.floor_char_boundary(63)].trim_end_matches(|c: char| !c.is_ascii_alphanumeric())
}

fn is_worth_repeating(error: &Error) -> bool {
    error.is_transient() || error.status() == Some(409)
}

fn path_in(kind: Kind, object: &Value) -> String {
    let text = |field| object["metadata"][field].as_str().unwrap_or_default();
    path_of(kind, (text("namespace"), text("name")))
}

fn surged_from(deployment: &Value) -> Option<u64> {
    deployment["metadata"]["labels"][SURGED_FROM].as_str()?.parse().ok()
}

impl<'a> Drainer<'a> {
    /// Returns the Deployments that it raised, each with its new count.
    pub(super) async fn surge(&self, node: &str, turn: &mut Turn) -> Result<Vec<(&'a SurgeOrder, u64)>, String> {
        turn.needs_undo = self.order.options.surge;
        let mut raised = Vec::new();
        for order in &self.order.surges {
            let pods: Vec<_> = order.pods.iter().filter(|pod| pod.node_name() == Some(node)).collect();
            if pods.is_empty() {
                continue;
            }
            turn.held.push(self.turn_at(format!("deployment {}", order.deployment)).await);
            let raise = async {
                // If anybody puts the count back, the ReplicaSet must drop the old pod and not its ready replacement.
                for pod in pods {
                    let uid = json!(pod.uid.as_ref().map(ToString::to_string));
                    self.set_cost(&path_of(Kind::Pod, pod.meta.key()), &uid, Some(i32::MIN + 1)).await?;
                }
                self.raise(&order.deployment, node).await
            };
            let count =
                raise.await.map_err(|error| format!("cannot surge Deployment {}: {error}", order.deployment))?;
            (self.report)(Report::Note(format!(
                "Deployment {} has {count} replicas until node {node} is drained",
                order.deployment
            )));
            raised.push((order, count));
        }
        Ok(raised)
    }

    async fn raise(&self, deployment: &Meta, node: &str) -> Result<u64, Error> {
        let path = path_of(Kind::Deployment, deployment.key());
        retrying(is_worth_repeating, async || {
            let current: Value = self.api.get(&path).await?.json()?;
            let count = current["spec"]["replicas"].as_u64().unwrap_or(1);
            // A surge that a killed drain left is taken over, whichever node it was for.
            let count = surged_from(&current).filter(|from| from + 1 == count).unwrap_or(count);
            let labels = json!({SURGED_FROM: count.to_string(), SURGED_FOR: label_for(node)});
            let metadata = json!({"resourceVersion": current["metadata"]["resourceVersion"], "labels": labels});
            self.api
                .patch(&path, &json!({"metadata": metadata, "spec": {"replicas": count + 1}}))
                .await
                .map(|_| count + 1)
        })
        .await
    }

    /// Sets the deletion cost of the pod with this UID, if it is still there. `None` gives it its own back.
    async fn set_cost(&self, path: &str, uid: &Value, cost: Option<i32>) -> Result<(), Error> {
        let written = retrying(is_worth_repeating, async || {
            let metadata = self.api.get(path).await?.json::<Value>()?["metadata"].take();
            let annotations = &metadata["annotations"];
            let own = annotations[COST_BEFORE].as_str().or(annotations[COST].as_str()).unwrap_or_default();
            let annotations = match cost {
                _ if metadata["uid"] != *uid => return Ok(()),
                Some(cost) => json!({COST: cost.to_string(), COST_BEFORE: own}),
                None => json!({COST: (!own.is_empty()).then_some(own), COST_BEFORE: null}),
            };
            let patch =
                json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}});
            self.api.patch(path, &patch).await.map(drop)
        });
        written.await.or_else(|error| if error.status() == Some(404) { Ok(()) } else { Err(error) })
    }

    /// Ends only if somebody takes a surge back while an old pod still needs it.
    pub(super) async fn surge_undone_by_others(&self, node: &str, raised: &[(&SurgeOrder, u64)]) -> String {
        let undone = async |&(order, count): &(&SurgeOrder, u64)| {
            let (namespace, name) = order.deployment.key();
            let query = Query::all(Kind::Deployment).in_namespace(namespace).with_field("metadata.name", name);
            let (mut watch, is_lower) =
                (Watch::start(self.api, query, &self.interner), |it: &Workload| u64::from(it.scale()) < count);
            while !watch.next().await.objects().iter().any(is_lower) {}
            // If its replacement was ready, the ReplicaSet now removes the old pod.
            sleep(Duration::from_secs(3)).await;
            let (pods, _) = crate::watch::list::<Pod>(self.api, &Query::pods_on(node), &self.interner).await.ok()?;
            let is_stranded = pods.iter().any(|pod| pod.is_active() && order.pods.iter().any(|old| old.uid == pod.uid));
            is_stranded.then(|| {
                format!("something else scaled Deployment {} back before its new pod was ready", order.deployment)
            })
        };
        let mut each: FuturesUnordered<_> = raised.iter().map(undone).collect();
        while let Some(cause) = each.next().await {
            if let Some(cause) = cause {
                return cause;
            }
        }
        std::future::pending().await
    }

    /// Takes back every surge for this node, whichever run made it.
    pub(super) async fn unsurge(&self, node: &str, turn: &mut Turn) -> Result<(), String> {
        if turn.needs_undo {
            self.undo(node)
                .await
                .map_err(|error| format!("cannot undo the surge, which running it again will do: {error}"))?;
        }
        *turn = Turn::default();
        Ok(())
    }

    async fn undo(&self, node: &str) -> Result<(), Error> {
        let surged = Query::all(Kind::Deployment).with_labels(format!("{SURGED_FOR}={}", label_for(node)));
        let (deployments, mut pods) =
            (self.whole_objects(&surged).await?, self.whole_objects(&Query::pods_on(node)).await?);
        pods.retain(|pod| {
            pod["metadata"]["annotations"][COST_BEFORE].is_string() && pod["metadata"]["deletionTimestamp"].is_null()
        });
        let set_costs = async |cost| {
            for pod in &pods {
                self.set_cost(&path_in(Kind::Pod, pod), &pod["metadata"]["uid"], cost).await?;
            }
            Ok::<_, Error>(())
        };
        // An old pod leaves only through the eviction API, so now the new one must be the cheaper.
        set_costs(Some(i32::MAX)).await?;
        for path in deployments.iter().map(|deployment| path_in(Kind::Deployment, deployment)) {
            self.lower(&path).await?;
            if !pods.is_empty() {
                self.await_shrinking(&path).await?;
            }
        }
        set_costs(None).await
    }

    async fn lower(&self, path: &str) -> Result<(), Error> {
        retrying(is_worth_repeating, async || {
            let current: Value = self.api.get(path).await?.json()?;
            let labels = json!({SURGED_FROM: null, SURGED_FOR: null});
            let mut patch =
                json!({"metadata": {"resourceVersion": current["metadata"]["resourceVersion"], "labels": labels}});
            // A count that somebody else has set since is theirs.
            if let Some(from) = surged_from(&current).filter(|from| current["spec"]["replicas"] == from + 1) {
                patch["spec"] = json!({"replicas": from});
            }
            self.api.patch(path, &patch).await.map(drop)
        })
        .await
    }

    async fn await_shrinking(&self, path: &str) -> Result<(), Error> {
        let began = Instant::now();
        while began.elapsed() < TIME_TO_SHRINK {
            let current: Value = retrying(Error::is_transient, async || self.api.get(path).await).await?.json()?;
            let status = &current["status"];
            if status["observedGeneration"] == current["metadata"]["generation"]
                && status["replicas"].as_u64() <= current["spec"]["replicas"].as_u64()
            {
                break;
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn whole_objects(&self, query: &Query) -> Result<Vec<Value>, Error> {
        retrying(Error::is_transient, async || {
            let mut all = Vec::new();
            let keep = |json: &str| {
                serde_json::from_str(json).map(|object| all.push(object)).map_err(|error| error.to_string())
            };
            self.api.each_item(query, keep).await.map(|()| all)
        })
        .await
    }
}
