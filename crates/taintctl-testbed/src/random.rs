//! Seeded random nodes and pod specs, drawn from so few keys and values that they often collide.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::objects::{merged, node};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const APPS: [&str; 3] = ["web", "db", "cache"];
pub const TAINT_KEYS: [&str; 3] = ["a", "b", "example.com/c"];
const HOST: &str = "kubernetes.io/hostname";
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub struct Dice(Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.0.u32(..odds) == 0
    }

    fn some(&mut self, count: std::ops::RangeInclusive<usize>, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.0.usize(count)).map(|_| make(self)).collect()
    }

    /// A node whose taints have only these effects.
    pub fn node(&mut self, name: &str, effects: &[&str]) -> Value {
        let mut labels = json!({"pool": self.pick(&["x", "y"]), "gen": self.pick(&["1", "2", "03"])});
        if !self.one_in(6) {
            labels[ZONE] = self.pick(&["z1", "z2", "z3"]).into();
        }
        let mut taints = Vec::new();
        for key in TAINT_KEYS {
            if self.one_in(5) {
                taints.push(json!({"key": key, "value": self.pick(&["", "1", "2"]), "effect": self.pick(effects)}));
            }
        }
        let room = json!({"cpu": self.pick(&["1500m", "3", "8"]), "pods": self.pick(&["3", "50", "50"]), "example.com/device": self.pick(&["0", "2"])});
        let rest = json!({"spec": {"taints": taints, "unschedulable": self.one_in(8)}, "status": {"allocatable": room, "capacity": room}});
        merged(node(name, labels), rest)
    }

    /// Tolerations whose seconds, if any, are among `seconds`.
    pub fn tolerations(&mut self, seconds: &[i64]) -> Value {
        self.some(0..=4, |dice| {
            let mut toleration = match dice.0.u32(..7) {
                0 => json!({"operator": "Exists"}),
                1..=3 => json!({"key": dice.pick(&TAINT_KEYS), "operator": "Exists"}),
                _ => json!({"key": dice.pick(&TAINT_KEYS), "operator": dice.pick(&["", "Equal"]), "value": dice.pick(&["", "1", "2"])}),
            };
            toleration["effect"] = dice.pick(&["", EFFECTS[0], EFFECTS[2], EFFECTS[2]]).into();
            if toleration["effect"] == "NoExecute" && !seconds.is_empty() && !dice.one_in(3) {
                toleration["tolerationSeconds"] = dice.pick(seconds).into();
            }
            toleration
        })
    }

    /// A spec with tolerations, and perhaps a node selector and node affinity.
    pub fn placement(&mut self) -> Value {
        let mut spec = json!({"tolerations": self.tolerations(&[]), "hostNetwork": self.one_in(5)});
        if self.one_in(5) {
            spec["nodeSelector"] = json!({"pool": self.pick(&["x", "y"])});
        }
        if self.one_in(3) {
            let terms = self.some(1..=2, |dice| json!({"matchExpressions": dice.some(1..=2, Self::node_requirement)}));
            spec["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        }
        spec
    }

    fn node_requirement(&mut self) -> Value {
        match self.0.u32(..3) {
            0 => {
                json!({"key": ZONE, "operator": self.pick(&["In", "NotIn"]), "values": [self.pick(&["z1", "z2"]), "z3"]})
            }
            1 => json!({"key": self.pick(&[ZONE, "absent"]), "operator": self.pick(&["Exists", "DoesNotExist"])}),
            _ => json!({"key": "gen", "operator": self.pick(&["Gt", "Lt"]), "values": ["2"]}),
        }
    }

    /// A spec that may also use resources, host ports, pod affinity and topology spread.
    pub fn full_spec(&mut self) -> Value {
        let mut spec = self.placement();
        spec["containers"] = json!([self.container("app")]);
        if self.one_in(4) {
            let sidecar = merged(self.container("sidecar"), json!({"restartPolicy": "Always", "ports": []}));
            spec["initContainers"] = json!([sidecar, merged(self.container("init"), json!({"ports": []}))]);
        }
        for kind in ["podAffinity", "podAntiAffinity"] {
            if self.one_in(5) {
                spec["affinity"][kind] =
                    json!({"requiredDuringSchedulingIgnoredDuringExecution": self.some(1..=2, Self::pod_term)});
            }
        }
        if self.one_in(3) {
            let mut spread = merged(
                self.pod_term(),
                json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "minDomains": self.pick(&[1, 1, 4])}),
            );
            spread.as_object_mut().map(|spread| spread.remove("namespaceSelector"));
            spread["nodeAffinityPolicy"] = self.pick(&["Honor", "Ignore"]).into();
            spread["nodeTaintsPolicy"] = self.pick(&["Honor", "Ignore"]).into();
            spec["topologySpreadConstraints"] = json!([spread]);
        }
        spec
    }

    fn container(&mut self, name: &str) -> Value {
        let mut container = json!({"name": name, "image": "app:1", "resources": {}});
        if self.one_in(2) {
            container["resources"][self.pick(&["requests", "limits"])] =
                json!({"cpu": self.pick(&["0", "250m", "0.75", "2"])});
        }
        if self.one_in(10) {
            container["resources"]["limits"]["example.com/device"] = "1".into();
        }
        if self.one_in(2) {
            let port = json!({"containerPort": 80, "hostPort": 80, "protocol": self.pick(&["TCP", "TCP", "UDP"])});
            container["ports"] = json!([merged(port, json!({"hostIP": self.pick(&["", "192.0.2.1", "192.0.2.2"])}))]);
        }
        container
    }

    fn pod_term(&mut self) -> Value {
        let term = json!({"topologyKey": self.pick(&[ZONE, HOST]), "labelSelector": {"matchLabels": {"role": self.pick(&APPS)}}});
        if self.one_in(4) { merged(term, json!({"namespaceSelector": {}})) } else { term }
    }
}
