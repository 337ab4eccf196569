//! Why a roll fails a node, stops, or does not run. `plan::skipped` has why it waits, or skips a node.

use std::fmt::{self, Display, Formatter};

use crate::answers::plan::{describe_hold, describe_skip, reason_of};
use crate::api::prose::{count, list, sample, span};
use crate::api::roll_record::{Pause, Why};
use crate::ops::roll::{
    Ailment, ClosedGate, Fault, Goal, Hold, HookFailure, Lack, NoReturn, NodePhase, Origin, PROGRESS_LASTS, Proof,
    Refused, Relapse, Shortfall, Stop,
};
use crate::ops::{Exit, Question};

/// Reads on from "its command".
impl Display for Exit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with {code}"),
            Self::Killed => f.write_str("was killed by a signal"),
            Self::TimedOut(limit) => write!(f, "was killed after {}, its --exec-timeout", span(*limit)),
            Self::NotBegun(cause) => write!(f, "has not begun, as {cause}"),
            Self::Unfinished => f.write_str("was cut off before --reboot"),
            Self::NotRebooted(cause) => write!(f, "has succeeded, but the reboot has not begun, as {cause}"),
        }
    }
}

impl Display for Question {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OnlyIf => "--only-if",
            Self::OnlyIfOnHost => "--only-if-on-host",
            Self::RebootRequired => "--if-reboot-required",
            Self::HostTrial => "a trial command on the host",
        })
    }
}

/// `None` where no earlier roll is passed over.
pub fn why_anew(origin: Origin) -> Option<String> {
    Some(match origin {
        Origin::New | Origin::CarriedOn => return None,
        Origin::Restarted => "--restart passes over what an earlier run has done".to_owned(),
        Origin::Expired => format!("the unfinished roll over these nodes began more than {} ago", span(PROGRESS_LASTS)),
        Origin::OtherProof => "the unfinished roll over these nodes had another --until".to_owned(),
        Origin::FinishedElsewhere => "the last roll over these nodes has none left to do".to_owned(),
    })
}

impl Display for Shortfall {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { workload, available, before } = self;
        write!(f, "{workload} has {}, and had {before}", count(*available as usize, "available replica"))
    }
}

impl Display for Proof {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rebooted => f.write_str("a new boot ID"),
            Self::Replaced => f.write_str("a new machine"),
            Self::Version(version) => write!(f, "kubelet version {version}"),
            Self::Exited => f.write_str("the command's end"),
        }
    }
}

impl Display for Lack {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeObject => f.write_str("its Node object"),
            Self::Readiness => f.write_str("Ready=True"),
            Self::Tainted(taint) => write!(f, "the taint {taint} to go"),
            Self::Condition(kind) => write!(f, "the condition {kind} to end"),
            Self::Devices { driver, published, before } => {
                write!(
                    f,
                    "{driver} to publish {} again, of which it has {published}",
                    count(*before as usize, "device")
                )
            }
            Self::Steadiness(time) => write!(f, "its agents to stay ready for {}", span(*time)),
            Self::ReadyPod(owner) => write!(f, "a ready pod of {owner}"),
        }
    }
}

/// Reads on from "this node, which".
impl Display for NoReturn {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Retired => "is retired",
            Self::CordonedByOthers => "somebody else has cordoned, so that it stays so",
            Self::Replaced => "is replaced",
        })
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(exit) => write!(f, "its command {exit}"),
            Self::NotBegun(cause) => write!(f, "its command {}", Exit::NotBegun(cause.clone())),
            Self::StillNeeded(None) => f.write_str("it has been rebooted, and still asks for a reboot"),
            Self::StillNeeded(Some(exit)) => {
                write!(f, "it has been rebooted, and {} then {exit}", Question::RebootRequired)
            }
            Self::Before(failure) => write!(f, "its --before {failure}"),
            Self::NoProof { proof, limit, exit: Exit::Code(0) } => {
                write!(f, "it has not shown {proof} within {}", span(*limit))
            }
            Self::NoProof { proof, limit, exit } => {
                write!(f, "it has not shown {proof} within {}, and its command {exit}", span(*limit))
            }
            Self::NotUsable { limit, lacks } => write!(f, "after {} it still waits for {}", span(*limit), list(lacks)),
            Self::Silent(time) => write!(f, "its kubelet has not reported in the {} since its command", span(*time)),
            Self::CommandMayRun { is_known_to_run: true } => {
                f.write_str("the command of an earlier run is still running: let it end, or kill it")
            }
            Self::CommandMayRun { is_known_to_run: false } => {
                f.write_str("the command of an earlier run may still be running: once it is over, pass --assume-ended")
            }
            Self::CannotRepeat(why) => write!(f, "its command cannot be run again: {}", describe_skip(why)),
            Self::Replacements(errors) => write!(f, "its pods do not get ready elsewhere: {}", list(errors)),
            Self::Unhealthy { ailment, limit } => match ailment {
                Ailment::NotReady => write!(f, "it was back, and has not been Ready for {}", span(*limit)),
                Ailment::PodUnavailable(pod) if pod.name.is_empty() => {
                    write!(f, "a moved pod has not got ready on it within {}", span(*limit))
                }
                Ailment::PodUnavailable(pod) => write!(f, "pod {pod} has not got ready on it within {}", span(*limit)),
                Ailment::PinnedPodMissing(workload) => {
                    write!(f, "the pod of {workload} that has waited for it is not back within {}", span(*limit))
                }
                Ailment::RefusesPods { pod, reason } => {
                    write!(f, "its kubelet refuses pods, such as {pod} for {reason}")
                }
                Ailment::BackInUse => f.write_str("it was retired, and is no longer empty and cordoned"),
                Ailment::Relapse(relapse) => write!(f, "during its soak {relapse}"),
            },
            Self::Api(failure) => failure.fmt(f),
        }
    }
}

/// Reads on from the hook's flag.
impl Display for HookFailure {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(exit) => exit.fmt(f),
            Self::NotRun(failure) => write!(f, "cannot be run: {failure}"),
            Self::EarlierMayRun => f.write_str(
                "waits for a hook of an earlier run that may still be running: once that is over, pass --assume-ended",
            ),
        }
    }
}

impl Display for ClosedGate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.why)
    }
}

/// Reads on from "paused".
impl Display for Pause {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "by {}", self.by)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, " for {:?}", self.reason) }
    }
}

impl Display for Relapse {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReady => f.write_str("it has ceased to be Ready"),
            Self::Rebooted => f.write_str("it has booted again"),
            Self::Condition(kind) => write!(f, "it has reported {kind}"),
            Self::Pod(pod) => write!(f, "pod {pod} has restarted or ceased to be ready on it"),
        }
    }
}

/// What a node does or waits for, and a word for that. `None` where its phase says it all.
pub fn describe_phase(phase: &NodePhase, goal: &Goal) -> Option<Why> {
    let (reason, message) = match (phase, goal) {
        (NodePhase::Waiting | NodePhase::Done | NodePhase::DoneBefore | NodePhase::NotNeeded, _) => return None,
        (NodePhase::AwaitingGates(None), _) => ("gate", "waiting for the gates' answers".to_owned()),
        (NodePhase::AwaitingGates(Some(gate)), _) => ("gate", format!("not cordoned yet, as {gate}")),
        (NodePhase::RunningBefore, _) => ("hook", "running --before".to_owned()),
        (NodePhase::AwaitingStart(Some(hold)), _) => ("held", format!("not cordoned yet, as {}", describe_hold(hold))),
        (NodePhase::AwaitingDrain(Some(hold)), _) => ("held", format!("its drain waits, as {}", describe_hold(hold))),
        (NodePhase::AwaitingClearance(Some(hold)), _) => {
            ("held", format!("empty; its command waits, as {}", describe_hold(hold)))
        }
        (NodePhase::AwaitingStart(None) | NodePhase::AwaitingDrain(None), _) => {
            ("held", "waiting for a look at the cluster".to_owned())
        }
        (NodePhase::AwaitingClearance(None), _) => ("held", "empty; waiting for a look at the cluster".to_owned()),
        (NodePhase::Cordoning, _) => ("drain", "cordoning".to_owned()),
        (NodePhase::AwaitingJobs(pods), _) if !pods.is_empty() => {
            ("jobs", format!("waiting for {} to end", sample(pods, 3)))
        }
        (NodePhase::LeavingBalancers, _) => ("drain", "leaving the load balancers".to_owned()),
        (NodePhase::Draining(waits), _) => match waits.first() {
            Some(first) => ("drain", format!("{} to go; waiting for {first}", waits.len())),
            None => ("drain", "draining".to_owned()),
        },
        (NodePhase::Detaching, _) => ("drain", "waiting for its volumes to detach".to_owned()),
        (NodePhase::RunningCommand, _) => ("command", "running the command".to_owned()),
        (NodePhase::AwaitingEarlierCommand, _) => {
            ("command", "waiting for the command of an earlier run to end, which --assume-ended overrules".to_owned())
        }
        (NodePhase::AwaitingProof, Goal::Maintain(proof)) => ("proof", format!("waiting for {proof}")),
        (NodePhase::AwaitingKubelet, _) => ("proof", "waiting for its kubelet to report since the command".to_owned()),
        (NodePhase::Returning(lacks), _) if !lacks.is_empty() => {
            ("unready", format!("back; waiting for {}", list(lacks)))
        }
        (
            NodePhase::AwaitingJobs(_) | NodePhase::AwaitingProof | NodePhase::Returning(_) | NodePhase::Uncordoning,
            _,
        ) => ("api", "waiting for the API server".to_owned()),
        (NodePhase::Skipped(why), _) => (reason_of(why).1, describe_skip(why)),
        (NodePhase::Failed(fault), _) => (reason_of_fault(fault), fault.to_string()),
        (NodePhase::LeftInMaintenance, _) => {
            ("command", "its command has begun without success, so it stays cordoned".to_owned())
        }
        (NodePhase::Gone, _) => ("deleted", "it has been deleted".to_owned()),
        (NodePhase::Undone, _) => ("undone", "the roll's marks have been taken off it".to_owned()),
    };
    Some(Why::new(reason, message))
}

fn reason_of_fault(fault: &Fault) -> &'static str {
    match fault {
        Fault::StillNeeded(_) => "still-needed",
        Fault::NotBegun(_) | Fault::Command(_) | Fault::CommandMayRun { .. } | Fault::CannotRepeat(_) => "command",
        Fault::Before(_) => "hook",
        Fault::NoProof { .. } | Fault::Silent(_) => "proof",
        Fault::Unhealthy { ailment: Ailment::Relapse(_), .. } => "soak",
        Fault::Replacements(_) | Fault::NotUsable { .. } | Fault::Unhealthy { .. } => "unready",
        Fault::Api(_) => "api",
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failure(node) => write!(f, "node {node} has failed"),
            Self::Unrecovered { shortfall, limit } => write!(f, "after {} {shortfall}", span(*limit)),
            Self::Window => f.write_str("no further node would be back within --window or --between"),
            Self::Gate { gate, limit } => write!(f, "after {}, its --gate-timeout, {gate}", span(*limit)),
            Self::Hook { hook, node, failure } => write!(f, "the --{} of node {node} {failure}", hook.name()),
            Self::Kured { holder, limit } => {
                write!(f, "after {}, its --gate-timeout, {}", span(*limit), describe_hold(&Hold::Kured(holder.clone())))
            }
            Self::Handover(node) => write!(f, "it runs on node {node}, which is next: its Job's next pod carries on"),
            Self::Refused => f.write_str("this run only sees to what an earlier one has left open"),
            Self::Interrupt => f.write_str("it was interrupted"),
            Self::Api(failure) => write!(f, "the cluster cannot be judged: {failure}"),
        }
    }
}

impl Display for Refused {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy(holder) => write!(f, "another roll over these nodes is alive, run by {holder}"),
            Self::Raced(node) => write!(f, "another roll has begun on node {node}"),
            Self::TakenOver(Some(holder)) => write!(f, "{holder} has taken the roll over"),
            Self::TakenOver(None) => f.write_str("its Lease is gone, as when another process has taken the roll over"),
            Self::Lease(failure) => write!(f, "cannot keep the roll's Lease: {failure}"),
            Self::StillNeeded(node) => write!(
                f,
                "node {node} has been rebooted, and does not say that it needs no further reboot: clear its signal, or pass --restart"
            ),
            Self::UnknownNode(node) => write!(f, "no node {node}"),
            Self::OtherIsPaused(pauses) => {
                write!(
                    f,
                    "another roll over some of these nodes is paused {}: --resume or --undo that first",
                    list(pauses)
                )
            }
            Self::HooksOwed(nodes) => write!(
                f,
                "an earlier run still owes {} its --after: pass that --after again, or --undo with `--after true` to waive it",
                sample(nodes, 3)
            ),
            Self::Api(failure) => failure.fmt(f),
        }
    }
}

impl std::error::Error for Refused {}
