//! `--wait-ready`: waits until each controller has as many ready pods as it would have had.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use futures::future::try_join_all;
use serde_json::Value;
use taintctl_core::api::intern::Shared;
use taintctl_core::api::labels::Selector;
use taintctl_core::api::{Kind, Owner, Pod};

use super::Drainer;
use crate::api::{Query, path_of, retrying};
use crate::error::Error;
use crate::watch::{self, Event, Watch};

/// Labels in which a replacement may differ from the pod that it replaces.
const PER_POD: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash"];

pub(super) struct Wanted {
    namespace: String,
    owner: Shared<Owner>,
    siblings: Query,
    ready: usize,
}

impl Wanted {
    fn counts(&self, pod: &Pod) -> bool {
        pod.is_healthy() && pod.owner.as_ref() == Some(&self.owner)
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.owner.kind_name, self.namespace, self.owner.name)
    }
}

impl Drainer<'_> {
    /// Before any eviction, so that a replica which stays, and is not ready, is not waited for.
    pub(super) async fn count_ready(&self, doomed: impl Iterator<Item = &Pod>) -> Result<Vec<Wanted>, String> {
        let mut by_owner: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
        for pod in doomed.filter(|pod| pod.is_active()) {
            // A Job's pod may finish without ever being ready.
            let Some(owner) = pod.owner.as_ref().filter(|it| !matches!(it.kind, Some(Kind::Job | Kind::DaemonSet)))
            else {
                continue;
            };
            by_owner.entry((&pod.meta.namespace, &owner.kind_name, &owner.name)).or_default().push(pod);
        }
        let count = async |pods: Vec<&Pod>| {
            let (namespace, owner) =
                (pods[0].meta.namespace.to_string(), pods[0].owner.clone().expect("grouped by it"));
            // Other projects' controllers have labels of their own for each pod.
            let shared =
                pods[0].labels.requirements().filter(|it| owner.kind.is_some() && !PER_POD.contains(&it.key.as_str()));
            let shared = shared.filter(|it| owner.kind == Some(Kind::StatefulSet) || it.key == "pod-template-hash");
            let siblings = Query::all(Kind::Pod).in_namespace(&namespace).with_labels(shared.collect::<Selector>());
            let (all, _) =
                retrying(Error::is_transient, async || watch::list::<Pod>(self.api, &siblings, &self.interner).await)
                    .await?;
            let wanted = Wanted { namespace, owner, siblings, ready: pods.iter().filter(|pod| !pod.ready).count() };
            let ready = wanted.ready + all.iter().filter(|pod| wanted.counts(pod)).count();
            // Another node of this drain may have evicted some of them already.
            let mut before = self.ready_before.borrow_mut();
            let most = before.entry(wanted.to_string()).or_default();
            *most = ready.max(*most);
            Ok(Wanted { ready: *most, ..wanted })
        };
        try_join_all(by_owner.into_values().map(count)).await.map_err(|error: Error| error.to_string())
    }

    pub(super) async fn await_replacements(&self, node: &str, all: Vec<Wanted>) -> Result<(), String> {
        for wanted in all {
            let (mut watch, mut ready) =
                (Watch::<Pod>::start(self.api, wanted.siblings.clone(), &self.interner), HashSet::new());
            loop {
                match watch.next().await {
                    Event::Listed(pods) => {
                        ready = pods.into_iter().filter(|pod| wanted.counts(pod)).map(|pod| pod.uid).collect()
                    }
                    Event::Changed(pod) if wanted.counts(&pod) => _ = ready.insert(pod.uid),
                    Event::Changed(pod) | Event::Removed(pod) => _ = ready.remove(&pod.uid),
                    Event::Lost(error) if error.status() == Some(403) => return Err(error.to_string()),
                    Event::Lost(_) => continue,
                }
                if ready.len() >= wanted.ready || self.scale_of(&wanted).await.is_some_and(|scale| ready.len() >= scale)
                {
                    break;
                }
                self.waiting(node, vec![format!("{wanted}: {} of {} ready", ready.len(), wanted.ready)]);
            }
        }
        Ok(())
    }

    /// A controller that has been scaled down or deleted meanwhile wants fewer.
    async fn scale_of(&self, wanted: &Wanted) -> Option<usize> {
        match self.api.get(&path_of(wanted.owner.kind?, (&wanted.namespace, &wanted.owner.name))).await {
            Ok(reply) => reply.json::<Value>().ok()?["spec"]["replicas"].as_u64()?.try_into().ok(),
            Err(error) => (error.status() == Some(404)).then_some(0),
        }
    }
}
