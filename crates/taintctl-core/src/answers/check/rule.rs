use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Broken now.
    Error,
    /// Will break on an ordinary day.
    Warning,
    Note,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Error, Self::Warning, Self::Note];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }

    /// A note if `excused`, and otherwise this.
    pub(super) fn unless(self, excused: bool) -> Self {
        if excused { Self::Note } else { self }
    }
}

macro_rules! rules {
    ($($rule:ident $name:literal $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule {
            $($rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)*
                }
            }

            pub fn summary(self) -> &'static str {
                match self {
                    $(Self::$rule => $summary,)*
                }
            }
        }
    };
}

rules! {
    TolerationInvalid "toleration-invalid" "The API server would refuse a toleration",
    RunsNowhere "runs-nowhere" "Selectors and taints leave a workload no node",
    DaemonSetGap "daemonset-gap" "A DaemonSet skips tainted nodes that it selects",
    WouldNotReturn "would-not-return" "A pod runs on a node that would not take it again",
    WouldBeRefused "would-be-refused" "Admission would refuse the replacement of a running pod",
    WebhookLocksItselfOut "webhook-locks-itself-out" "A webhook must admit the pods that serve it",
    TolerationNearMiss "toleration-near-miss" "A toleration only just misses a taint",
    TolerationShadowed "toleration-shadowed" "An earlier toleration matches first and gives another time",
    TolerationOutdated "toleration-outdated" "It tolerates master and not control-plane",
    AlphaAnnotation "alpha-annotation" "Taints or tolerations sit in annotations that nothing reads",
    TolerationWithoutAffinity "toleration-without-affinity" "It tolerates a pool, but nothing draws it there",
    ToleratesEverything "tolerates-everything" "Its pods stay on dead nodes, or return to drained ones",
    PinnedToNode "pinned-to-node" "Its nodeName walks past taints and cordons",
    PoolIntruder "pool-intruder" "It runs, or could run, on a pool that is closed to it",
    PoolTaintUndeclared "pool-taint-undeclared" "An autoscaler makes a dedicated pool's nodes without its taint",
    SpreadCountsTainted "spread-counts-tainted" "A topology spread counts nodes that its pods cannot use",
    ClaimUnsatisfiable "claim-unsatisfiable" "No node has the devices that a resource claim asks for",
    PodPending "pod-pending" "A pod has found no node for minutes",
    EvictionLoop "eviction-loop" "It can be placed on a node that will evict it again",
    EvictionPending "eviction-pending" "A NoExecute countdown is running, or overdue",
    StartupTaintStuck "startup-taint-stuck" "A node keeps a taint that should have gone as it started",
    DrainedTaintLeft "drained-taint-left" "A schedulable node still has the taint of a drain",
    SurgeLeft "surge-left" "A Deployment still has the extra replica of a drain",
    BudgetBlocksDrain "budget-blocks-drain" "A PodDisruptionBudget can never allow an eviction",
    BudgetOverlap "budget-overlap" "Two PodDisruptionBudgets share a pod",
    BudgetSelectsNothing "budget-selects-nothing" "A PodDisruptionBudget protects nothing",
    Survive "survive" "A workload or a PDB does not survive the loss of a node, a zone or a pool",
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
