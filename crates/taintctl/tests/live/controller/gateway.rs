//! The controller behind a gateway that fails.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::SystemTime;

use taintctl_testbed::http::Request;

use super::*;

/// Counts the lists and the watches of nodes, and does a fault to every watch.
struct Balancer {
    proxy: Proxy,
    fault: Arc<Mutex<Fault>>,
    counts: Arc<[AtomicUsize; 2]>,
}

impl Balancer {
    fn start(plane: &ControlPlane, fault: Fault) -> Self {
        let (fault, counts) = (Arc::new(Mutex::new(fault)), Arc::<[AtomicUsize; 2]>::default());
        let (current, counted) = (Arc::clone(&fault), Arc::clone(&counts));
        let proxy = Proxy::start(plane, move |request| {
            let is_watch = request.path.contains("watch=1");
            if request.path.starts_with("/api/v1/nodes?") {
                counted[usize::from(is_watch)].fetch_add(1, Ordering::SeqCst);
            }
            if is_watch { current.lock().unwrap().clone() } else { Fault::None }
        });
        Self { proxy, fault, counts }
    }

    fn lists(&self) -> usize {
        self.counts[0].load(Ordering::SeqCst)
    }

    fn watches(&self) -> usize {
        self.counts[1].load(Ordering::SeqCst)
    }
}

#[test]
fn a_watch_that_is_cut_when_idle_is_resumed_without_a_list() {
    let plane = bare_plane("a");
    place(&plane, "web", "a", "");
    let balancer = Balancer::start(&plane, Fault::CutWhenIdle(Duration::from_secs(2)));
    let (deletions, _controller) = (Deletions::record(&plane), alone(&balancer.proxy, &plane, "controller", ""));
    wait_until("three cuts", || balancer.watches() > 3);
    deletions.not_before("web", taint(&plane, "a", "repair"), 0);
    assert_eq!(balancer.lists(), 1);
}

#[test]
fn a_watch_that_ends_at_once_is_opened_ever_more_slowly_and_is_then_lost() {
    let plane = bare_plane("a");
    place(&plane, "web", "a", "");
    let balancer = Balancer::start(&plane, Fault::Answer { code: 200, headers: vec![], body: String::new() });
    let controller = Running::through(&balancer.proxy, &plane, "controller", ALONE);
    wait_until("the view to be lost", || {
        assert!(balancer.watches() < 40, "it does not back off");
        plane.log("controller").contains("it ends as soon as it is opened")
    });
    *balancer.fault.lock().unwrap() = Fault::None;
    taint(&plane, "a", "repair");
    controller.measures("taint_eviction_controller_pod_deletions_total 1");
}

#[test]
fn a_forbidden_watch_is_a_lost_one_and_is_not_polled_for() {
    let plane = bare_plane("a");
    place(&plane, "web", "a", "");
    let allow = |verbs: &[&str]| json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]);
    let [role, _] = grant("alice", allow(&["list"])).map(|it| plane.api.create(&it));
    let balancer = Balancer::start(&plane, Fault::None);
    let kubeconfig = balancer.proxy.reroute(plane.kubeconfig("alice"));
    let controller = Running::with_kubeconfig(&plane, "controller", ALONE, &kubeconfig);
    controller.says(r#"cannot watch resource \"nodes\""#);
    wait_until("the waits to grow", || balancer.lists() >= 6);
    let (began, before) = (Instant::now(), balancer.lists());
    wait_until("two more lists", || balancer.lists() >= before + 2);
    assert!(began.elapsed() > Duration::from_secs(2), "{:?}", began.elapsed());
    wait_until("it not to be ready", || controller.get("/readyz").0 == 503);

    plane.api.patch(&path_of(&role), &json!({"rules": allow(&["*"])}));
    taint(&plane, "a", "repair");
    controller.measures("taint_eviction_controller_pod_deletions_total 1");
}

#[test]
fn a_gateways_404_does_not_prove_a_pod_gone() {
    let plane = bare_plane("a");
    taint(&plane, "a", "repair");
    for (name, flags) in [("deleted", ""), ("evicted", "--respect-pdb")] {
        place(&plane, name, "a", "");
        // The first of each of the two requests that it makes about the pod.
        let failed = Mutex::new(std::collections::BTreeSet::new());
        let proxy = Proxy::start(&plane, move |request| {
            let is_first = request.path.contains("/pods/") && failed.lock().unwrap().insert(request.method.clone());
            if is_first { Fault::plain(404) } else { Fault::None }
        });
        let (deletions, controller) = (Deletions::record(&plane), alone(&proxy, &plane, name, flags));
        wait_until("the pod to go", || deletions.times().contains_key(name));
        controller.measures("taintctl_eviction_failures_total 2");
        plane.kill(name);
    }
}

#[test]
fn a_second_evictor_is_noticed_on_a_pod_that_this_one_has_marked() {
    let plane = bare_plane("a");
    place(&plane, "web", "a", "");
    let proxy =
        Proxy::start(&plane, |request| if request.method == "DELETE" { Fault::plain(503) } else { Fault::None });
    let controller = alone(&proxy, &plane, "controller", "");
    taint(&plane, "a", "repair");
    wait_until("two tries", || plane.log("controller").matches("cannot evict yet").count() >= 2);
    controller.measures("taintctl_rival_evictions_total 0");
    plane.start_evictor(&[]);
    controller.measures("taintctl_rival_evictions_total 1");
}

#[test]
fn a_wrong_date_at_a_leaders_start_cuts_no_countdown_short() {
    let plane = bare_plane("a");
    place(&plane, "web", "a", "repair=600");
    let is_behind = Arc::new(AtomicBool::new(true));
    let behind = Arc::clone(&is_behind);
    let proxy =
        Proxy::start(&plane, move |_| if behind.load(Ordering::SeqCst) { Fault::SkewDate(-1000) } else { Fault::None });
    let _first = alone(&proxy, &plane, "first", "");
    is_behind.store(false, Ordering::SeqCst);
    let began = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    taint(&plane, "a", "repair");
    let since = wait_for("a start that is not too early", || {
        let record = plain(&node_of(&plane, "a")["metadata"]["annotations"]["taintctl.dev/clocks"]);
        record.split(',').nth(2)?.parse::<u64>().ok().filter(|&since| since >= began)
    });
    assert!(since < began + 300, "{since} is long after {began}");
    plane.kill("first");

    let is_first = AtomicBool::new(true);
    let ahead_once =
        move |_: &Request| if is_first.swap(false, Ordering::SeqCst) { Fault::SkewDate(1000) } else { Fault::None };
    let proxy = Proxy::start(&plane, ahead_once);
    alone(&proxy, &plane, "second", "").measures("taintctl_countdowns 1");
}
