//! Typical nodes, for checking manifests where there is no cluster to ask.

use crate::api::intern::Shared;
use crate::api::labels::Labels;
use crate::api::taint::{CONTROL_PLANE, Effect, Taint};
use crate::api::{Meta, Node};

#[derive(Debug)]
pub struct TypicalPool {
    pub name: &'static str,
    taint: (&'static str, &'static str, Effect),
    labels: &'static [(&'static str, &'static str)],
}

const fn pool(
    name: &'static str,
    (key, value): (&'static str, &'static str),
    labels: &'static [(&'static str, &'static str)],
) -> TypicalPool {
    TypicalPool { name, taint: (key, value, Effect::NoSchedule), labels }
}

const AKS_SPOT: (&str, &str) = ("kubernetes.azure.com/scalesetpriority", "spot");
const GKE_SPOT: (&str, &str) = ("cloud.google.com/gke-spot", "true");
const GKE_SANDBOX: (&str, &str) = ("sandbox.gke.io/runtime", "gvisor");
const FARGATE: (&str, &str) = ("eks.amazonaws.com/compute-type", "fargate");
const ARM: (&str, &str) = ("kubernetes.io/arch", "arm64");
const SYSTEM: (&str, &str) = ("CriticalAddonsOnly", "true");

pub const TYPICAL_POOLS: &[TypicalPool] = &[
    pool("aks-spot", AKS_SPOT, &[AKS_SPOT]),
    pool("aks-system", SYSTEM, &[("kubernetes.azure.com/mode", "system")]),
    pool("arm64", ARM, &[ARM, ("beta.kubernetes.io/arch", "arm64")]),
    pool("control-plane", (CONTROL_PLANE, ""), &[(CONTROL_PLANE, "")]),
    pool("eks-fargate", FARGATE, &[FARGATE]),
    pool("gke-sandbox", GKE_SANDBOX, &[GKE_SANDBOX]),
    pool("gke-spot", GKE_SPOT, &[GKE_SPOT]),
    pool("gpu", ("nvidia.com/gpu", "present"), &[("nvidia.com/gpu.present", "true")]),
    TypicalPool {
        name: "k3s-server",
        taint: (SYSTEM.0, SYSTEM.1, Effect::NoExecute),
        labels: &[(CONTROL_PLANE, "true")],
    },
    pool(
        "windows",
        ("node.kubernetes.io/os", "windows"),
        &[("kubernetes.io/os", "windows"), ("beta.kubernetes.io/os", "windows")],
    ),
];

impl TypicalPool {
    pub fn named(name: &str) -> Option<&'static Self> {
        TYPICAL_POOLS.iter().find(|pool| pool.name == name)
    }

    pub fn node(&self) -> Node {
        let (key, value, effect) = self.taint;
        let taint = Taint { key: key.into(), value: value.into(), effect };
        Node { taints: vec![taint.into()], ..assumed_node(self.name, self.labels) }
    }
}

/// An untainted Linux node, which every cluster has.
pub(crate) fn ordinary_node() -> Node {
    assumed_node("worker", &[])
}

fn assumed_node(pool: &str, labels: &[(&str, &str)]) -> Node {
    let name = format!("assumed-{pool}");
    let usual = [
        ("kubernetes.io/hostname", name.as_str()),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", "amd64"),
        ("beta.kubernetes.io/os", "linux"),
        ("beta.kubernetes.io/arch", "amd64"),
    ];
    let labels: Labels = usual.into_iter().chain(labels.iter().copied()).collect();
    Node { meta: Meta::named("", &name), labels: Shared::new(labels), ..Node::default() }
}
