//! Damaged input is read or refused with a place in it, and never panics.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use taintctl_core::answers::check::{Scope, check};
use taintctl_core::state::Cluster;
use taintctl_manifest::Reader;

const YAML: &str = "\
apiVersion: v1
items:
- &node {apiVersion: v1, kind: Node, metadata: {name: a, labels: {x: '1'}}, spec: {taints: [{key: k, effect: NoExecute}]}}
- <<: *node
  metadata:
    name: b
kind: List
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d}
spec:
  selector: {}
  template:
    spec:
      tolerations:
      - {key: k, effect: NoExecute, tolerationSeconds: 5}
      containers: [{image: i, resources: {limits: {cpu: 1.5}}}]
";
const JSON: &str = r#"{"items": [{"metadata": {"name": "a"}, "spec": {"unschedulable": true}}, {"metadata": {"name": "é"}}],
"apiVersion": "v1", "kind": "NodeList"}
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"nodeName": "a", "priority": -12}}"#;

fn read(bytes: &[u8]) -> Result<Cluster, Vec<taintctl_manifest::Problem>> {
    let mut reader = Reader::new("default");
    reader.read_stream("file", bytes);
    reader.take().map(Cluster::new)
}

#[test]
fn json_that_is_cut_off_anywhere_inside_a_value_is_refused() {
    let first_value = JSON.find("}\n").unwrap() + 1;
    assert_eq!(read(JSON.as_bytes()).unwrap().fleet.len(), 2);
    for end in (1..JSON.len()).filter(|end| !(first_value..=first_value + 1).contains(end)) {
        let problems =
            read(&JSON.as_bytes()[..end]).err().unwrap_or_else(|| panic!("{end} bytes were taken for whole"));
        assert!(problems[0].cause.contains("cut off"), "{end}: {problems:?}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 3000, failure_persistence: None, ..Config::default() })]

    #[test]
    fn edits_never_panic(
        text in prop::sample::select(vec![YAML, JSON]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..6_usize, r#"[-:,\[\]{}&*<"'|#?! \n\ta0é]{0,3}|null|<<: |items:\n|\n---\n"#), 1..4),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (place, length, new) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), new.bytes());
        }
        let lines = bytes.split(|&byte| byte == b'\n').count() as u32;
        match read(&bytes) {
            Ok(cluster) => drop(check(&cluster, Scope { now: Default::default(), namespace: None })),
            Err(problems) => prop_assert!(problems.iter().all(|it| it.line.is_none_or(|line| (1..=lines + 1).contains(&line))), "{problems:?}"),
        }
    }
}
