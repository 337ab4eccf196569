//! The Helm chart, as release `taintctl` in the namespace `taintctl`.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::objects::{merged, namespace};
use crate::{ControlPlane, binaries, wait_until};

pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/taintctl");

pub fn template(values: &str) -> Command {
    let mut helm = binaries::command("helm");
    helm.args(["template", "taintctl", PATH, "--namespace=taintctl", "--include-crds", "--set", values]);
    helm
}

#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().expect("it starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Applies the chart in a namespace that admits only locked-down pods.
pub fn install(plane: &ControlPlane, values: &str) {
    create_namespace(plane);
    apply(plane, &mut template(values));
}

/// The same with a file of values, as a list in `--set` is hard to read.
pub fn install_with(plane: &ControlPlane, values: &Value) {
    let file = plane.write("values.json", &values.to_string());
    create_namespace(plane);
    apply(plane, template("").arg("--values").arg(file));
}

fn create_namespace(plane: &ControlPlane) {
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}});
    plane.api.try_create(&merged(namespace("taintctl"), restricted)).ok();
}

fn apply(plane: &ControlPlane, template: &mut Command) {
    let manifests = plane.write("chart.yaml", &stdout_of(template));
    stdout_of(plane.kubectl().args(["apply", "--warnings-as-errors", "-f"]).arg(manifests));
    wait_until("the CRD", || plane.api.call("GET", "/apis/taintctl.dev/v1alpha1/dedicatedpools", None).is_ok());
}

/// Installs it for a webhook that has the plane's own certificate, and returns the port where that is expected.
pub fn install_with_webhook(plane: &ControlPlane, values: &str) -> u16 {
    let port = free_port();
    let mut helm = template(&format!("webhook.enabled=true,webhook.url=https://127.0.0.1:{port},{values}"));
    apply(plane, helm.arg(format!("--set-file=webhook.caBundle={}", plane.folder().join("ca.crt").display())));
    port
}

/// Below the ports that the system hands out, so that it stays free while its server is down.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(20000..32000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("the search is endless")
}

/// The credentials of the chart's `controller`, `webhook`, `roll-NAME` or `forecast-NAME`.
pub fn kubeconfig(plane: &ControlPlane, server: &str) -> PathBuf {
    let token = stdout_of(plane.kubectl().args(["create", "token", &format!("taintctl-{server}"), "-n=taintctl"]));
    plane.kubeconfig_with(server, &json!({"token": token.trim()}))
}
