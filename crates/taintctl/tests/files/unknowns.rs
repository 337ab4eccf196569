//! Where a plan cannot tell, it is not safe.

use taintctl_testbed::objects::deployment;

use super::*;

fn web(spec: Value) -> Vec<Value> {
    [nodes("a b"), running(deployment("web", 2, spec), &["a", "b"])].concat()
}

#[test]
fn a_replacement_whose_needs_cannot_be_evaluated_is_unknown() {
    for (spec, words) in [
        (json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}), "ResourceClaimTemplate gpu"),
        (json!({"runtimeClassName": "gvisor"}), "RuntimeClass"),
        (json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}), "claim data"),
    ] {
        assert_only_hazard(&plan("drain a", &web(spec.clone())), "unknown", words);
        ask("plan drain a --safe", &web(spec.clone())).ended(1, &[]);
        assert_eq!(hazards(&plan("cordon a", &web(spec))), [""; 0]);
    }
}

#[test]
fn an_applied_device_taint_is_unknown() {
    let rule = json!({"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule", "metadata": {"name": "broken"},
        "spec": {"deviceSelector": {}, "taint": {"key": "broken", "effect": "NoExecute"}}});
    assert_only_hazard(&apply(&[rule], &web(json!({}))), "unknown", "DeviceTaintRule broken");
}

#[test]
fn input_that_may_lack_budgets_does_not_say_that_none_breaks() {
    assert!(text("drain a", &web(json!({}))).contains("Safe: the input has no PDB"));
    let list = |kind: &str| {
        let items = Vec::from_iter(web(json!({})).into_iter().filter(|it| it["kind"] == kind));
        let version = match kind {
            "Deployment" => "apps/v1",
            "PodDisruptionBudget" => "policy/v1",
            _ => "v1",
        };
        json!({"apiVersion": version, "kind": format!("{kind}List"), "items": items}).to_string()
    };
    let drain = |dump: String| run(&mut taintctl("plan drain a -f - -o json"), dump.as_bytes()).json();
    let dump = ["Node", "Service", "Deployment", "Pod"].map(list).concat();
    assert_only_hazard(&drain(dump.clone()), "unknown", "kubectl get pdb");
    assert_eq!(hazards(&drain(dump + &list("PodDisruptionBudget"))), [""; 0]);
}

#[test]
fn pods_on_a_node_that_the_input_lacks_are_named() {
    let cluster = [nodes("a b"), running(deployment("web", 2, json!({})), &["a", "elsewhere"])].concat();
    assert_caveat(&plan("drain a", &cluster), &["nodes that the input lacks", "default/web-1"]);
}

#[test]
fn room_on_a_node_of_no_known_size_is_unknown() {
    let without_sizes = |mut cluster: Vec<Value>| {
        cluster[..2].iter_mut().for_each(|node| node["status"] = json!({}));
        cluster
    };
    assert_only_hazard(&plan("drain a", &without_sizes(web(cpu("1")))), "unknown", "status.allocatable");
    assert_eq!(hazards(&plan("drain a", &without_sizes(web(json!({}))))), [""; 0]);
}
