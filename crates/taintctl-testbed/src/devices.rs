//! The objects of dynamic resource allocation, for a driver that does not exist.

use serde_json::{Value, json};

use crate::objects::merged;

pub const DRIVER: &str = "gpu.example.com";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The class `gpu`, of all the driver's devices.
pub fn class() -> Value {
    object("DeviceClass", "gpu", json!({"selectors": selectors(&format!("device.driver == '{DRIVER}'"))}))
}

pub fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

pub fn device(number: usize, model: &str) -> Value {
    let memory = if model == "large" { "80Gi" } else { "16Gi" };
    let attributes = json!({"model": {"string": model}, "socket": {"int": number / 2}});
    json!({"name": format!("gpu-{number}"), "attributes": attributes, "capacity": {"memory": {"value": memory}}})
}

/// Its pool has the node's name.
pub fn slice(node: &str, devices: impl IntoIterator<Item = Value>) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    object(
        "ResourceSlice",
        node,
        json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": Value::from_iter(devices)}),
    )
}

/// The `devices` of a claim with one request.
pub fn exactly(more: Value) -> Value {
    json!({"requests": [{"name": "main", "exactly": merged(json!({"deviceClassName": "gpu"}), more)}]})
}

pub fn claim(name: &str, devices: Value) -> Value {
    object("ResourceClaim", name, json!({"devices": devices}))
}

pub fn template(name: &str, devices: Value) -> Value {
    object("ResourceClaimTemplate", name, json!({"spec": {"devices": devices}}))
}

/// A pod's spec.
pub fn using_template(name: &str) -> Value {
    json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]})
}

/// A pod's spec.
pub fn using_claim(name: &str) -> Value {
    json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]})
}

/// A claim as the scheduler leaves it, with one device of a node.
pub fn allocated(claim: Value, (node, number): (&str, usize), pods: &[&str]) -> Value {
    let tolerations = &claim["spec"]["devices"]["requests"][0]["exactly"]["tolerations"];
    let result = json!({"request": "main", "driver": DRIVER, "pool": node, "device": format!("gpu-{number}"), "tolerations": tolerations});
    let nodes =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
    let consumers = Value::from_iter(pods.iter().map(|pod| json!({"resource": "pods", "name": pod})));
    merged(
        claim,
        json!({"status": {"allocation": {"devices": {"results": [result]}, "nodeSelector": nodes}, "reservedFor": consumers}}),
    )
}

/// It taints devices as `broken`.
pub fn taint_rule(name: &str, selector: Value, effect: &str) -> Value {
    let rule = object(
        "DeviceTaintRule",
        name,
        json!({"deviceSelector": selector, "taint": {"key": "broken", "effect": effect}}),
    );
    merged(rule, json!({"apiVersion": "resource.k8s.io/v1alpha3"}))
}
