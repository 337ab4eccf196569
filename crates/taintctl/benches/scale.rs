//! Time and peak memory on large clusters, each beside the tool that people use today. Needs jq and GNU time.
//!
//! `cargo bench --bench scale [-- files|whole|yaml|live|devices]`

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Instant;
use taintctl_manifest::protobuf;

use serde_json::{Value, json};
use taintctl_testbed::dump::{self, MAINTENANCE, POOL};
use taintctl_testbed::objects::{deployment, merged, running};
use taintctl_testbed::random::ZONE;
use taintctl_testbed::{ControlPlane, Cost, binary, devices};

/// The pods in zone-0 that do not tolerate the taint forever, and when each goes.
const JQ: &str = r#"
    (reduce (.items[] | select(.kind == "Node" and .metadata.labels[$label_key] == "zone-0")) as $node ({}; .[$node.metadata.name] = true)) as $zone
    | .items[] | select(.kind == "Pod" and $zone[.spec.nodeName])
    | ([.spec.tolerations[]? | select((.key // $taint) == $taint and (.effect // "NoExecute") == "NoExecute")][0]) as $first
    | select($first == null or $first.tolerationSeconds != null)
    | "\(.metadata.namespace)/\(.metadata.name) \($first.tolerationSeconds // 0)""#;

struct Bench {
    folder: tempfile::TempDir,
}

impl Bench {
    fn output(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    fn dump(&self, name: &str, write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>) -> String {
        let path = self.folder.path().join(name);
        write(&mut BufWriter::new(File::create(&path).unwrap())).unwrap();
        File::open(&path).and_then(|file| file.sync_all()).unwrap();
        println!("\n{name}: {} MB", fs::metadata(&path).unwrap().len() / 1_000_000);
        path.display().to_string()
    }

    fn peer(&self, name: &str, program: &Path, arguments: &[&str]) -> Cost {
        let cost = Cost::of(program, arguments, &self.output());
        println!("{name:<28} {:6.2} s {:7.0} MiB", cost.seconds, cost.mebibytes);
        cost
    }

    fn ours(&self, arguments: &str) -> Cost {
        let arguments: Vec<_> = arguments.split_whitespace().chain(["-o", "json"]).collect();
        Cost::usual(Path::new(env!("CARGO_BIN_EXE_taintctl")), &arguments, &self.output())
    }

    fn compare(&self, name: &str, arguments: &str, peer: Cost) -> Cost {
        let cost = self.ours(arguments);
        let (faster, smaller) = (peer.seconds / cost.seconds, peer.mebibytes / cost.mebibytes);
        println!(
            "{name:<28} {:6.2} s {:7.0} MiB   {faster:4.1} times faster, {smaller:3.0} times smaller",
            cost.seconds, cost.mebibytes
        );
        cost
    }

    /// The same 1,000 nodes and their pods, without devices and with eight on each node, of which half are in use.
    fn devices(&self) {
        let base = self.dump("1000-nodes.json", |out| dump::write_json(dump::EVEN, 1000, out));
        let [without, with] = [false, true].map(|has_devices| {
            let objects = Value::from(gpu_workloads(1000, has_devices));
            self.dump(&format!("devices-{has_devices}.json"), |out| Ok(serde_json::to_writer_pretty(out, &objects)?))
        });
        for question in ["check".to_owned(), format!("plan drain -l {POOL}=pool-0 --ignore-daemonsets")] {
            let [without, with] =
                [&without, &with].map(|more| self.ours(&format!("{question} -f {base} -f {more}")).seconds);
            println!(
                "{question}: {without:.2} s without devices, and {with:.2} s with them, {:.2} times",
                with / without
            );
        }
        let plan = fs::read_to_string(self.output()).unwrap();
        assert!(plan.contains("train-") && !plan.contains("resourceClaims"), "the devices were not counted");
    }

    fn files(&self) {
        let large = self.dump("5000-nodes.json", |out| dump::write_json(dump::EVEN, 5000, out));
        let jq = self.peer(
            "jq",
            Path::new("jq"),
            &["-r", "--arg", "label_key", ZONE, "--arg", "taint", MAINTENANCE, JQ, &large],
        );
        let by_jq = fs::read_to_string(self.output()).unwrap().lines().count();
        let questions = [
            ("check", "check".to_owned()),
            ("plan drain, 500 nodes", format!("plan drain -l {POOL}=pool-0 --ignore-daemonsets")),
            ("plan taint, a zone", format!("plan taint nodes -l {ZONE}=zone-0 {MAINTENANCE}:NoExecute")),
        ];
        let costs =
            questions.each_ref().map(|(name, question)| self.compare(name, &format!("{question} -f {large}"), jq));
        assert_eq!(
            fs::read_to_string(self.output()).unwrap().matches("\"afterSeconds\"").count(),
            by_jq,
            "jq evicts other pods"
        );

        let small = self.dump("500-nodes.json", |out| dump::write_json(dump::EVEN, 500, out));

        for ((name, question), cost) in questions.iter().zip(costs) {
            let growth = cost.cpu_seconds / self.ours(&format!("{question} -f {small}")).cpu_seconds;
            println!("{name:<28} ten times the cluster takes {growth:.1} times the CPU");
        }
    }

    /// The answers that try every node, beside the time that it takes to read the cluster.
    fn whole(&self) {
        const ROLL: &str = "plan roll --all --delete-emptydir-data --force";
        for (name, layout) in [("even.json", dump::EVEN), ("varied.json", dump::VARIED)] {
            let file = self.dump(name, |out| dump::write_json(layout, 5000, out));
            let check = self.ours(&format!("check -f {file}"));
            println!("{:<28} {:6.2} s {:7.0} MiB", "check", check.seconds, check.mebibytes);
            for (name, question) in [("survive", "survive"), ("plan roll", ROLL)] {
                let Cost { seconds, mebibytes, .. } = self.ours(&format!("{question} -f {file}"));
                println!(
                    "{name:<28} {seconds:6.2} s {mebibytes:7.0} MiB   {:4.1} times check",
                    seconds / check.seconds
                );
            }
            let plan: Value = serde_json::from_slice(&fs::read(self.output()).unwrap()).unwrap();
            let [done, skipped] = ["steps", "skipped"].map(|key| plan[key].as_array().unwrap().len());
            println!("the roll does {done} nodes and skips {skipped}, with {} moves", plan["moves"]);
            fs::remove_file(file).unwrap();
        }
    }

    fn yaml(&self) {
        let file = self.dump("500-nodes.yaml", |out| dump::write_yaml(500, out));
        let kubectl = self.peer(
            "kubectl label --local",
            &binary("kubectl"),
            &["--kubeconfig=/dev/null", "label", "--local", "-f", &file, "a=b", "-o", "name"],
        );
        self.compare("check", &format!("check -f {file}"), kubectl);
    }

    fn live(&self) {
        println!("\na control plane with 500 nodes and 15,000 pods");
        let plane = ControlPlane::start(&[]);
        dump::plant(500, &plane.api, |_| true);
        let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig("admin").display());
        let cache = format!("--cache-dir={}", plane.folder().display());
        let kubectl = self.peer(
            "kubectl get",
            &binary("kubectl"),
            &[&kubeconfig, &cache, "get", "nodes,pods", "-A", "-o", "json"],
        );
        let check = self.compare("check", &format!("check {kubeconfig}"), kubectl);
        for media_type in ["application/json", protobuf::MEDIA_TYPE] {
            let mut times = [(); 3].map(|()| {
                let began = Instant::now();
                plane.api.get_bytes("/api/v1/pods", media_type);
                began.elapsed().as_secs_f64()
            });
            times.sort_by(f64::total_cmp);
            println!(
                "the pods alone as {media_type}: {:.2} s, and check takes {:.2} times that",
                times[1],
                check.seconds / times[1]
            );
        }
    }
}

/// A Deployment for each 10 nodes, with four pods on each of them.
fn gpu_workloads(nodes: usize, has_devices: bool) -> Vec<Value> {
    let (mut names, mut keys) = (Vec::new(), BTreeSet::new());
    dump::objects(dump::EVEN, nodes, |object| {
        if object["kind"] == "Node" {
            names.push(object["metadata"]["name"].as_str().unwrap().to_owned());
            keys.extend(
                object["spec"]["taints"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|it| it["key"].as_str().unwrap().to_owned()),
            );
        }
    });
    let tolerations =
        json!({"tolerations": Value::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "Exists"})))});
    let spec = if has_devices { merged(tolerations, devices::using_template("one")) } else { tolerations };
    let large = devices::selectors("device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('40Gi'))");
    let request = devices::exactly(json!({"selectors": large}));
    let (mut workloads, mut claims) = (Vec::new(), vec![devices::class(), devices::template("one", request.clone())]);
    for (number, group) in names.chunks(10).enumerate() {
        let homes = Vec::from_iter(group.iter().flat_map(|name| [name.as_str(); 4]));
        workloads.extend(running(deployment(&format!("train-{number}"), homes.len() as u32, spec.clone()), &homes));
        for (replica, home) in homes.into_iter().enumerate() {
            let pod = format!("train-{number}-{replica}");
            let owner = json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod}]}});
            claims.push(devices::allocated(
                merged(devices::claim(&pod, request.clone()), owner),
                (home, replica % 4),
                &[&pod],
            ));
        }
    }
    for name in &names {
        let device = |number| {
            merged(
                devices::device(number, "large"),
                json!({"attributes": {"uuid": {"string": format!("{name}-{number}")}}}),
            )
        };
        claims.push(devices::slice(name, (0..8).map(device)));
    }
    workloads.extend(claims.into_iter().filter(|_| has_devices));
    workloads
}

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let bench = Bench { folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap() };
    for (name, part) in [
        ("files", Bench::files as fn(&Bench)),
        ("whole", Bench::whole),
        ("yaml", Bench::yaml),
        ("live", Bench::live),
        ("devices", Bench::devices),
    ] {
        if asked.is_empty() || asked.iter().any(|word| word == name) {
            part(&bench);
        }
    }
}
