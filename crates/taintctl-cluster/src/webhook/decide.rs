//! Hands each request to the core's policy, and turns what it would change into a patch.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use taintctl_core::answers::check::{advise, advise_pod};
use taintctl_core::api::{Node, Object, Pod, PodSpec};
use taintctl_core::policy::{Objection, retaint};
use taintctl_core::state::Cluster;
use taintctl_manifest::encode;

use super::Webhook;
use super::review::{Request, Subject, Verdict};
use crate::node::new_taint_json;

/// A request can name an object that is so new that no watch has brought it yet.
const LONGEST_LAG: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Mutate,
    Validate,
}

impl Webhook {
    /// `None` until the caches are complete.
    pub(super) async fn decide(&self, route: Route, request: &Request<'_>, subject: &Subject) -> Option<Verdict> {
        let began = Instant::now();
        loop {
            let cluster = self.view.cluster()?;
            let verdict = match route {
                Route::Mutate => mutate(&cluster, request, subject),
                Route::Validate => self.validate(&cluster, request, subject),
            };
            if !self.may_be_early(&cluster, route, request, subject, &verdict) || began.elapsed() > LONGEST_LAG {
                return Some(verdict);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Whether the verdict could be another once the caches have caught up.
    fn may_be_early(
        &self,
        cluster: &Cluster,
        route: Route,
        request: &Request<'_>,
        subject: &Subject,
        verdict: &Verdict,
    ) -> bool {
        let guards_nodes =
            route == Route::Validate && !(cluster.objects().pools.is_empty() && self.guarded_keys.is_empty());
        let lacks = |node: &str| guards_nodes && cluster.fleet.find(node).is_none();
        match subject {
            Subject::Binding { pod, node } => {
                let is_unseen = || self.view.tolerations_of(&request.namespace, pod).is_none();
                lacks(node) || verdict.refusal.is_some() || (!verdict.warnings.is_empty() && is_unseen())
            }
            Subject::Object { new, old: None } if let Object::Pod(pod) = &**new => {
                cluster.namespace(&request.namespace).is_none() || pod.destination().is_some_and(lacks)
            }
            _ => false,
        }
    }

    fn validate(&self, cluster: &Cluster, request: &Request<'_>, subject: &Subject) -> Verdict {
        let (new, old) = match subject {
            Subject::Object { new, old } => (&**new, old.as_deref()),
            Subject::Binding { pod, node } => {
                let tolerations = self.view.tolerations_of(&request.namespace, pod);
                let mut objections =
                    cluster.judge_binding(&request.namespace, tolerations.as_deref(), node, &self.guarded_keys);
                // A stale view has no new pod, and must not stop the scheduler where a dead webhook would not.
                objections.retain(|it| self.view.is_fresh() || !matches!(it, Objection::Unseen { .. }));
                return Verdict::of(&objections);
            }
            Subject::Other => return Verdict::default(),
        };
        match (new, old) {
            (Object::Pod(pod), _) if is_kubelets_own(request, pod) => Verdict::default(),
            (Object::Pod(new), Some(Object::Pod(old))) => Verdict::of(&cluster.judge_pod_update(old, new)),
            (Object::Pod(pod), _) => {
                let mut verdict = Verdict::of(&cluster.judge_pod(pod, &self.guarded_keys));
                if verdict.refusal.is_none() {
                    verdict.warnings.extend(advise_pod(cluster, pod));
                }
                verdict
            }
            (Object::Node(new), Some(Object::Node(old))) => {
                Verdict::of(&request.requester().judge_node_update(&cluster.objects().pools, old, new))
            }
            (Object::Workload(workload), _) => Verdict::warning(advise(cluster, workload)),
            (Object::DedicatedPool(pool), _) => Verdict::warning(cluster.pool_warnings(pool)),
            _ => Verdict::default(),
        }
    }
}

/// Anybody can write the annotation of a mirror pod.
fn is_kubelets_own(request: &Request<'_>, pod: &Pod) -> bool {
    pod.mirror && pod.node_name().is_some_and(|node| request.requester().is_kubelet_of(node))
}

fn mutate(cluster: &Cluster, request: &Request<'_>, subject: &Subject) -> Verdict {
    let Subject::Object { new, old } = subject else { return Verdict::default() };
    match (&**new, old.as_deref()) {
        // A subresource cannot change the spec.
        _ if !request.sub_resource.is_empty() => Verdict::default(),
        (Object::Pod(pod), _) if pod.mirror => Verdict::default(),
        (Object::Pod(new), Some(Object::Pod(old))) => {
            Verdict { patch: pod_patch(request, &new.spec, &cluster.restore_pod(old, new)), ..Verdict::default() }
        }
        (Object::Pod(pod), _) => {
            let steered = cluster.steer_pod(pod);
            Verdict { patch: pod_patch(request, &pod.spec, &steered.spec), ..Verdict::warning(steered.warnings) }
        }
        (Object::Node(new), Some(Object::Node(old))) => taint_node(cluster, request, new, Some(old)),
        (Object::Node(new), _) => taint_node(cluster, request, new, None),
        _ => Verdict::default(),
    }
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn pod_patch(request: &Request<'_>, old: &PodSpec, new: &PodSpec) -> Vec<Value> {
    let mut patch = Vec::new();
    if old.tolerations.is_empty() && !new.tolerations.is_empty() {
        patch.push(add("/spec/tolerations", json!([])));
    }
    for (index, toleration) in new.tolerations.iter().enumerate() {
        match old.tolerations.get(index) {
            Some(same) if same == toleration => {}
            Some(_) => {
                patch.push(add(&format!("/spec/tolerations/{index}/tolerationSeconds"), toleration.seconds.into()))
            }
            None => patch.push(add("/spec/tolerations/-", encode::toleration(toleration))),
        }
    }
    if let Some(terms) = new.choice.required.as_ref().filter(|_| new.choice.required != old.choice.required) {
        let mut affinity = request.affinity();
        if !affinity["nodeAffinity"].is_object() {
            affinity["nodeAffinity"] = json!({});
        }
        affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!({"nodeSelectorTerms": terms.iter().map(encode::node_term).collect::<Value>()});
        patch.push(add("/spec/affinity", affinity));
    }
    patch
}

/// Only as a node joins a pool. After that a missing taint is an admin's doing, or is refused.
fn taint_node(cluster: &Cluster, request: &Request<'_>, new: &Node, old: Option<&Node>) -> Verdict {
    let retainting =
        retaint(&cluster.objects().pools, new, |pool| !old.is_some_and(|old| pool.nodes.matches(&old.labels)));
    let clashes = retainting.clashes.iter().map(|(pool, taint)| {
        format!("the node joins dedicated pool {} without its taint {}, as it has {taint}", pool.name(), pool.taint)
    });
    let mut verdict = Verdict::warning(clashes.collect());
    if let Some(taints) = retainting.taints {
        let written = request.whole_object()["spec"]["taints"].take();
        let kept = |index: usize| new.taints.get(index).filter(|&old| *old == taints[index]).and(written.get(index));
        let all = (0..taints.len()).map(|index| kept(index).cloned().unwrap_or_else(|| new_taint_json(&taints[index])));
        verdict.patch.push(add("/spec/taints", all.collect()));
    }
    verdict
}
