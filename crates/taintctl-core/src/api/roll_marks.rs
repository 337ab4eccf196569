//! What a roll leaves on nodes, so that any later run can carry on or undo it. These are stored formats.

use std::fmt;

use super::intern::Shared;
use super::time::Time;
use crate::Text;

/// The annotation that holds a [`RollMark`], and the key of the taint that steers pods off the nodes still to do.
pub const ROLL: &str = "taintctl.dev/roll";
pub const EXCLUDE_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// How far a node has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RollStage {
    #[default]
    Waiting,
    Draining,
    /// The command may have begun.
    Started,
    /// The proof has been seen.
    Back,
    /// It was done, and then pods did not get ready on it.
    Failed,
    Skipped,
    Done,
}

impl RollStage {
    const ALL: [Self; 7] =
        [Self::Waiting, Self::Draining, Self::Started, Self::Back, Self::Failed, Self::Skipped, Self::Done];

    /// Whether the node may be down for its maintenance.
    pub(crate) fn is_out(self) -> bool {
        matches!(self, Self::Started | Self::Back | Self::Failed)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Draining => "draining",
            Self::Started => "started",
            Self::Back => "back",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Done => "done",
        }
    }
}

/// Something on a node that others may set too. A roll takes back only those that it has set itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Cordon,
    /// The taint of `--evict-daemonsets`.
    DrainedTaint,
    ExcludeFromBalancers,
    ScaleDownDisabled,
    DoNotDisrupt,
}

impl Setting {
    pub(crate) const ALL: [Self; 5] =
        [Self::Cordon, Self::DrainedTaint, Self::ExcludeFromBalancers, Self::ScaleDownDisabled, Self::DoNotDisrupt];

    fn name(self) -> &'static str {
        match self {
            Self::Cordon => "cordon",
            Self::DrainedTaint => "drained",
            Self::ExcludeFromBalancers => "balancers",
            Self::ScaleDownDisabled => "scale-down",
            Self::DoNotDisrupt => "do-not-disrupt",
        }
    }
}

/// Written as `KEY=VALUE` words. Empty values are left out, and unknown keys are passed over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RollMark {
    /// The same for every run of one command.
    pub roll: Text,
    pub began: Time,
    pub stage: RollStage,
    /// How many nodes the roll began with, if its command deletes nodes, and their marks with them.
    pub nodes: Option<u32>,
    pub set: Vec<Setting>,
    /// What the node had before the command.
    pub boot: Text,
    pub machine: Text,
    /// The owners whose pods must be ready on the node before it is uncordoned, as `NAMESPACE/NAME`.
    pub awaited: Vec<Text>,
    pub moved: Shared<MovedOwners>,
}

/// The owners of the replicas that were on a node when it started, as `NAMESPACE/NAME`. Only one whose pods were all
/// ready then tells anything about the nodes to which they move.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MovedOwners {
    pub ready: Vec<Text>,
    pub unready: Vec<Text>,
    /// Those whose pods wait for this node.
    pub pinned: Vec<Text>,
}

impl RollMark {
    pub fn parse(text: &str) -> Option<Self> {
        let value = |key: &str| text.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        let items = |key: &str| value(key).into_iter().flat_map(|list| list.split(',')).filter(|it| !it.is_empty());
        let owners = |key: &str| items(key).map(Text::from).collect();
        Some(Self {
            roll: value("roll").filter(|id| !id.is_empty() && id.bytes().all(|it| it.is_ascii_hexdigit()))?.into(),
            began: Time::from_seconds(value("began")?.parse().ok()?),
            stage: RollStage::ALL.into_iter().find(|stage| value("stage") == Some(stage.name()))?,
            nodes: value("nodes").and_then(|nodes| nodes.parse().ok()),
            set: Setting::ALL.into_iter().filter(|setting| items("set").any(|it| it == setting.name())).collect(),
            boot: value("boot").unwrap_or_default().into(),
            machine: value("machine").unwrap_or_default().into(),
            awaited: owners("awaits"),
            moved: Shared::new(MovedOwners {
                ready: owners("moved"),
                unready: owners("unready"),
                pinned: owners("pinned"),
            }),
        })
    }
}

impl fmt::Display for RollMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "roll={} began={} stage={}", self.roll, self.began.millis() / 1000, self.stage.name())?;
        self.nodes.iter().try_for_each(|nodes| write!(f, " nodes={nodes}"))?;
        let set = Vec::from_iter(self.set.iter().map(|setting| setting.name())).join(",");
        let optional = [
            ("set", &*set),
            ("boot", &self.boot),
            ("machine", &self.machine),
            ("awaits", &self.awaited.join(",")),
            ("moved", &self.moved.ready.join(",")),
            ("unready", &self.moved.unready.join(",")),
            ("pinned", &self.moved.pinned.join(",")),
        ];
        optional.iter().filter(|(_, value)| !value.is_empty()).try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn the_first_format_is_read_whole() {
        let text = "roll=1f3a9c07 began=1772452800 stage=started nodes=12 \
                    set=cordon,drained,balancers,scale-down,do-not-disrupt boot=0b5e61d2 \
                    machine=77c0de41 awaits=kube-system/cilium,static:kube-system/etcd";
        let mark = RollMark::parse(text).unwrap();
        assert_eq!((mark.stage, &mark.set[..], mark.awaited.len()), (RollStage::Started, &Setting::ALL[..], 2));
        assert_eq!(mark.to_string(), text);
        assert_eq!(RollMark::parse(&format!("{text} later=1")), Some(mark));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_prints_and_parses_again(rest in "( (set|boot|awaits|moved|unready|pinned|stage|nodes|x)=(cordon|done|a|7|,|=|é){0,3}){0,5}") {
            let mark = RollMark::parse(&format!("roll=ab began=5 stage=back{rest}")).unwrap();
            prop_assert_eq!(RollMark::parse(&mark.to_string()), Some(mark));
        }
    }
}
