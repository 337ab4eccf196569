//! `roll`, with kubelets that pretend to reboot.

mod commands;
mod dependencies;
mod failures;
mod gates;
mod hooks;
mod in_cluster;
mod nodes;
mod others;
mod progress;
mod reruns;
mod room;
mod status;
mod steering;
mod view;
mod waits;

use super::*;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
/// A command that goes on until the test calls `Fleet::let_command_end`, or ends.
const UNTIL_TOLD: &str = "until [ -e $FOLDER/go ] || [ ! -e $FOLDER ]; do sleep 0.1; done";
const PACE: Pace = Pace { start: Duration::from_millis(300), stop: Duration::from_millis(200) };

struct Fleet {
    plane: ControlPlane,
    kubelets: Kubelets,
    machines: Machines,
}

impl Fleet {
    fn new(nodes: &str) -> Self {
        Self::on(ControlPlane::start(&[]), nodes, "")
    }

    fn on(plane: ControlPlane, nodes: &str, controllers: &str) -> Self {
        let (plane, kubelets) = populate(plane, nodes, controllers, &[], PACE);
        let machines = Machines::start(&plane, Duration::from_millis(500));
        nodes.split_whitespace().for_each(|node| machines.boot(node));
        Self { plane, kubelets, machines }
    }

    /// `REBOOT` in the command stands for that of the pretend machines.
    fn start(&self, name: &str, arguments: &str, command: &str) -> Running<'_> {
        self.start_with(&self.plane.kubeconfig("admin"), name, arguments, command)
    }

    fn start_through(&self, proxy: &Proxy, name: &str, arguments: &str, command: &str) -> Running<'_> {
        self.start_with(&proxy.reroute(self.plane.kubeconfig("admin")), name, arguments, command)
    }

    fn start_with(&self, kubeconfig: &std::path::Path, name: &str, arguments: &str, command: &str) -> Running<'_> {
        let mut roll = taintctl(&format!("roll {arguments}"));
        roll.arg("--exec").arg(command.replace("REBOOT", &self.machines.command()));
        roll.env("KUBECONFIG", kubeconfig).env("FOLDER", self.plane.folder());
        Running { plane: &self.plane, name: name.to_owned(), id: self.plane.adopt(name, &mut roll) }
    }

    /// As `start`, with further flags whose values have spaces. Its standard output goes to a file of its own.
    fn steered(&self, name: &str, arguments: &str, flags: &[(&str, &str)]) -> Running<'_> {
        let mut roll = taintctl(&format!("roll -o json {arguments}"));
        for (flag, value) in flags {
            roll.args([flag, &*value.replace("REBOOT", &self.machines.command())]);
        }
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", r#"exec "$@" >"$FOLDER/$0.json""#, name]).arg(roll.get_program()).args(roll.get_args());
        shell.env_clear().envs(roll.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("KUBECONFIG", self.plane.kubeconfig("admin")).env("FOLDER", self.plane.folder());
        Running {
            plane: &self.plane,
            name: name.to_owned(),
            id: self.plane.adopt(name, shell.current_dir(self.plane.folder())),
        }
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.plane.folder().join(name)).unwrap_or_default()
    }

    /// What a `steered` roll has printed.
    fn result(&self, name: &str) -> Value {
        serde_json::from_str(&self.file(&format!("{name}.json"))).unwrap()
    }

    /// The lines that commands have added to the file `log`, joined by commas.
    fn log(&self) -> String {
        Vec::from_iter(self.file("log").lines()).join(", ")
    }

    fn status(&self) -> Value {
        ask(&self.plane, "roll --status")["rolls"].take()
    }

    fn roll(&self, name: &str, arguments: &str, command: &str) -> Ran {
        self.start(name, arguments, command).outcome()
    }

    fn deploy_pinned(&self, name: &str, nodes: &[&str]) {
        let objects = pinned_set(name, nodes);
        let (set, volumes) = objects.split_last().unwrap();
        volumes.iter().for_each(|object| _ = self.plane.api.plant(object));
        deploy(&self.plane, set, nodes.len());
    }

    fn let_command_end(&self) {
        self.plane.write("go", "");
    }

    fn mark_of(&self, node: &str) -> String {
        plain(&node_of(&self.plane, node)["metadata"]["annotations"]["taintctl.dev/roll"])
    }

    fn set_mark(&self, node: &str, mark: Value) {
        let patch = json!({"metadata": {"annotations": {"taintctl.dev/roll": mark}}});
        self.plane.api.patch(&format!("/api/v1/nodes/{node}"), &patch);
    }

    fn set_ready(&self, node: &str, status: &str) {
        let conditions = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        self.plane.api.patch(&format!("/api/v1/nodes/{node}/status"), &conditions);
    }

    /// A volume that stays attached holds an empty node just before its command.
    fn set_attached(&self, node: &str, is_attached: bool) {
        let volumes = is_attached.then(|| json!([{"name": "kubernetes.io/csi/disk^1", "devicePath": ""}]));
        self.plane.api.patch(&format!("/api/v1/nodes/{node}/status"), &json!({"status": {"volumesAttached": volumes}}));
    }

    fn await_drain(&self, node: &str) {
        wait_until("the drain", || drain_conditions(&self.plane, node) == "False True");
    }

    fn rebooted(&self) -> String {
        let mut nodes = self.machines.requested();
        nodes.sort();
        nodes.join(" ")
    }

    fn cordoned(&self) -> String {
        let nodes = self.plane.api.list("/api/v1/nodes");
        Vec::from_iter(nodes.iter().filter(|node| node["spec"]["unschedulable"] == true).map(name_of)).join(" ")
    }

    /// Nothing is left of a roll, and only these nodes are cordoned.
    #[track_caller]
    fn assert_tidy(&self, cordoned: &str) {
        for node in self.plane.api.list("/api/v1/nodes") {
            let metadata = &node["metadata"];
            let marks = json!([metadata["labels"], metadata["annotations"], node["spec"]["taints"]]).to_string();
            assert!(!["taintctl", "autoscaler", "karpenter", "exclude"].iter().any(|it| marks.contains(it)), "{marks}");
            assert!(!node["status"]["conditions"].to_string().contains("Maintenance"), "{node}");
        }
        assert!(self.plane.api.list(LEASES).iter().all(|lease| !name_of(lease).starts_with("taintctl")));
        assert_eq!(self.cordoned(), cordoned);
    }
}

/// The result, and each node's phase.
fn phases(roll: &Value) -> String {
    format!("{}: {}", plain(&roll["result"]), rows(&roll["nodes"], &["node", "phase"]).join(", "))
}

#[test]
fn every_node_is_rebooted_once_and_empty_and_no_workload_goes_down() {
    let fleet = Fleet::new("a b c d e f");
    let plane = &fleet.plane;
    deploy(plane, &daemon_set("agent", json!({})), 6);
    deploy(plane, &deployment("web", 6, json!({})), 6);
    protect(plane, &budget("web", json!({"maxUnavailable": 2})));
    deploy(plane, &deployment("pair", 2, json!({})), 2);
    fleet.deploy_pinned("db", &["a", "b", "c"]);
    protect(plane, &budget("db", json!({"maxUnavailable": 1})));
    fleet.deploy_pinned("queue", &["c", "d"]);
    let lows = ["web", "pair", "db", "queue"].map(|app| LowWater::of(plane, app));
    let plan = ask(plane, "plan roll --all --max-unavailable 3 --canary 0");
    assert_eq!((&plan["safe"], &plan["pace"]), (&json!(true), &json!("PDB default/db allows one node at a time")));

    // It fails if the node has any pod but its agent, and ends as ssh does when the machine goes down.
    let pods = format!("{} get pods -o name --field-selector spec.nodeName=$NODE", binary("kubectl").display());
    let command =
        format!("{pods} --cache-dir $FOLDER/cache | grep -v agent && exit 9; REBOOT; echo closed >&2; exit 255");
    fleet.roll("roll", "--all --max-unavailable 3 --safe", &command).ended(0, &["6 of 6 nodes done", "a | closed"]);
    assert_eq!(fleet.rebooted(), "a b c d e f");
    let least = lows.map(|it| it.least());
    assert!(least.iter().zip([4, 1, 2, 1]).all(|(&least, floor)| least >= floor), "{least:?}");
    fleet.assert_tidy("");
    assert_eq!(
        (drain_conditions(plane, "a"), pods_of(plane, "db").iter().filter(|it| is_ready(it)).count()),
        ("- -".to_owned(), 3)
    );
}

#[test]
fn a_node_waits_for_its_volumes_before_the_command_and_for_its_agents_after() {
    let fleet = Fleet::new("a b");
    let plane = &fleet.plane;
    deploy(plane, &daemon_set("agent", json!({})), 2);
    fleet.set_attached("a", true);
    let stage = || fleet.mark_of("a");
    let stays = |words: &str| {
        std::thread::sleep(Duration::from_millis(1500));
        assert!(stage().contains(words) && fleet.cordoned() == "a", "{}", stage());
    };

    let roll = fleet.start("roll", "a --leave-load-balancers 1s", "true");
    fleet.await_drain("a");
    stays("stage=draining");
    let metadata = node_of(plane, "a")["metadata"].take();
    assert_eq!(metadata["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"], "true");
    assert_eq!(metadata["annotations"]["cluster-autoscaler.kubernetes.io/scale-down-disabled"], "true");
    assert_eq!(metadata["annotations"]["karpenter.sh/do-not-disrupt"], "true");

    fleet.set_attached("a", false);
    roll.says("running the command");
    // The command has ended and the node is Ready, which proves nothing.
    stays("stage=started");

    let agent = format!("{PODS}/{}/status", pods_on(plane, "a")[0]);
    fleet.machines.break_agents(true);
    fleet.machines.boot("a");
    roll.says("node/a back");
    stays("stage=back");
    kubectl(plane, "taint nodes a node.cilium.io/agent-not-ready:NoSchedule").ended(0, &[]);
    plane.api.patch(&agent, &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    stays("stage=back");
    kubectl(plane, "taint nodes a node.cilium.io/agent-not-ready-").ended(0, &[]);
    roll.outcome().ended(0, &[]);
    fleet.assert_tidy("");
}

#[test]
fn retired_nodes_end_empty_and_cordoned_and_each_pod_moves_once() {
    let fleet = Fleet::new("a b c");
    deploy(&fleet.plane, &deployment("web", 6, json!({})), 6);
    ["x", "y"].iter().for_each(|name| _ = fleet.plane.api.plant(&node(name, json!({}))));
    let low = LowWater::of(&fleet.plane, "web");
    let ran = act(&fleet.plane, "roll a b c --retire");
    assert!(
        ran.ended(0, &[]).stdout.contains("3 of 3 nodes retired") && ran.stdout.contains("6 evictions"),
        "{}",
        ran.stdout
    );
    assert_eq!((low.least() >= 1, ["a", "b", "c"].map(|it| pods_on(&fleet.plane, it).len())), (true, [0; 3]));
    fleet.assert_tidy("a b c");
}
