//! Each flag of `drain`, where it changes the outcome: the plan and the command agree without it and with it.

use super::comparison::{Site, assert_drains};
use super::*;

fn web(replicas: u32) -> Value {
    deployment("web", replicas, json!({}))
}

/// These objects, with this many pods in all, on node `a`, and a spare node.
fn on_one_node(objects: Vec<Value>, pods: usize) -> impl Fn(&Site) + Sync {
    move |site| {
        site.add_old_nodes("a");
        site.deploy(&objects, pods);
        site.add_new_nodes("spare");
    }
}

/// A replica of `web` on each of `a` and `b`, and two spare nodes.
fn on_two_nodes(site: &Site) {
    site.add_old_nodes("a b");
    site.deploy(&[deployment("web", 2, apart("web", "kubernetes.io/hostname"))], 2);
    site.add_new_nodes("c d");
}

fn with_agent(site: &Site) {
    site.add_old_nodes("a");
    site.deploy(&[web(1), daemon_set("agent", json!({}))], 2);
    site.add_new_nodes("spare");
    site.wait_for_ready_pods(3);
}

fn protected_single(site: &Site) {
    on_one_node(vec![web(1)], 1)(site);
    site.protect(budget("web", json!({"minAvailable": 1})));
}

fn on_unreachable_node(grace_seconds: u32) -> impl Fn(&Site) + Sync {
    move |site| {
        on_one_node(vec![deployment("web", 1, json!({"terminationGracePeriodSeconds": grace_seconds}))], 1)(site);
        site.make_unreachable("a");
    }
}

#[test]
fn ignore_daemonsets() {
    assert_drains(with_agent, [("$a", "exit 1; blocked"), ("$a --ignore-daemonsets", "exit 0; web placed; web 1 0 1")]);
}

#[test]
fn evict_daemonsets() {
    assert_drains(
        with_agent,
        [
            ("$a --ignore-daemonsets", "exit 0; web placed; web 1 0 1"),
            ("$a --ignore-daemonsets --evict-daemonsets", "exit 0; agent none, web placed; agent 2 1 1, web 1 0 1"),
            ("$a --evict-daemonsets --pod-selector app=agent", "exit 1; refused"),
        ],
    );
}

#[test]
fn delete_emptydir_data() {
    let cache = deployment("cache", 1, json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}));
    assert_drains(
        on_one_node(vec![cache], 1),
        [("$a", "exit 1; blocked"), ("$a --delete-emptydir-data", "exit 0; cache placed; cache 1 0 1")],
    );
}

#[test]
fn force() {
    assert_drains(
        on_one_node(vec![pod("bare", json!({}))], 1),
        [("$a", "exit 1; blocked"), ("$a --force", "exit 0; bare none; bare 1 0 0")],
    );
}

#[test]
fn pod_selector() {
    assert_drains(
        on_one_node(vec![web(1), workload("StatefulSet", "db", Some(1), json!({}))], 2),
        [
            ("$a", "exit 0; db placed, web placed; db 1 0 1, web 1 0 1"),
            ("$a --pod-selector app=db", "exit 0; db placed; db 1 0 1"),
        ],
    );
}

#[test]
fn selector() {
    assert_drains(
        on_two_nodes,
        [
            ("--selector pool=$new --wait-ready", "exit 0"),
            ("--selector pool=$old --wait-ready", "exit 0; web placed, web placed; web 2 1 2"),
        ],
    );
}

#[test]
fn disable_eviction() {
    assert_drains(
        protected_single,
        [
            ("$a --timeout 6s", "exit 1; blocked"),
            ("$a --timeout 6s --disable-eviction", "exit 0; budget; web placed; web 1 0 1"),
        ],
    );
}

#[test]
fn grace_period() {
    assert_drains(
        on_unreachable_node(30),
        [
            ("$a --timeout 8s --skip-wait-for-delete-timeout 1", "exit 1; timeout; web placed; web 1 0 1"),
            ("$a --timeout 8s --skip-wait-for-delete-timeout 1 --grace-period 1", "exit 0; web placed; web 1 0 1"),
            ("$a --timeout 8s --grace-period 0", "exit 0; web placed; web 1 0 1"),
        ],
    );
}

#[test]
fn skip_wait_for_delete_timeout() {
    assert_drains(
        on_unreachable_node(1),
        [
            ("$a --timeout 8s", "exit 1; blocked; web 1 0 1"),
            ("$a --timeout 8s --skip-wait-for-delete-timeout 1", "exit 0; web placed; web 1 0 1"),
        ],
    );
}

#[test]
fn timeout() {
    assert_drains(
        on_one_node(vec![web(1)], 1),
        [
            ("$a --wait-ready", "exit 0; web placed; web 1 0 1"),
            ("$a --wait-ready --timeout 3s", "exit 1; timeout; web placed; web 1 0 1"),
        ],
    );
}

#[test]
fn wait_ready() {
    assert_drains(
        on_two_nodes,
        [
            ("$a $b", "exit 0; outage; web placed, web placed; web 2 0 2"),
            ("$a $b --wait-ready", "exit 0; web placed, web placed; web 2 1 2"),
        ],
    );
}

#[test]
fn parallel() {
    assert_drains(
        on_two_nodes,
        [
            ("$a $b --wait-ready", "exit 0; web placed, web placed; web 2 1 2"),
            ("$a $b --wait-ready --parallel 2", "exit 0; outage; web placed, web placed; web 2 0 2"),
        ],
    );
}

#[test]
fn surge() {
    assert_drains(
        protected_single,
        [("$a --timeout 12s", "exit 1; blocked"), ("$a --timeout 12s --surge", "exit 0; web placed")],
    );
}

#[test]
fn no_downtime() {
    assert_drains(
        on_one_node(vec![web(1)], 1),
        [("$a --safe", "exit 0; web placed; web 1 0 1"), ("$a --safe --no-downtime", "exit 0; web placed")],
    );
}

#[test]
fn ignore_returning() {
    let prepare = |site: &Site| {
        site.add_old_nodes("a");
        site.deploy(&[deployment("sticky", 1, json!({"tolerations": [{"operator": "Exists"}]}))], 1);
    };
    assert_drains(
        prepare,
        [
            ("$a", "exit 1; returns; sticky returns; sticky 1 0 1"),
            ("$a --ignore-returning", "exit 0; sticky returns; sticky 1 0 1"),
        ],
    );
}

#[test]
fn safe_keeps_two_of_three_replicas_that_share_a_node() {
    assert_drains(
        on_one_node(vec![web(3)], 3),
        [
            ("$a", "exit 0; outage; web placed, web placed, web placed; web 3 0 3"),
            ("$a --safe", "exit 0; web placed, web placed, web placed; web 3 2 3"),
        ],
    );
}

#[test]
fn safe_refuses_to_leave_a_pod_pending() {
    let prepare = |site: &Site| {
        site.add_old_nodes("a");
        site.deploy(&[web(1)], 1);
    };
    assert_drains(prepare, [("$a", "exit 0; pending; web pending; web 1 0 0"), ("$a --safe", "exit 1; pending")]);
}

/// `plan` is a dry run already, and takes no such flag.
#[test]
fn dry_run() {
    let site = Site::new();
    on_one_node(vec![web(2)], 2)(&site);
    let state = || (node_of(site.plane, &site.expand("$a")), site.pods());
    let (planned, before) = (rows(&site.plan("$a").json()["evictions"], &["pod"]), state());
    for mode in ["client", "server"] {
        let ran = site.drain(&format!("$a --dry-run={mode}"));
        let evicting = ran.ended(0, &[]).stdout.lines().filter_map(|line| line.strip_prefix("evicting pod "));
        assert_eq!(evicting.filter_map(|rest| rest.split(['/', ' ']).nth(1)).collect::<Vec<_>>(), planned);
        assert_eq!(state(), before, "{mode}");
    }
    assert_eq!(site.compare("$a"), "exit 0; outage; web placed, web placed; web 2 0 2");
}
