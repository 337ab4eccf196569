//! What `fix` can tell from a HelmRelease or an Application.

use super::*;

fn helm_release(values: Value) -> String {
    let (metadata, spec) = (json!({"name": "logs", "namespace": "obs"}), json!({"values": values}));
    json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": spec})
        .to_string()
}

#[test]
fn a_list_in_the_values_is_repaired_on_paper() {
    let master = json!([{"key": "node-role.kubernetes.io/master", "operator": "Exists"}]);
    let own = json!([{"key": "own", "operator": "Exists"}]);
    let values = json!({"node": {"kind": "DaemonSet", "tolerations": own}, "server": {"tolerations": own}});
    let repository =
        Repository::with(&[("a.json", &helm_release(values)), ("kustomization.yaml", "resources: [a.json]")]);
    let wanted = format!(
        "spec.values of HelmRelease logs:\nnode:\n  tolerations:\n    - {{key: own, operator: Exists}}\n    - {{key: {SPOT}"
    );
    for input in ["-f .", "-k ."] {
        assert_left_alone(&repository, input, &["a.json:1: for daemonset-gap", &wanted]);
        assert!(!repository.fix(input).0.stderr.contains("server:"));
    }

    let source = json!({"chart": "logs", "helm": {"values": format!("tolerations: {master}")}});
    let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "logs"}, "spec": {"source": source}});
    repository.write("a.json", &application.to_string());
    repository.run("fix -f a.json").ended(1, &["spec.source.helm.values of Application logs", "control-plane"]);

    repository.write("a.json", &helm_release(json!({"tolerations": own})));
    repository.fix("-f a.json").0.ended(0, &["Nothing was changed"]);
}

#[test]
fn a_running_workload_leads_to_the_release_that_made_it() {
    let running = agent("tolerations: [{key: always, operator: Exists}, {key: own, operator: Exists}]")
        .replace("{app: agent}", "{app.kubernetes.io/instance: logs}");
    let lists = |key: &str| json!({"tolerations": [{"key": key, "operator": "Exists"}]});
    let release = helm_release(json!({"agent": lists("own"), "server": lists("other")}));
    let repository = Repository::with(&[("running.yaml", &running), ("a.json", &release)]);
    let fix = || repository.run("fix -f running.yaml -f a.json --assume-pool aks-spot");
    let wanted = format!("agent:\n  tolerations:\n    - {{key: own, operator: Exists}}\n    - {{key: {SPOT}");
    fix().ended(1, &["HelmRelease logs makes DaemonSet obs/agent", &wanted]);

    repository.write("a.json", &helm_release(json!({})));
    fix().ended(1, &["does not tell which key", SPOT]);
}

#[test]
fn under_an_overlay_the_patch_with_the_list_is_named() {
    let master = json!({"tolerations": [{"key": "node-role.kubernetes.io/master", "operator": "Exists"}]});
    let repository = Repository::with(&[
        ("release.json", &helm_release(json!({"tolerations": [{"operator": "Exists"}]}))),
        ("patch.json", &helm_release(master)),
        ("kustomization.yaml", "resources: [release.json]\npatches: [{path: patch.json}]"),
    ]);
    assert_left_alone(&repository, "-k .", &["patch.json:1: for toleration-outdated"]);
}

#[test]
fn a_release_is_rendered_if_its_chart_is_at_hand_and_is_otherwise_no_pass() {
    let template = agent("tolerations: {{ toJson .Values.tolerations }}");
    let release = |chart: Value, more: Value| {
        let release: Value = serde_json::from_str(&helm_release(json!({}))).unwrap();
        merged(release, json!({"spec": merged(json!({"chart": {"spec": chart}}), more)})).to_string()
    };
    let repository = Repository::with(&[
        ("charts/agent/Chart.yaml", "{apiVersion: v2, name: agent, version: 1.2.3}"),
        ("charts/agent/values.yaml", "tolerations: []"),
        ("charts/agent/templates/agent.yaml", &template),
    ]);
    let in_git = json!({"chart": "./charts/agent", "sourceRef": {"kind": "GitRepository"}});
    let packed = |version: &str| json!({"chart": "agent", "version": version, "sourceRef": {"kind": "HelmRepository"}});
    let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "logs"},
        "spec": {"source": {"path": "charts/agent"}}});
    for text in [release(in_git.clone(), json!({})), release(packed("1.2.3"), json!({})), application.to_string()] {
        repository.write("apps/logs.json", &text);
        let answer = repository.check("-f apps --releases");
        assert_eq!(rows(&answer["findings"], &["rule", "file", "line"]), ["daemonset-gap apps/logs.json 1"], "{text}");
    }
    repository.write(
        "apps/logs.json",
        &release(in_git.clone(), json!({"values": {"tolerations": [{"operator": "Exists"}]}})),
    );
    repository.run("check -f apps --releases --assume-pool aks-spot --fail-on warning").ended(0, &[]);

    let outside = json!({"chart": "../../../../../../etc", "sourceRef": {"kind": "GitRepository"}});
    for (text, flag, words) in [
        (release(in_git.clone(), json!({})), "", "--releases"),
        (release(packed("9.9.9"), json!({})), "--releases", "neither in the repository"),
        (release(outside, json!({})), "--releases", "neither in the repository"),
        (release(in_git, json!({"valuesFrom": [{"kind": "Secret"}]})), "--releases", "valuesFrom"),
    ] {
        repository.write("apps/logs.json", &text);
        let ran = repository.run(&format!("check -f apps {flag} --fail-on warning"));
        let said = ran.ended(1, &[]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            said.contains(words) && said.ends_with("but no workload was read: 1 release was not rendered."),
            "{said}"
        );
    }
}
