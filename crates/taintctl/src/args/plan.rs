use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use taintctl_core::answers::plan::Assumptions;
use taintctl_core::api::time::Time;
use taintctl_core::kube::taint_eviction::Evictor;
use taintctl_core::state::Cluster;

use super::{DrainArgs, Like, NodesArgs, Question, RollArgs, TaintArgs, values};

#[derive(Subcommand)]
pub(crate) enum Change {
    /// What would `kubectl taint` do?
    Taint {
        #[command(flatten)]
        args: TaintArgs,
        #[command(flatten)]
        forecast: Forecast,
    },
    /// What would `kubectl cordon` do?
    Cordon {
        #[command(flatten)]
        nodes: NodesArgs,
        #[command(flatten)]
        forecast: Forecast,
    },
    /// What would `kubectl uncordon` do?
    Uncordon {
        #[command(flatten)]
        nodes: NodesArgs,
        #[command(flatten)]
        forecast: Forecast,
    },
    /// What would `kubectl drain` do, and what would stop it?
    Drain {
        #[command(flatten)]
        args: DrainArgs,
        #[command(flatten)]
        forecast: Forecast,
    },
    /// Will a roll finish, when, and what would stop it?
    Roll {
        #[command(flatten)]
        args: Box<RollArgs>,
        #[command(flatten)]
        like: Like,
        #[command(flatten)]
        forecast: Forecast,
    },
    /// What happens if these nodes stop reporting?
    Fail {
        #[command(flatten)]
        nodes: NodesArgs,
        /// The controller manager's flag of this name, which was 40s before Kubernetes 1.32
        #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = values::duration)]
        node_monitor_grace_period: Duration,
        /// Then delete their Node objects, as a cloud does once the machines are gone
        #[arg(long)]
        gone: bool,
        #[command(flatten)]
        forecast: Forecast,
    },
    /// What happens if these nodes, pools or workloads are added or changed?
    Apply {
        /// The files or folders to apply, or - for standard input; -f still names the cluster
        #[arg(value_name = "FILE", required = true)]
        changes: Vec<PathBuf>,
        #[command(flatten)]
        forecast: Forecast,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Forecast")]
pub(crate) struct Forecast {
    #[command(flatten)]
    pub(crate) question: Question,
    /// Forecast the command with --safe, and exit with 1 if the plan has a hazard
    #[arg(long)]
    pub(crate) safe: bool,
    #[command(flatten)]
    pub(crate) assumed: Assumed,
}

/// What a simulation takes on trust.
#[derive(Args)]
#[command(next_help_heading = "Forecast")]
pub(crate) struct Assumed {
    /// Assume that a new pod is ready this long after it has a node [default: what its workload's pods and probes show, or 10s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub(crate) assume_start: Option<Duration>,
    /// Assume that a deleted pod is gone after this long or its preStop sleep, at most its grace period
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = values::duration)]
    pub(crate) assume_stop: Duration,
    /// Assume that an autoscaler's new node takes pods this long after they have found no room
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = values::duration)]
    pub(crate) assume_node_start: Duration,
    /// First add this many empty copies of a node; can be repeated
    #[arg(long, value_name = "NODE=COUNT", value_parser = values::copies)]
    pub(crate) add_nodes: Vec<(String, u32)>,
    /// Whether to count on autoscalers, operators and other schedulers; with `none`, what needs them is a hazard
    #[arg(long = "rely-on", value_name = "WHOM", default_value = "all", value_parser = values::rely_on())]
    #[arg(action = clap::ArgAction::Set)]
    pub(crate) relies_on_others: bool,
    /// Which controller evicts for NoExecute taints [default: the one that is found running]
    #[arg(long, value_name = "NAME", value_parser = values::evictor())]
    pub(crate) evictor: Option<Evictor>,
}

impl Assumed {
    pub(crate) fn about(&self, cluster: &Cluster, now: Time) -> Assumptions {
        Assumptions {
            start: self.assume_start,
            stop: self.assume_stop,
            node_start: self.assume_node_start,
            relies_on_others: self.relies_on_others,
            evictor: self.evictor.unwrap_or_else(|| Evictor::running_in(cluster)),
            ..Assumptions::at(now)
        }
    }
}

impl Change {
    pub(crate) fn forecast(&self) -> &Forecast {
        match self {
            Self::Taint { forecast, .. }
            | Self::Cordon { forecast, .. }
            | Self::Uncordon { forecast, .. }
            | Self::Drain { forecast, .. }
            | Self::Roll { forecast, .. }
            | Self::Fail { forecast, .. }
            | Self::Apply { forecast, .. } => forecast,
        }
    }
}
