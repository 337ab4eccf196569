//! The steps of a node's command, as its mark names them, and what their ends add up to.

use super::turn::NodeRoll;
use crate::Text;
use crate::api::host_work::{HostWork, WorkStep};
use crate::ops::drain::Mode;
use crate::ops::failure::Failure;
use crate::ops::host::{CommandNews, Exit, HostCall, HostTask};

impl NodeRoll<'_> {
    /// For its mark. A forecast takes all steps for one command.
    pub(super) fn work_to_do(&self) -> Option<HostWork> {
        let mut work = self.cx.options.host.clone().filter(|_| self.cx.mode == Mode::Live)?;
        let changed = &self.cx.status.borrow().changed_commands;
        let has_same_command = !changed.iter().any(|flag| flag.starts_with("--exec"));
        if self.lacks_only_reboot.get() && has_same_command && work.steps.contains(&WorkStep::Reboot) {
            work.steps = vec![WorkStep::Reboot];
        }
        Some(work)
    }

    pub(super) async fn run_work(&self) -> Result<Exit, Failure> {
        let steps = self.steps(&self.cx.process);
        for (index, task) in steps.iter().enumerate() {
            let call = task.clone().map_or(HostCall::RunCommand { node: self.writer.name() }, HostCall::RunOnHost);
            if let Some(exit) = end_of_work(self.cx.client.run_command(call).await?, index, steps.len()) {
                return Ok(exit);
            }
        }
        unreachable!("the last step ends the work")
    }

    /// What has become of the work that this earlier process has begun.
    pub(super) async fn find_work(&self, process: &Text) -> Result<CommandNews, Failure> {
        let steps = self.steps(process);
        for (index, task) in steps.iter().enumerate() {
            let here = HostCall::FindCommand { process: process.clone(), node: self.writer.name(), hook: None };
            match self.cx.client.find_command(task.clone().map_or(here, HostCall::FindOnHost)).await? {
                CommandNews::Ended(exit) => match end_of_work(exit, index, steps.len()) {
                    Some(exit) => return Ok(CommandNews::Ended(exit)),
                    None => continue,
                },
                news => return Ok(news),
            }
        }
        unreachable!("the last step ends the work")
    }

    /// A pod that cannot be deleted now is tried again as the run ends.
    pub(super) async fn forget_work(&self, process: &Text) {
        for task in self.steps(process).into_iter().flatten() {
            _ = self.cx.runtime().call_host(HostCall::ForgetOnHost(task)).await;
        }
    }

    /// At least one. `None` is a command on the machine that runs the roll.
    fn steps(&self, process: &Text) -> Vec<Option<HostTask>> {
        let Some(HostWork { namespace, steps }) = self.writer.mark().host else { return vec![None] };
        let task =
            |step| HostTask { namespace: namespace.clone(), process: process.clone(), node: self.writer.name(), step };
        steps.into_iter().map(|step| (step != WorkStep::Exec).then(|| task(step))).collect()
    }
}

/// `None` if the next step follows.
fn end_of_work(exit: Exit, index: usize, steps: usize) -> Option<Exit> {
    let is_last = index + 1 == steps;
    match exit {
        Exit::Code(0) if !is_last => None,
        Exit::Killed if !is_last => Some(Exit::Unfinished),
        Exit::NotBegun(cause) if index > 0 => Some(Exit::NotRebooted(cause)),
        exit => Some(exit),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_success_leads_on_to_the_reboot_and_no_cut_before_it_passes_for_one() {
        let not_begun = || Exit::NotBegun("no image".into());
        assert_eq!(end_of_work(Exit::Code(0), 0, 2), None);
        assert_eq!(end_of_work(Exit::Code(3), 0, 2), Some(Exit::Code(3)));
        assert_eq!(end_of_work(Exit::Killed, 0, 2), Some(Exit::Unfinished));
        assert_eq!(end_of_work(Exit::Killed, 0, 1), Some(Exit::Killed));
        assert_eq!(end_of_work(not_begun(), 0, 2), Some(not_begun()));
        assert_eq!(end_of_work(not_begun(), 1, 2), Some(Exit::NotRebooted("no image".into())));
    }
}
