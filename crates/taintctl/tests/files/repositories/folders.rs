//! What `-f` makes of a folder, with no program run.

use super::*;

const GAP: [&str; 1] = ["warning daemonset-gap agent"];

fn budget(namespace: &str, app: &str) -> String {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}});
    let metadata = json!({"name": app, "namespace": namespace});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}).to_string()
}

#[test]
fn what_is_no_manifest_is_skipped_in_one_caveat() {
    let repository = Repository::with(&[
        ("agent.yaml", &agent("")),
        ("alerts.yaml", "global:\n  hook: {{.url}}\n"),
        ("tsconfig.json", "{\n  // strict\n  \"strict\": true\n}"),
        ("notes.yaml", "just words"),
        ("values.yaml", "kind: Deployment\nreplicas: 2"),
        ("site/Chart.yaml", "{apiVersion: v2, name: site, version: 0.1.0}"),
        ("site/values.yaml", "replicas: 2"),
        ("site/templates/a.yaml", "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Release.Name }}"),
    ]);
    let answer = repository.check("-f .");
    assert_eq!(summary(&answer), GAP);
    assert_caveat(&answer, &["no manifests", "./alerts.yaml, ./notes.yaml, ./tsconfig.json and ./values.yaml"]);
    assert_caveat(&answer, &["--chart", "./site"]);

    repository.run("check -f alerts.yaml").ended(2, &["alerts.yaml:2"]);
    repository.run("check -f site").ended(2, &["no Kubernetes object", "--chart"]);
}

#[test]
fn a_broken_manifest_is_refused_until_it_is_excluded() {
    let repository = Repository::with(&[
        ("apps/agent.yaml", &agent("")),
        ("apps/old/torn.yaml", &format!("  {}", agent("tolerations: [").replace('\n', "\n  "))),
        ("test/kustomization.yaml", "resources: ["),
        ("test/data/wrong.json", r#"{"apiVersion": "v1", "kind": "Pod" "spec"}"#),
    ]);
    repository.run("check -f .").ended(2, &["torn.yaml:1", "wrong.json:1", "kustomization.yaml:1", "--exclude"]);
    for globs in ["old --exclude test/", "apps/old/*.yaml --exclude test/**", "./apps/*/t* --exclude **/test"] {
        assert_eq!(summary(&repository.check(&format!("-f . --exclude {globs}"))), GAP, "{globs}");
    }
    assert_eq!(summary(&repository.check("-f apps --exclude apps/old")), GAP);
    repository.run("check -f apps/old/torn.yaml --exclude torn.yaml").ended(2, &["torn.yaml:1"]);
    repository.run("check -f . --exclude [").ended(2, &["no glob"]);
}

#[test]
fn a_variable_skips_its_object_only_where_a_rule_would_read_it() {
    let worker = |spec: &str| manifest("DaemonSet", "worker", spec);
    for skipped in [
        worker("    resources: {requests: {cpu: $(CPU)}}"),
        worker("terminationGracePeriodSeconds: ${GRACE}"),
        worker("tolerations:\n- key: ${POOL:=spot}\n  operator: Exists"),
    ] {
        let unread = agent("    args: [$(POD_NAME)]").replace("app:1", "app:${TAG}");
        let repository = Repository::with(&[("agent.yaml", &unread), ("worker.yaml", &skipped)]);
        let answer = repository.check("-f .");
        assert_eq!(summary(&answer), GAP, "{skipped}");
        assert_caveat(&answer, &["${VAR}", "DaemonSet worker in ./worker.yaml:1"]);
        assert_ne!(repository.run("check -f worker.yaml").code, 0);
    }
}

#[test]
fn unread_workloads_are_named_by_kind_and_may_be_a_budgets() {
    let holders = "
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: a, namespace: flux}, spec: {targetNamespace: id}}
---
{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: b}, spec: {destination: {namespace: shop}}}
---
{apiVersion: db.example.com/v1, kind: Database, metadata: {name: c, namespace: data}, spec: {instances: 3}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: d, namespace: obs}}";
    let budgets = ["id", "shop", "data", "obs"].map(|namespace| budget(namespace, namespace)).join("\n");
    let repository =
        Repository::with(&[("a.yaml", holders), ("b.json", &budgets), ("c.yaml", &manifest("Deployment", "web", ""))]);
    let answer = repository.check("-f .");
    assert_eq!(summary(&answer), ["warning budget-selects-nothing obs"]);
    assert_caveat(&answer, &["not read: Application, Database and HelmRelease"]);
}

/// A base with `files`, and an overlay whose kustomization goes on with `more`.
fn overlaid(files: &[&str], more: &str, patch: &str) -> Repository {
    Repository::with(&[
        ("base/kustomization.yaml", "resources: [all.yaml]\nnamePrefix: my-"),
        ("base/all.yaml", &files.join("\n---\n")),
        ("prod/kustomization.yaml", &format!("resources: [../base]\n{more}")),
        ("prod/patch.yaml", patch),
    ])
}

#[test]
fn a_listed_patch_is_never_an_object_and_is_never_written_to() {
    let patch = agent("").replace("app:1", "app:2");
    for listing in
        ["patches: [{path: patch.yaml}]", "patchesStrategicMerge: [patch.yaml]", "transformers: [transformer.yaml]"]
    {
        let repository = overlaid(&[&agent("tolerations: [{operator: Exists}]")], listing, &patch);
        repository.write("prod/transformer.yaml", "{apiVersion: builtin, kind: PatchTransformer, path: patch.yaml}");
        for input in [".", "prod", "prod/patch.yaml", "base -f prod/patch.yaml", ". --exclude kustomization.yaml"] {
            let answer = repository.check(&format!("-f {input}"));
            assert_eq!(summary(&answer), [""; 0], "{listing} {input}");
            assert_caveat(&answer, &["Kustomize patches", "prod/patch.yaml"]);
            repository.run(&format!("fix --write --assume-pool aks-spot -f {input}")).ended(0, &["Nothing"]);
        }
    }
}

#[test]
fn a_finding_is_a_note_if_a_patch_sets_what_it_rests_on() {
    let sets_list = agent("tolerations: [{key: a, operator: Exists}]");
    let by_pointer = "- {op: add, path: /spec/template/spec/nodeSelector, value: {pool: general}}";
    for (listing, patch) in [
        ("patches: [{path: patch.yaml}]", sets_list.as_str()),
        ("patches: [{path: patch.yaml}]", &sets_list.replace("name: agent", "name: my-agent")),
        ("patches: [{path: patch.yaml, target: {kind: DaemonSet, name: 'a.*'}}]", by_pointer),
        (&format!("patches:\n- target: {{name: agent}}\n  patch: |\n    {by_pointer}"), ""),
    ] {
        let repository = overlaid(&[&agent(""), &manifest("DaemonSet", "other", "")], listing, patch);
        let answer = repository.check("-f .");
        assert_eq!(summary(&answer), ["warning daemonset-gap other", "note daemonset-gap agent"], "{listing}");
        assert_says(&answer["findings"][1]["message"], "the patch at prod/");

        repository.run("fix -f . --write --assume-pool aks-spot").ended(1, &["obs/agent", "patch at prod/", "-k"]);
        assert_eq!(repository.read("base/all.yaml").matches(SPOT).count(), 1);
    }
}

#[test]
fn a_budgets_finding_rests_on_its_workload_too() {
    let files = [&*manifest("Deployment", "web", ""), &budget("obs", "web")];
    let severities =
        |more: &str, patch: &str| rows(&overlaid(&files, more, patch).check("-f .")["findings"], &["severity"]);
    let scaled = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3}}";
    assert_eq!(severities("patches: [{path: patch.yaml}]", scaled), ["note"]);
    assert_eq!(severities("replicas: [{name: web, count: 3}]", ""), ["note"]);
    assert_eq!(severities("patches: [{path: patch.yaml}]", &scaled.replace("web", "other")), ["warning"]);
    assert_eq!(severities("namespace: prod\ncommonLabels: {env: prod}", ""), ["warning"]);
}

#[test]
fn a_base_outside_the_input_is_named() {
    let repository = overlaid(&[&agent("")], "components: ['https://example.com/repo//part']", "");
    assert_caveat(&repository.check("-f prod"), &["not in the input", "base and https://example.com/repo//part"]);
    assert_caveat(&repository.check("-f prod -f base"), &["reads them: https://"]);
}

#[test]
fn a_broken_or_missing_patch_is_named() {
    let repository = overlaid(&[&agent("")], "patches: [{path: patch.yaml}, {path: absent.yaml}]", "spec: {a");
    let answer = repository.check("-f .");
    assert_caveat(&answer, &["patches are broken", "prod/patch.yaml:1: not valid YAML"]);
    assert_caveat(&answer, &["not in the input", "absent.yaml"]);
    repository.run("check -f prod/patch.yaml").ended(2, &["prod/patch.yaml:1"]);
}

#[test]
fn a_broken_file_is_passed_over_only_if_it_is_a_template_or_has_no_kind_that_is_read() {
    let with = |text: &str| Repository::with(&[("agent.yaml", &agent("")), ("roles/x/templates/other.yaml", text)]);
    let redacted = |kind: &str| {
        format!(
            "- apiVersion: example.com/v1\n  kind: {kind}\n  metadata:\n    ownerReferences:\n    - kind: Pod\n  status: ***HIDDEN***\n"
        )
    };
    let workload = manifest("Deployment", "web", "");
    for (text, words) in [
        (redacted("Engine"), "no kind that is read"),
        (workload.replace("name: web", "name: {{ app_name }}"), "templates"),
        (format!("{{% if enabled %}}\n{workload}\n{{% endif %}}"), "templates"),
    ] {
        let answer = with(&text).check("-f .");
        assert_eq!(summary(&answer), GAP, "{text}");
        assert_caveat(&answer, &[words, "other.yaml"]);
    }
    let broken =
        |line: &str| format!("apiVersion: example.com/v1\nkind: Rule\nmetadata: {{name: x}}\n{line}\n---\n{workload}");
    for line in ["a: [", "a: \"{{ pod }} is \"down\"\"", "a: [\"{{.Name}}\" \"b\"]", "a: |\n  {% if x %}\n  y\n b: ]"] {
        with(&broken(line)).run("check -f .").ended(2, &["other.yaml"]);
    }
    with(&redacted("Deployment")).run("check -f .").ended(2, &["other.yaml:6"]);
    with(&format!("{}---\n{workload}", redacted("Engine").replace("\n  ", "\n").replacen("- ", "", 1)))
        .run("check -f .")
        .ended(2, &["other.yaml"]);
}

#[test]
fn a_clusters_files_are_not_judged_against_another_clusters_pools() {
    let taints = json!({"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}});
    let pool =
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpu"}, "spec": taints})
            .to_string();
    let gaps = |file: &str| {
        let repository = Repository::with(&[("clusters/prod/agent.yaml", &agent("")), (file, &pool)]);
        summary(&repository.run("check -f . -o json").json())
    };
    assert_eq!(gaps("clusters/prod/pools/gpu.json"), GAP);
    assert_eq!(gaps("clusters/test/pools/gpu.json"), [""; 0]);
}
