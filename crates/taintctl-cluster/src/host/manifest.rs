//! A host pod, as it is created.

use std::time::Duration;

use serde_json::{Value, json};
use taintctl_core::api::host_work::ROLE;

pub(super) const HOST: &str = "host";
/// The label that has the process for which the pod was made.
pub(super) const PROCESS: &str = "taintctl.dev/process";
/// The annotation that lets the command begin.
pub(super) const GO_AHEAD: &str = "taintctl.dev/go-ahead";

#[derive(Clone, Copy)]
pub(super) enum Mode<'a> {
    /// Runs a command that changes nothing, at once.
    Ask(&'a str),
    /// Runs the command after the go-ahead.
    Run(&'a str),
    /// Tells what has become of the command of another pod, and keeps it from beginning if it has not.
    Follow,
}

pub(super) struct Manifest<'a> {
    pub(super) name: &'a str,
    pub(super) process: &'a str,
    pub(super) image: &'a str,
    pub(super) node: &'a str,
    pub(super) boot_id: &'a str,
    /// The command's folder on the host.
    pub(super) folder: &'a str,
    pub(super) mode: Mode<'a>,
    /// After which its kubelet ends it, even if the roll is dead.
    pub(super) lifetime: Duration,
}

impl Manifest<'_> {
    pub(super) fn to_json(&self) -> Value {
        let (mode, command) = match self.mode {
            Mode::Ask(command) => ("ask", command),
            Mode::Run(command) => ("run", command),
            Mode::Follow => ("follow", ""),
        };
        let (pod, on_host) = (include_str!("pod.sh"), include_str!("on_host.sh"));
        let words = ["sh", "-c", pod, "taintctl", on_host, mode, self.node, self.boot_id, self.folder, command];
        let go_ahead =
            json!({"path": "seconds", "fieldRef": {"fieldPath": format!("metadata.annotations['{GO_AHEAD}']")}});
        json!({
            "metadata": {
                "name": self.name,
                "labels": {"app.kubernetes.io/name": "taintctl", ROLE: HOST, PROCESS: self.process},
            },
            "spec": {
                "nodeName": self.node,
                "restartPolicy": "Never",
                "activeDeadlineSeconds": self.lifetime.as_secs().min(i32::MAX as u64),
                "terminationGracePeriodSeconds": 1,
                "tolerations": [{"operator": "Exists"}],
                "hostPID": true,
                // The node's network plugin may be what is being upgraded.
                "hostNetwork": true,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "containers": [{
                    "name": HOST,
                    "image": self.image,
                    "imagePullPolicy": "IfNotPresent",
                    // A kubelet would expand `$(NAME)`, and make one `$` of two.
                    "command": words.map(|word| word.replace('$', "$$")),
                    "securityContext": {"privileged": true, "runAsUser": 0, "runAsGroup": 0},
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "volumeMounts": [{"name": "go-ahead", "mountPath": "/go-ahead"}],
                }],
                "volumes": [{"name": "go-ahead", "downwardAPI": {"items": [go_ahead]}}],
            },
        })
    }
}
