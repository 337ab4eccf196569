//! `roll` and `why` on real kubelets. It needs root: see docs/testing.md.

mod broken_patches;
#[path = "../common/mod.rs"]
mod common;
mod on_host;
mod scheduled;
mod traffic;
mod why;

use std::time::Duration;

use common::{Ran, plain, run, taintctl};
use serde_json::{Value, json};
use taintctl_testbed::objects::*;
use taintctl_testbed::*;

const QUICK_REBOOT: Duration = Duration::from_secs(1);

/// The spec of a container that runs this script, and sees its node's `/var/lib/lab` as `/host`.
fn shell(script: &str) -> Value {
    json!({
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "app", "image": IMAGE, "command": ["sh", "-c", script], "volumeMounts": [{"name": "host", "mountPath": "/host"}]}],
        "volumes": [{"name": "host", "hostPath": {"path": "/var/lib/lab"}}],
    })
}

fn ready_pods(lab: &Lab, app: &str) -> usize {
    lab.plane.api.list(&format!("/api/v1/pods?labelSelector=app%3D{app}")).iter().filter(|pod| is_ready(pod)).count()
}

fn deploy(lab: &Lab, workload: &Value, ready: usize) {
    let app = plain(&lab.plane.api.create(workload)["metadata"]["name"]);
    wait_until(&format!("{ready} pods of {app}"), || ready_pods(lab, &app) == ready);
}

/// `REBOOT` in the command stands for the node's reboot, and `DISK` for its folder. Both streams end up in `stderr`.
fn roll(lab: &Lab, arguments: &str, command: &str) -> Ran {
    let disk = format!("'{}'/$NODE", lab.disks().display());
    let command = command.replace("REBOOT", &lab.reboots.command()).replace("DISK", &disk);
    let mut roll = taintctl(&format!("roll {arguments}"));
    let ran = run(roll.arg("--exec").arg(command).env("KUBECONFIG", lab.plane.kubeconfig("admin")), b"");
    Ran { stderr: ran.stderr + &ran.stdout, ..ran }
}

fn cordoned(lab: &Lab) -> Vec<String> {
    let nodes = lab.plane.api.list("/api/v1/nodes");
    nodes
        .iter()
        .filter(|node| node["spec"]["unschedulable"] == true)
        .map(|node| plain(&node["metadata"]["name"]))
        .collect()
}

fn host_pods(lab: &Lab) -> Vec<Value> {
    lab.plane.api.list("/api/v1/pods?labelSelector=taintctl.dev%2Frole%3Dhost")
}

#[track_caller]
fn assert_nothing_is_left(lab: &Lab) {
    for node in lab.plane.api.list("/api/v1/nodes") {
        assert!(!json!([node["metadata"]["annotations"], node["spec"]]).to_string().contains("taintctl"), "{node}");
    }
    let leases = lab.plane.api.list("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases");
    assert!(leases.iter().all(|lease| !plain(&lease["metadata"]["name"]).starts_with("taintctl-roll")));
    assert_eq!((cordoned(lab), host_pods(lab)), (Vec::new(), Vec::new()));
}
