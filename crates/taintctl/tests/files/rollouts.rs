//! `plan apply` on templates that every pod could take up where it is.

use taintctl_testbed::objects::{deployment, workload};

use super::*;

fn with_new_image(mut workload: Value) -> Value {
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:2");
    workload
}

fn hazards(new: Value, old: Value, placed_on: &[&str]) -> Vec<String> {
    let mut change = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&mut change, &new).unwrap();
    let cluster = [vec![tainted("a", ""), tainted("b", "")], running(old, placed_on)].concat();
    let plan = ask(&format!("plan apply {}", change.path().display()), &cluster).json();
    rows(&plan["hazards"], &["reason"])
}

fn apart(more: Value) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [merged(term, more)]}}})
}

#[test]
fn a_new_image_is_safe_where_the_rollout_has_room() {
    let web = deployment("web", 2, json!({}));
    assert_eq!(hazards(with_new_image(web.clone()), web, &["a", "b"]), [""; 0]);
    let db = workload("StatefulSet", "web", Some(2), apart(json!({})));
    assert_eq!(hazards(with_new_image(db.clone()), db, &["a", "b"]), [""; 0]);
}

#[test]
fn a_first_new_pod_that_its_elders_repel_is_pending() {
    let web = deployment("web", 2, apart(json!({})));
    assert_eq!(hazards(with_new_image(web.clone()), web, &["a", "b"]), ["pending"]);
    let by_revision = deployment("web", 2, apart(json!({"matchLabelKeys": ["pod-template-hash"]})));
    let mut old = by_revision.clone();
    old["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = json!("old");
    assert_eq!(hazards(with_new_image(by_revision), old, &["a", "b"]), [""; 0]);
}

#[test]
fn replicas_that_each_fit_and_do_not_fit_together_are_pending() {
    let [old, new] = ["5", "9"].map(|amount| deployment("web", 4, cpu(amount)));
    assert!(hazards(new, old, &["a", "a", "b", "b"]).contains(&"pending".to_owned()));
}

#[test]
fn recreate_is_an_outage() {
    let web = merged(deployment("web", 2, json!({})), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    assert_eq!(hazards(with_new_image(web.clone()), web, &["a", "b"]), ["outage"]);
}

#[test]
fn without_a_surge_one_replica_makes_way_first() {
    let strategy = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}});
    let web = merged(deployment("web", 2, apart(json!({}))), strategy);
    assert_eq!(hazards(with_new_image(web.clone()), web, &["a", "b"]), [""; 0]);
}

#[test]
fn a_rollout_waits_out_min_ready_seconds() {
    let db = merged(workload("StatefulSet", "db", Some(2), json!({})), json!({"spec": {"minReadySeconds": 600}}));
    let cluster = [nodes("a b"), running(db.clone(), &["a", "b"])].concat();
    assert!(apply(&[with_new_image(db)], &cluster)["totalSeconds"].as_u64().unwrap() > 600);
}
