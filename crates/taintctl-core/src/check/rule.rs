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
    ($($rule:ident $name:literal,)*) => {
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
        }
    };
}

rules! {
    TolerationInvalid "toleration-invalid",
    RunsNowhere "runs-nowhere",
    DaemonSetGap "daemonset-gap",
    WouldNotReturn "would-not-return",
    TolerationNearMiss "toleration-near-miss",
    TolerationShadowed "toleration-shadowed",
    TolerationOutdated "toleration-outdated",
    AlphaAnnotation "alpha-annotation",
    TolerationWithoutAffinity "toleration-without-affinity",
    ToleratesEverything "tolerates-everything",
    PinnedToNode "pinned-to-node",
    PoolIntruder "pool-intruder",
    EvictionLoop "eviction-loop",
    EvictionPending "eviction-pending",
    StartupTaintStuck "startup-taint-stuck",
    DrainedTaintLeft "drained-taint-left",
    BudgetBlocksDrain "budget-blocks-drain",
    BudgetOverlap "budget-overlap",
    BudgetSelectsNothing "budget-selects-nothing",
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
