//! What a pool does to the cluster: whom it shuts out, who is on it all the same, and what it conflicts with.

use std::collections::BTreeMap;

use super::nodes::retaint;
use super::standing::{PoolNodes, Standing};
use crate::api::default_tolerations::daemon_pod_tolerations;
use crate::api::prose::{count, list};
use crate::api::toleration::Toleration;
use crate::api::{DedicatedPool, Workload};
use crate::state::{Cluster, NodeSet};

/// The DaemonSet controller keeps making the pods that are refused, and waits for them.
pub(crate) const REFUSED_DAEMON: &str =
    "refused pods stall a DaemonSet's rollouts, and can keep it from starting on other nodes";

/// A DaemonSet that selects a pool's nodes, and can start no pod there.
pub struct ShutOut<'a> {
    pub daemon_set: &'a Workload,
    pub lacks_toleration: bool,
    pub is_outsider: bool,
}

/// A pod that is running, or about to, and is not a kubelet's own.
pub struct Resident<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub node: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub nodes: usize,
    pub untainted_nodes: usize,
    /// `NAMESPACE/NAME`, sorted, as `shut_out` is.
    pub intruders: Vec<String>,
    pub shut_out: Vec<String>,
    /// One sentence for each.
    pub conflicts: Vec<String>,
}

impl Cluster {
    pub(crate) fn shuts_out<'a>(&self, pool_nodes: PoolNodes<'_>, daemon_set: &'a Workload) -> Option<ShutOut<'a>> {
        let (template, pool) = (&daemon_set.template.spec, pool_nodes.pool);
        let lacks_toleration = !daemon_pod_tolerations(template).tolerate(&pool.taint);
        let is_outsider = self.tenant(&daemon_set.meta.namespace).is_outside(pool);
        let selects = match template.node_name {
            Some(_) => self.fleet.selected_by(template).meets(pool_nodes.nodes),
            None => self.reaches(&template.choice, pool_nodes),
        };
        (selects && (lacks_toleration || is_outsider)).then_some(ShutOut { daemon_set, lacks_toleration, is_outsider })
    }

    fn shut_out_of(&self, pool_nodes: PoolNodes<'_>) -> Vec<ShutOut<'_>> {
        self.daemon_sets().filter_map(|(_, daemon_set)| self.shuts_out(pool_nodes, daemon_set)).collect()
    }

    /// What somebody who applies this pool should hear.
    pub fn pool_warnings(&self, pool: &DedicatedPool) -> Vec<String> {
        // The API server cuts longer warnings short.
        const NAMES_BYTES: usize = 150;
        let pool_nodes = PoolNodes { pool, nodes: &self.fleet.selected_by_labels(&pool.nodes) };
        let shut_out = self.shut_out_of(pool_nodes);
        let mut warnings = Vec::new();
        if !shut_out.is_empty() {
            let (daemon_sets, toleration) = (count(shut_out.len(), "DaemonSet"), Toleration::exactly(&pool.taint));
            // The taint holds in either mode.
            let is_later = !pool.is_enforced && shut_out.iter().all(|it| !it.lacks_toleration);
            let verb = if is_later { "would, once enforced, shut" } else { "shuts" };
            warnings.push(format!("the pool {verb} {daemon_sets} out of its nodes; its toleration is {toleration}"));
        }
        if shut_out.iter().any(|it| it.is_outsider && !it.lacks_toleration) {
            warnings.push(format!(
                "{REFUSED_DAEMON}: make each a visitor, or give it a node affinity that rules the pool out"
            ));
        }
        if self.tenant("kube-system").standing(pool) == Standing::Member {
            warnings
                .push("kube-system is a member, so its pods must run on this pool; list it among the visitors".into());
        }
        let mut by_need: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for it in shut_out {
            let need = match (it.lacks_toleration, it.is_outsider) {
                (true, true) => "the toleration, and their namespace among the visitors",
                (true, false) => "the toleration",
                (false, _) => "their namespace among the visitors",
            };
            let (lines, name) = (by_need.entry(need).or_default(), it.daemon_set.meta.to_string());
            match lines.last_mut().filter(|line| line.len() + name.len() < NAMES_BYTES) {
                Some(line) => line.extend([", ", &name]),
                None => lines.push(name),
            }
        }
        for (need, lines) in by_need {
            warnings.extend(lines.iter().map(|names| format!("DaemonSets that need {need}: {names}")));
        }
        warnings.extend(self.overlaps(pool_nodes));
        warnings
    }

    fn overlaps(&self, pool_nodes: PoolNodes<'_>) -> Vec<String> {
        let others = self.pool_nodes().filter(|it| it.pool.name() != pool_nodes.pool.name());
        let overlap = |other: PoolNodes<'_>| {
            let shared = self.fleet.describe(&other.nodes.clone().within(pool_nodes.nodes));
            format!("pool {} also selects {shared}", other.pool.name())
        };
        others.filter(|other| other.nodes.meets(pool_nodes.nodes)).map(overlap).collect()
    }

    /// The status of each pool, in the order of `pools`.
    pub fn pool_statuses<'r>(&self, residents: impl Iterator<Item = Resident<'r>>) -> Vec<Status> {
        let (pools, fleet) = (Vec::from_iter(self.pool_nodes()), &self.fleet);
        let mut statuses: Vec<_> = pools.iter().map(|&pool_nodes| self.status_of_nodes(pool_nodes)).collect();
        let mut pools_of: hashbrown::HashMap<&str, Vec<usize>> = hashbrown::HashMap::new();
        for (index, pool_nodes) in pools.iter().enumerate() {
            pool_nodes.nodes.iter().for_each(|node| pools_of.entry(fleet[node].name()).or_default().push(index));
        }
        for Resident { namespace, name, node } in residents {
            for &index in pools_of.get(node).into_iter().flatten() {
                if self.tenant(namespace).is_outside(pools[index].pool) {
                    statuses[index].intruders.push(format!("{namespace}/{name}"));
                }
            }
        }
        statuses.iter_mut().for_each(|status| status.intruders.sort());
        statuses
    }

    fn status_of_nodes(&self, pool_nodes: PoolNodes<'_>) -> Status {
        let (fleet, pool, pools) = (&self.fleet, pool_nodes.pool, &self.objects().pools);
        let untainted = pool_nodes.nodes.clone().without(&fleet.by_taints(|taints| taints.contains(&pool.taint)));
        let (mut in_the_way, mut blocked): (Vec<_>, NodeSet) = (Vec::new(), fleet.none());
        for node in untainted.iter() {
            for (_, taint) in retaint(pools, &fleet[node], |it| it.name() == pool.name()).clashes {
                in_the_way.extend((!in_the_way.contains(&taint)).then_some(taint));
                blocked.insert(node);
            }
        }
        let mut conflicts = self.overlaps(pool_nodes);
        if !blocked.is_empty() {
            conflicts.push(format!(
                "{} on {} has the key of this pool's taint",
                list(in_the_way),
                fleet.describe(&blocked)
            ));
        }
        Status {
            nodes: pool_nodes.nodes.len(),
            untainted_nodes: untainted.len(),
            intruders: Vec::new(),
            shut_out: self.shut_out_of(pool_nodes).iter().map(|it| it.daemon_set.meta.to_string()).collect(),
            conflicts,
        }
    }
}
