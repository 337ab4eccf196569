//! A command that changes a node. It begins only on a go-ahead, at most once, and only in the boot that the mark names.

use std::time::Duration;

use serde_json::Value;
use taintctl_core::api::Readiness;
use taintctl_core::api::host_work::WorkStep;
use taintctl_core::api::names::short_hash;
use taintctl_core::ops::{CommandNews, Exit, HostTask};

use super::manifest::{Manifest, Mode, PROCESS};
use super::pods::{Machine, Output, Pods, image_of, name_of, read_machine};
use super::state::{State, Word, has_go_ahead};
use super::{HostPods, Start, TIME_TO_START, pod_name};
use crate::api::DryRun;
use crate::error::Error;

/// After a command's limit, for its end to be heard of.
const TIME_TO_REPORT: Duration = Duration::from_secs(60);

struct Step<'a> {
    host: &'a HostPods,
    task: &'a HostTask,
    pods: Pods<'a>,
    id: String,
    /// The names of the pod that runs the command, and of the one that follows it once that is lost.
    first: String,
    follower: String,
}

enum Sight {
    /// With the pod, which has had no go-ahead.
    Waiting(Value, State),
    /// With the pod that shows its output, and whether the node is Ready.
    Running {
        source: Option<String>,
        is_up: bool,
    },
    Over {
        source: Option<String>,
        exit: Exit,
    },
}

impl HostPods {
    pub async fn run(&self, task: &HostTask, command: &str, show: &dyn Fn(&str)) -> Result<Exit, Error> {
        let step = Step::new(self, task);
        let output = Output::new(&step.pods, show);
        let exit = output.during(step.run(command, &output)).await?;
        // A machine that reboots serves no log.
        if exit != Exit::Killed && (task.step != WorkStep::Reboot || exit != Exit::Code(0)) {
            output.show_rest().await;
        }
        Ok(exit)
    }

    pub async fn find(&self, task: &HostTask) -> CommandNews {
        let step = Step::new(self, task);
        match step.look().await {
            Ok(Sight::Waiting(pod, _)) => match step.pods.delete_unchanged(&pod).await {
                Ok(()) => CommandNews::Ended(Exit::NotBegun("its run has ended first".into())),
                Err(_) => CommandNews::Unknown,
            },
            Ok(Sight::Running { source: Some(_), is_up: true }) => CommandNews::Running,
            Ok(Sight::Over { exit, .. }) => CommandNews::Ended(exit),
            Ok(Sight::Running { .. }) | Err(_) => CommandNews::Unknown,
        }
    }

    pub async fn forget(&self, task: &HostTask) -> Result<(), Error> {
        let step = Step::new(self, task);
        step.pods.delete(&step.follower).await?;
        step.pods.delete(&step.first).await
    }
}

impl<'a> Step<'a> {
    fn new(host: &'a HostPods, task: &'a HostTask) -> Self {
        let id = short_hash(&format!("{} {} {}", task.process, task.node, task.step.name()));
        let (first, follower) = (pod_name(task.step.name(), &task.node, &id), pod_name("follow", &task.node, &id));
        Self { host, task, pods: host.pods(&task.namespace), id, first, follower }
    }

    async fn run(&self, command: &str, output: &Output<'_>) -> Result<Exit, Error> {
        let (mut start, limit) = (Start::now(), self.host.limit);
        let not_begun = |cause: String| Ok(Exit::NotBegun(cause.into()));
        // Without a go-ahead, even a pod that was made despite an error runs nothing.
        let created = async {
            self.create(&self.first, Mode::Run(command), &self.host.image, &self.cordoned_machine().await?).await
        };
        if let Err(error) = created.await {
            return not_begun(error.to_string());
        }
        loop {
            start.until_next_look().await;
            let is_overdue = start.began.elapsed() > limit + TIME_TO_REPORT;
            let sight = match self.look().await {
                // The command may well be upgrading the API server.
                Err(_) if !is_overdue => continue,
                sight => sight?,
            };
            match sight {
                Sight::Waiting(pod, state) => {
                    if let Some(cause) = self.move_on(&pod, state, &mut start).await
                        && self.pods.delete_unchanged(&pod).await.is_ok()
                    {
                        return not_begun(cause);
                    }
                }
                Sight::Running { is_up: false, .. } if self.task.step == WorkStep::Reboot => return Ok(Exit::Code(0)),
                Sight::Running { source, .. } => _ = output.source.replace(source.map(Into::into)),
                Sight::Over { source, exit } => {
                    output.source.replace(source.map(Into::into));
                    return Ok(exit);
                }
            }
            if is_overdue {
                return Ok(Exit::TimedOut(limit));
            }
        }
    }

    /// Gives the go-ahead once the pod is ready for it. Returns the cause if the pod is to be given up.
    async fn move_on(&self, pod: &Value, state: State, start: &mut Start) -> Option<String> {
        let time_left = self.host.limit.saturating_sub(start.began.elapsed());
        let is_too_late = start.is_overdue() || time_left.is_zero();
        match state {
            State::Lost(cause) => Some(format!("its pod has ended with {cause}")),
            State::NoImage(cause) if is_too_late || start.has_pull_failed_for_good() => {
                Some(format!("the node cannot get the image {}: {cause}", self.host.image))
            }
            State::Starting(cause) if is_too_late => Some(format!("its pod does not start: {cause}")),
            State::AwaitsGoAhead if is_too_late => Some("its pod has got no go-ahead in time".to_owned()),
            State::AwaitsGoAhead => match self.cordoned_machine().await {
                Ok(_) => self.pods.give_go_ahead(pod, time_left).await.ok().and(None),
                Err(error) => (!error.is_transient()).then(|| error.to_string()),
            },
            _ => None,
        }
    }

    /// The node, unless it is gone or has booted since its mark was written.
    async fn machine(&self) -> Result<Option<Machine>, Error> {
        let machine = read_machine(&self.host.api, &self.task.node).await?;
        Ok(machine.filter(|it| it.node.marks.roll.as_ref().is_some_and(|mark| mark.boot == it.node.marks.boot)))
    }

    /// It fails unless the node is still out of service for this very command.
    async fn cordoned_machine(&self) -> Result<Machine, Error> {
        let is_own = |machine: &Machine| {
            machine.node.marks.roll.as_ref().and_then(|mark| mark.running_process()) == Some(&self.task.process)
        };
        match self.machine().await?.filter(is_own) {
            Some(machine) if machine.node.unschedulable => Ok(machine),
            Some(_) => Err(Error::Config("somebody has uncordoned the node".to_owned())),
            None => Err(Error::Config("the node has booted, or lost the roll's mark".to_owned())),
        }
    }

    async fn create(&self, name: &str, mode: Mode<'_>, image: &str, machine: &Machine) -> Result<(), Error> {
        let manifest = Manifest {
            name,
            process: &self.task.process,
            image,
            node: &self.task.node,
            boot_id: &machine.boot_id,
            folder: &self.id,
            mode,
            lifetime: TIME_TO_START + self.host.limit + TIME_TO_REPORT,
        };
        self.pods.create(&manifest, DryRun::None).await
    }

    /// Where a pod is lost that may have begun the command, this starts one that asks the host.
    async fn look(&self) -> Result<Sight, Error> {
        let (pod, is_follower) = match self.pods.get(&self.follower).await? {
            Some(follower) => (Some(follower), true),
            None => (self.pods.get(&self.first).await?, false),
        };
        let state = pod.as_ref().map(State::of);
        let source = pod.as_ref().map(|pod| name_of(pod).to_owned());
        let has_other_image = pod.as_ref().is_some_and(|pod| image_of(pod) != self.host.image);
        if let Some(State::Said(word)) = state {
            return Ok(Sight::Over { source, exit: self.exit_of(word) });
        }
        if let Some(pod) = pod.filter(|pod| !is_follower && !has_go_ahead(pod)) {
            let state = State::of(&pod);
            return Ok(Sight::Waiting(pod, state));
        }
        let Some(machine) = self.machine().await? else {
            return Ok(Sight::Over { source: None, exit: self.exit_of(Word::Rebooted) });
        };
        let is_up = machine.node.readiness == Readiness::Ready;
        match state {
            Some(State::Running | State::AwaitsGoAhead) => return Ok(Sight::Running { source, is_up }),
            Some(State::Lost(_)) if is_follower => self.pods.delete(&self.follower).await?,
            Some(State::NoImage(_)) if is_follower && has_other_image => self.pods.delete(&self.follower).await?,
            Some(State::Lost(_)) | None => {
                self.create(&self.follower, Mode::Follow, &self.known_image().await?, &machine).await?
            }
            Some(_) => {}
        }
        Ok(Sight::Running { source: None, is_up })
    }

    /// That of the command's own pods, which the node has. A rerun or an `--undo` may have been given no `--image`.
    async fn known_image(&self) -> Result<String, Error> {
        let pods = self.pods.list().await?;
        let own = pods.iter().find(|pod| pod["metadata"]["labels"][PROCESS] == *self.task.process && has_go_ahead(pod));
        Ok(own.map_or(&*self.host.image, image_of).to_owned())
    }

    fn exit_of(&self, word: Word) -> Exit {
        match word {
            Word::Exit(code) => Exit::Code(code),
            // The proof decides whether the reboot has come.
            Word::Killed | Word::Rebooted if self.task.step == WorkStep::Reboot => Exit::Code(0),
            Word::Killed | Word::Rebooted => Exit::Killed,
            Word::TimedOut => Exit::TimedOut(self.host.limit),
            Word::NotBegun => Exit::NotBegun("its pod has got no go-ahead in time, or could not start it".into()),
        }
    }
}
