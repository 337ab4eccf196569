//! Answers what a live roll asks of its process: choices from the whole cluster, and the user's commands.

use std::sync::{Arc, Mutex};

use taintctl_cluster::host::{HostPods, REBOOT};
use taintctl_cluster::{Api, ClusterView, Error, no_host};
use taintctl_core::answers::plan::Assumptions;
use taintctl_core::api::host_work::WorkStep;
use taintctl_core::api::roll_record::{Hook, RollPhase};
use taintctl_core::ops::roll::{Chooser, Decision, RollOptions, RollState};
use taintctl_core::ops::{HostAnswer, HostCall};
use taintctl_core::state::Cluster;

use super::questions;
use crate::args::RollCommand;
use crate::commands::verb::next_move;
use crate::maintenance::{Maintenance, Task};

pub(super) struct Host<'a> {
    api: &'a Api,
    view: &'a ClusterView,
    command: &'a RollCommand,
    pods: &'a HostPods,
    chooser: Arc<Mutex<Chooser>>,
    pub(super) maintenance: Maintenance,
}

impl<'a> Host<'a> {
    pub(super) fn new(
        pods: &'a HostPods,
        view: &'a ClusterView,
        command: &'a RollCommand,
        options: &RollOptions,
    ) -> Self {
        let chooser = Arc::new(Mutex::new(Chooser::new(options.clone())));
        let maintenance = Maintenance::new(options.exec_timeout, &pods.process);
        Self { api: &pods.api, view, command, pods, chooser, maintenance }
    }

    /// `show` gets the lines that a command prints.
    pub(super) async fn answer(
        &self,
        call: HostCall,
        show: impl Fn(&str) + Send + 'static,
    ) -> Result<HostAnswer, Error> {
        match call {
            HostCall::Choose(state) => Ok(HostAnswer::Chosen(Box::new(self.choose(state).await?))),
            HostCall::NextMove(question) => {
                next_move(self.api, self.view, question, self.command.relies_on_others).await
            }
            HostCall::RunCommand { node } => self.run(Task { node, hook: None }, None, show).await,
            HostCall::RunHook { hook, node, result } => self.run(Task { node, hook: Some(hook) }, result, show).await,
            HostCall::FindCommand { process, node, hook } => {
                Ok(HostAnswer::Found(self.maintenance.find(process, &Task { node, hook })))
            }
            HostCall::RunOnHost(task) => {
                let script = match task.step {
                    WorkStep::Reboot => REBOOT,
                    _ => self
                        .command
                        .args
                        .host
                        .exec_on_host
                        .as_deref()
                        .expect("a roll runs only the commands that it has"),
                };
                let show = |text: &str| show(&format!("{} | {text}", task.node));
                self.pods.run(&task, script, &show).await.map(HostAnswer::Exited)
            }
            HostCall::FindOnHost(task) => Ok(HostAnswer::Found(self.pods.find(&task).await)),
            HostCall::ForgetOnHost(task) => self.pods.forget(&task).await.map(|()| HostAnswer::Forgotten),
            HostCall::AskNeed { question, node } => {
                questions::ask((&self.command.args, self.pods), question, &node, show).await.map(HostAnswer::Exited)
            }
            other => no_host(other).await,
        }
    }

    /// On another thread, as a large cluster takes seconds, in which the Lease must be renewed.
    async fn choose(&self, state: Box<RollState>) -> Result<Decision, Error> {
        let (objects, chooser) = (self.view.read().await?, Arc::clone(&self.chooser));
        let (now, relies_on_others) = (self.api.now(), self.command.relies_on_others);
        let choice = tokio::task::spawn_blocking(move || {
            let cluster = Cluster::new(objects);
            let assumptions = Assumptions { relies_on_others, ..Assumptions::about(&cluster, now) };
            chooser.lock().expect("no holder panics").choose(cluster, &state, assumptions)
        });
        Ok(choice.await.expect("choosing does not panic"))
    }

    async fn run(
        &self,
        task: Task,
        result: Option<RollPhase>,
        show: impl Fn(&str) + Send + 'static,
    ) -> Result<HostAnswer, Error> {
        let (args, node) = (&self.command.args, task.node.clone());
        let script = match task.hook {
            None => &args.exec,
            Some(Hook::Before) => &args.steering.before,
            Some(Hook::After) => &args.steering.after,
        };
        let script = script.as_ref().expect("a roll runs only the commands that it has");
        let show = move |text: &str| show(&format!("{node} | {text}"));
        let exit = self.maintenance.run(script, task, result.map(RollPhase::name), show).await;
        exit.map(HostAnswer::Exited).map_err(|error| Error::Config(format!("its command cannot be run: {error}")))
    }
}
