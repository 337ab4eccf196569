//! The chart's pods, under the rules of managed clusters and with a user's values.

use std::process::Command;

use super::*;

const SERVERS: [&str; 2] = ["controller", "webhook"];

/// As GKE does: the critical classes are only for namespaces that have a quota for them.
fn plane_that_limits_priority() -> ControlPlane {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical", "system-node-critical"]});
    let version = "apiserver.config.k8s.io/v1";
    let limited = json!([{"resource": "pods", "matchScopes": [scope]}]);
    let quota = json!({"apiVersion": version, "kind": "ResourceQuotaConfiguration", "limitedResources": limited});
    let plugins = json!([{"name": "ResourceQuota", "configuration": quota}]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins}).to_string(),
    )
    .unwrap();
    ControlPlane::start(&[&format!("--admission-control-config-file={}", file.path().display())])
}

fn upgrade(plane: &ControlPlane, values: &Value) -> Ran {
    let values = merged(json!({"webhook": {"enabled": true}}), values.clone());
    let mut helm = Command::new(binary("helm"));
    helm.args(["upgrade", "--install", "taintctl", chart::PATH, "-n=taintctl", "--create-namespace", "--values=-"]);
    run(helm.env("HOME", plane.folder()).env("KUBECONFIG", plane.kubeconfig("admin")), values.to_string().as_bytes())
}

fn for_both(values: &Value) -> Value {
    json!({"controller": values, "webhook": values})
}

fn template_of(plane: &ControlPlane, server: &str) -> Value {
    plane.api.get(&format!("/apis/apps/v1/namespaces/taintctl/deployments/taintctl-{server}"))["spec"]["template"]
        .take()
}

/// Waits until both rollouts have ended, and returns where the pods of each server are.
#[track_caller]
fn settled(plane: &ControlPlane) -> [String; 2] {
    SERVERS.map(|server| {
        wait_for(server, || {
            let deployment = plane.api.get(&format!("/apis/apps/v1/namespaces/taintctl/deployments/taintctl-{server}"));
            let status = &deployment["status"];
            let is_done = status["observedGeneration"] == deployment["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == 2);
            let pods = plane.api.list(&format!("/api/v1/pods?labelSelector=app.kubernetes.io/component%3D{server}"));
            let mut nodes =
                Vec::from_iter(pods.iter().filter(|it| is_ready(it)).map(|it| plain(&it["spec"]["nodeName"])));
            nodes.sort();
            (is_done && nodes.len() == 2).then(|| nodes.join(" "))
        })
    })
}

#[test]
fn it_installs_where_priority_is_limited_and_takes_the_usual_values() {
    let plane = plane_that_limits_priority();
    plane.start_controllers(&format!("{WORKLOAD_CONTROLLERS},resourcequota-controller"), &UNTHROTTLED);
    plane.start_scheduler();
    for (name, role) in [("a", "infra"), ("b", "infra"), ("c", "work")] {
        plane.api.plant(&node(name, json!({"role": role})));
    }
    let _kubelets = Kubelets::start(&plane.api, Pace::default());
    let critical = pod("critical", json!({"priorityClassName": "system-cluster-critical"}));
    assert!(plane.api.try_create(&critical).unwrap_err().message.contains("insufficient quota"));

    let notes = upgrade(&plane, &json!({})).ended(0, &[]).stdout.clone();
    assert!(notes.contains("evicts nothing") && notes.contains("mutatingwebhookconfiguration taintctl"), "{notes}");
    settled(&plane);
    let defaults = SERVERS.map(|server| template_of(&plane, server));
    for template in &defaults {
        // OpenShift assigns the user and the group. Elsewhere the kubelet needs a number from the image.
        assert_eq!(template["spec"]["priorityClassName"], "system-cluster-critical");
        assert_eq!(template["spec"]["securityContext"]["runAsNonRoot"], true);
        assert!(
            ["runAsUser", "runAsGroup", "fsGroup"].iter().all(|id| !template.to_string().contains(id)),
            "{template}"
        );
    }
    assert!(include_str!("../../../../Containerfile").contains("\nUSER 65532:65532\n"));

    // `helm upgrade --reuse-values` from an older chart has none of the newer values.
    let pod_values =
        ["hostNetwork", "affinity", "podAnnotations", "topologySpreadConstraints", "extraArgs", "metricsPort"];
    let absent = Value::from_iter(pod_values.map(|key| (key, Value::Null)));
    let more = json!({"webhook": {"port": null, "failurePolicy": null, "namespaceSelector": null}});
    upgrade(&plane, &merged(for_both(&absent), more)).ended(0, &[]);
    assert_eq!(SERVERS.map(|server| template_of(&plane, server)), defaults);
    let admission = plane.api.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/taintctl");
    assert_eq!(admission["webhooks"][0]["failurePolicy"], "Fail");

    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let infra = json!({"matchExpressions": [{"key": "role", "operator": "In", "values": ["infra"]}]});
    let affinity = json!({"affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": [infra]}}}});
    let own = json!({
        "hostNetwork": true,
        "podAnnotations": {"example.com/scrape": "true"},
        "topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}],
        "extraArgs": ["--request-timeout=30s"],
    });
    let own = for_both(&merged(own, merged(affinity, apart("database", "rack"))));
    upgrade(&plane, &own).ended(0, &[]);
    // Both servers share the ports of two nodes, and can still be rolled out again.
    assert_eq!(settled(&plane), ["a b", "a b"]);
    upgrade(&plane, &merged(own.clone(), json!({"image": {"tag": "next"}}))).ended(0, &[]);
    assert_eq!(settled(&plane), ["a b", "a b"]);
    for (server, apart_by) in [("controller", "kubernetes.io/hostname,rack"), ("webhook", "rack")] {
        let template = template_of(&plane, server);
        let (spec, labels) = (&template["spec"], &template["metadata"]["labels"]);
        assert_eq!(template["metadata"]["annotations"]["example.com/scrape"], "true");
        assert_eq!(rows(&spec["affinity"]["podAntiAffinity"][required], &["topologyKey"]).join(","), apart_by);
        assert_eq!(rows(&spec["topologySpreadConstraints"], &["topologyKey"]), ["rack"]);
        assert_eq!(&spec["topologySpreadConstraints"][0]["labelSelector"]["matchLabels"], labels);
        assert_eq!(spec["hostNetwork"], true);
        let (arguments, ports) = (plain(&spec["containers"][0]["args"]), &spec["containers"][0]["ports"]);
        assert!(arguments.ends_with(",--request-timeout=30s"), "{arguments}");
        let is_served = |port: &String| port != "10250" && arguments.contains(&format!("=:{port},"));
        assert!(rows(ports, &["containerPort"]).iter().all(is_served), "{arguments} {ports}");
    }
    upgrade(&plane, &merged(own, json!({"webhook": {"port": 10250}}))).ended(1, &["the kubelet's"]);
}
