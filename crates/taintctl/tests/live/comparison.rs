//! Runs `plan drain`, then `drain` with the same arguments, and holds the plan to what happens.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// A replacement starts slowly enough for a drain that does not wait for it to be well ahead.
const PACE: Pace = Pace { start: Duration::from_secs(4), stop: Duration::from_millis(200) };
const TIME_TO_SETTLE: Duration = Duration::from_secs(40);

/// It is never dropped: the test bed's watchdog ends it with the process.
static SHARED: LazyLock<(ControlPlane, Kubelets)> =
    LazyLock::new(|| cluster("", "taint-eviction-controller", &[], PACE));

/// A namespace and nodes of its own on the shared control plane. Its node `a` is written `$a` in arguments.
pub(super) struct Site {
    pub(super) plane: &'static ControlPlane,
    name: String,
}

impl Site {
    pub(super) fn new() -> Self {
        static SITES: AtomicUsize = AtomicUsize::new(0);
        let site = Self { plane: &SHARED.0, name: format!("site-{}", SITES.fetch_add(1, Ordering::SeqCst)) };
        site.plane.api.create(&namespace(&site.name));
        site
    }

    pub(super) fn expand(&self, text: &str) -> String {
        text.replace('$', &format!("{}-", self.name))
    }

    /// Nodes to drain, with the label `pool=$old`. Their pods start at once, to save time.
    pub(super) fn add_old_nodes(&self, names: &str) {
        for name in names.split_whitespace() {
            SHARED.1.set_pace(&self.expand(&format!("${name}")), Pace { start: Duration::ZERO, ..PACE });
        }
        self.add_nodes("old", names);
    }

    /// Nodes for replacements, with the label `pool=$new`.
    pub(super) fn add_new_nodes(&self, names: &str) {
        self.add_nodes("new", names);
    }

    fn add_nodes(&self, pool: &str, names: &str) {
        for name in names.split_whitespace() {
            let labels = json!({"site": self.name, "pool": self.expand(&format!("${pool}"))});
            self.plane.api.plant(&node(&self.expand(&format!("${name}")), labels));
        }
    }

    pub(super) fn make_unreachable(&self, node: &str) {
        let name = self.expand(&format!("${node}"));
        SHARED.1.silence(&name);
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        self.plane.api.patch(&format!("/api/v1/nodes/{name}/status"), &status);
    }

    /// Creates pods and workloads that keep to the site's nodes, and waits until it has this many ready pods in all.
    pub(super) fn deploy(&self, objects: &[Value], ready: usize) {
        let confined = json!({"spec": {"nodeSelector": {"site": self.name}}});
        for object in objects {
            let patch =
                if object["kind"] == "Pod" { confined.clone() } else { json!({"spec": {"template": confined}}) };
            self.plane.api.create(&within(&self.name, merged(object.clone(), patch)));
        }
        self.wait_for_ready_pods(ready);
    }

    pub(super) fn wait_for_ready_pods(&self, ready: usize) {
        wait_until(&format!("{ready} ready pods"), || self.pods().iter().filter(|pod| is_ready(pod)).count() == ready);
    }

    pub(super) fn protect(&self, budget: Value) {
        protect(self.plane, &within(&self.name, budget));
    }

    fn pods_path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.name)
    }

    pub(super) fn pods(&self) -> Vec<Value> {
        self.plane.api.list(&self.pods_path())
    }

    pub(super) fn plan(&self, arguments: &str) -> Ran {
        let assumed = format!("--assume-start {:?} --assume-stop {:?}", PACE.start, PACE.stop);
        act(self.plane, &format!("plan drain {} {assumed} -o json", self.expand(arguments)))
    }

    pub(super) fn drain(&self, arguments: &str) -> Ran {
        act(self.plane, &format!("drain {}", self.expand(arguments)))
    }

    /// Asserts that the drain goes as planned. Returns what both say, in the words of [`Outcome::summary`].
    pub(super) fn compare(&self, arguments: &str) -> String {
        let (before, planned) = (self.pods(), self.plan(arguments));
        let (plan, expected) = (planned.json(), Outcome::planned(&planned, arguments));
        let (readiness, ran) = (Readiness::record(self), self.drain(arguments));
        let blocked = rows(&plan["blocked"], &["pod"]);
        let began = Instant::now();
        let real = wait_for("the site to settle", || {
            let now = self.pods();
            let is_blocking = |pod: &&Value| is_terminating(pod) && blocked.contains(&name_of(pod));
            let terminating: Vec<_> = now.iter().filter(is_blocking).map(name_of).collect();
            let others: Vec<_> = before.iter().filter(|pod| !terminating.contains(&name_of(pod))).cloned().collect();
            let (evictions, dips) = (fates(&others, &now), readiness.dips_up_to(&now)?);
            let real = Outcome { code: ran.code, evictions, terminating, dips };
            (real == expected || began.elapsed() > TIME_TO_SETTLE).then_some(real)
        });
        assert_eq!(expected, real, "drain {arguments}\n{}{}\n{plan:#}", ran.stdout, ran.stderr);
        for pod in blocked {
            let error = ran.stderr.split_once("unable to drain").map_or("", |(_, error)| error);
            assert!(error.contains(&pod), "{pod} did not block drain {arguments}: {}", ran.stderr);
        }
        real.summary(&plan, &before)
    }
}

/// Each command runs on a site of its own that `prepare` has filled, and must go as planned and as `expected` says.
pub(super) fn assert_drains<const N: usize>(prepare: impl Fn(&Site) + Sync, expected: [(&str, &str); N]) {
    let compare = |arguments| {
        let site = Site::new();
        prepare(&site);
        site.compare(arguments)
    };
    std::thread::scope(|scope| {
        for (arguments, summary) in expected {
            scope.spawn(move || assert_eq!(compare(arguments), summary, "drain {arguments}"));
        }
    });
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    code: i32,
    /// `POD REPLACEMENT`
    evictions: Vec<String>,
    /// The pods that block the drain although their deletion has begun.
    terminating: Vec<String>,
    /// `WORKLOAD BEFORE FEWEST AFTER`, for each whose ready replicas fall.
    dips: Vec<String>,
}

impl Outcome {
    fn planned(planned: &Ran, arguments: &str) -> Self {
        let plan = planned.json();
        let has =
            |list: &str, reasons: &[&str]| rows(&plan[list], &["reason"]).iter().any(|it| reasons.contains(&&**it));
        // A plan goes on past these, to show what lies behind them. The command stops before its first eviction.
        let is_safe_asked = arguments.contains("--safe") || arguments.contains("--no-downtime");
        if has("blocked", &["daemonset", "no-controller", "local-storage"]) || (is_safe_asked && plan["safe"] == false)
        {
            return Self { code: planned.code, ..Self::default() };
        }
        let fails = planned.code != 0 || has("hazards", &["refused", "timeout", "returns"]);
        let lingers =
            |row: &String| Some(row.strip_prefix("unreachable ").or(row.strip_prefix("finalizer "))?.to_owned());
        Self {
            terminating: rows(&plan["blocked"], &["reason", "pod"]).iter().filter_map(lingers).collect(),
            code: fails.into(),
            evictions: rows(&plan["evictions"], &["pod", "replacement"]),
            dips: rows(&plan["workloads"], &["name", "readyBefore", "leastReady", "readyAfter"]),
        }
    }

    /// The exit code, the plan's hazards, each evicted pod's app and replacement, and the ready replicas.
    fn summary(&self, plan: &Value, before: &[Value]) -> String {
        let by_app = |eviction: &String| {
            let (name, fate) = eviction.split_once(' ').unwrap();
            format!("{} {fate}", app_of(before.iter().find(|pod| name_of(pod) == name).unwrap()))
        };
        let parts = [
            format!("exit {}", self.code),
            rows(&plan["hazards"], &["reason"]).join(", "),
            self.evictions.iter().map(by_app).collect::<Vec<_>>().join(", "),
            self.dips.join(", "),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
    }
}

fn app_of(pod: &Value) -> String {
    plain(&pod["metadata"]["labels"]["app"])
}

fn uid_of(pod: &Value) -> String {
    plain(&pod["metadata"]["uid"])
}

fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

/// `POD REPLACEMENT` for each pod of `before` whose deletion has begun, judged by a new pod of its app.
pub(super) fn fates(before: &[Value], now: &[Value]) -> Vec<String> {
    let active = || now.iter().filter(|pod| !is_terminating(pod));
    let fate = |old: &Value| {
        let is_new = |pod: &&Value| app_of(pod) == app_of(old) && before.iter().all(|it| uid_of(it) != uid_of(pod));
        match active().find(is_new) {
            // A StatefulSet still wants the pod, and makes it once the old one is gone.
            None if old["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet" => "pending",
            None => "none",
            Some(new) if new["status"]["conditions"][0]["reason"] == "Unschedulable" => "pending",
            Some(new) if new["spec"]["nodeName"].is_null() => "not yet scheduled",
            Some(new) if new["spec"]["nodeName"] == old["spec"]["nodeName"] => "returns",
            Some(_) => "placed",
        }
    };
    let deleted = before.iter().filter(|old| active().all(|pod| uid_of(pod) != uid_of(old)));
    deleted.map(|old| format!("{} {}", name_of(old), fate(old))).collect()
}

/// Every state that a site's pods go through.
struct Readiness {
    before: Vec<Value>,
    states: Arc<Mutex<Vec<BTreeMap<String, Value>>>>,
}

impl Readiness {
    fn record(site: &Site) -> Self {
        let before = site.pods();
        let mut pods: BTreeMap<_, _> = before.iter().map(|pod| (uid_of(pod), pod.clone())).collect();
        let states = Arc::new(Mutex::new(vec![pods.clone()]));
        let noted = Arc::clone(&states);
        site.plane.api.watch(&site.pods_path(), move |event, pod| {
            _ = if event == "DELETED" { pods.remove(&uid_of(pod)) } else { pods.insert(uid_of(pod), pod.clone()) };
            noted.lock().unwrap().push(pods.clone());
        });
        Self { before, states }
    }

    /// `None` until the watch has got as far as `now`.
    fn dips_up_to(&self, now: &[Value]) -> Option<Vec<String>> {
        let states = self.states.lock().unwrap();
        let (last, version) = (states.last()?, |pod: &Value| pod["metadata"]["resourceVersion"].clone());
        let is_seen = |pod: &Value| last.get(&uid_of(pod)).map(version) == Some(version(pod));
        let dip = |app: String| {
            let ready =
                |pods: &BTreeMap<String, Value>| pods.values().filter(|it| app_of(it) == app && is_ready(it)).count();
            let (first, fewest) = (ready(&states[0]), states.iter().map(ready).min()?);
            (fewest < first).then(|| format!("{app} {first} {fewest} {}", ready(last)))
        };
        let apps: std::collections::BTreeSet<_> = self.before.iter().map(app_of).collect();
        (last.len() == now.len() && now.iter().all(is_seen)).then(|| apps.into_iter().filter_map(dip).collect())
    }
}
