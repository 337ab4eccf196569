//! `fix` changes what it should, and not one byte more.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use taintctl_testbed::objects::{daemon_set, deployment, pool, within};
use taintctl_testbed::shapes;

use super::*;

const ALPHA: &str = "scheduler.alpha.kubernetes.io/tolerations";
const HEAD: &str =
    "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: agent}\nspec:\n  selector: {}\n  template:\n";

/// Repairs `text` beside a node with the taint `spot=yes:NoSchedule`, and shows that a second run has nothing to do.
fn repair(text: &[u8], flags: &str) -> (Vec<u8>, Ran) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.yaml");
    fs::write(&file, text).unwrap();
    let fix = |more: &str| {
        let nodes = json!([tainted("plain-1", ""), tainted("spot-1", "spot=yes:NoSchedule")]).to_string();
        run(taintctl(&format!("fix -f - -f app.yaml {flags} {more}")).current_dir(&folder), nodes.as_bytes())
    };
    let (ran, repaired) = (fix("--write"), fs::read(&file).unwrap());
    assert_eq!(fix("--write").stdout, "");
    (repaired, ran)
}

/// In `marked`, `«old»` goes and `‹new›` comes.
#[track_caller]
fn assert_repairs(marked: &str) {
    let without = |open, close| {
        let parts = marked.split(open).map(|part| part.split_once(close).map_or(part, |(_, rest)| rest));
        parts.collect::<String>().replace(['«', '»', '‹', '›'], "")
    };
    for newline in ["\n", "\r\n"] {
        let [before, after] = [without('‹', '›'), without('«', '»')].map(|text| text.replace('\n', newline));
        let (repaired, ran) = repair(before.as_bytes(), "");
        assert_eq!(String::from_utf8_lossy(&repaired), after, "{}", ran.ended(0, &[]).stderr);
    }
}

#[test]
fn a_toleration_is_written_in_the_style_around_it() {
    let block = "\n      - key: spot\n        operator: Equal\n        value: \"yes\"\n        effect: NoSchedule";
    let flow = "{key: spot, operator: Equal, value: \"yes\", effect: NoSchedule}";
    let containers = "      containers:\n      - image: 'a:1'  # pinned";
    for spec in [
        format!("\n{containers}‹\n      tolerations:{block}›\n\n# the end\n"),
        format!("\n{containers}‹\n      tolerations:{block}›"),
        format!("\n      tolerations: # none yet‹{block}›\n{containers}\n"),
        format!("\n      tolerations:« []»‹{block}›\n{containers}\n"),
        format!("\n      tolerations:« null» # é‹{block}›\n{containers}\n"),
        format!(
            "\n      tolerations:\n      -   key: a # first\n\n          operator: Exists‹{block}›\n      # more?\n{containers}\n"
        ),
        format!("\n      tolerations:\n        - {{key: a}}‹\n        - {flow}›\n{containers}\n"),
        format!("\n      tolerations: [{{key: a}}‹, {flow}›,]\n{containers}\n"),
        format!("\n      tolerations:«\n        []»‹{block}›\n{containers}\n"),
        format!("\n      tolerations:\n      - key: a\n        # value: b‹{block}›\n{containers}\n"),
        format!("\n{containers}\n        # resources: {{}}‹\n      tolerations:{block}›\n"),
        format!(
            "\n      tolerations: [\n        {{key: a}}‹,› # about a‹\n        {flow}›\n        ]\n{containers}\n---\nlimit: .inf\n"
        ),
        format!("\n      tolerations: [\n        {{key: a}}, # about a‹\n        {flow},›\n        ]\n{containers}\n"),
        format!("‹\n      tolerations:{block}›\n      # about it\n      containers:\n      - image: >\n          a"),
        format!(" {{containers: [{{image: a}}]‹, tolerations: [{flow}]›}}\n"),
        format!(
            "\n      ‹tolerations:{block}\n      ›containers:\n      - image: a\n        args:\n        - |+\n          run\n\n"
        ),
    ] {
        assert_repairs(&format!("\u{feff}# top\n---\n{HEAD}    spec:{spec}"));
    }
    assert_repairs(
        "{\n\t\"apiVersion\": \"apps/v1\", \"kind\": \"DaemonSet\", \"metadata\": {\"name\": \"a\"},\n\t\"spec\": {\"selector\": {}, \
         \"template\": {\"spec\": {\n\t\t\"containers\": [{\"image\": \"a\"}]‹,\n\t\t\"tolerations\": [\n\t\t\t{\n\t\t\t\t\"key\": \
         \"spot\",\n\t\t\t\t\"operator\": \"Equal\",\n\t\t\t\t\"value\": \"yes\",\n\t\t\t\t\"effect\": \"NoSchedule\"\n\t\t\t}\n\t\t]›\n\t}}}\n}\n",
    );
}

#[test]
fn old_keys_old_annotations_and_shadowed_tolerations_are_repaired() {
    assert_repairs(&format!(
        "{HEAD}    metadata:\n      labels: {{a: b}}«\n      annotations:»\n        # since 2016«\n        {ALPHA}: |\n          \
         [{{\"key\": \"spot\", \"operator\": \"Exists\"}}]»\n    spec:\n      containers: [{{image: a}}]\n      tolerations:\n      \
         - {{key: node-role.kubernetes.io/master}}\n‹      - {{key: node-role.kubernetes.io/control-plane, operator: Exists, effect: \
         NoSchedule}}\n      # long\n      - {{key: b, value: c, effect: NoExecute}}\n›      - {{key: b, operator: Exists, effect: \
         NoExecute, tolerationSeconds: 5}}\n«      # long\n      - {{key: b, value: c, effect: NoExecute}}\n»‹      - {{key: spot, \
         operator: Exists}}\n›"
    ));
}

#[test]
fn what_could_evict_or_open_a_pool_is_only_advised() {
    let alpha = |tolerations: Value| json!({"spec": {"template": {"metadata": {"annotations": {ALPHA: tolerations.to_string()}}}}});
    let alpha_taints = json!({"scheduler.alpha.kubernetes.io/taints": r#"[{"key": "a", "effect": "NoExecute"}]"#});
    let spot = pool("spot", json!({"taint": {"key": "spot", "value": "yes"}}));
    let patch = merged(daemon_set("patch", json!({})), json!({"spec": {"selector": null}}));
    let cases = [
        (
            json!([deployment("a", 1, tolerating(json!([timed("k", 60), timed("k", 5)])))]),
            "",
            "evicted sooner under k:NoExecute",
        ),
        (
            json!([merged(deployment("a", 1, json!({})), alpha(json!([timed("node.kubernetes.io/not-ready", 5)])))]),
            "",
            "evicted sooner",
        ),
        (json!([merged(deployment("a", 1, json!({})), alpha(json!([{"operator": "Maybe"}])))]), "", "would refuse"),
        (
            json!([merged(tainted("old-1", ""), json!({"metadata": {"annotations": alpha_taints}}))]),
            "",
            "could evict pods",
        ),
        (json!([spot, daemon_set("a", json!({}))]), "", "would open dedicated pool spot"),
        (json!([spot, daemon_set("a", json!({}))]), "--every-node ds/a", "--every-node: it would open"),
        (
            json!([
                pool("spot", json!({})),
                daemon_set("a", tolerating(json!([{"key": "dedicated", "value": "spot"}])))
            ]),
            "",
            "would open",
        ),
        (
            json!([
                tainted("flaky-1", "spot=yes:NoSchedule k:NoExecute"),
                daemon_set("a", tolerating(json!([timed("k", 30)])))
            ]),
            "",
            "evict them again",
        ),
        (json!([patch]), "", "looks like a patch"),
    ];
    for (objects, flags, why) in cases {
        let (repaired, ran) = repair(objects.to_string().as_bytes(), flags);
        ran.ended((!flags.is_empty()).into(), &[why, "Nothing was changed"]);
        assert_eq!(repaired, objects.to_string().as_bytes());
    }
    let member = json!([spot, within("spot", daemon_set("a", json!({})))]).to_string();
    repair(member.as_bytes(), "").1.ended(0, &["Fixed 1 object in 1 file"]);
}

#[test]
fn every_node_gives_the_wildcard_to_one_daemon_set() {
    let objects = json!([daemon_set("a", json!({})), within("logs", daemon_set("b", json!({})))]).to_string();
    let repaired: Value = serde_json::from_slice(&repair(objects.as_bytes(), "--every-node daemonset/b").0).unwrap();
    let of = |index: usize| rows(&repaired[index]["spec"]["template"]["spec"]["tolerations"], &["key", "operator"]);
    assert_eq!([of(0), of(1)], [["spot Equal"], ["null Exists"]]);
    repair(objects.as_bytes(), "--every-node daemonset/c").1.ended(2, &["no DaemonSet c"]);
    repair(objects.as_bytes(), "--every-node deploy/a").1.ended(2, &["takes daemonset/NAME"]);
}

#[test]
fn each_copy_of_a_name_is_repaired_once() {
    let twice = format!("{0}\n{0}\n", daemon_set("a", json!({})));
    let (repaired, ran) = repair(twice.as_bytes(), "-f ./app.yaml");
    ran.ended(0, &["Fixed 2 objects in 1 file"]);
    assert_eq!(String::from_utf8(repaired).unwrap().matches("\"spot\"").count(), 2);
}

#[test]
fn shared_yaml_is_left_to_a_person_and_the_rest_is_repaired() {
    let item = |name, kind, spec| {
        format!(
            "- {{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{selector: {{}}, template: {{spec: {spec}}}}}}}\n"
        )
    };
    let shared = item("a", "DaemonSet", "&same {containers: [{image: a}]}")
        + &item("b", "Deployment", "*same")
        + &item("c", "DaemonSet", "*same");
    let (repaired, ran) =
        repair((shared.clone() + &item("d", "DaemonSet", "{containers: [{image: a}]}")).as_bytes(), "");
    ran.ended(
        1,
        &["app.yaml:1: cannot fix DaemonSet default/a", "default/c: that part of it is a YAML alias", "Fixed 1 object"],
    );
    assert!(repaired.starts_with(shared.as_bytes()));
}

#[test]
fn encodings_links_and_permissions_survive_and_the_diff_applies() {
    let text = format!("{HEAD}    spec: {{containers: [{{image: a}}]}}\n");
    let repaired = String::from_utf8(repair(text.as_bytes(), "").0).unwrap();
    let wide = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let latin = |text: &str| [b"# caf\xe9\n", text.as_bytes()].concat();
    assert_eq!((repair(&wide(&text), "").0, repair(&latin(&text), "").0), (wide(&repaired), latin(&repaired)));

    let folder = tempfile::tempdir().unwrap();
    let [real, link, locked] = ["real file", "link.yaml", "locked.yaml"].map(|name| folder.path().join(name));
    let create = |path, text: &str, mode| {
        fs::write(path, text).and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(mode)))
    };
    create(&real, &text, 0o640)
        .and(create(&locked, &text.replace("agent", "other"), 0o444))
        .and(symlink(&real, &link))
        .unwrap();
    let fix = |flags: &str| run(taintctl(&format!("fix --assume-pool gpu {flags}")).current_dir(&folder), b"");
    fix("-f . --write").ended(2, &["locked.yaml", "read-only"]);
    let diff = run(taintctl("fix --assume-pool gpu -f").arg("real file").current_dir(&folder), b"").stdout;
    assert_eq!((fs::read_to_string(&real).unwrap(), fs::read_dir(&folder).unwrap().count()), (text.clone(), 3));

    fix("-f link.yaml --write").ended(0, &[]);
    let written = fs::read_to_string(&real).unwrap();
    assert!(link.is_symlink() && written != text && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
    fs::write(&real, &text).unwrap();
    run(std::process::Command::new("git").args(["apply", "-p0"]).current_dir(&folder), diff.as_bytes()).ended(0, &[]);
    assert_eq!(fs::read_to_string(&real).unwrap(), written);
}

#[test]
fn any_depth_of_indentation_is_followed() {
    let indent = " ".repeat(70_000);
    let fields = ["- key: spot", "  operator: Equal", "  value: \"yes\"", "  effect: NoSchedule"];
    let added = fields.map(|field| format!("\n{indent}{field}")).concat();
    assert_repairs(&format!("{HEAD}    spec:\n{indent}containers: [{{image: a}}]‹\n{indent}tolerations:{added}›\n"));
}

#[test]
fn extended_attributes_survive() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let file = folder.path().join("app.json");
    fs::write(&file, daemon_set("agent", json!({})).to_string()).unwrap();
    xattr::set(&file, "user.origin", b"\0vendor").unwrap();
    run(taintctl("fix --assume-pool gpu --write -f").arg(&file), b"").ended(0, &["Fixed 1 object"]);
    assert_eq!(xattr::get(&file, "user.origin").unwrap().as_deref(), Some(&b"\0vendor"[..]));
}

/// A folder takes the place of the second file while the later ones are drafted. If it comes too late, all is tried again.
#[test]
fn a_failed_rename_says_which_files_were_changed() {
    const FILES: usize = 100;
    let (folder, ran) = taintctl_testbed::wait_for("a rename to fail", || {
        let folder = tempfile::tempdir().unwrap();
        let path = |number: usize| folder.path().join(format!("{number:02}.json"));
        for number in 0..FILES {
            fs::write(path(number), daemon_set(&format!("agent-{number}"), json!({})).to_string()).unwrap();
        }
        let ran = std::thread::scope(|scope| {
            let fix = scope.spawn(|| run(taintctl("fix --assume-pool gpu --write -f .").current_dir(&folder), b""));
            while !fix.is_finished() && fs::read_dir(&folder).unwrap().count() < FILES + 3 {
                std::thread::yield_now();
            }
            fs::remove_file(path(1)).and_then(|()| fs::create_dir(path(1))).ok();
            fix.join().unwrap()
        });
        (ran.code != 0).then_some((folder, ran))
    });
    ran.ended(2, &["cannot write", "; changed ./00.json; did not change ./01.json, ./02.json,", "and ./99.json"]);
    let is_repaired = |name| fs::read_to_string(folder.path().join(name)).unwrap().contains("tolerations");
    assert_eq!(["00.json", "02.json", "99.json"].map(is_repaired), [true, false, false]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), FILES);
}

/// YAML whose every collection is block or flow, and commented or not, as `dice` fall.
fn yaml(value: &Value, indent: usize, dice: &mut impl Iterator<Item = u8>) -> String {
    let roll = dice.next().unwrap_or_default();
    let comment = if roll.is_multiple_of(3) { " # note" } else { "" };
    let (pad, step) = (" ".repeat(indent), 2 + usize::from(roll % 2) * 2);
    let lines: String = match value {
        Value::Object(members) if roll > 50 => {
            members.iter().map(|(key, it)| format!("\n{pad}{key}:{}", yaml(it, indent + step, dice))).collect()
        }
        Value::Array(items) if roll > 50 => {
            items.iter().map(|it| format!("\n{pad}-{}", yaml(it, indent + step, dice))).collect()
        }
        _ => String::new(),
    };
    if lines.is_empty() { format!(" {value}{comment}") } else { format!("{comment}{lines}") }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 150, failure_persistence: None, ..Config::default() })]

    /// Another parser reads the result.
    #[test]
    fn the_repaired_file_holds_the_old_objects_and_just_the_change(
        own in prop::collection::vec("[a-c]", 0..3),
        (has_master, has_alpha, is_json, is_listed) in any::<(bool, bool, bool, bool)>(),
        dice in prop::collection::vec(any::<u8>(), 1..40),
    ) {
        let exists = |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"});
        let mut old: Vec<_> = own.iter().map(|key| exists(key)).collect();
        let mut new = old.clone();
        if has_master {
            old.insert(0, exists("node-role.kubernetes.io/master"));
            new.splice(0..0, [old[0].clone(), exists("node-role.kubernetes.io/control-plane")]);
        }
        new.extend(has_alpha.then(|| exists("z")));
        new.push(json!({"key": "spot", "operator": "Equal", "value": "yes", "effect": "NoSchedule"}));
        let objects = |tolerations: Vec<Value>, has_alpha: bool| {
            let alpha = if has_alpha { json!({ALPHA: json!([exists("z")]).to_string()}) } else { json!({}) };
            let spec = if tolerations.is_empty() { json!({}) } else { tolerating(tolerations.into()) };
            let metadata = json!({"annotations": merged(json!({"note": "kept"}), alpha)});
            let agent = merged(daemon_set("agent", spec), json!({"spec": {"template": {"metadata": metadata}}}));
            let items = [deployment("agent", 1, json!({})), agent.clone(), deployment("web", 1, json!({}))];
            if is_listed { json!({"apiVersion": "v1", "kind": "List", "items": items}) } else { agent }
        };
        let before = objects(old, has_alpha);
        let text = if is_json { format!("{before:#}") } else { yaml(&before, 0, &mut dice.into_iter().cycle()) };
        let (repaired, ran) = repair(text.as_bytes(), "");
        let repaired = String::from_utf8(repaired).unwrap();
        prop_assert_eq!(serde_saphyr::from_str::<Value>(&repaired).unwrap(), objects(new, false), "{}{}", ran.stderr, repaired);
        prop_assert_eq!(repaired.matches("# note").count(), text.matches("# note").count());
    }
}

#[test]
fn of_many_gaps_each_is_closed_once_and_none_that_would_open_a_pool() {
    let nodes = [
        tainted("a-1", "any:NoSchedule"),
        tainted("a-2", "any=covered:NoSchedule"),
        tainted("b-1", "b=1:NoSchedule b=1:NoExecute"),
        tainted("gpu-1", "dedicated=gpu:NoSchedule"),
        tainted("z-1", "z=1:NoSchedule"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("agent.json");
    fs::write(&file, daemon_set("agent", json!({})).to_string()).unwrap();
    let cluster = json!([nodes, [pool("gpu", json!({}))]]).to_string();
    let ran = run(taintctl("fix -f - -f agent.json --write").current_dir(&folder), cluster.as_bytes());
    assert!(ran.stderr.contains("it would open dedicated pool gpu"), "{}", ran.stderr);

    let repaired: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let expected = json!([
        {"key": "any", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "b", "operator": "Equal", "value": "1", "effect": "NoSchedule"},
        {"key": "b", "operator": "Equal", "value": "1", "effect": "NoExecute"},
        {"key": "z", "operator": "Equal", "value": "1", "effect": "NoSchedule"},
    ]);
    assert_eq!(repaired["spec"]["template"]["spec"]["tolerations"], expected);
}

#[test]
fn every_node_sends_no_agent_to_fargate() {
    let fargate = merged(
        tainted("fargate-1", "eks.amazonaws.com/compute-type=fargate:NoSchedule"),
        json!({"metadata": {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}}),
    );
    let control = tainted("control-1", "node-role.kubernetes.io/control-plane:NoSchedule");
    let keys = |spec: Value, code, words: &[&str]| {
        let objects = json!([daemon_set("a", spec), fargate, control]).to_string();
        let (repaired, ran) = repair(objects.as_bytes(), "--every-node ds/a");
        ran.ended(code, words);
        rows(
            &serde_json::from_slice::<Value>(&repaired).unwrap()[0]["spec"]["template"]["spec"]["tolerations"],
            &["key"],
        )
    };
    assert_eq!(keys(json!({}), 1, &["no wildcard", "fargate-1"]), ["node-role.kubernetes.io/control-plane", "spot"]);

    let elsewhere = json!({"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]});
    let affinity = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}});
    assert_eq!(keys(affinity, 0, &[]), ["null"]);
}

#[test]
fn it_says_so_when_one_run_is_not_enough() {
    let fix = |tenants: usize| {
        let nodes = (0..tenants).map(|it| tainted(&format!("node-{it}"), &format!("tenant=t{it}:NoSchedule")));
        let objects: Value = [daemon_set("agent", json!({}))].into_iter().chain(nodes).collect();
        run(&mut taintctl("fix -f -"), objects.to_string().as_bytes())
    };
    fix(1000).ended(0, &[]);
    fix(1001).ended(1, &["DaemonSet default/agent needs more changes", "run fix again"]);
}

#[test]
fn an_anchor_in_a_list_costs_only_its_own_item() {
    let mut list = Vec::new();
    shapes::write_list(9, &mut list).unwrap();
    let (repaired, ran) = repair(&list, "");
    let repaired = String::from_utf8(repaired).unwrap();
    let is_repaired = Vec::from_iter(repaired.split("\n- ").skip(1).map(|item| item.contains("control-plane")));
    assert_eq!(is_repaired, Vec::from_iter((0..9).map(|number| number > 0)), "{repaired}");
    assert!(ran.stderr.contains("app-0") && ran.stderr.contains("anchor"), "{}", ran.stderr);
}

#[test]
fn the_gaps_after_a_refused_one_are_closed() {
    let mut cluster = Vec::new();
    shapes::write_gaps(20, &mut cluster).unwrap();
    let (repaired, ran) = repair(&cluster, "");
    let agent: Value = serde_json::from_str(String::from_utf8(repaired).unwrap().lines().last().unwrap()).unwrap();
    let keys = rows(&agent["spec"]["template"]["spec"]["tolerations"], &["key"]);
    let gaps = (1..10).map(|number| format!("example.com/pool-{number:04}"));
    assert_eq!(keys, Vec::from_iter(["evicts".to_owned()].into_iter().chain(gaps).chain(["spot".to_owned()])));
    assert!(ran.stderr.contains("nodes that evict them again"), "{}", ran.stderr);
}
