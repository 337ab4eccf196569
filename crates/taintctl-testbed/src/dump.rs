//! A made-up large cluster with objects as bulky as real ones. The same size gives the same objects.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::Client;
use crate::objects::{budget, merged, namespace, node, priority_class, quota, workload};
use crate::random::ZONE;

pub const POOL: &str = "example.com/pool";
/// No node has this taint, and one workload in ten tolerates it.
pub const MAINTENANCE: &str = "example.com/maintenance";
const CLASSES: usize = 4;
const AGENTS: usize = 6;
const PODS_PER_NODE: usize = 30;
const TIME: &str = "2026-01-02T03:04:05Z";

/// How a cluster is laid out.
#[derive(Clone, Copy)]
pub struct Layout {
    pools: usize,
    /// Whether it has StatefulSets, local data, slow starts, tight budgets and a few that allow nothing.
    is_varied: bool,
}

/// Every node can be drained and lost. The number of nodes must be a multiple of 10.
pub const EVEN: Layout = Layout { pools: 10, is_varied: false };
/// Its pools are small enough for the scheduler to score every node. The number of nodes must be a multiple of 50.
pub const VARIED: Layout = Layout { pools: 50, is_varied: true };

impl Layout {
    fn pool_taint(self, pool: usize) -> Option<Value> {
        (pool >= self.pools / 2)
            .then(|| json!({"key": "dedicated", "value": format!("pool-{pool}"), "effect": "NoSchedule"}))
    }

    fn budget_rule(self, number: usize, replicas: usize) -> Option<Value> {
        let most = match number % 3 {
            0 => json!("20%"),
            1 if self.is_varied && number.is_multiple_of(41) && replicas <= 12 => json!(0),
            1 if self.is_varied => json!(1),
            _ => return None,
        };
        Some(json!({"maxUnavailable": most}))
    }
}

fn uid(kind: usize, number: usize) -> String {
    format!("{kind:08x}-0000-4000-8000-{number:012x}")
}

/// Calls `each` with every object of a cluster of `nodes` nodes, and 30 pods a node.
pub fn objects(layout: Layout, nodes: usize, mut each: impl FnMut(Value)) {
    let pools = layout.pools;
    let namespaces = (nodes / 20).max(1);
    for (number, name) in (0..namespaces).map(|number| (number, format!("team-{number}"))) {
        each(namespace(&name));
        each(in_namespace(
            quota("compute", json!({"pods": "5000", "requests.cpu": "2000"})),
            &name,
            number + nodes * 100,
        ));
    }
    (0..CLASSES).for_each(|class| each(priority_class(&format!("class-{class}"), class as i32 * 100)));
    (0..nodes).for_each(|number| each(bulky_node(layout, number)));
    let mut pods = 0;
    for number in 0..AGENTS {
        let spec = merged(bulky_spec(number), json!({"tolerations": [{"operator": "Exists"}]}));
        let agent = in_namespace(workload("DaemonSet", &format!("agent-{number}"), None, spec), "kube-system", number);
        (0..nodes).for_each(|node| each(replica(&agent, &mut pods, node)));
        each(agent);
    }
    let mut next_node = vec![0; pools];
    for number in AGENTS.. {
        let pool = number % pools;
        let left = nodes / pools * (PODS_PER_NODE - AGENTS) - next_node[pool];
        let replicas = [2, 3, 3, 5, 8, 12, 30, 3, 6, 60, 200][number % 11].min(left);
        if pods == nodes * PODS_PER_NODE {
            break;
        } else if replicas == 0 {
            continue;
        }
        let (name, home) = (format!("service-{number}"), format!("team-{}", number % namespaces));
        let is_stateful = layout.is_varied && number % 13 == 0 && replicas <= 12;
        let kind = if is_stateful { "StatefulSet" } else { "Deployment" };
        let head = in_namespace(
            workload(
                kind,
                &name,
                Some(replicas as u32),
                service_spec(layout, number, &name, replicas * 2 <= nodes / pools),
            ),
            &home,
            number,
        );
        let owned = json!({"kind": "ReplicaSet", "metadata": {"name": format!("{name}-5d8c7f"), "uid": uid(2, number), "ownerReferences": owner(&head)}});
        let replica_set = (!is_stateful).then(|| merged(head.clone(), owned));
        for ordinal in 0..replicas {
            let mut pod =
                replica(replica_set.as_ref().unwrap_or(&head), &mut pods, next_node[pool] * pools % nodes + pool);
            if is_stateful {
                pod["metadata"]["name"] = format!("{name}-{ordinal}").into();
            }
            if layout.is_varied {
                pod["status"]["conditions"][2]["lastTransitionTime"] =
                    format!("2026-01-02T03:04:{}Z", 10 + number % 47).into();
            }
            each(pod);
            next_node[pool] += 1;
        }
        if let Some(rule) = layout.budget_rule(number, replicas) {
            each(in_namespace(budget(&name, rule), &home, number + nodes * PODS_PER_NODE));
        }
        replica_set.into_iter().chain([head]).for_each(&mut each);
    }
}

/// Creates the objects that pass `keep` on a control plane, and returns them.
pub fn plant(nodes: usize, api: &Client, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
    const SENDERS: usize = 8;
    let mut rest = Vec::new();
    objects(EVEN, nodes, |object| match object["kind"].as_str() {
        // Admission refuses a pod until these exist.
        Some("Namespace" | "PriorityClass") => _ = api.create(&object),
        _ => rest.extend(keep(&object).then_some(object)),
    });
    std::thread::scope(|scope| {
        for share in rest.chunks(rest.len().div_ceil(SENDERS)) {
            scope.spawn(|| share.iter().for_each(|object| _ = api.plant(object)));
        }
    });
    rest
}

/// Writes the cluster as `kubectl get -o json` does.
pub fn write_json(layout: Layout, nodes: usize, out: &mut impl Write) -> io::Result<()> {
    let (mut result, mut separator) = (out.write_all(b"{\n    \"apiVersion\": \"v1\",\n    \"items\": ["), "");
    objects(layout, nodes, |object| {
        let mut text = Vec::new();
        let mut indented =
            serde_json::Serializer::with_formatter(&mut text, serde_json::ser::PrettyFormatter::with_indent(b"    "));
        serde::Serialize::serialize(&object, &mut indented).expect("a value is JSON");
        if result.is_ok() {
            result = write!(out, "{separator}\n        {}", String::from_utf8_lossy(&text).replace('\n', "\n        "));
        }
        separator = ",";
    });
    result.and_then(|()| out.write_all(b"\n    ],\n    \"kind\": \"List\"\n}\n"))
}

/// Writes the cluster as `kubectl get -o yaml` does, but with every string quoted.
pub fn write_yaml(nodes: usize, out: &mut impl Write) -> io::Result<()> {
    let mut result = out.write_all(b"apiVersion: v1\nitems:\n");
    objects(EVEN, nodes, |object| {
        if result.is_ok() {
            result = out.write_all(block_yaml(&json!([object]), "").as_bytes());
        }
    });
    result.and_then(|()| out.write_all(b"kind: List\n"))
}

/// A mapping or a list in YAML's block style.
pub fn block_yaml(value: &Value, indent: &str) -> String {
    let deeper = format!("{indent}  ");
    let is_block = |value: &Value| {
        value.as_object().is_some_and(|it| !it.is_empty()) || value.as_array().is_some_and(|it| !it.is_empty())
    };
    let member = |(key, value): (&String, &Value)| match value {
        _ if !is_block(value) => format!("{indent}{key}: {value}\n"),
        Value::Array(_) => format!("{indent}{key}:\n{}", block_yaml(value, indent)),
        _ => format!("{indent}{key}:\n{}", block_yaml(value, &deeper)),
    };
    let item = |value: &Value| match is_block(value) {
        true => format!("{indent}- {}", block_yaml(value, &deeper).trim_start()),
        false => format!("{indent}- {value}\n"),
    };
    match value {
        Value::Object(members) => members.iter().map(member).collect(),
        other => other.as_array().into_iter().flatten().map(item).collect(),
    }
}

fn in_namespace(object: Value, namespace: &str, number: usize) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace, "uid": uid(1, number), "creationTimestamp": TIME}}))
}

fn owner(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!([{"apiVersion": "apps/v1", "kind": object["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true, "blockOwnerDeletion": true}])
}

fn bulky_node(layout: Layout, number: usize) -> Value {
    let pool = number % layout.pools;
    let labels =
        json!({POOL: format!("pool-{pool}"), ZONE: format!("zone-{}", number % 3), "kubernetes.io/os": "linux"});
    let image = |n: usize| json!({"names": [format!("example.com/image-{n}@sha256:{n:064x}"), format!("example.com/image-{n}:1.0")], "sizeBytes": 1 << 27});
    let rest = json!({"spec": {"taints": Vec::from_iter(layout.pool_taint(pool))}, "status": {"images": (0..35).map(image).collect::<Value>()}});
    merged(node(&format!("node-{number:04}"), labels), rest)
}

fn service_spec(layout: Layout, number: usize, name: &str, fits_apart: bool) -> Value {
    let pool = number % layout.pools;
    let mut tolerations = Vec::from_iter(layout.pool_taint(pool));
    let mut spec = bulky_spec(number);
    if layout.is_varied && number % 5 < 2 {
        spec["volumes"][0] = json!({"name": "config", "emptyDir": {}});
    }
    if !tolerations.is_empty() {
        spec["nodeSelector"] = json!({POOL: format!("pool-{pool}")});
    }
    tolerations.extend(
        (number % 101 < 10).then(
            || json!({"key": MAINTENANCE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 600}),
        ),
    );
    spec["tolerations"] = tolerations.into();
    spec["priorityClassName"] = format!("class-{}", number % CLASSES).into();
    let own = json!({"matchLabels": {"app": name}});
    match number % 7 {
        0 | 1 => {
            spec["topologySpreadConstraints"] =
                json!([{"labelSelector": own, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}])
        }
        2 if fits_apart || !layout.is_varied => {
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"labelSelector": own, "topologyKey": "kubernetes.io/hostname"}])
        }
        _ => {}
    }
    spec
}

fn bulky_spec(number: usize) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1});
    let variable = |n: usize| json!({"name": format!("SERVICE_{n}_URL"), "value": format!("http://service-{}.example.svc:8080", number + n)});
    let mount = |name: &str| json!({"name": name, "mountPath": format!("/var/run/{name}"), "readOnly": true});
    let container = json!({
        "name": "app",
        "image": format!("example.com/service-{number}:1.2.3"),
        "imagePullPolicy": "IfNotPresent",
        "args": ["--port=8080", "--log-format=json"],
        "env": (0..12).map(variable).collect::<Value>(),
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": format!("{}m", 100 + number % 300), "memory": "512Mi"}, "limits": {"memory": "512Mi"}},
        "livenessProbe": probe,
        "readinessProbe": probe,
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "volumeMounts": [mount("config"), mount("token")],
    });
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]);
    let volumes = json!([{"name": "config", "configMap": {"name": "config", "defaultMode": 420}}, {"name": "token", "projected": {"defaultMode": 420, "sources": sources}}]);
    json!({"containers": [container], "volumes": volumes, "serviceAccountName": "default", "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "terminationGracePeriodSeconds": 30})
}

fn replica(maker: &Value, made: &mut usize, node: usize) -> Value {
    *made += 1;
    let template = &maker["spec"]["template"];
    let class =
        template["spec"]["priorityClassName"].as_str().and_then(|name| name.strip_prefix("class-")?.parse().ok());
    let own = json!({"nodeName": format!("node-{node:04}"), "priority": class.unwrap_or(0) * 100});
    let mut spec = merged(template["spec"].clone(), own);
    let default = |key| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    if let Some(all) = spec["tolerations"].as_array_mut().filter(|_| maker["kind"] != "DaemonSet") {
        all.extend(["not-ready", "unreachable"].map(default))
    }
    let condition = |kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME});
    let container = &spec["containers"][0];
    let status = json!({
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": TIME,
        "conditions": (["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
        "containerStatuses": [{
            "name": "app",
            "image": container["image"],
            "imageID": format!("example.com/service@sha256:{node:064x}"),
            "containerID": format!("containerd://{made:064x}"),
            "ready": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": TIME}},
            "resources": container["resources"],
            "allocatedResources": container["resources"]["requests"],
        }],
    });
    let metadata = json!({
        "name": format!("{}-{made:05x}", maker["metadata"]["name"].as_str().unwrap_or_default()),
        "namespace": maker["metadata"]["namespace"],
        "uid": uid(3, *made),
        "creationTimestamp": TIME,
        "labels": template["metadata"]["labels"],
        "annotations": {"checksum/config": format!("{node:064x}"), "prometheus.io/scrape": "true"},
        "ownerReferences": owner(maker),
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status})
}
