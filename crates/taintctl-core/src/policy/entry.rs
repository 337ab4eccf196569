//! Which pods may be created, changed and bound.

use super::{Objection, PoolNodes, Standing};
use crate::Text;
use crate::api::default_tolerations::extended_resource_tolerations;
use crate::api::taint::Taint;
use crate::api::toleration::{Toleration, Tolerations};
use crate::api::{DedicatedPool, Pod, PodSpec};
use crate::state::{Cluster, NodeId, find};

impl Cluster {
    /// Whether Kubernetes adds this toleration to such a pod by itself.
    pub(crate) fn is_automatic(&self, toleration: &Toleration, spec: &PodSpec) -> bool {
        let class =
            spec.runtime_class.as_ref().and_then(|name| find(&self.objects().runtime_classes, |it| &it.meta, "", name));
        toleration.key.starts_with(DedicatedPool::RESERVED_PREFIX)
            || extended_resource_tolerations(&spec.resources).any(|added| added == *toleration)
            || class.is_some_and(|class| class.tolerations.contains(toleration))
    }

    /// A new pod. The taints with `guarded` keys hold against `nodeName`, as those of pools do.
    pub fn judge_pod<'a>(&'a self, pod: &'a Pod, guarded: &[Text]) -> Vec<Objection<'a>> {
        let namespace = pod.meta.namespace.as_str();
        match (pod.node_name(), &pod.extras().target) {
            (Some(node), _) => self.judge_pin(namespace, &pod.spec.tolerations, node, guarded),
            (None, Some(target)) => self.fleet.find(target).map_or(Vec::new(), |node| self.trespass(namespace, node)),
            (None, None) => self.open_doors(namespace, &pod.spec).collect(),
        }
    }

    /// Only what the update adds counts, so that a pod which is older than a pool can still be edited.
    pub fn judge_pod_update<'a>(&'a self, old: &Pod, new: &'a Pod) -> Vec<Objection<'a>> {
        let namespace = new.meta.namespace.as_str();
        let mut objections = match new.own_node() {
            Some(node) => self.fleet.find(node).map_or(Vec::new(), |node| self.trespass(namespace, node)),
            None => self.open_doors(namespace, &new.spec).collect(),
        };
        let is_gained = |taint| new.spec.tolerations.tolerate(taint) && !old.spec.tolerations.tolerate(taint);
        objections.retain(|objection| objection.pool().is_some_and(|pool| is_gained(&pool.taint)));
        objections
    }

    /// A Binding of a pod with these tolerations, if they are known.
    pub fn judge_binding<'a>(
        &'a self,
        namespace: &'a str,
        tolerations: Option<&Tolerations>,
        node: &str,
        guarded: &[Text],
    ) -> Vec<Objection<'a>> {
        let Some(node) = self.fleet.find(node) else { return Vec::new() };
        let mut objections = self.trespass(namespace, node);
        // The scheduler sees nothing wrong with a node that lacks its taint, and would choose it again and again.
        let is_tainted = |pool: &DedicatedPool| self.fleet[node].taints().any(|it| it.clashes_with(&pool.taint));
        objections.retain(|objection| objection.pool().is_some_and(is_tainted));
        objections = self.add_walks_past(tolerations, node, guarded, objections);
        // A member's pod was given the toleration, and must not wait on a cache.
        let is_home = |pool: &DedicatedPool| self.tenant(namespace).standing(pool) == Standing::Member;
        objections.retain(|it| !matches!(it, Objection::Unseen { pool: Some(pool), .. } if is_home(pool)));
        objections
    }

    pub(crate) fn judge_pin<'a>(
        &'a self,
        namespace: &'a str,
        tolerations: &Tolerations,
        node: &str,
        guarded: &[Text],
    ) -> Vec<Objection<'a>> {
        let Some(node) = self.fleet.find(node) else { return Vec::new() };
        self.add_walks_past(Some(tolerations), node, guarded, self.trespass(namespace, node))
    }

    /// The pools that are closed to the namespace, and that the scheduler could still put such a pod on.
    pub(crate) fn open_doors<'a>(
        &'a self,
        namespace: &'a str,
        spec: &'a PodSpec,
    ) -> impl Iterator<Item = Objection<'a>> {
        let (tenant, homes) = (self.tenant(namespace), self.member_pools(namespace));
        let own: Vec<&Toleration> = spec.tolerations.iter().filter(|it| !self.is_automatic(it, spec)).collect();
        self.pool_nodes().filter_map(move |pool_nodes @ PoolNodes { pool, .. }| {
            let toleration = *own.iter().find(|toleration| toleration.tolerates(&pool.taint))?;
            // Where two pools share a taint, a member of one was given the toleration, and is steered to its own.
            let is_given = homes.iter().any(|home| home.pool.taint == pool.taint);
            (tenant.is_outside(pool) && !is_given && self.reaches(&spec.choice, pool_nodes))
                .then_some(Objection::Tolerates { pool, namespace, toleration })
        })
    }

    /// The pools that admission would keep a pod out of, beyond what their taints do.
    pub(crate) fn closed_to<'a>(
        &'a self,
        namespace: &str,
        tolerations: &Tolerations,
        is_daemon: bool,
    ) -> impl Iterator<Item = PoolNodes<'a>> {
        self.pool_nodes().filter(move |PoolNodes { pool, .. }| {
            pool.is_enforced
                && (is_daemon || tolerations.tolerate(&pool.taint))
                && self.tenant(namespace).is_outside(pool)
        })
    }

    fn trespass<'a>(&'a self, namespace: &'a str, node: NodeId) -> Vec<Objection<'a>> {
        let tenant = self.tenant(namespace);
        let closed = self.pool_nodes().filter(|it| it.nodes.contains(node) && tenant.is_outside(it.pool));
        closed.map(|it| Objection::Enters { pool: it.pool, namespace, node: self.fleet[node].name() }).collect()
    }

    fn add_walks_past<'a>(
        &'a self,
        tolerations: Option<&Tolerations>,
        id: NodeId,
        guarded: &[Text],
        mut objections: Vec<Objection<'a>>,
    ) -> Vec<Objection<'a>> {
        let node = &self.fleet[id];
        let repels = |taint: &&Taint| taint.effect.repels() && !tolerations.is_some_and(|it| it.tolerate(taint));
        for taint in node.taints().filter(repels) {
            let owners = self.pool_nodes().filter(|it| it.pool.taint == *taint);
            let owner = owners.max_by_key(|it| (it.nodes.contains(id), it.pool.is_enforced)).map(|it| it.pool);
            let is_named =
                objections.iter().any(|it| it.is_enforced() && it.pool().is_some_and(|it| it.taint == *taint));
            // A guarded key holds even where its pool only warns.
            let pool = owner.filter(|pool| pool.is_enforced || !guarded.contains(&taint.key));
            if !is_named && (pool.is_some() || guarded.contains(&taint.key)) {
                objections.push(match tolerations {
                    Some(_) => Objection::WalksPast { pool, node: node.name(), taint },
                    None => Objection::Unseen { pool, taint },
                });
            }
        }
        objections
    }
}
