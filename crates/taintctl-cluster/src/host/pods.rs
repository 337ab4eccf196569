//! The requests about host pods.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use serde_json::{Value, json};
use taintctl_core::Text;
use taintctl_core::api::host_work::ROLE;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::{Kind, Node};
use taintctl_manifest::decode_object;
use tokio::time::{sleep, timeout};

use super::manifest::{GO_AHEAD, HOST, Manifest};
use crate::api::{Api, Call, DryRun};
use crate::error::Error;
use crate::query::{Query, escaped, path_of};

const TIME_TO_READ_LOG: Duration = Duration::from_secs(5);

/// Those of one namespace.
pub(super) struct Pods<'a> {
    pub(super) api: &'a Api,
    pub(super) namespace: &'a str,
}

pub(super) struct Machine {
    pub(super) node: Node,
    pub(super) boot_id: String,
}

pub(super) async fn read_machine(api: &Api, name: &str) -> Result<Option<Machine>, Error> {
    let reply = match api.get_retrying(&path_of(Kind::Node, ("", name))).await {
        Err(error) if error.is_not_found() => return Ok(None),
        found => found?,
    };
    let object = decode_object(&Interner::default(), Kind::Node, &String::from_utf8_lossy(&reply.body));
    let node = object.map_err(|cause| Error::Unreadable { what: format!("node {name}"), cause })?;
    let boot_id = reply.json::<Value>()?["status"]["nodeInfo"]["bootID"].as_str().unwrap_or_default().to_owned();
    Ok(Node::try_from(node).ok().map(|node| Machine { node, boot_id }))
}

impl Pods<'_> {
    fn path(&self, name: &str) -> String {
        path_of(Kind::Pod, (self.namespace, name))
    }

    pub(super) async fn get(&self, name: &str) -> Result<Option<Value>, Error> {
        match self.api.get_retrying(&self.path(name)).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found?.json().map(Some),
        }
    }

    pub(super) async fn list(&self) -> Result<Vec<Value>, Error> {
        let query = Query::all(Kind::Pod).in_namespace(self.namespace).with_labels(format!("{ROLE}={HOST}"));
        let mut list: Value = self.api.get_retrying(&self.api.list_path(&query, "")).await?.json()?;
        Ok(serde_json::from_value(list["items"].take()).unwrap_or_default())
    }

    /// One that exists is of an earlier try whose reply was lost.
    pub(super) async fn create(&self, manifest: &Manifest<'_>, dry_run: DryRun) -> Result<(), Error> {
        let (mut api, pod) = (self.api.clone(), manifest.to_json());
        api.dry_run = dry_run;
        let path = format!("/api/v1/namespaces/{}/pods", escaped(self.namespace));
        let may_pass = |error: &Error| error.is_transient() && error.status() != Some(404);
        match api.retrying(may_pass, || api.post(&path, &pod)).await {
            Err(error) if error.status() == Some(409) => Ok(()),
            created => created.map(drop),
        }
    }

    /// One try, as the node must have been read just before. It fails if the pod has changed since it was read.
    pub(super) async fn give_go_ahead(&self, pod: &Value, limit: Duration) -> Result<(), Error> {
        let annotations = json!({GO_AHEAD: limit.as_secs().max(1).to_string()});
        let metadata = json!({"resourceVersion": pod["metadata"]["resourceVersion"], "annotations": annotations});
        self.api.patch(&self.path(name_of(pod)), &json!({"metadata": metadata})).await.map(drop)
    }

    /// It does not wait for the kubelet, which may be down.
    pub(super) async fn delete(&self, name: &str) -> Result<(), Error> {
        self.delete_with(name, &json!({"gracePeriodSeconds": 0})).await
    }

    /// It fails with a conflict if the pod has changed since it was read, as by a go-ahead.
    pub(super) async fn delete_unchanged(&self, pod: &Value) -> Result<(), Error> {
        let preconditions = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
        self.delete_with(name_of(pod), &json!({"gracePeriodSeconds": 0, "preconditions": preconditions})).await
    }

    async fn delete_with(&self, name: &str, options: &Value) -> Result<(), Error> {
        let path = self.path(name);
        match self.api.retrying(Error::is_transient, || self.api.delete(&path, options)).await {
            Err(error) if error.is_not_found() => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}

pub(super) fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap_or_default()
}

pub(super) fn image_of(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default()
}

/// Shows each line of one command's output once, whichever pods have printed it.
pub(super) struct Output<'a> {
    pods: &'a Pods<'a>,
    pub(super) show: &'a dyn Fn(&str),
    /// The last pod that was seen to have started.
    pub(super) source: RefCell<Option<Text>>,
    lines_shown: Cell<usize>,
}

impl<'a> Output<'a> {
    pub(super) fn new(pods: &'a Pods<'a>, show: &'a dyn Fn(&str)) -> Self {
        Self { pods, show, source: RefCell::default(), lines_shown: Cell::new(0) }
    }

    /// Shows the lines as they come, for as long as `work` takes.
    pub(super) async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let follow = async {
            loop {
                _ = self.read(true).await;
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = follow => never,
        }
    }

    pub(super) async fn show_rest(&self) {
        match timeout(TIME_TO_READ_LOG, self.read(false)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => (self.show)(&format!("(the rest of its output cannot be read: {error})")),
            Err(_) => (self.show)("(the rest of its output has not come)"),
        }
    }

    async fn read(&self, follows: bool) -> Result<(), Error> {
        let Some(pod) = self.source.borrow().clone() else { return Ok(()) };
        let (api, path) = (self.pods.api, format!("{}/log?container={HOST}&follow={follows}", self.pods.path(&pod)));
        let mut body = api.open(Call::get(&path)).await?.into_body();
        let (mut pending, mut lines_read) = (Vec::new(), 0);
        let mut take = |line: &[u8]| {
            lines_read += 1;
            if lines_read > self.lines_shown.get() {
                self.lines_shown.set(lines_read);
                (self.show)(String::from_utf8_lossy(line).trim_end_matches(['\n', '\r']));
            }
        };
        while api.read_more(&mut body, &mut pending).await? {
            let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            pending[..whole].split_inclusive(|&byte| byte == b'\n').for_each(&mut take);
            pending.drain(..whole);
        }
        if !follows && !pending.is_empty() {
            take(&pending);
        }
        Ok(())
    }
}
