//! `--chart` and `--values`.

use super::*;

/// The lines of a pod spec that take its tolerations from this expression.
fn from_values(expression: &str) -> String {
    format!("{{{{- with {expression} }}}}\ntolerations:\n  {{{{- toYaml . | nindent 8 }}}}\n{{{{- end }}}}")
}

/// A chart in `chart`, with an agent that has `spec`.
fn chart(spec: &str, defaults: &str, own_values: &str) -> Repository {
    Repository::with(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: monitor, version: 0.1.0}"),
        ("chart/values.yaml", defaults),
        ("chart/templates/agent.yaml", &agent(spec).replace("  namespace: obs\n", "")),
        ("prod.yaml", own_values),
    ])
}

#[test]
fn a_chart_is_judged_once_for_each_set_of_values() {
    let repository = chart(&from_values(".Values.tolerations"), "tolerations: []", "tolerations: [{operator: Exists}]");
    repository.write("dev.yaml", "tolerations: [{key: a, operator: Exists}]");
    let answer =
        repository.check("--chart chart --values prod.yaml --chart chart --values prod.yaml --values dev.yaml -n obs");
    assert_eq!(places(&repository, &answer), ["chart+prod.yaml+dev.yaml chart/templates/agent.yaml: tolerations:"]);
    assert_eq!(answer["findings"][0]["namespace"], "obs");

    assert_eq!(summary(&repository.check("--values prod.yaml --chart chart")), [""; 0]);
    repository.run("check --values prod.yaml --chart chart --chart chart").ended(2, &["after its --chart"]);
    repository.run("check --values prod.yaml").ended(2, &["--chart"]);
}

#[test]
fn a_chart_sees_the_version_of_the_nodes() {
    let repository = chart("{{- if eq .Capabilities.KubeVersion.Minor \"29\" }}\nnodeName: a\n{{- end }}", "", "");
    let node = merged(tainted("a", ""), json!({"status": {"nodeInfo": {"kubeletVersion": "v1.29.3-eks"}}}));
    repository.write("nodes.json", &node.to_string());
    assert!(repository.run("snapshot --chart chart -f nodes.json").stdout.contains("nodeName"));
    assert!(!repository.run("snapshot --chart chart").stdout.contains("nodeName"));
}

#[test]
fn a_chart_that_fails_or_renders_nothing_cannot_pass() {
    let repository = chart("{{ required \"set a cluster name\" .Values.cluster }}", "", "");
    repository
        .run("check --chart chart")
        .ended(2, &["`helm template --namespace=default -- ./chart`", "set a cluster name"]);
    repository.run("check --chart chart --values absent.yaml").ended(2, &["absent.yaml"]);
    run(taintctl("check --chart chart").current_dir(&repository.0).env("PATH", ""), b"").ended(2, &["needs helm"]);
    repository.write("chart/templates/agent.yaml", "");
    repository.run("check --chart chart").ended(2, &["the output of chart", "no Kubernetes object"]);
}

const TARGET: &str = "--chart chart --values prod.yaml";
const TEMPLATE: &str = "helm template chart --values prod.yaml";
const USUAL: &str = "[{key: usual, operator: Exists}]";

#[test]
fn fix_writes_to_the_key_that_reaches_the_workload_and_keeps_the_defaults() {
    let nested = from_values(".Values.node.scheduling.tolerations");
    let defaults = format!("tolerations: []\nnode:\n  scheduling:\n    tolerations: {USUAL}\n");
    let added_to = "tolerations:\n  - {key: always, operator: Exists}\n  {{- with .Values.extraTolerations }}{{ toYaml . | nindent 8 }}{{ end }}";
    let fallback = from_values(r#"(.Values.tolerations | default (list (dict "key" "fallback" "operator" "Exists")))"#);
    for (spec, defaults, own, keys) in [
        (&*nested, &*defaults, "", "usual spot"),
        (&nested, &defaults, "# Ours.\nreplicas: 2 # two", "usual spot"),
        (&nested, &defaults, "motd: |\n  hello\n", "usual spot"),
        (&nested, &defaults, "{} # Nothing yet.\n", "usual spot"),
        (&nested, &defaults, "node: {}\n", "usual spot"),
        (&nested, &defaults, "node:\n  size: 1\nlast: 1\n", "usual spot"),
        (&nested, &defaults, r#"{"node": {"size": 1}}"#, "usual spot"),
        (
            &nested,
            &defaults,
            "node:\n  scheduling:\n    tolerations:\n      - {key: own, operator: Exists}\n",
            "own spot",
        ),
        (&nested, &defaults, "node:\n  scheduling:\n    tolerations: []\n", "spot"),
        (&from_values(".Values.tolerations"), "# tolerations: []", "a: 1\n", "spot"),
        (&from_values(r#"(index .Values.agent "tolerations")"#), "agent: {nodeSelector: {}}", "a: 1\n", "spot"),
        (added_to, "extraTolerations: []", "a: 1\n", "always spot"),
        (&fallback, "tolerations: []", "a: 1\n", "fallback spot"),
    ] {
        let repository = chart(spec, defaults, own);
        assert_fixed(&repository, TARGET, "prod.yaml", TEMPLATE, &[&format!("agent: {keys}")]);
        assert!(
            own.lines()
                .filter_map(|line| line.split_once('#'))
                .all(|(_, comment)| repository.read("prod.yaml").contains(comment))
        );
    }
}

#[test]
fn fix_finds_a_packed_subcharts_key_and_leaves_the_parents_alone() {
    let repository = chart(&from_values(".Values.tolerations"), &format!("tolerations: {USUAL}"), "a: 1\n");
    let dependency = "dependencies: [{name: monitor, version: 0.1.0, alias: exporter}]";
    repository.write("stack/Chart.yaml", &format!("{{apiVersion: v2, name: stack, version: 1.0.0, {dependency}}}"));
    repository.write("stack/values.yaml", "tolerations: []");
    repository.write("stack/templates/web.yaml", &manifest("Deployment", "web", &from_values(".Values.tolerations")));
    let mut helm = Command::new(taintctl_testbed::binary("helm"));
    run(helm.args(["package", "chart", "--destination", "stack/charts"]).current_dir(&repository.0), b"").ended(0, &[]);
    let render = "helm template stack --values prod.yaml";
    assert_fixed(&repository, "--chart stack --values prod.yaml", "prod.yaml", render, &["agent: usual spot", "web: "]);
}

#[test]
fn fix_edits_the_values_file_that_has_the_last_word() {
    let repository = chart(&from_values(".Values.tolerations"), "", &format!("tolerations: {USUAL}\n"));
    repository.write("zone.yaml", "zone: a\n");
    let [target, render] = [TARGET, TEMPLATE].map(|it| format!("{it} --values zone.yaml"));
    assert_fixed(&repository, &target, "prod.yaml", &render, &["agent: usual spot"]);
}

#[test]
fn what_a_chart_makes_at_random_is_no_side_effect() {
    let repository = chart(&from_values(".Values.tolerations"), "", "a: 1\n");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: p{{ randAlpha 20 }} }}";
    repository.write("chart/templates/secret.yaml", secret);
    repository.fix(TARGET).0.ended(0, &["Fixed"]);
    assert_eq!(take_tolerations(&mut repository.rendered(TEMPLATE)), ["agent: spot"]);
}

#[test]
fn fix_says_what_to_do_where_no_values_file_can_repair_it() {
    assert_left_alone(
        &chart("", "tolerations: []", ""),
        TARGET,
        &["chart/templates/agent.yaml:2", "no values key", SPOT],
    );

    let repository = chart(&from_values(".Values.tolerations"), &format!("tolerations: {USUAL}"), "");
    let values = format!("tolerations:\n  - {{key: usual, operator: Exists}}\n  - {{key: {SPOT}");
    assert_left_alone(&repository, "--chart chart", &["--values", &values]);
    assert_left_alone(&repository, "--chart chart --values chart/values.yaml", &["never edited"]);

    repository.write("chart/templates/web.yaml", &manifest("Deployment", "web", &from_values(".Values.tolerations")));
    assert_left_alone(&repository, TARGET, &["would also change", "Deployment web"]);
}

#[test]
fn a_shared_values_file_is_not_edited_if_another_chart_would_lose_by_it() {
    let repository = chart(&from_values(".Values.tolerations"), "", "a: 1\n");
    for file in ["Chart.yaml", "templates/agent.yaml"] {
        repository.write(&format!("other/{file}"), &repository.read(&format!("chart/{file}")));
    }
    repository.write("other/values.yaml", "tolerations: [{operator: Exists}]");
    let both = format!("{TARGET} --chart other --values prod.yaml");
    assert_left_alone(&repository, &both, &["would also change", "in other+prod.yaml"]);

    repository.write("other/values.yaml", "");
    assert_fixed(&repository, &both, "prod.yaml", "helm template other --values prod.yaml", &["agent: spot"]);
}

#[test]
fn a_chart_sees_the_built_in_kinds() {
    let repository = chart(
        "{{- if .Capabilities.APIVersions.Has \"policy/v1/PodDisruptionBudget\" }}\nnodeName: a\n{{- end }}",
        "",
        "",
    );
    assert!(repository.run("snapshot --chart chart").stdout.contains("nodeName"));
}
