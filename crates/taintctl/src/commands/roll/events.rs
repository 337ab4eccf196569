//! Gives a roll's nodes Events, where RBAC allows. They only inform, so the roll never waits for one.

use std::time::Duration;

use taintctl_cluster::{Api, Event};
use taintctl_core::answers::plan::describe_skip;
use taintctl_core::api::time::Time;
use taintctl_core::ops::Refusal;
use taintctl_core::ops::roll::RollReport;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinHandle;

const TIME_TO_FLUSH: Duration = Duration::from_secs(2);

pub(super) struct NodeEvents<'a> {
    api: &'a Api,
    queue: UnboundedSender<(Event, Time)>,
    sender: JoinHandle<()>,
}

impl<'a> NodeEvents<'a> {
    pub(super) fn start(api: &'a Api) -> Self {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let own = api.clone();
        let sender = tokio::spawn(async move {
            while let Some((event, at)) = queued.recv().await {
                if own.send_event(&event, at).await.is_err_and(|error| error.status() == Some(Refusal::FORBIDDEN)) {
                    return;
                }
            }
        });
        Self { api, queue, sender }
    }

    pub(super) fn record(&self, report: &RollReport) {
        let (node, is_warning, reason, message) = match report {
            RollReport::Started(node) => (node, false, "RollStarted", "Cordoning and draining it".to_owned()),
            RollReport::Running { node, .. } => {
                (node, false, "RollCommand", "It is empty, and its command begins".to_owned())
            }
            RollReport::Done { node, .. } => (node, false, "RollDone", "The roll is done with it".to_owned()),
            RollReport::PutBack { node, why } => {
                let why = why.as_ref().map(|why| format!(": {}", describe_skip(why))).unwrap_or_default();
                (node, false, "RollPutBack", format!("It is in service, and still to do{why}"))
            }
            RollReport::Skipped { node, why } => {
                (node, true, "RollSkipped", format!("Skipped: {}", describe_skip(why)))
            }
            RollReport::Failed { node, why } => (node, true, "RollFailed", format!("Failed, as {why}")),
            RollReport::HookFailed { hook, node, failure } => {
                (node, true, "RollHookFailed", format!("Its --{} {failure}", hook.name()))
            }
            _ => return,
        };
        _ = self.queue.send((Event::on_node(node, is_warning, reason, message), self.api.now()));
    }

    pub(super) async fn flush(self) {
        drop(self.queue);
        _ = tokio::time::timeout(TIME_TO_FLUSH, self.sender).await;
    }
}
