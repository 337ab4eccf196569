//! The chart's CronJobs, with their own rights and the real binary in an image.

use common::rows;
use std::path::Path;

use super::traffic::{deploy_service, failures_during};
use super::*;

const JOBS: &str = "/apis/batch/v1/namespaces/taintctl/jobs";
const NEVER: &str = "0 0 31 2 *";

fn with_chart(nodes: u8, args: &[&str], test: impl FnOnce(&Lab)) {
    Lab::run_with(Some(Path::new(env!("CARGO_BIN_EXE_taintctl"))), nodes, QUICK_REBOOT, |lab| {
        let (repository, tag) = OWN_IMAGE.split_once(':').unwrap();
        let rolls = json!([{"name": "night", "schedule": NEVER, "forecastSchedule": NEVER, "args": args}]);
        let values =
            json!({"image": {"repository": repository, "tag": tag}, "controller": {"replicas": 0}, "rolls": rolls});
        chart::install_with(&lab.plane, &values);
        test(lab);
    });
}

fn kubectl(lab: &Lab, arguments: &str) -> String {
    run(lab.plane.kubectl().args(arguments.split(' ')), b"").ended(0, &[]).stdout.clone()
}

fn pods_of(lab: &Lab, job: &str) -> Vec<Value> {
    let mut pods = lab.plane.api.list(&format!("/api/v1/namespaces/taintctl/pods?labelSelector=job-name%3D{job}"));
    pods.sort_by_key(|pod| plain(&pod["metadata"]["creationTimestamp"]));
    pods
}

fn start(lab: &Lab, role: &str, job: &str) {
    kubectl(lab, &format!("create job -n taintctl {job} --from=cronjob/taintctl-{role}-night"));
}

/// Its exit code is 0 if the Job is complete, and its `stderr` has the logs of its pods.
fn outcome(lab: &Lab, job: &str) -> Ran {
    let end = || {
        let conditions =
            rows(&lab.plane.api.get(&format!("{JOBS}/{job}"))["status"].get("conditions")?.clone(), &["type"]);
        ["Complete", "Failed"].iter().position(|end| conditions.iter().any(|it| it == end))
    };
    let log = |pod: &Value| {
        let ran = run(lab.plane.kubectl().args(["logs", "-n=taintctl", &plain(&pod["metadata"]["name"])]), b"");
        format!("--- on {}\n{}{}", pod["spec"]["nodeName"], ran.stdout, ran.stderr)
    };
    let began = std::time::Instant::now();
    while end().is_none() && began.elapsed() < Duration::from_secs(360) {
        std::thread::sleep(Duration::from_millis(250));
    }
    Ran {
        code: end().map_or(-1, |end| end as i32),
        stdout: String::new(),
        stderr: pods_of(lab, job).iter().map(log).collect(),
    }
}

fn run_job(lab: &Lab, role: &str, job: &str) -> Ran {
    start(lab, role, job);
    outcome(lab, job)
}

#[test]
fn the_nodes_that_ask_are_rebooted_once_the_rolls_own_last_and_no_request_fails() {
    with_chart(3, &["--all", "--reboot", "--if-reboot-required", "--safe"], |lab| {
        lab.start_kube_proxy();
        deploy(lab, &daemon_set("agent", shell("exec sleep 1d")), 3);
        let service = deploy_service(lab, "web");
        run_job(lab, "forecast", "friday").ended(0, &["Rolling n1, n2 and n3", "--if-reboot-required was not run"]);
        ["n1", "n2"].iter().for_each(|node| _ = lab.shell(node, "touch /var/run/reboot-required"));

        // The first pod prefers n1, which has the replicas, and so would go first.
        let cron_job = "/apis/batch/v1/namespaces/taintctl/cronjobs/taintctl-roll-night";
        kubectl(lab, "taint nodes n2 n3 busy:PreferNoSchedule");
        lab.plane.api.patch(cron_job, &json!({"spec": {"schedule": "* * * * *"}}));
        let job =
            wait_for("the schedule", || Some(plain(&lab.plane.api.get(cron_job)["status"]["active"].get(0)?["name"])));
        lab.plane.api.patch(cron_job, &json!({"spec": {"suspend": true}}));
        wait_until("its pod", || pods_of(lab, &job).iter().any(|pod| pod["spec"]["nodeName"] == "n1"));
        kubectl(lab, "taint nodes n2 n3 busy-");

        let (failures, requests) =
            failures_during(service, || _ = outcome(lab, &job).ended(0, &["its Job's next pod carries on"]));
        assert!(failures.is_empty() && requests > 200, "{failures:?} of {requests}");
        assert_eq!(lab.reboots.requested(), ["n2", "n1"]);
        let homes = Vec::from_iter(pods_of(lab, &job).iter().map(|pod| plain(&pod["spec"]["nodeName"])));
        assert!(homes.len() == 2 && homes[1] != "n1", "{homes:?}");
        assert_nothing_is_left(lab);

        run_job(lab, "roll", "again").ended(0, &["none needs the roll"]);
        assert_eq!(lab.reboots.requested().len(), 2);
        assert_nothing_is_left(lab);
    });
}

#[test]
fn on_a_single_node_the_next_pod_finishes_after_the_reboot() {
    with_chart(1, &["--all", "--reboot", "--if-reboot-required"], |lab| {
        deploy(lab, &deployment("web", 1, shell("exec sleep 1d")), 1);
        lab.shell("n1", "touch /run/reboot-required");
        run_job(lab, "roll", "first").ended(0, &["had its command started by an earlier run", "1 of 1 node done"]);
        assert_eq!((lab.reboots.requested().len(), ready_pods(lab, "web")), (1, 1));
        assert_nothing_is_left(lab);
    });
}

#[test]
fn after_a_patch_has_broken_the_canary_no_later_job_goes_on() {
    let args = ["--all", "--exec-on-host", "touch /var/lib/lab/patched", "--reboot", "--return-timeout=30s"];
    with_chart(2, &args, |lab| {
        deploy(lab, &daemon_set("agent", shell("[ -e /host/patched ] && exit 1; exec sleep 1d")), 2);
        run_job(lab, "roll", "first").ended(1, &["a ready pod of default/agent", "until somebody has looked"]);
        let canary = lab.reboots.requested();
        assert_eq!((canary.len(), &cordoned(lab), pods_of(lab, "first").len()), (1, &canary, 1));

        // Even a canary that has recovered is no reason to go on.
        lab.shell(&canary[0], "rm /var/lib/lab/patched");
        run_job(lab, "roll", "second").ended(1, &["the last run has failed"]);
        run_job(lab, "forecast", "friday").ended(1, &["the last run has failed"]);
        assert_eq!((lab.reboots.requested(), cordoned(lab), host_pods(lab).len()), (canary.clone(), canary, 0));
    });
}
