//! Why a roll fails a node, stops, or does not run. `plan::skipped` has why it waits, or skips a node.

use std::fmt::{self, Display, Formatter};

use crate::answers::plan::describe_skip;
use crate::api::prose::{count, list, span};
use crate::ops::Exit;
use crate::ops::roll::{Ailment, Fault, Lack, NoReturn, Origin, PROGRESS_LASTS, Proof, Refused, Shortfall, Stop};

/// Reads on from "its command".
pub fn ending(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with {code}"),
        Exit::Killed => "was killed by a signal".to_owned(),
        Exit::TimedOut(limit) => format!("was killed after {}, its --exec-timeout", span(limit)),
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
            Self::Command(exit) => write!(f, "its command {}", ending(*exit)),
            Self::NoProof { proof, limit, exit: Exit::Code(0) } => {
                write!(f, "it has not shown {proof} within {}", span(*limit))
            }
            Self::NoProof { proof, limit, exit } => {
                write!(f, "it has not shown {proof} within {}, and its command {}", span(*limit), ending(*exit))
            }
            Self::NotUsable { limit, lacks } => write!(f, "after {} it still waits for {}", span(*limit), list(lacks)),
            Self::Silent(time) => write!(f, "its kubelet has not reported in the {} since its command", span(*time)),
            Self::CommandMayRun { is_known_to_run: true } => {
                f.write_str("the command of an earlier run is still running on this machine: let it end, or kill it")
            }
            Self::CommandMayRun { is_known_to_run: false } => {
                f.write_str("the command of an earlier run may still be running: once it is over, pass --assume-ended")
            }
            Self::CannotRepeat(why) => write!(f, "its command cannot be run again: {}", describe_skip(why)),
            Self::Replacements(errors) => write!(f, "its pods do not get ready elsewhere: {}", list(errors)),
            Self::Unhealthy { ailment, limit } => match ailment {
                Ailment::NotReady => write!(f, "it was back, and has not been Ready for {}", span(*limit)),
                Ailment::PodUnavailable(pod) => write!(f, "pod {pod} has not got ready on it within {}", span(*limit)),
                Ailment::PinnedPodMissing(workload) => {
                    write!(f, "the pod of {workload} that has waited for it is not back within {}", span(*limit))
                }
                Ailment::RefusesPods { pod, reason } => {
                    write!(f, "its kubelet refuses pods, such as {pod} for {reason}")
                }
                Ailment::BackInUse => f.write_str("it was retired, and is no longer empty and cordoned"),
            },
            Self::Api(failure) => failure.fmt(f),
        }
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failure(node) => write!(f, "node {node} has failed"),
            Self::Unrecovered { shortfall, limit } => write!(f, "after {} {shortfall}", span(*limit)),
            Self::Window => f.write_str("no further node would be back within --window"),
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
            Self::UnknownNode(node) => write!(f, "no node {node}"),
            Self::Api(failure) => failure.fmt(f),
        }
    }
}

impl std::error::Error for Refused {}
