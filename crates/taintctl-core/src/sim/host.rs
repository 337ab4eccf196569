//! Stands in for the process around an operation.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use crate::Text;
use crate::api::Node;
use crate::kube::admission::QuotaUsage;
use crate::kube::{Assumptions, ControlPlane};
use crate::ops::Exit;
use crate::ops::roll::{Chooser, Decision, RollOptions, RollState};
use crate::ops::{MoveQuestion, NextMove};

/// A call that the host has no answer to is a bug, and panics.
pub(crate) enum Host {
    None,
    /// For a live `--safe`, which no forecast runs.
    #[cfg(test)]
    Judge(Box<Judge>),
    Roll(Box<RollHost>),
}

/// Whether the change to these nodes is safe on the cluster as it is.
#[cfg(test)]
pub(crate) type Judge = dyn FnMut(&crate::kube::apiserver::ApiServer<'_>, &[Text]) -> crate::ops::Confirmation;

/// What a roll's command does to one node.
#[derive(Clone)]
pub(super) struct Command {
    pub(super) takes: Duration,
    pub(super) exit: Exit,
    /// Whether the node is back, with every proof, as the command ends.
    pub(super) renews_node: bool,
}

pub(crate) struct RollHost {
    /// The caller keeps a handle, to ask it for more afterwards.
    chooser: Rc<RefCell<Chooser>>,
    /// Counted once, as a roll leaves the use of quotas as it was.
    quotas: QuotaUsage,
    /// `None` answers within the same instant.
    pub(super) time_to_choose: Option<Duration>,
    pub(super) command: Box<dyn Fn(&str) -> Command>,
    pub(super) new_version: Option<Text>,
}

impl RollHost {
    /// With what a forecast assumes: every command succeeds, in the time that the options give.
    pub(crate) fn new(options: &RollOptions) -> Self {
        let command = Command { takes: options.maintenance, exit: Exit::Code(0), renews_node: true };
        Self {
            chooser: Rc::new(RefCell::new(Chooser::new(options.clone()))),
            quotas: QuotaUsage::default(),
            time_to_choose: None,
            command: Box::new(move |_| command.clone()),
            new_version: options.new_version(),
        }
    }

    pub(crate) fn chooser(&self) -> Rc<RefCell<Chooser>> {
        Rc::clone(&self.chooser)
    }

    pub(super) fn choose(&mut self, plane: &mut ControlPlane<'_>, state: &RollState) -> Decision {
        let api = &mut plane.api;
        plane.queue.retry_after_pod_changes(api.cluster);
        let assumptions = Assumptions { now: api.now, ..api.assumptions };
        self.chooser.borrow_mut().choose_in(api.cluster, &mut self.quotas, state, assumptions)
    }
}

pub(super) fn next_move(plane: &mut ControlPlane<'_>, question: &MoveQuestion) -> NextMove {
    let api = &mut plane.api;
    plane.queue.retry_after_pod_changes(api.cluster);
    question.answer(api.cluster, &Assumptions { now: api.now, ..api.assumptions })
}

/// Gives the node every proof that a roll can ask for.
pub(super) fn renew(node: &mut Node, version: Option<Text>) {
    node.marks.boot.push('+');
    node.marks.machine.push('+');
    node.marks.kubelet_version = version.unwrap_or(node.marks.kubelet_version.clone());
}
