//! What stops a drain.

use std::fmt;

use crate::Text;
use crate::api::prose::list;
use crate::api::taint::OUT_OF_SERVICE;
use crate::api::{BudgetRule, BudgetStatus};
use crate::kube::Lingering;
use crate::kube::operators::NotLifted;
use crate::ops::drain::Objection;
use crate::sim::{NotStarted, Replacement};
use crate::state::PodId;

/// A pod that stops a drain, with everything that would have to change.
pub struct Blocked {
    pub pod: PodId,
    pub blockers: Vec<Blocker>,
    /// What would take its place once it could go.
    pub replacement: Option<Replacement>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    Objection(Objection),
    Budget {
        name: Text,
        rule: BudgetRule,
        status: BudgetStatus,
    },
    /// Its budget is an operator's, which would lift it but for this.
    Operator {
        budget: Text,
        operator: Text,
        why: NotLifted,
    },
    /// Its budget waits for the extra replica of a surge, which never starts.
    ExtraReplica {
        budget: Text,
        why: NotStarted,
    },
    OverlappingBudgets(Vec<Text>),
    Lingering(Lingering),
}

impl Blocker {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Objection(Objection::DaemonSet) => "daemonset",
            Self::Objection(Objection::LocalStorage) => "local-storage",
            Self::Objection(Objection::NoController | Objection::Orphaned) => "no-controller",
            Self::Budget { .. } | Self::Operator { .. } | Self::ExtraReplica { .. } => "budget",
            Self::OverlappingBudgets(_) => "overlapping-budgets",
            Self::Lingering(Lingering::Finalizer(_)) => "finalizer",
            Self::Lingering(Lingering::Unreachable) => "unreachable",
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objection(objection) => objection.fmt(f),
            Self::Budget { name, rule, status } => write!(f, "PDB {name} ({rule}) {}", shortfall(*status)),
            Self::Operator { budget, operator, why } => {
                write!(f, "PDB {budget} holds it until {operator} lifts that, and {why}")
            }
            Self::ExtraReplica { budget, why } => write!(f, "PDB {budget} waits for the extra replica, and {why}"),
            Self::OverlappingBudgets(names) => {
                write!(f, "PDBs {} overlap, which the eviction API refuses: leave the pod only one", list(names))
            }
            Self::Lingering(Lingering::Finalizer(name)) => {
                write!(f, "finalizer {name} holds it until its controller, or you, take that off")
            }
            Self::Lingering(Lingering::Unreachable) => write!(
                f,
                "no kubelet is there to finish its deletion: once the machine is off, taint it {OUT_OF_SERVICE}, or \
                 pass --skip-wait-for-delete-timeout"
            ),
        }
    }
}

fn shortfall(BudgetStatus { expected, desired, healthy, sync_failed }: BudgetStatus) -> String {
    if sync_failed {
        "allows nothing, as its pods' owner has no scale; over a Job's pods it holds the drain until the Job ends, and \
         `taintctl check` names a fix"
            .to_owned()
    } else if expected == 0 || desired >= expected {
        "allows nothing even with every pod ready: add replicas, relax it, or for a Deployment pass --surge".to_owned()
    } else if healthy > desired {
        format!(
            "keeps {desired} of its {healthy} ready pods, and more would be down at once: make room for replacements, or relax it"
        )
    } else {
        format!(
            "keeps {desired} ready and can count on only {healthy}: get its other pods ready, make room for \
             replacements, or relax it"
        )
    }
}
