//! A command that only answers a question.

use std::time::Duration;

use taintctl_core::api::Readiness;
use taintctl_core::api::prose::span;
use taintctl_core::ops::Exit;

use super::manifest::{Manifest, Mode};
use super::pods::{Machine, Output, Pods, read_machine};
use super::state::{State, Word};
use super::{HostPods, Start, TIME_TO_START, pod_name};
use crate::access::Right;
use crate::api::DryRun;
use crate::error::Error;

const NOT_READY: &str = "the node is not Ready";
/// A pod that has not started is told of after this long, and again whenever its time has doubled.
const LONG_START: Duration = Duration::from_secs(10);

impl HostPods {
    /// It fails for what would keep the pod from any node: a refusal, or an image that cannot be had.
    pub async fn ask(&self, node: &str, command: &str, show: &dyn Fn(&str)) -> Result<Exit, Error> {
        let Some(machine) = self.ready_machine(node).await? else { return Ok(Exit::NotBegun(NOT_READY.into())) };
        let (pods, name) = (self.pods(&self.namespace), pod_name("ask", node, &format!("{:08x}", fastrand::u32(..))));
        self.create_asking(&name, (node, &machine.boot_id), command, DryRun::None).await?;
        let output = Output::new(&pods, show);
        let answer = self.await_answer(&pods, (&name, node), &output).await;
        output.show_rest().await;
        pods.delete(&name).await?;
        answer
    }

    /// Whether the pod would be admitted on this node. It changes nothing.
    pub async fn check_admission(&self, node: &str) -> Result<(), Error> {
        self.create_asking(&pod_name("ask", node, "trial"), (node, ""), "", DryRun::Server).await
    }

    pub fn rights(&self) -> impl Iterator<Item = Right> {
        let on_pods = ["create", "get", "list", "patch", "delete"].map(|verb| (verb, "pods"));
        on_pods.into_iter().chain([("get", "pods/log")]).map(|(verb, resource)| Right {
            verb,
            group: "",
            resource,
            namespace: self.namespace.clone(),
            name: "".into(),
        })
    }

    async fn create_asking(
        &self,
        name: &str,
        (node, boot_id): (&str, &str),
        command: &str,
        dry_run: DryRun,
    ) -> Result<(), Error> {
        let manifest = Manifest {
            name,
            process: &self.process,
            image: &self.image,
            node,
            boot_id,
            folder: "",
            mode: Mode::Ask(command),
            lifetime: TIME_TO_START + self.limit,
        };
        self.pods(&self.namespace).create(&manifest, dry_run).await.map_err(|error| match error {
            Error::Refused(_) => {
                Error::Config(format!("namespace {} admits no pod for node {node}: {error}", self.namespace))
            }
            other => other,
        })
    }

    async fn ready_machine(&self, node: &str) -> Result<Option<Machine>, Error> {
        Ok(read_machine(&self.api, node).await?.filter(|machine| machine.node.readiness == Readiness::Ready))
    }

    async fn await_answer(
        &self,
        pods: &Pods<'_>,
        (name, node): (&str, &str),
        output: &Output<'_>,
    ) -> Result<Exit, Error> {
        let (mut start, mut tell_after) = (Start::now(), LONG_START);
        let not_begun = |cause: String| Ok(Exit::NotBegun(cause.into()));
        loop {
            start.until_next_look().await;
            let Some(pod) = pods.get(name).await? else { return not_begun("its pod has been deleted".to_owned()) };
            match State::of(&pod) {
                State::Said(Word::Exit(code)) => {
                    output.source.replace(Some(name.into()));
                    return Ok(Exit::Code(code));
                }
                State::Said(_) => return not_begun("the host's boot ID is not that of the Node".to_owned()),
                State::Lost(cause) => return not_begun(format!("its pod has ended with {cause}")),
                State::NoImage(cause) if start.has_pull_failed_for_good() => {
                    return Err(Error::Config(format!("node {node} cannot get the image {}: {cause}", self.image)));
                }
                State::Starting(cause) if start.is_overdue() => {
                    return not_begun(format!("its pod does not start: {cause}"));
                }
                State::Starting(_)
                    if start.began.elapsed() > LONG_START && self.ready_machine(node).await?.is_none() =>
                {
                    return not_begun(NOT_READY.to_owned());
                }
                State::Starting(cause) if start.began.elapsed() > tell_after => {
                    (output.show)(&format!("(its pod has not started after {}: {cause})", span(tell_after)));
                    tell_after *= 2;
                }
                State::AwaitsGoAhead | State::Running if start.began.elapsed() > self.limit => {
                    output.source.replace(Some(name.into()));
                    return Ok(Exit::TimedOut(self.limit));
                }
                _ => {}
            }
        }
    }
}
