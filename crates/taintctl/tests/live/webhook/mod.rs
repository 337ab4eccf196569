//! The real API server calls the real webhook, which is installed from the chart and has only the chart's rights.

mod nodes;
mod outages;
mod pods;
mod scope;
mod serving;

use std::path::Path;

use super::*;

/// Alice may do anything with pods, workloads and nodes. So may Bob, who is also the admin of every pool.
struct Site {
    plane: ControlPlane,
    port: u16,
    _kubelets: Kubelets,
}

impl Site {
    /// The node `plain`, and for `red` and `blue` a namespace, a pool and a node. `guests` visits both.
    fn new(values: &str) -> Self {
        let (plane, kubelets) = cluster("plain", "", &[], Pace::default());
        let site = Self {
            port: chart::install_with_webhook(&plane, &format!("controller.replicas=0,{values}")),
            plane,
            _kubelets: kubelets,
        };
        let api = &site.plane.api;
        let rules = json!([{"apiGroups": ["", "apps"], "resources": ["pods", "pods/binding", "bindings", "nodes", "nodes/status", "daemonsets", "deployments"], "verbs": ["*"]}]);
        ["alice", "bob", "system:node:red-1"]
            .into_iter()
            .flat_map(|user| grant(user, rules.clone()))
            .for_each(|it| _ = api.create(&it));
        ["red", "blue", "guests"].iter().for_each(|name| _ = api.create(&namespace(name)));
        for name in ["red", "blue"] {
            api.create(&pool(name, json!({"visitors": {"namespaces": ["guests"]}, "admins": {"users": ["bob"]}})));
            api.plant(&merged(
                node(&format!("{name}-1"), json!({"pool": name})),
                json!({"spec": {"taints": [taint_of(name)]}}),
            ));
        }
        site.start();
        site.soon_refuses(&pod("probe", wildcard()), "is closed to namespace default");
        site
    }

    fn start(&self) -> Running<'_> {
        let file = |name| self.plane.folder().join(name);
        start_webhook(&self.plane, self.port, &file("server.crt"), &file("server.key"))
    }

    fn apply_as(&self, user: &str, flags: &str, object: &Value) -> Ran {
        let arguments = format!("{flags} --as={user} --validate=false -f-");
        run(self.plane.kubectl().args(arguments.split_whitespace()), object.to_string().as_bytes())
    }

    fn apply(&self, object: &Value) -> Ran {
        self.apply_as("alice", "apply", object)
    }

    /// What would become of the object. Nothing is stored.
    fn rehearse(&self, object: &Value) -> Ran {
        self.apply_as("alice", "create --dry-run=server -o=json", object)
    }

    /// For what follows a change that the API server or the webhook has yet to see.
    #[track_caller]
    fn soon_refuses(&self, object: &Value, words: &str) {
        wait_until(words, || Some(self.rehearse(object)).is_some_and(|it| it.code == 1 && it.stderr.contains(words)));
    }

    /// Creates the pod, and returns the node that the scheduler gives it.
    #[track_caller]
    fn lands(&self, pod: &Value) -> String {
        self.apply(pod).ended(0, &[]);
        wait_for("a node", || self.plane.api.get(&path_of(pod))["spec"]["nodeName"].as_str().map(str::to_owned))
    }

    fn change_pool(&self, name: &str, spec: Value) {
        self.plane.api.patch(&path_of(&pool(name, json!({}))), &json!({"spec": spec}));
    }

    /// The nodes that have a pod of this app, sorted.
    fn homes(&self, app: &str) -> Vec<String> {
        let pods = self.plane.api.list(&format!("/api/v1/pods?labelSelector=app%3D{app}"));
        let mut homes: Vec<_> =
            pods.iter().filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned())).collect();
        homes.sort();
        homes
    }
}

fn start_webhook<'a>(plane: &'a ControlPlane, port: u16, certificate: &Path, key: &Path) -> Running<'a> {
    let mut command =
        taintctl(&format!("webhook --metrics-addr 127.0.0.1:0 --listen 127.0.0.1:{port} --guard-taint gpu"));
    command.arg("--tls-cert").arg(certificate).arg("--tls-key").arg(key);
    let name = (0..).map(|n| format!("webhook{}", "-again".repeat(n))).find(|it| plane.log(it).is_empty()).unwrap();
    let id = plane.adopt(&name, command.env("KUBECONFIG", chart::kubeconfig(plane, "webhook")));
    let webhook = Running { plane, name, id };
    webhook.measures("taintctl_webhook_view_fresh 1");
    webhook
}

fn taint_of(pool: &str) -> Value {
    json!({"key": "dedicated", "value": pool, "effect": "NoSchedule"})
}

fn wildcard() -> Value {
    json!({"tolerations": [{"operator": "Exists"}]})
}

fn tolerating(pool: &str) -> Value {
    json!({"tolerations": [taint_of(pool)]})
}

fn taints_on(plane: &ControlPlane, node: &str) -> Vec<String> {
    let all = node_of(plane, node)["spec"]["taints"].as_array().cloned().unwrap_or_default();
    rows(&all.into(), &["key", "value"]).into_iter().filter(|it| !it.starts_with("node.kubernetes.io/")).collect()
}
