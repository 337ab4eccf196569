//! Pretends that nodes reboot when a command asks for it, and reports that as late as a real kubelet does.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::kubelets::renew_lease;
use crate::{Client, ControlPlane, Reboots};

/// From the new boot ID until the agents' statuses are corrected, and from then until they are ready.
const AGENT_LAG: Duration = Duration::from_millis(400);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    /// The nodes whose kubelets renew their Leases.
    up: HashSet<String>,
    broken: HashSet<String>,
    breaks_agents: bool,
}

#[derive(Clone)]
struct Power {
    api: Client,
    state: Arc<Mutex<State>>,
}

pub struct Machines {
    power: Power,
    reboots: Reboots,
}

impl Machines {
    /// Like a real node in a quick reboot, a node stays Ready meanwhile, and so do its pods.
    pub fn start(plane: &ControlPlane, reboot: Duration) -> Self {
        let power = Power { api: plane.api.clone(), state: Arc::default() };
        let (rebooting, renewing) = (power.clone(), power.clone());
        std::thread::spawn(move || {
            while !renewing.api.is_stopped() {
                let up = renewing.state.lock().unwrap().up.clone();
                up.iter().for_each(|node| renew_lease(&renewing.api, node));
                sleep(RENEW_INTERVAL);
            }
        });
        let reboots = Reboots::serve(plane, move |_, node| {
            let is_broken = rebooting.state.lock().unwrap().broken.contains(node);
            rebooting.stop(node);
            sleep(reboot);
            if !is_broken {
                rebooting.boot(node);
            }
        });
        Self { power, reboots }
    }

    /// A shell command that reboots `$NODE`.
    pub fn command(&self) -> String {
        self.reboots.command()
    }

    /// The nodes for which the command has run, in order.
    pub fn requested(&self) -> Vec<String> {
        self.reboots.requested()
    }

    /// Whether the node stays down after the commands from now on.
    pub fn set_broken(&self, node: &str, is_broken: bool) {
        let broken = &mut self.power.state.lock().unwrap().broken;
        _ = if is_broken { broken.insert(node.to_owned()) } else { broken.remove(node) };
    }

    /// Whether agents stay unready after the boots from now on.
    pub fn break_agents(&self, are_broken: bool) {
        self.power.state.lock().unwrap().breaks_agents = are_broken;
    }

    /// Its kubelet falls silent.
    pub fn stop(&self, node: &str) {
        self.power.stop(node);
    }

    /// Reports a new boot ID as soon as the API server is there, and then that the node's agents have restarted.
    pub fn boot(&self, node: &str) {
        self.power.boot(node);
    }
}

impl Power {
    fn stop(&self, node: &str) {
        self.state.lock().unwrap().up.remove(node);
    }

    fn boot(&self, node: &str) {
        let boot = jiff::Timestamp::now().as_nanosecond().to_string();
        let status = json!({"status": {"nodeInfo": {"bootID": boot}}});
        let report = || self.api.call("PATCH", &format!("/api/v1/nodes/{node}/status"), Some(&status));
        while !self.api.is_stopped() && report().is_err_and(|it| it.code != 404) {
            sleep(Duration::from_millis(100));
        }
        renew_lease(&self.api, node);
        self.state.lock().unwrap().up.insert(node.to_owned());

        let pods =
            self.api.call("GET", &format!("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName%3D{node}"), None);
        let is_agent = |pod: &&Value| {
            let metadata = &pod["metadata"];
            metadata["ownerReferences"][0]["kind"] == "DaemonSet"
                || metadata["annotations"]["kubernetes.io/config.mirror"].is_string()
        };
        let agents = Vec::from_iter(pods.iter().flat_map(|list| list["items"].as_array()).flatten().filter(is_agent));
        let recovers = !self.state.lock().unwrap().breaks_agents;
        for is_ready in [false, recovers].into_iter().filter(|_| !agents.is_empty()) {
            sleep(AGENT_LAG);
            agents.iter().for_each(|agent| self.report_restart(agent, &boot, is_ready));
        }
    }

    fn report_restart(&self, pod: &Value, boot: &str, is_ready: bool) {
        let (metadata, now) = (&pod["metadata"], format!("{:.0}", jiff::Timestamp::now()));
        let container = json!({"name": pod["spec"]["containers"][0]["name"], "containerID": boot, "restartCount": 1, "ready": is_ready});
        let ready =
            json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": now});
        let [namespace, name] = ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default());
        let status = json!({"status": {"conditions": [ready], "containerStatuses": [container]}});
        _ = self.api.call("PATCH", &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), Some(&status));
    }
}
