//! The rights whose lack would stop a roll halfway.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use taintctl_cluster::{Api, Right};
use taintctl_core::Text;
use taintctl_core::answers::plan::Plan;
use taintctl_core::api::prose::sample;
use taintctl_core::ops::roll::RollOptions;

const CONCURRENT_REVIEWS: usize = 16;

fn needed(plan: &Plan<'_>, options: &RollOptions) -> BTreeSet<Right> {
    let cluster = plan.cluster;
    let mut rights = BTreeSet::new();
    let mut add = |verbs: &[&'static str], group, resource, namespace: &str, name: &str| {
        rights.extend(verbs.iter().map(|verb| Right {
            verb,
            group,
            resource,
            namespace: namespace.into(),
            name: name.into(),
        }));
    };
    let lease = options.lease();
    add(&["get", "patch", "delete"], "coordination.k8s.io", "leases", &lease.namespace, &lease.name);
    add(&["create"], "coordination.k8s.io", "leases", &lease.namespace, "");
    for node in plan.targets.iter() {
        add(&["get", "patch"], "", "nodes", "", cluster.fleet[node].name());
        for agent in cluster.pods_on(node).iter().map(|&pod| &cluster[pod]).filter(|pod| pod.is_daemon()) {
            add(&["get"], "apps", "daemonsets", &agent.meta.namespace, "");
        }
    }
    let (verb, resource) =
        if options.drain.disable_eviction { ("delete", "pods") } else { ("create", "pods/eviction") };
    for eviction in &plan.evictions {
        add(&[verb], "", resource, &cluster[eviction.pod].meta.namespace, "");
    }
    for deployment in &plan.surged {
        add(&["get", "patch"], "apps", "deployments", &deployment.namespace, &deployment.name);
        add(&["patch"], "", "pods", &deployment.namespace, "");
    }
    rights
}

pub(super) async fn missing(api: &Api, plan: &Plan<'_>, options: &RollOptions) -> Vec<String> {
    denied(api, needed(plan, options)).await
}

/// Each as a phrase, such as `create on pods/eviction in shop`.
pub(super) async fn denied(api: &Api, rights: impl IntoIterator<Item = Right>) -> Vec<String> {
    let mut by_general: BTreeMap<Right, Vec<Right>> = BTreeMap::new();
    for right in rights {
        by_general
            .entry(Right { namespace: Text::default(), name: Text::default(), ..right.clone() })
            .or_default()
            .push(right);
    }
    let phrase = async |(general, particular): (Right, Vec<Right>)| {
        if !api.denies(&general).await {
            return None;
        }
        let reviews = stream::iter(particular).map(async |right| api.denies(&right).await.then_some(right));
        let denied: Vec<_> = reviews.buffered(CONCURRENT_REVIEWS).filter_map(async |right| right).collect().await;
        let namespaces = BTreeSet::from_iter(denied.iter().map(|right| &right.namespace).filter(|it| !it.is_empty()));
        let place = if namespaces.is_empty() { String::new() } else { format!(" in {}", sample(namespaces, 3)) };
        (!denied.is_empty()).then(|| format!("{} on {}{place}", general.verb, general.resource))
    };
    stream::iter(by_general).map(phrase).buffered(CONCURRENT_REVIEWS).filter_map(async |phrase| phrase).collect().await
}
