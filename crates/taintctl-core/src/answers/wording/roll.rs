//! Why a roll fails a node, stops, or does not run. `plan::skipped` has why it waits, or skips a node.

use std::fmt::{self, Display, Formatter};

use crate::api::prose::{list, span};
use crate::ops::Exit;
use crate::ops::roll::{Fault, Lack, NoReturn, Proof, Refused, Stop};

/// Reads on from "its command".
pub fn ending(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with {code}"),
        Exit::Killed => "was killed by a signal".to_owned(),
        Exit::TimedOut(limit) => format!("was killed after {}, its --exec-timeout", span(limit)),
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
            Self::PodNotReady { pod, limit } => write!(f, "pod {pod} has not got ready on it within {}", span(*limit)),
            Self::Api(failure) => failure.fmt(f),
        }
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failure(node) => write!(f, "node {node} has failed"),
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
            Self::TakenOver(holder) => {
                write!(f, "{} has taken the roll over", holder.as_deref().unwrap_or("another process"))
            }
            Self::Lease(failure) => write!(f, "cannot keep the roll's Lease: {failure}"),
            Self::UnknownNode(node) => write!(f, "no node {node}"),
            Self::Api(failure) => failure.fmt(f),
        }
    }
}

impl std::error::Error for Refused {}
