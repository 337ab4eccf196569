//! A cluster with real kubelets, containers and Services, whose nodes can be rebooted. It needs root.
//!
//! The test runs inside network, mount and PID namespaces that have no route out. Each node has further namespaces, and
//! cgroups, of its own. Nodes share the machine's kernel and its programs, and can change none of its settings.

mod image;
mod namespaces;
mod node;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

pub use image::{IMAGE, OWN_IMAGE};
use namespaces::ROUTER;
use node::Node;
use serde_json::{Value, json};

use crate::servers::WITH_ACCOUNTS;
use crate::tls::SERVICE_ADDRESS;
use crate::{ControlPlane, Reboots, WORKLOAD_CONTROLLERS, wait_until};

const NODE_CONTROLLERS: &str = "node-lifecycle-controller,taint-eviction-controller,endpointslice-controller";
/// For pods that use the API, and for those that a schedule makes.
const POD_CONTROLLERS: &str = "serviceaccount-controller,root-ca-certificate-publisher-controller,cronjob-controller";
/// From the request for a reboot until the power is off.
const TIME_TO_SHUT_DOWN: Duration = Duration::from_millis(300);

pub struct Lab {
    pub plane: ControlPlane,
    pub reboots: Reboots,
    nodes: Arc<Vec<Node>>,
}

impl Lab {
    /// Calls `test` on a cluster of this many nodes, `n1` and so on, each of which a reboot keeps off for `down`.
    ///
    /// The calling test is run again in another process, so this must be the only thing that it does.
    pub fn run(nodes: u8, down: Duration, test: impl FnOnce(&Self)) {
        Self::run_with(None, nodes, down, test);
    }

    /// The same, and each node has `program` in [`OWN_IMAGE`].
    pub fn run_with(program: Option<&Path>, nodes: u8, down: Duration, test: impl FnOnce(&Self)) {
        if namespaces::is_inside() {
            test(&Self::start(program, nodes, down))
        } else {
            namespaces::run_this_test_inside()
        }
    }

    fn start(program: Option<&Path>, count: u8, down: Duration) -> Self {
        let plane = ControlPlane::start(&[
            "--bind-address=0.0.0.0",
            "--kubelet-preferred-address-types=InternalIP",
            WITH_ACCOUNTS,
        ]);
        plane.start_controllers(
            &format!("{WORKLOAD_CONTROLLERS},{NODE_CONTROLLERS},{POD_CONTROLLERS}"),
            &["--root-ca-file=ca.crt"],
        );
        plane.start_scheduler();
        route_api_service(&plane);
        let (image, kubeconfig) =
            (image::build(plane.folder(), program).expect("an image"), kubeconfig_for_nodes(&plane));
        let node = |number| Node::new(plane.folder(), number, &image, &kubeconfig).expect("a disk");
        let nodes = Arc::new(Vec::from_iter((1..=count).map(node)));

        let machines = Arc::clone(&nodes);
        let reboots = Reboots::serve(&plane, move |reboots, name| {
            let node = machines.iter().find(|node| node.name == name).expect("a node of the lab");
            std::thread::sleep(TIME_TO_SHUT_DOWN);
            node.power_off();
            std::thread::sleep(down);
            node.power_on(&reboots.command());
        });
        nodes.iter().for_each(|node| node.power_on(&reboots.command()));
        let lab = Self { plane, reboots, nodes };
        wait_until("the nodes", || {
            let registered = lab.plane.api.list("/api/v1/nodes");
            registered.len() == lab.nodes.len() && registered.iter().all(|node| node["spec"]["taints"].is_null())
        });
        lab
    }

    /// Serves every Service to the test itself. The zeros leave the kernel's settings alone.
    pub fn start_kube_proxy(&self) {
        let kubeconfig = format!("--kubeconfig={}", self.plane.kubeconfig("system").display());
        let flags = [
            &kubeconfig,
            "--hostname-override=n1",
            "--masquerade-all",
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        ];
        self.plane.spawn("kube-proxy", &flags);
    }

    /// Waits until kube-proxy has a rule for the Service's address, without sending anything there. A connection that
    /// comes before the rule stays in conntrack for two minutes, and a later one from the same port would not be routed.
    pub fn await_route(&self, address: &str) {
        wait_until("kube-proxy's rule", || {
            let rules = Command::new("iptables-save").args(["-t", "nat"]).output().expect("iptables-save starts");
            String::from_utf8_lossy(&rules.stdout).contains(&format!("-d {address}/32"))
        });
    }

    /// Runs a script among the node's files, and returns what it prints. `/var/lib/lab/on_boot.sh` runs at each boot.
    pub fn shell(&self, node: &str, script: &str) -> String {
        self.nodes.iter().find(|it| it.name == node).expect("a node of the lab").shell(script)
    }

    /// Holds a folder for each node. In that, `lib` is the node's `/var/lib`, and `kubelet.flags` has its kubelet's flags.
    pub fn disks(&self) -> PathBuf {
        self.plane.folder().to_owned()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for node in self.nodes.iter() {
            node.power_off();
            if std::thread::panicking() {
                eprint!("{}", node.logs());
            }
        }
    }
}

/// The Service `kubernetes` has no endpoints here.
fn route_api_service(plane: &ControlPlane) {
    let rule =
        format!("-t nat -A PREROUTING -d {SERVICE_ADDRESS} -p tcp --dport 443 -j DNAT --to {ROUTER}:{}", plane.port());
    assert!(Command::new("iptables").args(rule.split(' ')).status().expect("iptables starts").success());
}

fn kubeconfig_for_nodes(plane: &ControlPlane) -> PathBuf {
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(plane.kubeconfig("system")).expect("a file")).expect("JSON");
    let cluster = &mut config["clusters"][0]["cluster"];
    cluster["server"] = json!(format!("https://{ROUTER}:{}", plane.port()));
    cluster["tls-server-name"] = json!("127.0.0.1");
    plane.write("nodes.kubeconfig", &config.to_string())
}
