//! Runs commands on nodes, each through a privileged pod that lives only as long as it does.

mod ask;
mod manifest;
mod pods;
mod state;
mod step;

use std::collections::BTreeSet;
use std::time::Duration;

use manifest::PROCESS;
use pods::{Pods, name_of, read_machine};
use taintctl_core::Text;
use tokio::time::{Instant, sleep};

use crate::api::Api;
use crate::error::Error;

pub const REBOOT: &str = include_str!("reboot.sh");
pub const REBOOT_REQUIRED: &str = include_str!("reboot_required.sh");

/// For a pod to start, which may have to pull its image.
const TIME_TO_START: Duration = Duration::from_secs(180);
/// A kubelet tries a failed pull again after 10 s.
const TIME_TO_RETRY_PULL: Duration = Duration::from_secs(15);

pub struct HostPods {
    pub api: Api,
    /// For this process's pods. An earlier one's are where its marks say.
    pub namespace: Text,
    pub image: String,
    pub process: Text,
    /// For each command.
    pub limit: Duration,
}

impl HostPods {
    fn pods<'a>(&'a self, namespace: &'a str) -> Pods<'a> {
        Pods { api: &self.api, namespace }
    }

    /// Deletes this process's pods, and any on the nodes that it has had to itself, but for those that a rerun will ask.
    pub async fn sweep(&self, own_nodes: &BTreeSet<Text>) -> Result<(), Error> {
        let pods = self.pods(&self.namespace);
        for pod in pods.list().await? {
            let (node, process) =
                (pod["spec"]["nodeName"].as_str().unwrap_or_default(), &pod["metadata"]["labels"][PROCESS]);
            if *process == *self.process || own_nodes.contains(node) {
                let mark = read_machine(&self.api, node).await?.and_then(|machine| machine.node.marks.roll);
                if mark.as_ref().and_then(|mark| mark.running_process()).is_none_or(|awaited| *process != **awaited) {
                    pods.delete(name_of(&pod)).await?;
                }
            }
        }
        Ok(())
    }
}

/// The time that one pod has had to start.
struct Start {
    began: Instant,
    first_failed_pull: Option<Instant>,
}

impl Start {
    fn now() -> Self {
        Self { began: Instant::now(), first_failed_pull: None }
    }

    fn is_overdue(&self) -> bool {
        self.began.elapsed() > TIME_TO_START
    }

    /// To be called whenever a pull is seen to have failed.
    fn has_pull_failed_for_good(&mut self) -> bool {
        self.first_failed_pull.get_or_insert_with(Instant::now).elapsed() > TIME_TO_RETRY_PULL
    }

    /// The looks get rarer as a command goes on.
    async fn until_next_look(&self) {
        sleep((self.began.elapsed() / 20).clamp(Duration::from_millis(250), Duration::from_millis(2500))).await;
    }
}

/// A name for a pod on this node. `id` tells it from the node's others.
fn pod_name(purpose: &str, node: &str, id: &str) -> String {
    format!("taintctl-{purpose}-{}-{id}", node[..node.floor_char_boundary(150)].trim_end_matches(['-', '.']))
}
