//! Hands one test's etcd and API server on to a later test, since emptying them costs far less than starting them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::binaries::IS_BENCHMARK;
use crate::etcd::{self, Revisions};
use crate::servers::Servers;
use crate::wait::wait_until;

/// Keys that the API server writes by itself, at any time.
const SERVERS_OWN: [&str; 8] = [
    "configmaps/kube-system/extension-apiserver-authentication",
    "configmaps/kube-system/kube-apiserver-",
    "flowschemas/",
    "ipaddresses/192.0.2.1",
    "leases/kube-system/apiserver-",
    "prioritylevelconfigurations/",
    "servicecidrs/kubernetes",
    "services/specs/default/kubernetes",
];
/// Admission can go on applying these for 30 seconds after they are deleted.
const REMEMBERED_BY_ADMISSION: [&str; 2] = ["limitranges/", "resourcequotas/"];
/// Nothing runs in the chart's namespace without the chart, whose new quota then takes the place of the old one.
const CHARTS_QUOTA: &str = "resourcequotas/taintctl/";
/// A new API server has none of these, and a stale one would do most harm.
const EMPTY_COLLECTIONS: [&str; 5] = [
    "/api/v1/nodes",
    "/api/v1/pods",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
];
/// For admission, RBAC and discovery to follow the watch caches, which cannot be observed from outside.
const TIME_TO_SETTLE: Duration = Duration::from_secs(1);
const MOST_SWEEPS: usize = 3;

/// They are never dropped: their watchdogs end them with the process.
static IDLE: Mutex<VecDeque<Arc<Servers>>> = Mutex::new(VecDeque::new());

/// Servers with these extra flags that hold only what Kubernetes itself creates.
pub(crate) fn take(flags: &[&str]) -> Arc<Servers> {
    let next_idle = || IDLE.lock().unwrap().pop_front();
    while flags.is_empty()
        && let Some(servers) = next_idle()
    {
        match empty(&servers) {
            Ok(()) => return servers,
            Err(cause) => eprintln!("an idle API server is not reused: {cause}"),
        }
    }
    Arc::new(Servers::start(flags))
}

/// Nothing may write to these servers any more.
pub(crate) fn give_back(servers: Arc<Servers>) {
    if servers.are_as_usual() && !IS_BENCHMARK {
        IDLE.lock().unwrap().push_back(servers);
    }
}

/// Sweeps until nothing is left, since a request of the last test may still have been under way.
fn empty(servers: &Servers) -> Result<()> {
    let api = servers.client(Arc::default());
    for _ in 0..MOST_SWEEPS {
        let now = etcd::revisions(&servers.etcd_url())?;
        let added = added_keys(&servers.first_revisions, &now)?;
        if added.is_empty() {
            return Ok(());
        }
        etcd::delete(&servers.etcd_url(), &added)?;
        for collection in EMPTY_COLLECTIONS {
            wait_until("the watch cache to empty", || api.list(&format!("{collection}?resourceVersion=0")).is_empty());
        }
        std::thread::sleep(TIME_TO_SETTLE);
    }
    bail!("objects keep appearing")
}

/// Fails if deleting these keys would not undo all that was done.
fn added_keys<'a>(first: &Revisions, now: &'a Revisions) -> Result<Vec<&'a String>> {
    let is_among = |prefixes: &[&str], key: &str| prefixes.iter().any(|prefix| key.starts_with(prefix));
    for (key, revision) in first {
        ensure!(now.get(key) == Some(revision) || is_among(&SERVERS_OWN, key), "{key} has changed");
    }
    let added = Vec::from_iter(now.keys().filter(|key| !first.contains_key(*key) && !is_among(&SERVERS_OWN, key)));
    for key in &added {
        ensure!(
            !is_among(&REMEMBERED_BY_ADMISSION, key) || key.starts_with(CHARTS_QUOTA),
            "admission may remember {key}"
        );
    }
    Ok(added)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::objects::{merged, namespace, node, pod};
    use crate::plane::ControlPlane;

    #[test]
    fn servers_are_reused_only_if_all_that_was_done_can_be_undone() {
        let first = ControlPlane::start(&[]);
        let (url, old_client, old_folder) = (first.url(), first.api.clone(), first.folder().to_owned());
        let stuck = merged(pod("stuck", json!({})), json!({"metadata": {"finalizers": ["example.com/keep"]}}));
        let objects = [namespace("team"), node("a", json!({})), stuck];
        objects.iter().for_each(|object| _ = first.api.create(object));
        drop(first);

        let second = ControlPlane::start(&[]);
        assert_eq!(second.url(), url);
        assert!(!old_folder.exists());
        assert_eq!(old_client.try_create(&namespace("late")).unwrap_err().code, 0);
        objects.iter().for_each(|object| _ = second.api.create(object));
        second.api.patch("/api/v1/namespaces/default", &json!({"metadata": {"labels": {"changed": "yes"}}}));
        drop(second);

        let third = ControlPlane::start(&[]);
        assert!(third.api.get("/api/v1/namespaces/default")["metadata"]["labels"]["changed"].is_null());
    }
}
