//! What `why` makes of statuses, Events and other evidence.

use taintctl_testbed::objects::{budget, daemon_set, deployment, running_pinned};

use super::*;

const JUST_NOW: &str = "2026-03-02T11:59:50Z";
const AN_HOUR_AGO: &str = "2026-03-02T11:00:00Z";

fn causes(cluster: &[Value]) -> Vec<String> {
    let answer = ask("why", cluster).json();
    let cause = |it: &Value| {
        format!("{} {}", plain(&it["name"]), plain(&it["chain"].as_array().unwrap().last().unwrap()["message"]))
    };
    answer["stuck"].as_array().unwrap().iter().map(cause).collect()
}

#[track_caller]
fn assert_cause(cluster: &[Value], name: &str, words: &str) {
    let found = causes(cluster);
    assert!(
        found.iter().any(|it| it.starts_with(&format!("{name} ")) && it.contains(words)),
        "no {words:?} in {found:?}"
    );
}

fn unready(phase: &str, container: Value) -> Value {
    let conditions = json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": JUST_NOW}, {"type": "Ready", "status": "False"}]);
    json!({"phase": phase, "conditions": conditions, "containerStatuses": [merged(json!({"name": "app", "ready": false}), container)]})
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

/// Two replicas, of which `NAME-0` got its node 10 seconds ago and has this status.
fn app(name: &str, status: Value, more: &[Value]) -> Vec<Value> {
    let probed = json!({"containers": [{"name": "app", "image": "app:1", "readinessProbe": {}}]});
    let mut objects = running(deployment(name, 2, probed), &["a", "a"]);
    objects[0]["status"] = status;
    [nodes("a"), objects, more.into()].concat()
}

fn event(kind: &str, reason: &str, message: &str, time: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": reason}, "involvedObject": {"kind": "Pod", "name": "web-0"},
        "type": kind, "reason": reason, "message": message, "lastTimestamp": time, "count": 5})
}

fn creating() -> Value {
    unready("Pending", waiting("ContainerCreating", ""))
}

#[test]
fn a_pod_that_fails_on_its_node_is_stuck_at_once_for_a_cause_of_its_own() {
    let ended = |reason: &str| {
        merged(
            waiting("CrashLoopBackOff", ""),
            json!({"restartCount": 2, "lastState": {"terminated": {"exitCode": 7, "reason": reason}}}),
        )
    };
    let runs = json!({"state": {"running": {"startedAt": JUST_NOW}}});
    let warning = |reason, message| vec![event("Warning", reason, message, JUST_NOW)];
    let faults = [
        (unready("Pending", waiting("ImagePullBackOff", "")), vec![], "the image app:1"),
        (unready("Running", ended("Error")), vec![], "exit code 7"),
        (unready("Running", ended("OOMKilled")), vec![], "OOMKilled"),
        (
            unready("Running", ended("Error")),
            warning("Unhealthy", "Liveness probe failed: 500"),
            "restarted by its probe",
        ),
        (
            unready("Running", runs.clone()),
            warning("Unhealthy", "Readiness probe failed: 503"),
            "readiness probe fails: 503",
        ),
        (unready("Pending", waiting("CreateContainerConfigError", "secret \"db\" not found")), vec![], "secret \"db\""),
        (creating(), warning("FailedCreatePodSandBox", "no free address"), "no free address"),
        (creating(), warning("FailedMount", "driver name x not found"), "driver name x"),
    ];
    let mut together = Vec::new();
    for (number, (status, events, words)) in faults.into_iter().enumerate() {
        assert_cause(&app("web", status.clone(), &events), "web-0", words);
        together.extend(app(&format!("app{number}"), status, &[]).into_iter().filter(|_| events.is_empty()));
    }
    let ran = run(&mut taintctl(&format!("why -f - --now {NOW}")), json!(together).to_string().as_bytes());
    assert!(ran.stdout.contains("for 4 causes"), "{}", ran.stdout);

    // These are on their way.
    let pulling = [event("Warning", "FailedMount", "not yet", AN_HOUR_AGO), event("Normal", "Pulling", "", JUST_NOW)];
    for cluster in
        [app("web", creating(), &[]), app("web", creating(), &pulling), app("web", unready("Running", runs), &[])]
    {
        assert_eq!(causes(&cluster), [""; 0]);
    }
}

#[test]
fn what_others_have_written_stays_text_and_out_of_snapshots() {
    let events = [event("Warning", "FailedMount", "hunter2\u{1b}[2J\nNothing is stuck.", JUST_NOW)];
    let input = json!(app("web", creating(), &events)).to_string();
    let said = run(&mut taintctl(&format!("why -f - --now {NOW}")), input.as_bytes()).stdout;
    assert!(said.contains("hunter2") && !said.contains('\u{1b}') && !said.contains("\nNothing"), "{said}");
    let input = json!(app("web", unready("Pending", waiting("RunContainerError", "hunter2")), &events)).to_string();
    let saved = run(&mut taintctl("snapshot -f -"), input.as_bytes()).stdout;
    assert!(saved.contains("RunContainerError") && !saved.contains("hunter2"), "{saved}");
}

#[test]
fn a_volume_attachment_names_the_node_that_holds_the_volume() {
    let attached_to = |node: &str| {
        let mut objects = [running_pinned("db", &["a"]), nodes("a")].concat();
        objects[2]["status"] = creating();
        objects.push(json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "x"},
            "spec": {"nodeName": node, "source": {"persistentVolumeName": "data-db-0"}}, "status": {"attached": true}}));
        objects
    };
    assert_cause(&attached_to("old"), "db", "attached to node old, which is no longer in the cluster");
    assert_eq!(causes(&attached_to("a")), [""; 0]);
}

#[test]
fn a_workload_that_lacks_pods_gives_its_controllers_reason() {
    let failure =
        json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "denied by policy"});
    let web =
        merged(deployment("web", 2, json!({})), json!({"status": {"observedGeneration": 1, "conditions": [failure]}}));
    assert_cause(&[nodes("a"), vec![web]].concat(), "web", "denied by policy");

    let agent = merged(daemon_set("agent", json!({})), json!({"status": {"desiredNumberScheduled": 1}}));
    let about = json!({"involvedObject": {"kind": "DaemonSet", "name": "agent"}});
    let refused = merged(event("Warning", "FailedCreate", "denied again", JUST_NOW), about);
    assert_cause(&[nodes("a"), vec![agent.clone()]].concat(), "agent", "does not show why");
    assert_cause(&[nodes("a"), vec![agent, refused]].concat(), "agent", "denied again");
    assert_eq!(causes(&[nodes("a"), vec![deployment("manifest", 2, json!({}))]].concat()), [""; 0]);
}

#[test]
fn a_node_that_is_down_or_out_of_service_is_stuck() {
    let ready =
        json!({"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": "no network plugin"});
    let down =
        merged(tainted("a", "node.kubernetes.io/not-ready:NoSchedule"), json!({"status": {"conditions": [ready]}}));
    let cluster = [down.clone(), pod("dns", json!({}))];
    assert_cause(&cluster, "a", "no network plugin; pods of Pod default/dns wait for it");
    assert_cause(&cluster, "dns", "no network plugin");
    assert_eq!(ask("why", &cluster).json()["stuck"][1]["remedies"], json!([]));
    assert_eq!(causes(&[merged(down, json!({"metadata": {"creationTimestamp": JUST_NOW}}))]), [""; 0]);

    let back = ask("why", &[tainted("a", "node.kubernetes.io/out-of-service:NoExecute")]).json();
    assert_says(&back["stuck"][0]["remedies"][0]["command"], "node.kubernetes.io/out-of-service:NoExecute-");
}

#[test]
fn a_node_that_an_autoscaler_cannot_empty_or_replace_is_stuck() {
    let cluster = |taints: &str, more: &[Value]| {
        let own = merged(tainted("a", taints), json!({"metadata": {"labels": {"karpenter.sh/nodepool": "general"}}}));
        [running(deployment("web", 1, json!({})), &["a"]), vec![own], nodes("b"), more.into()].concat()
    };
    let (disrupted, held) = ("karpenter.sh/disrupted:NoSchedule", [budget("web", json!({"minAvailable": 1}))]);
    assert_eq!(causes(&cluster(disrupted, &[])), [""; 0]);
    assert_cause(&cluster(disrupted, &held), "a", "allows no eviction");
    let scaled_down = ask("why", &cluster("ToBeDeletedByClusterAutoscaler=1772193600:NoSchedule", &held)).json();
    assert_says(&scaled_down["stuck"][0]["chain"][0]["message"], "cluster-autoscaler has been emptying it for 3d");
    let mut kept = cluster(disrupted, &[]);
    kept[0]["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    assert_cause(&kept, "a", "pod default/web-0 has do-not-disrupt");

    let drifted = |nodes: &str| {
        let condition = json!({"type": "Drifted", "status": "True", "lastTransitionTime": AN_HOUR_AGO});
        let of_kind = |kind, more| {
            merged(json!({"apiVersion": "karpenter.sh/v1", "kind": kind, "metadata": {"name": "general"}}), more)
        };
        let claim = of_kind("NodeClaim", json!({"status": {"nodeName": "a", "conditions": [condition]}}));
        cluster("", &[claim, of_kind("NodePool", json!({"spec": {"disruption": {"budgets": [{"nodes": nodes}]}}}))])
    };
    assert_cause(&drifted("0"), "a", "disruption budget allows none");
    assert_eq!(causes(&drifted("1")), [""; 0]);
}

#[test]
fn two_budgets_are_both_named_and_relaxed_together() {
    let held = |name| {
        [running(deployment(name, 2, json!({})), &["a", "b"]), vec![budget(name, json!({"maxUnavailable": 0}))]]
            .concat()
    };
    let cordoned = merged(tainted("a", ""), json!({"spec": {"unschedulable": true}}));
    let stuck = ask("why", &[vec![cordoned], nodes("b"), held("api"), held("web")].concat()).json()["stuck"][0].take();
    assert_says(&stuck["chain"][0]["message"], "PDBs api and web");
    assert!(
        rows(&stuck["remedies"], &["command"]).iter().any(|it| it.contains("pdb api") && it.contains("pdb web")),
        "{stuck}"
    );
}

#[test]
fn a_toleration_comes_before_taking_a_taint_off() {
    let stuck = ask("why", &[tainted("gpu-1", "gpu:NoSchedule"), pod("train", json!({}))]).json()["stuck"][0].take();
    assert_says(&stuck["remedies"][0]["message"], "the toleration");
}

/// Every fault here is an hour old, so nothing is on its way.
#[test]
fn nothing_is_stuck_exactly_when_every_workload_has_its_replicas() {
    let mut outcomes = [0, 0];
    for seed in 0..120 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut cluster, mut is_whole) = (nodes("a b"), true);
        for (number, kind) in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"].into_iter().enumerate() {
            let replicas = (kind != "DaemonSet").then_some(2);
            let mut objects = running(
                taintctl_testbed::objects::workload(kind, &format!("app{number}"), replicas, json!({})),
                &["a", "b"],
            );
            let place = rng.usize(..2);
            let old = |phase| {
                merged(
                    unready(phase, json!({})),
                    json!({"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": AN_HOUR_AGO}]}),
                )
            };
            let fault = rng.usize(..30);
            match fault {
                0 => _ = objects.remove(place),
                1 => _ = objects.drain(..2),
                2 => objects[place]["status"] = old("Running"),
                3 => objects[place]["status"] = old("Pending"),
                4 => objects[place]["status"] = merged(old("Failed"), json!({"reason": "OutOfcpu"})),
                5 => objects[place]["metadata"]["deletionTimestamp"] = json!(AN_HOUR_AGO),
                6 => {
                    objects[place]["status"] = old("Pending");
                    objects[place]["spec"]["nodeName"] = Value::Null;
                }
                _ => {}
            }
            is_whole &= fault > 6;
            cluster.extend(objects);
        }
        let annotations =
            json!({"taintctl.dev/snapshot": "1", "taintctl.dev/listed": "nodes,pods", "taintctl.dev/taken-at": NOW});
        let list =
            json!({"apiVersion": "v1", "kind": "List", "metadata": {"annotations": annotations}, "items": cluster});
        let stuck = run(&mut taintctl("why -f - -o json"), list.to_string().as_bytes()).json()["stuck"].take();
        assert_eq!(stuck == json!([]), is_whole, "seed {seed}: {stuck}");
        outcomes[usize::from(is_whole)] += 1;
    }
    assert!(outcomes.iter().all(|&number| number > 20), "{outcomes:?}");
}

#[test]
fn a_normal_start_and_old_history_are_not_stuck() {
    let long_there = |mut status: Value, unready_since: &str| {
        status["conditions"][0]["lastTransitionTime"] = json!(AN_HOUR_AGO);
        status["conditions"][1]["lastTransitionTime"] = json!(unready_since);
        status
    };
    let runs = json!({"state": {"running": {"startedAt": AN_HOUR_AGO}}});
    let rebooted = json!({"restartCount": 2, "lastState": {"terminated": {"exitCode": 255, "reason": "Unknown"}}, "state": {"running": {"startedAt": JUST_NOW}}});
    let once = merged(event("Warning", "FailedMount", "failed to sync configmap cache", JUST_NOW), json!({"count": 1}));
    for cluster in [
        app("web", long_there(unready("Running", runs.clone()), JUST_NOW), &[]),
        app("web", long_there(unready("Running", merged(runs.clone(), json!({"started": false}))), AN_HOUR_AGO), &[]),
        app("web", unready("Running", rebooted), &[]),
        app("web", creating(), &[once]),
    ] {
        assert_eq!(causes(&cluster), [""; 0]);
    }
    assert_cause(&app("web", long_there(unready("Running", runs), AN_HOUR_AGO), &[]), "web-0", "readiness probe fails");
}

#[test]
fn a_missed_deadline_and_a_job_without_pods_are_stuck() {
    let missed = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let status = |conditions: Value| json!({"status": {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "conditions": conditions}});
    let web = |conditions| [nodes("a"), vec![merged(deployment("web", 2, json!({})), status(conditions))]].concat();
    assert_cause(&web(json!([missed])), "web", "ProgressDeadlineExceeded");
    assert_caveat(&ask("why", &web(json!([]))).json(), &["not in the input", "default/web"]);

    let about = json!({"involvedObject": {"kind": "Job", "name": "migrate"}});
    let refused = merged(event("Warning", "FailedCreate", "no such service account", JUST_NOW), about);
    assert_cause(
        &[taintctl_testbed::objects::job("migrate", json!({})), refused],
        "migrate",
        "no such service account",
    );
}
