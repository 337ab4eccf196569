//! 18 nodes on a real control plane, with pretend reboots.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use taintctl_testbed::objects::{budget, cpu, deployment, merged, node, pinned_set};
use taintctl_testbed::{
    ControlPlane, Kubelets, LowWater, Machines, Pace, UNTHROTTLED, WORKLOAD_CONTROLLERS, dump, path_of, wait_until,
};

use super::{TAINTCTL, number};

const NODES: usize = 18;
const REBOOT: Duration = Duration::from_secs(3);
const PACE: Pace = Pace { start: Duration::from_secs(1), stop: Duration::from_millis(500) };
const ROLL: &str = "roll -l pool=rolled --max-unavailable 6 --canary 0";

struct Fleet {
    plane: ControlPlane,
    machines: Machines,
    nodes: Vec<String>,
    /// Each workload's floor, and how low it has been.
    floors: Vec<(usize, LowWater)>,
    pods: u32,
    evicted: Arc<AtomicU32>,
    _kubelets: Kubelets,
}

impl Fleet {
    /// Six Deployments of six with budgets, six pairs without, and six pinned sets of three.
    fn new() -> Self {
        Self::on(ControlPlane::start(&[]))
    }

    fn on(plane: ControlPlane) -> Self {
        plane.start_controllers(WORKLOAD_CONTROLLERS, &UNTHROTTLED);
        plane.start_scheduler();
        let (api, kubelets, machines) =
            (&plane.api, Kubelets::start(&plane.api, PACE), Machines::start(&plane, REBOOT));
        let nodes: Vec<_> = (0..NODES).map(|number| format!("node-{number:02}")).collect();
        for name in &nodes {
            api.plant(&node(name, json!({"pool": "rolled"})));
            machines.boot(name);
        }
        let mut workloads = Vec::new();
        for number in 0..6 {
            let [web, pair, db] = ["web", "pair", "db"].map(|app| format!("{app}-{number}"));
            let mut pinned = pinned_set(&db, &[0, 1, 2].map(|replica| nodes[number * 3 + replica].as_str()));
            let set = pinned.pop().unwrap();
            pinned.iter().for_each(|volume| _ = api.plant(volume));
            api.create(&budget(&web, json!({"maxUnavailable": 2})));
            api.create(&budget(&db, json!({"maxUnavailable": 1})));
            let spec = || merged(cpu("1"), json!({"nodeSelector": {"pool": "rolled"}}));
            let (web, pair) = (deployment(&web, 6, spec()), deployment(&pair, 2, spec()));
            workloads.extend([(web, 4), (pair, 1), (set, 2)].map(|(workload, floor)| (api.create(&workload), floor)));
        }
        let (mut floors, mut pods) = (Vec::new(), 0);
        for (workload, floor) in workloads {
            let replicas = &workload["spec"]["replicas"];
            wait_until("the pods", || api.get(&path_of(&workload))["status"]["readyReplicas"] == *replicas);
            floors.push((floor, LowWater::of(&plane, workload["metadata"]["name"].as_str().unwrap())));
            pods += number(replicas) as u32;
        }
        let evicted = Arc::<AtomicU32>::default();
        let count = Arc::clone(&evicted);
        api.watch("/api/v1/namespaces/default/pods", move |event, _| {
            count.fetch_add(u32::from(event == "DELETED"), Ordering::Relaxed);
        });
        std::thread::sleep(Duration::from_secs(2));
        Self { plane, machines, nodes, floors, pods, evicted, _kubelets: kubelets }
    }

    fn run(&self, command: &mut Command) -> Vec<u8> {
        let output = command.env("KUBECONFIG", self.plane.kubeconfig("admin")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Drains, reboots and uncordons this many nodes at a time.
    fn kubectl_loop(&self, at_once: usize) {
        let maintain = |node: &str| {
            self.run(self.plane.kubectl().args(["drain", node, "--ignore-daemonsets"]));
            std::thread::sleep(REBOOT);
            self.run(self.plane.kubectl().args(["uncordon", node]));
        };
        for batch in self.nodes.chunks(at_once) {
            std::thread::scope(|scope| batch.iter().for_each(|node| _ = scope.spawn(|| maintain(node))));
        }
    }

    fn roll(&self) {
        self.run(Command::new(TAINTCTL).args(ROLL.split(' ')).arg("--exec").arg(self.machines.command()));
        assert_eq!(self.machines.requested().len(), NODES);
    }

    /// The API server's CPU seconds, the pods that its lists have returned, and those that they have read from etcd.
    fn server_work(&self) -> [f64; 3] {
        let metrics = String::from_utf8(self.run(self.plane.kubectl().args(["get", "--raw", "/metrics"]))).unwrap();
        let sum = |name: &str, label: &str| -> f64 {
            let samples =
                metrics.lines().filter(|line| !line.starts_with('#') && line.contains(name) && line.contains(label));
            samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
        };
        let of_pods = |name| sum(name, "resource=\"pods\"");
        [
            sum("process_cpu_seconds_total", ""),
            of_pods("_list_returned_objects_total"),
            of_pods("storage_list_fetched_objects_total"),
        ]
    }

    fn timed(&self, name: &str, roll: impl FnOnce()) -> f64 {
        let began = Instant::now();
        roll();
        let seconds = began.elapsed().as_secs_f64();
        let moves = f64::from(self.evicted.load(Ordering::Relaxed)) / f64::from(self.pods);
        let under = self.floors.iter().filter(|(floor, low)| low.least() < *floor).count();
        println!("{name:<28} {seconds:6.1} s   {moves:.2} moves a pod, {under} workloads under their floor");
        seconds
    }
}

pub(super) fn compare() {
    let loops = [1, 6].map(|at_once| {
        let fleet = Fleet::new();
        fleet.timed(&format!("kubectl, {at_once} at a time"), || fleet.kubectl_loop(at_once))
    });
    let fleet = Fleet::new();
    let assumed = "--assume-maintenance 3s --assume-start 1s --assume-stop 500ms";
    let plan = fleet.run(Command::new(TAINTCTL).args(format!("plan {ROLL} {assumed} -o json").split(' ')));
    let forecast = number(&serde_json::from_slice::<Value>(&plan).unwrap()["totalSeconds"]);
    let ours = fleet.timed("taintctl", || fleet.roll());
    println!(
        "{:.1} and {:.1} times faster; the forecast of {forecast} s is off by {:.0}%",
        loops[0] / ours,
        loops[1] / ours,
        (forecast / ours - 1.0).abs() * 100.0
    );
}

/// The same roll alone, and beside 500 nodes and 15,000 pods that it has nothing to do with.
pub(super) fn crowded() {
    let [alone, beside] = [("alone", 0), ("beside 15,000 pods", 500)].map(|(name, nodes)| {
        let plane = ControlPlane::start(&[]);
        if nodes > 0 {
            dump::plant(nodes, &plane.api, |object| matches!(object["kind"].as_str(), Some("Node" | "Pod")));
        }
        let fleet = Fleet::on(plane);
        let before = fleet.server_work();
        let seconds = fleet.timed(name, || fleet.roll());
        let after = fleet.server_work();
        let [cpu, returned, read] = [0, 1, 2].map(|index| after[index] - before[index]);
        let pods = f64::from(fleet.pods) + nodes as f64 * 30.0;
        println!(
            "  the API server used {cpu:.0} s of CPU, listed each pod {:.2} times, and read each from etcd {:.1} times",
            returned / pods,
            read / pods
        );
        seconds
    });
    println!("{:.2} times as long", beside / alone);
}
