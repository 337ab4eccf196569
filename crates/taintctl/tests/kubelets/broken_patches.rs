//! Patches that leave a node Ready and broken. Each must cost one node, and end in a failure.

use super::*;

const PATCH: &str = "touch DISK/lib/lab/patched; REBOOT";
const CRASHES_ONCE_PATCHED: &str = "[ -e /host/patched ] && exit 1; exec sleep 1d";

#[track_caller]
fn assert_one_node_is_lost(lab: &Lab) {
    let rebooted = lab.reboots.requested();
    assert_eq!((rebooted.len(), &rebooted), (1, &cordoned(lab)));
}

#[test]
fn a_daemon_set_crashes_after_a_reboot_that_leaves_its_status_standing() {
    Lab::run(3, Duration::from_secs(10), |lab| {
        deploy(lab, &daemon_set("agent", shell(CRASHES_ONCE_PATCHED)), 3);
        roll(lab, "--all --max-unavailable 3 --return-timeout 35s", PATCH).ended(1, &["a ready pod of default/agent"]);
        assert_one_node_is_lost(lab);
    });
}

/// The nodes allow a sysctl that the pods need, until the patch.
fn roll_with_pods_refused(replicas: u32, budget: Option<Value>) {
    Lab::run(2, QUICK_REBOOT, |lab| {
        let allow = "echo --allowed-unsafe-sysctls=net.core.somaxconn > DISK/kubelet.flags; REBOOT";
        roll(lab, "--all --max-unavailable 2 --canary 0", allow).ended(0, &["2 of 2 nodes done"]);
        let sysctl = json!({"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1024"}]}});
        deploy(lab, &deployment("web", replicas, merged(shell("exec sleep 1d"), sysctl)), replicas as usize);
        budget.iter().for_each(|budget| _ = lab.plane.api.create(budget));

        let ran = roll(lab, "--all", ": > DISK/kubelet.flags; REBOOT");
        ran.ended(1, &["its kubelet refuses pods", "SysctlForbidden"]);
        assert_eq!((lab.reboots.requested()[2..].to_vec(), cordoned(lab).len()), (cordoned(lab), 1));
        wait_until("the pods to run on the other node", || ready_pods(lab, "web") == replicas as usize);
    });
}

#[test]
fn the_kubelet_refuses_pods() {
    roll_with_pods_refused(1, None);
}

#[test]
fn the_kubelet_refuses_pods_that_have_a_budget() {
    roll_with_pods_refused(3, Some(budget("web", json!({"maxUnavailable": 1}))));
}

#[test]
fn a_pod_on_a_local_volume_breaks_on_the_only_node() {
    Lab::run(1, QUICK_REBOOT, |lab| {
        let [volume, claim, set] = &pinned_set("db", &["n1"])[..] else { unreachable!("one replica has one volume") };
        let claim = merged(claim.clone(), json!({"status": {"capacity": volume["spec"]["capacity"]}}));
        let uid = lab.plane.api.plant(&claim)["metadata"]["uid"].take();
        let bound = json!({"spec": {"local": {"path": "/var/lib/lab"}, "claimRef": {"uid": uid}}});
        lab.plane.api.plant(&merged(volume.clone(), bound));
        let mut spec = shell(CRASHES_ONCE_PATCHED);
        (spec["volumes"], spec["containers"][0]["volumeMounts"][0]["name"]) = (json!([]), json!("data"));
        deploy(lab, &merged(set.clone(), json!({"spec": {"template": {"spec": spec}}})), 1);

        roll(lab, "n1 --return-timeout 20s", PATCH).ended(1, &["pod default/db-0 has not got ready on it"]);
        assert_one_node_is_lost(lab);
    });
}

#[test]
fn pods_crash_before_their_min_ready_seconds_are_over() {
    Lab::run(2, QUICK_REBOOT, |lab| {
        let web = deployment("web", 2, shell("[ -e /host/patched ] && sleep 5 && exit 1; exec sleep 1d"));
        let web = merged(web, json!({"spec": {"minReadySeconds": 10}}));
        deploy(lab, &web, 2);
        wait_until("available pods", || lab.plane.api.get(&path_of(&web))["status"]["availableReplicas"] == 2);
        let low = LowWater::of(&lab.plane, "web");

        roll(lab, "--all --return-timeout 20s", PATCH).ended(1, &["has not got ready on it"]);
        assert_one_node_is_lost(lab);
        assert_eq!(low.least(), 1);
    });
}

#[test]
fn the_kubelet_fails_to_restart_and_the_node_still_shows_ready() {
    Lab::run(2, QUICK_REBOOT, |lab| {
        let restart = "pkill -f -- \"^[^ ]*/kubelet --config \"DISK/";
        roll(lab, "n2 --until exited", restart).ended(0, &["1 of 1 node done"]);

        let ran = roll(
            lab,
            "--all --until exited --return-timeout 25s",
            &format!("echo --no-such-flag > DISK/kubelet.flags; {restart}"),
        );
        ran.ended(1, &["its kubelet has not reported", "0 of 2 nodes done"]);
        assert_eq!(cordoned(lab).len(), 1);
    });
}

/// The test stands in for the driver, and publishes the devices again only for the rerun.
#[test]
fn the_driver_of_a_nodes_devices_does_not_come_back() {
    Lab::run(1, QUICK_REBOOT, |lab| {
        let slice = devices::slice("n1", [devices::device(0, "large"), devices::device(1, "large")]);
        lab.plane.api.create(&slice);
        roll(lab, "--all --return-timeout 20s", PATCH).ended(1, &["to publish 2 devices again, of which it has 0"]);
        assert_one_node_is_lost(lab);
        lab.plane.api.create(&slice);
        roll(lab, "--all", PATCH).ended(0, &["1 of 1 node done"]);
    });
}
