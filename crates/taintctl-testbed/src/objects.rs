//! Small, valid Kubernetes objects.

use serde_json::{Value, json};

/// `base` with `patch` merged into it.
pub fn merged(mut base: Value, patch: Value) -> Value {
    match (&mut base, patch) {
        (Value::Object(members), Value::Object(patch)) => {
            for (key, value) in patch {
                let old = members.remove(&key).unwrap_or_default();
                members.insert(key, merged(old, value));
            }
            base
        }
        (_, patch) => patch,
    }
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn node(name: &str, labels: Value) -> Value {
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "250"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": merged(json!({"kubernetes.io/hostname": name}), labels)},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn pod_spec(spec: Value) -> Value {
    merged(json!({"containers": [{"name": "app", "image": "app:1"}]}), spec)
}

/// A pod whose label `app` is its name.
pub fn pod(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": pod_spec(spec)})
}

/// A Deployment, StatefulSet, ReplicaSet or DaemonSet whose pods have its name as their label `app`.
pub fn workload(kind: &str, name: &str, replicas: Option<u32>, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(spec)});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    let spec = replicas.map_or(spec.clone(), |replicas| merged(spec, json!({"replicas": replicas})));
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn deployment(name: &str, replicas: u32, spec: Value) -> Value {
    workload("Deployment", name, Some(replicas), spec)
}

pub fn daemon_set(name: &str, spec: Value) -> Value {
    workload("DaemonSet", name, None, spec)
}

/// A budget, named after it, for the pods of `app`.
pub fn budget(app: &str, spec: Value) -> Value {
    let spec = merged(json!({"selector": {"matchLabels": {"app": app}}}), spec);
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

/// A role with these rules, and its binding to `user`.
pub fn grant(user: &str, rules: Value) -> [Value; 2] {
    let base = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": user}});
    let role = json!({"kind": "ClusterRole", "rules": rules});
    let binding = json!({
        "kind": "ClusterRoleBinding",
        "roleRef": {"kind": "ClusterRole", "name": user},
        "subjects": [{"kind": "User", "name": user}],
    });
    [role, binding].map(|object| merged(base.clone(), object))
}

/// The spec that prefers `node`, so that a scheduler puts pods there until it is closed.
pub fn preferring(node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}}})
}

/// The spec that keeps a pod out of every domain of this label that has a pod of `app`.
pub fn apart(app: &str, topology_key: &str) -> Value {
    let term = json!({"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

/// A pool of the nodes whose label `pool` is its name, with the namespace of that name as its member.
pub fn pool(name: &str, spec: Value) -> Value {
    let usual = json!({
        "nodeSelector": {"matchLabels": {"pool": name}},
        "taint": {"key": "dedicated", "value": name, "effect": "NoSchedule"},
        "members": {"namespaces": [name]},
    });
    json!({"apiVersion": "taintctl.dev/v1alpha1", "kind": "DedicatedPool", "metadata": {"name": name}, "spec": merged(usual, spec)})
}

pub fn within(namespace: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

/// The spec of one container that requests this much CPU.
pub fn cpu(amount: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": amount}}}]})
}

/// A Job whose pods have its name as their label `app`. `spec` is the Job's own.
pub fn job(name: &str, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(json!({"restartPolicy": "Never"}))});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": merged(json!({"template": template}), spec)})
}

pub fn priority_class(name: &str, value: i32) -> Value {
    json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value})
}

pub fn quota(name: &str, hard: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": hard}})
}

/// A Service for the pods of `app`, named after it.
pub fn service(app: &str, spec: Value) -> Value {
    let spec = merged(json!({"selector": {"app": app}, "ports": [{"port": 443}]}), spec);
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": app}, "spec": spec})
}

/// The Service `gate`, and a webhook behind it that fails closed on the creation of pods, with these further fields.
pub fn gate(more: Value) -> Vec<Value> {
    let webhook = json!({
        "name": "gate.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "clientConfig": {"service": {"namespace": "default", "name": "gate"}},
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "gate"}, "webhooks": [merged(webhook, more)],
    });
    vec![service("gate", json!({})), configuration]
}

/// A StatefulSet whose pods can each run on one of these nodes only, after the volumes and claims that tie them there.
pub fn pinned_set(name: &str, nodes: &[&str]) -> Vec<Value> {
    let size = json!({"storage": "1Gi"});
    let claim_spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}});
    let mut objects = Vec::new();
    for (ordinal, node) in nodes.iter().enumerate() {
        let name = format!("data-{name}-{ordinal}");
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
        let spec = json!({
            "capacity": size,
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/data"},
            "claimRef": {"namespace": "default", "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        objects.push(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
        objects.push(json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": merged(claim_spec.clone(), json!({"volumeName": name})),
            "status": {"phase": "Bound"},
        }));
    }
    let claims = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec}]}});
    objects.push(merged(workload("StatefulSet", name, Some(nodes.len() as u32), json!({})), claims));
    objects
}

/// The workload, and a ready pod of it on each of these nodes, as files would have them.
pub fn running(workload: Value, nodes: &[&str]) -> Vec<Value> {
    let (name, template) = (workload["metadata"]["name"].as_str().expect("a name"), &workload["spec"]["template"]);
    let owner =
        json!({"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": name, "controller": true});
    let pod = |(number, node): (usize, &&str)| {
        let metadata = json!({"name": format!("{name}-{number}"), "ownerReferences": [owner]});
        let mut own = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}});
        if workload["spec"]["volumeClaimTemplates"].is_array() {
            own["spec"]["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}-{number}")}}]);
        }
        merged(template.clone(), own)
    };
    nodes.iter().enumerate().map(pod).chain([workload.clone()]).collect()
}

/// A [`pinned_set`] with its pods.
pub fn running_pinned(name: &str, nodes: &[&str]) -> Vec<Value> {
    let mut objects = pinned_set(name, nodes);
    let set = objects.pop().expect("the StatefulSet comes last");
    objects.extend(running(set, nodes));
    objects
}
