//! Made-up inputs whose objects share little, so that work which grows faster than the input shows.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::objects::{budget, daemon_set, merged, node, quota, within, workload};
use crate::random::ZONE;

/// A label that splits the nodes, and every zone, into the thirds `0`, `1` and `2`.
pub const THIRD: &str = "example.com/third";
const RACK: &str = "example.com/rack";
const HOSTNAME: &str = "kubernetes.io/hostname";
const PODS_PER_NODE: usize = 10;
const WORKLOADS_PER_NAMESPACE: usize = 25;
const AGENTS: usize = 10;

/// A cluster with ten pods a node. Each workload has a budget.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    nodes: Nodes,
    workloads: Workloads,
    placement: Placement,
    is_stateful: bool,
    /// Whether workloads have ten different priorities.
    is_ranked: bool,
    /// Whether each namespace has a quota with no room for one more pod.
    has_quotas: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Nodes {
    Alike,
    /// With room for only one more pod each.
    Full,
    /// Each with taints of its own.
    Tainted,
    /// With one third to a zone, so that losing that third leaves spread constraints unmet.
    ZonedByThird,
}

#[derive(Clone, Copy, PartialEq)]
enum Workloads {
    /// As many as there are nodes.
    Many,
    ManyInOneNamespace,
    One,
}

#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Anywhere,
    /// Tolerates every node's taint, in a list that no other workload has.
    Tolerant,
    /// Tolerates and selects one node.
    OwnNode,
    /// Has a node affinity that no other workload has.
    AvoidsOneNode,
    /// Spread over zones.
    Spread,
    /// Spread over zones, with one pod a node at most.
    Apart,
    /// As `Apart`, with an anti-affinity that looks into every namespace.
    ApartEverywhere,
}

const fn shape(name: &'static str, nodes: Nodes, workloads: Workloads, placement: Placement) -> Shape {
    Shape { name, nodes, workloads, placement, is_stateful: false, is_ranked: false, has_quotas: false }
}

pub const SHAPES: [Shape; 14] = [
    shape("taints", Nodes::Tainted, Workloads::Many, Placement::Tolerant),
    shape("tenants", Nodes::Tainted, Workloads::Many, Placement::OwnNode),
    shape("labels", Nodes::Alike, Workloads::Many, Placement::AvoidsOneNode),
    shape("topology", Nodes::Alike, Workloads::Many, Placement::Apart),
    shape("full", Nodes::Full, Workloads::Many, Placement::Apart),
    shape("lost-zone", Nodes::ZonedByThird, Workloads::Many, Placement::Apart),
    shape("all-namespaces", Nodes::Alike, Workloads::Many, Placement::ApartEverywhere),
    shape("one-namespace", Nodes::Alike, Workloads::ManyInOneNamespace, Placement::Apart),
    shape("statefulsets", Nodes::Alike, Workloads::ManyInOneNamespace, Placement::Apart).stateful(),
    shape("one-deployment", Nodes::Alike, Workloads::One, Placement::Spread),
    shape("one-statefulset", Nodes::Alike, Workloads::One, Placement::Anywhere).stateful(),
    shape("preemption", Nodes::Full, Workloads::Many, Placement::Apart).ranked(),
    shape("quotas", Nodes::Alike, Workloads::Many, Placement::Apart).with_quotas(),
    shape("one-quota", Nodes::Alike, Workloads::ManyInOneNamespace, Placement::Apart).with_quotas(),
];

impl Shape {
    const fn stateful(self) -> Self {
        Self { is_stateful: true, ..self }
    }

    const fn ranked(self) -> Self {
        Self { is_ranked: true, ..self }
    }

    const fn with_quotas(self) -> Self {
        Self { has_quotas: true, ..self }
    }

    /// Writes the cluster as JSON, one object to a line.
    pub fn write(self, nodes: usize, out: &mut impl Write) -> io::Result<()> {
        for number in 0..nodes {
            writeln!(out, "{}", self.node(number))?;
        }
        let workloads = if self.workloads == Workloads::One { 1 } else { nodes };
        let mut pods_in: BTreeMap<String, usize> = BTreeMap::new();
        for number in 0..workloads {
            let namespace = match self.workloads {
                Workloads::Many => format!("team-{}", number / WORKLOADS_PER_NAMESPACE),
                Workloads::ManyInOneNamespace | Workloads::One => "default".to_owned(),
            };
            let replicas = nodes * PODS_PER_NODE / workloads;
            for object in self.workload_with_pods(number, replicas, nodes) {
                writeln!(out, "{}", within(&namespace, object))?;
            }
            *pods_in.entry(namespace).or_default() += replicas;
        }
        for (namespace, pods) in pods_in.iter().filter(|_| self.has_quotas) {
            writeln!(out, "{}", within(namespace, quota("pods", json!({"pods": pods}))))?;
        }
        Ok(())
    }

    fn node(self, number: usize) -> Value {
        let name = node_name(number);
        let third = number % 3;
        let zone = if self.nodes == Nodes::ZonedByThird { third } else { number / 3 % 3 };
        let plain = node(&name, json!({THIRD: third.to_string(), ZONE: format!("zone-{zone}"), RACK: name}));
        match self.nodes {
            Nodes::Alike | Nodes::ZonedByThird => plain,
            Nodes::Full => merged(plain, json!({"status": {"allocatable": {"cpu": "1100m"}}})),
            Nodes::Tainted => {
                let reserved = json!({"key": "tenant", "value": name, "effect": "NoSchedule"});
                let avoided = json!({"key": format!("example.com/{name}"), "effect": "PreferNoSchedule"});
                merged(plain, json!({"spec": {"taints": [reserved, avoided]}}))
            }
        }
    }

    fn workload_with_pods(self, number: usize, replicas: usize, nodes: usize) -> Vec<Value> {
        let name = format!("app-{number}");
        let kind = if self.is_stateful { "StatefulSet" } else { "Deployment" };
        let head = workload(kind, &name, Some(replicas as u32), self.pod_spec(number, &name, nodes));
        let mut objects = vec![budget(&name, json!({"maxUnavailable": 1}))];
        let mut maker = head.clone();
        if !self.is_stateful {
            let metadata = json!({"name": format!("{name}-1"), "ownerReferences": owned_by(&head)});
            maker = merged(maker, json!({"kind": "ReplicaSet", "metadata": metadata}));
            objects.push(head);
        }
        for ordinal in 0..replicas {
            let home = if self.placement == Placement::OwnNode { number } else { (number + ordinal) % nodes };
            objects.push(self.pod(&maker, &format!("{name}-{ordinal}"), home));
        }
        objects.push(maker);
        objects
    }

    fn pod(self, maker: &Value, name: &str, node: usize) -> Value {
        let labels = if self.is_stateful { json!({"statefulset.kubernetes.io/pod-name": name}) } else { json!({}) };
        let own = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": labels, "ownerReferences": owned_by(maker)},
            "spec": {"nodeName": node_name(node)},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        merged(maker["spec"]["template"].clone(), own)
    }

    fn pod_spec(self, number: usize, name: &str, nodes: usize) -> Value {
        let selector = json!({"matchLabels": {"app": name}});
        let spread = json!({"topologySpreadConstraints": [
            {"labelSelector": selector, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"},
        ]});
        let apart = |more: Value| {
            let term = merged(json!({"labelSelector": selector, "topologyKey": HOSTNAME}), more);
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
            merged(spread.clone(), json!({"affinity": {"podAntiAffinity": required}}))
        };
        let placement = match self.placement {
            Placement::Anywhere => json!({}),
            Placement::Tolerant => {
                json!({"tolerations": [{"key": "tenant", "operator": "Exists"}, {"key": name, "operator": "Exists"}]})
            }
            Placement::OwnNode => json!({
                "tolerations": [{"key": "tenant", "value": node_name(number), "effect": "NoSchedule"}],
                "nodeSelector": {RACK: node_name(number)},
            }),
            Placement::AvoidsOneNode => {
                let avoided = node_name((number + PODS_PER_NODE) % nodes);
                let term = json!({"matchExpressions": [{"key": RACK, "operator": "NotIn", "values": [avoided]}]});
                let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
                json!({"affinity": {"nodeAffinity": required}})
            }
            Placement::Spread => spread.clone(),
            Placement::Apart => apart(json!({})),
            Placement::ApartEverywhere => apart(json!({"namespaceSelector": {}})),
        };
        let requests = json!({"cpu": "100m", "memory": format!("{}Ki", 65_536 + number)});
        let container = json!({"name": "app", "image": "app:1", "resources": {"requests": requests}});
        let priority = if self.is_ranked { number % 10 } else { 0 };
        merged(json!({"containers": [container], "priority": priority}), placement)
    }
}

fn node_name(number: usize) -> String {
    format!("node-{number}")
}

fn owned_by(owner: &Value) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true}])
}

/// DaemonSets that tolerate nothing. They have a file of their own, as `fix` edits no file as large as a cluster.
pub fn write_agents(out: &mut impl Write) -> io::Result<()> {
    for number in 0..AGENTS {
        writeln!(out, "{}", within("kube-system", daemon_set(&format!("agent-{number}"), json!({}))))?;
    }
    Ok(())
}

/// A DaemonSet with a gap for every two nodes. `fix` must refuse the first, which leads to a node that evicts its pod again.
pub fn write_gaps(nodes: usize, out: &mut impl Write) -> io::Result<()> {
    let taint = |key: &str| json!({"key": key, "value": "x", "effect": "NoSchedule"});
    for number in 0..nodes {
        let mut taints = vec![taint(&format!("example.com/pool-{:04}", number % (nodes / 2)))];
        taints.extend((number == 0).then(|| json!({"key": "evicts", "effect": "NoExecute"})));
        writeln!(out, "{}", merged(node(&node_name(number), json!({})), json!({"spec": {"taints": taints}})))?;
    }
    let timed = json!({"tolerations": [{"key": "evicts", "operator": "Exists", "tolerationSeconds": 60, "effect": "NoExecute"}]});
    writeln!(out, "{}", daemon_set("agent", timed))
}

/// As many workloads as nodes, each with a selector of its own that no node meets.
pub fn write_homeless(nodes: usize, out: &mut impl Write) -> io::Result<()> {
    (0..nodes).try_for_each(|number| {
        let (name, selector) = (node_name(number), json!({RACK: format!("gone-{number}"), THIRD: "none"}));
        writeln!(out, "{}", node(&name, json!({RACK: name})))?;
        writeln!(
            out,
            "{}",
            workload("Deployment", &format!("app-{number}"), Some(1), json!({"nodeSelector": selector}))
        )
    })
}

/// A small cluster, one of whose nodes has this many taints.
pub fn write_taints(taints: usize, out: &mut impl Write) -> io::Result<()> {
    let taint = |number| json!({"key": format!("example.com/taint-{number}"), "effect": (["NoSchedule", "NoExecute"][number % 2])});
    let spec = json!({"spec": {"taints": Value::from_iter((0..taints).map(taint))}});
    writeln!(out, "{}", merged(node("tainted", json!({})), spec))?;
    shape("", Nodes::Alike, Workloads::Many, Placement::Anywhere).write(30, out)
}

/// The documents of `write_manifests`, with the anchor, as the items of one List.
pub fn write_list(documents: usize, out: &mut impl Write) -> io::Result<()> {
    let mut text = Vec::new();
    write_manifests(documents, true, &mut text)?;
    let items =
        String::from_utf8_lossy(&text).replace('\n', "\n  ").replace("  ---\n  ", "- ").replace("---\n  ", "- ");
    writeln!(out, "apiVersion: v1\nkind: List\nitems:\n{}", items.trim_end())
}

/// YAML documents that each have a finding which `fix` repairs.
///
/// With `has_anchor`, the first one's tolerations have an alias, so that its edit must be found out and refused.
pub fn write_manifests(documents: usize, has_anchor: bool, out: &mut impl Write) -> io::Result<()> {
    for number in 0..documents {
        let (anchor, alias) = if has_anchor && number == 0 { (" &shared", "copy: *shared\n") } else { ("", "") };
        write!(
            out,
            "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{number}
spec:
  selector:
    matchLabels: {{app: app-{number}}}
  template:
    metadata:
      labels: {{app: app-{number}}}
    spec:
      containers:
      - name: app
        image: app:1
      tolerations:{anchor}
      - key: node-role.kubernetes.io/master
        effect: NoSchedule
{alias}"
        )?;
    }
    Ok(())
}
