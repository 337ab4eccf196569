//! Requests to a Service while every node is rebooted.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::*;

const REQUEST_INTERVAL: Duration = Duration::from_millis(50);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// Fails with the step that failed, and why.
fn request(service: SocketAddr) -> Result<(), String> {
    let mut stream =
        TcpStream::connect_timeout(&service, REQUEST_TIMEOUT).map_err(|error| format!("connect: {error}"))?;
    let mut answer = String::new();
    stream
        .set_read_timeout(Some(REQUEST_TIMEOUT))
        .and_then(|()| stream.write_all(b"GET /etc/hostname HTTP/1.0\r\n\r\n"))
        .and_then(|()| stream.read_to_string(&mut answer))
        .map_err(|error| format!("read: {error}, after {answer:?}"))?;
    if answer.contains(" 200 OK") { Ok(()) } else { Err(format!("answered {answer:?}")) }
}

/// Two replicas without a PDB, both on one node. They take 6 s to start, and serve on for 3 s once they are deleted.
pub(super) fn deploy_service(lab: &Lab, app: &str) -> SocketAddr {
    let mut spec = merged(shell("sleep 6; exec httpd -f -p 8080 -h /"), preferring("n1"));
    spec["terminationGracePeriodSeconds"] = json!(4);
    spec["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    spec["containers"][0]["lifecycle"] = json!({"preStop": {"exec": {"command": ["sleep", "3"]}}});
    deploy(lab, &deployment(app, 2, spec), 2);
    let spec = json!({"selector": {"app": app}, "ports": [{"port": 80, "targetPort": 8080}]});
    let service =
        lab.plane.api.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": app}, "spec": spec}));
    let address = plain(&service["spec"]["clusterIP"]);
    lab.await_route(&address);
    format!("{address}:80").parse().unwrap()
}

/// When and why each request fails during `work`, and how many are made.
pub(super) fn failures_during(service: SocketAddr, work: impl FnOnce()) -> (Vec<String>, usize) {
    let (is_over, began) = (AtomicBool::new(false), Instant::now());
    std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let mut requests = Vec::new();
            while !is_over.load(Ordering::SeqCst) {
                requests.push((began.elapsed(), std::thread::spawn(move || request(service))));
                std::thread::sleep(REQUEST_INTERVAL);
            }
            let all = requests.len();
            let failures = requests
                .into_iter()
                .filter_map(|(at, request)| Some(format!("{at:.2?}: {}", request.join().unwrap().err()?)));
            (failures.collect(), all)
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Ordering::SeqCst);
        outcome.unwrap();
        client.join().unwrap()
    })
}

/// Drains each node, reboots it, waits until it is Ready with a new boot ID, and uncordons it.
fn kubectl_loop(lab: &Lab) {
    for node in ["n1", "n2", "n3"] {
        let kubectl = |arguments: &str| {
            run(lab.plane.kubectl().args(arguments.split(' ')).arg(node), b"").ended(0, &[]).stdout.clone()
        };
        let boot = || kubectl("get -o jsonpath={.status.nodeInfo.bootID} node");
        let before = boot();
        kubectl("drain --ignore-daemonsets");
        run(std::process::Command::new("sh").args(["-c", &lab.reboots.command()]).env("NODE", node), b"").ended(0, &[]);
        wait_until("the reboot", || boot() != before);
        kubectl("wait --for=condition=Ready --timeout=2m node");
        kubectl("uncordon");
    }
}

#[test]
fn no_request_fails_during_a_roll_and_some_do_during_a_kubectl_loop() {
    Lab::run(3, QUICK_REBOOT, |lab| {
        lab.start_kube_proxy();
        deploy(lab, &daemon_set("agent", shell("exec sleep 1d")), 3);
        let ours = failures_during(deploy_service(lab, "web"), || {
            _ = roll(lab, "--all --safe", "REBOOT").ended(0, &["3 of 3 nodes done"])
        });
        assert_eq!((lab.reboots.requested().len(), cordoned(lab).len(), ready_pods(lab, "agent")), (3, 0, 3));
        lab.plane.api.delete("/apis/apps/v1/namespaces/default/deployments/web");

        let kubectls = failures_during(deploy_service(lab, "shop"), || kubectl_loop(lab));
        eprintln!(
            "failed requests: {} of {} in a roll, and {} of {} in a kubectl loop",
            ours.0.len(),
            ours.1,
            kubectls.0.len(),
            kubectls.1
        );
        assert!(ours.0.is_empty() && ours.1 > 200 && !kubectls.0.is_empty(), "{ours:?} and {kubectls:?}");
    });
}
