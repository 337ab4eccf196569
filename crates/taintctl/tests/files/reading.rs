//! One cluster saved in many ways, then files that are nearly right.

use std::fs;

use taintctl_testbed::dump::{self, block_yaml};

use super::*;

const QUESTION: &str = "plan taint nodes worker-1 repair=disk:NoExecute -o json";

fn answer(bytes: impl AsRef<[u8]>) -> Value {
    run(&mut taintctl(&format!("{QUESTION} -f -")), bytes.as_ref()).json()
}

fn snapshot(bytes: &[u8]) -> Value {
    run(&mut taintctl("snapshot -f -"), bytes).json()
}

fn example_objects() -> Vec<Value> {
    snapshot(EXAMPLE.as_bytes())["items"].as_array().unwrap().clone()
}

/// One list for each kind, as the API gives them: the items have no kind of their own.
fn typed_lists() -> Vec<Value> {
    let list = |objects: &[Value]| {
        let bare = |object: &Value| {
            object
                .as_object()
                .unwrap()
                .clone()
                .into_iter()
                .filter(|(key, _)| key != "kind" && key != "apiVersion")
                .collect::<Value>()
        };
        json!({"apiVersion": objects[0]["apiVersion"], "items": objects.iter().map(bare).collect::<Value>(), "kind": format!("{}List", plain(&objects[0]["kind"]))})
    };
    example_objects().chunk_by(|a, b| a["kind"] == b["kind"]).map(list).collect()
}

#[test]
fn the_example_gives_one_answer_however_it_is_saved() {
    let (expected, objects) = (answer(EXAMPLE), example_objects());
    assert_eq!(expected["evictions"].as_array().unwrap().len(), 5);
    let list = json!({"apiVersion": "v1", "items": objects, "kind": "List"});
    let joined =
        |parts: &[Value], separator: &str| parts.iter().map(|part| format!("{part:#}{separator}")).collect::<String>();
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{EXAMPLE}").replace('\n', "\r\n").encode_utf16().flat_map(bytes).collect()
    };
    let logs = "\n==== START logs for container a of pod b/c ====\n{ not: json\n---\nno newline==== END logs for container a of pod b/c ====\n";
    let foreign = "---\n{apiVersion: longhorn.io/v1, kind: Node, metadata: {name: worker-1}, spec: {taints: 7}}\n";
    let forms: [(&str, Vec<u8>); 18] = [
        ("CRLF", EXAMPLE.replace('\n', "\r\n").into()),
        ("BOM", format!("\u{feff}{EXAMPLE}").into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("a Latin-1 comment", [b"# caf\xe9\n", EXAMPLE.as_bytes()].concat()),
        (
            "helm",
            format!("%YAML 1.1\n---\n{}...\n", EXAMPLE.replace("---\n", "---\n# Source: a.yaml\n\n--- # next\n"))
                .into(),
        ),
        (
            "old versions",
            EXAMPLE
                .replace("apps/v1\nkind: D", "extensions/v1beta1\nkind: D")
                .replace("policy/v1", "policy/v1beta1")
                .into(),
        ),
        ("another project's Node", format!("{EXAMPLE}{foreign}").into()),
        ("a YAML List", block_yaml(&list, "").into()),
        (
            "JSON with tabs in a YAML List",
            format!(
                "kind: List\nitems:\n{}",
                objects.iter().map(|it| format!("  - {it:#}\n").replace("\n  ", "\n\t")).collect::<String>()
            )
            .into(),
        ),
        ("a JSON List", format!("{list:#}").into()),
        (
            "a List of Lists",
            json!({"kind": "List", "items": [list, {"kind": "List", "items": null}]}).to_string().into(),
        ),
        ("a bare array", json!(objects).to_string().into()),
        ("one object after another", joined(&objects, "\n").into()),
        ("JSON documents", joined(&objects, "\n---\n").into()),
        ("cluster-info dump", joined(&typed_lists(), logs).into()),
        (
            "cluster-info dump as YAML",
            typed_lists().iter().map(|list| format!("---\n{}{logs}", block_yaml(list, ""))).collect::<String>().into(),
        ),
        (
            "fields that nothing reads",
            EXAMPLE
                .replace("{name: main,", "{name: main, env: [{name: A, value: .inf}], ports: [{containerPort: '80'}],")
                .into(),
        ),
    ];
    forms.into_iter().for_each(|(form, bytes)| assert_eq!(answer(bytes), expected, "{form}"));
}

#[test]
fn a_folder_is_read_whole_and_patches_do_not_replace_objects() {
    let folder = tempfile::tempdir().unwrap();
    let patch =
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: checkout, namespace: shop}\nspec: {replicas: 9}\n";
    let files = [
        ("base/all.YML", EXAMPLE),
        ("prod/patch.yaml", patch),
        (
            "prod/budget.yaml",
            "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: checkout, namespace: shop}}",
        ),
        ("prod/values.yaml", "a: 1"),
        ("prod/empty.yaml", ""),
        ("README.md", "\t["),
        (".git/x.json", "{"),
    ];
    for (name, text) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
    }
    let found = run(taintctl(&format!("{QUESTION} -f")).arg(folder.path()), b"").json();
    ["evictions", "budgetViolations"].iter().for_each(|field| assert_eq!(found[field], answer(EXAMPLE)[field]));
    assert_caveat(&found, &["Kustomize", "patch.yaml"]);
    assert_caveat(&found, &["values.yaml", "no manifests"]);
}

#[test]
fn of_two_objects_with_one_name_the_later_wins() {
    let plan = ask("explain node/a", &[tainted("a", "old:NoSchedule"), tainted("a", "new:NoSchedule")]).json();
    assert_eq!(plan["taints"], json!(["new:NoSchedule"]));
    assert_caveat(&plan, &["later", "Node a in <stdin>:1 (not <stdin>:1)"]);
}

#[test]
fn large_lists_lose_nothing_where_workers_meet() {
    let (mut json, mut yaml) = (Vec::new(), Vec::new());
    dump::write_json(dump::EVEN, 20, &mut json).unwrap();
    dump::write_yaml(20, &mut yaml).unwrap();
    let expected = snapshot(&json);
    assert_eq!(expected["items"].as_array().unwrap().iter().filter(|item| item["kind"] == "Pod").count(), 600);

    // Things inside an object that look like the start of the next one, and characters that a block may cut in two.
    let mut decoyed: Value = serde_json::from_slice(&json).unwrap();
    let decoy = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "é網🛰".repeat(20)}});
    decoyed["items"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .step_by(7)
        .for_each(|item| item["unread"] = json!(vec![&decoy; 20]));
    for bytes in [yaml, decoyed.to_string().into(), format!("{decoyed:#}").into()] {
        assert!(snapshot(&bytes) == expected);
    }
}

/// The example with one change, and the number of the line that has `marker` then.
fn broken(old: &str, new: &str, marker: &str) -> (Ran, String) {
    let text = EXAMPLE.replacen(old, new, 1);
    let line = text.lines().position(|line| line.contains(marker)).unwrap() + 1;
    (run(&mut taintctl("check -f -"), text.as_bytes()), format!("<stdin>:{line}:"))
}

#[test]
fn what_kubernetes_would_misread_is_refused_at_its_line() {
    let toleration = "      tolerations:\n      - {key: CriticalAddonsOnly, operator: Exists}\n";
    for (old, new, marker, cause) in [
        (
            "operator: Exists}",
            "value: true}",
            "value: true",
            "tolerations.value: found boolean `true`, expected a string",
        ),
        ("tolerationSeconds: 120", "tolerationSeconds: '120'", "'120'", "tolerationSeconds: found string"),
        ("operator: Exists}", "efect: NoSchedule}", "efect", "`efect` is no field"),
        ("      tolerations:", "      tolerattions:", "tolerattions", "`tolerattions` is no field"),
        (
            "  template:\n",
            "  tolerations: [{operator: Exists}]\n  template:\n",
            "[{operator",
            "`tolerations` is misplaced",
        ),
        (
            toleration,
            "      securityContext:\n        tolerations: [{key: deep}]\n",
            "deep",
            "`tolerations` is misplaced",
        ),
        (
            "      nodeSelector: {agentpool: spot}",
            "      nodeAffinity: {}",
            "nodeAffinity",
            "`nodeAffinity` is misplaced",
        ),
        ("spec:\n  taints:", "extra:\ntaints:", "taints:", "`taints` is misplaced"),
        ("spot, effect: NoSchedule}", "spot, effect: noschedule}", "noschedule", "would refuse this taint"),
        ("agentpool: general", "agentpool: no", "agentpool: no", "`agentpool`: found boolean `false`"),
        ("memory: 16Gi", "memory: 16GB", "16GB", "is not a quantity"),
        (
            "2\n  selector: {matchLabels: {app: checkout}}",
            "2\n  selector: {app: checkout}",
            "selector: {app",
            "a selector has only",
        ),
        ("  replicas: 3", "\treplicas: 3", "\t", "never tabs"),
        ("replicas: 3", "replicas: {{ .Values.replicas }}", "{{", "helm template"),
    ] {
        let (ran, place) = broken(old, new, marker);
        ran.ended(2, &[&place, cause]);
    }
}

#[test]
fn one_run_reports_every_bad_file() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("cut.json", &b"{\"items\": [{\"kind\": \"No"[..]),
        ("table", b"NAME STATUS\nn1 Ready\n"),
        ("zip", b"\x1f\x8b\x08"),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let ran = run(taintctl("check -f absent.yaml -f . -f table -f zip").current_dir(&folder), b"");
    ran.ended(
        2,
        &["absent.yaml", "cut.json:1: it ends in the middle", "table:1: this is plain text", "zip: it is compressed"],
    );
}

#[test]
fn the_output_of_a_failed_command_cannot_pass() {
    for nothing in ["", "# Source: a.yaml\n---\n"] {
        run(&mut taintctl("check -f - -f examples/cluster.yaml"), nothing.as_bytes())
            .ended(2, &["<stdin>", "no Kubernetes object"]);
    }
    run(&mut taintctl("check -f -"), b"Error: chart not found").ended(2, &["no Kubernetes object"]);
    run(&mut taintctl("check -f -"), b"{apiVersion: v1, kind: List, items: []}").ended(0, &[]);
}

#[test]
fn input_past_the_limits_is_refused() {
    let doubling: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    for (text, cause) in [
        (format!("a0: &a0 [x]\n{doubling}"), "aliases expand to more than the limit"),
        (format!("a: {}", "[".repeat(100_000)), "not valid YAML"),
        ("[".repeat(100_000), "nested deeper than the limit"),
        (format!("{{\"a\": \"{}\"}}", "x".repeat(70 << 20)), "larger than the limit"),
    ] {
        run(&mut taintctl("check -f -"), text.as_bytes()).ended(2, &[cause]);
    }
}

#[test]
fn snapshots_of_the_first_format_still_open() {
    let answer = run(&mut taintctl("check -o json -f crates/taintctl/tests/files/snapshot-1.json"), b"").json();
    assert_eq!(
        rows(&answer["findings"], &["rule", "message"]),
        ["eviction-pending 1 pod on a will be evicted, in 4m, for repair:NoExecute"]
    );
    assert_caveat(&answer, &["RBAC", "poddisruptionbudgets"]);
    let newer = br#"{"kind": "List", "metadata": {"annotations": {"taintctl.dev/snapshot": "2"}}, "items": []}"#;
    run(&mut taintctl("check -f -"), newer).ended(2, &["newer taintctl"]);
}

#[test]
fn what_kubectl_and_its_collectors_add_to_a_dump_is_no_fault() {
    let list = json!({"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": "null"}, "items": nodes("a")});
    let yaml = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a";
    for dump in [list.to_string(), format!("{list:#}"), yaml.to_owned()] {
        let input = format!("{dump}\nCluster info dumped to standard output\n");
        let answer = run(&mut taintctl("check -f - -o json"), input.as_bytes()).ended(0, &[]).json();
        assert!(!plain(&answer["caveats"]).contains("page"), "{answer}");
    }
    let tar = [&[b'a'; 1][..], &[0; 256], b"ustar"].concat();
    run(&mut taintctl("check -f -"), &tar).ended(2, &["`tar -xf`"]);
}
