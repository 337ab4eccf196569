//! What a roll leaves on nodes, so that any later run can carry on or undo it. These are stored formats.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::host_work::HostWork;
use super::intern::Shared;
use super::pod::ContainersHash;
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

/// What is known of a node's command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandState {
    /// It may be running, even if the `process` that began it is dead. It is killed at its `deadline`.
    Begun { process: Text, deadline: Time },
    /// With the node's boot as it ended, if that is known. What the node reports from a later boot is fresh.
    Over { has_succeeded: bool, boot: Option<Text> },
}

impl CommandState {
    fn parse(text: &str) -> Option<Self> {
        let over = |word, boot: Option<&str>| {
            matches!(word, "succeeded" | "ended")
                .then(|| Self::Over { has_succeeded: word == "succeeded", boot: boot.map(Text::from) })
        };
        match Vec::from_iter(text.split(':'))[..] {
            ["begun", process, deadline] if is_hash(process) => {
                Some(Self::Begun { process: process.into(), deadline: parse_time(deadline)? })
            }
            [word] => over(word, None),
            [word, boot] => over(word, Some(boot)),
            _ => None,
        }
    }
}

impl fmt::Display for CommandState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begun { process, deadline } => write!(f, "begun:{process}:{}", seconds(*deadline)),
            Self::Over { has_succeeded, boot } => {
                f.write_str(if *has_succeeded { "succeeded" } else { "ended" })?;
                boot.iter().try_for_each(|boot| write!(f, ":{boot}"))
            }
        }
    }
}

/// When a node's turn began, when the node was empty, and when it was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnTimes {
    pub started: Option<Time>,
    pub emptied: Option<Time>,
    pub done: Option<Time>,
}

impl TurnTimes {
    fn parse(text: &str) -> Self {
        let mut times = text.split(':').map(parse_time);
        Self { started: times.next().flatten(), emptied: times.next().flatten(), done: times.next().flatten() }
    }

    /// Empty if none of them is known.
    fn word(self) -> String {
        let times = [self.started, self.emptied, self.done].map(|time| commas(time.map(seconds)));
        times.join(":").trim_end_matches(':').to_owned()
    }

    /// As a mark keeps them.
    pub(crate) fn rounded(self) -> Self {
        let [started, emptied, done] = [self.started, self.emptied, self.done].map(|time| time.map(RollMark::rounded));
        Self { started, emptied, done }
    }
}

/// Written as `KEY=VALUE` words. Empty values are left out, and unknown keys are passed over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RollMark {
    /// The same for every run over the same nodes.
    pub roll: Text,
    pub began: Time,
    pub stage: RollStage,
    /// When the node entered its stage.
    pub at: Option<Time>,
    /// A hash of the names of the nodes that the roll began with.
    pub of: Text,
    /// The roll's proof as `--until` takes it, or `retired`. The first format has none.
    pub until: Text,
    /// How many nodes the roll began with, if its command deletes nodes, and their marks with them.
    pub nodes: Option<u32>,
    pub set: Vec<Setting>,
    /// Those of them that were there before, turned off.
    pub were_off: Vec<Setting>,
    /// What the node had before the command.
    pub boot: Text,
    pub machine: Text,
    pub containers: Vec<ContainersHash>,
    /// `None` before the command, and in the first format.
    pub command: Option<CommandState>,
    /// `None` for a command that needs no pod.
    pub host: Option<HostWork>,
    /// Whether no proof counts for that command: it has failed, or was another roll's.
    pub is_void: bool,
    /// The owners whose pods must be ready on the node before it is uncordoned, as `NAMESPACE/NAME`.
    pub awaited: Vec<Text>,
    /// How many devices each driver had published for it.
    pub devices: Vec<(Text, u32)>,
    /// The conditions that told of trouble on it before its turn.
    pub troubles: Vec<Text>,
    /// Whether it is a canary whose soak is not over.
    pub is_soaking: bool,
    pub moved: Shared<MovedWorkloads>,
    /// Whether the whole roll is done, and its marks are being taken off.
    pub is_closing: bool,
    /// Whether it counts as done only because it had no need of the command.
    pub is_unneeded: bool,
    /// Whether it is done, and has still asked for a reboot.
    pub is_still_needed: bool,
    /// Whether a roll that ran on this node has ended for its sake, so that the next pod may run elsewhere.
    pub has_handed_over: bool,
    pub times: TurnTimes,
    pub forecast: TurnTimes,
}

/// The workloads that had replicas on a node when it started, as `KIND/NAMESPACE/NAME`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MovedWorkloads {
    /// Each with the available replicas that it had in all.
    pub available: Vec<(Text, u32)>,
    /// Once for each pod that waits for this node.
    pub pinned: Vec<Text>,
}

fn is_hash(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_hexdigit())
}

fn parse_time(text: &str) -> Option<Time> {
    text.parse().ok().map(Time::from_seconds)
}

fn seconds(time: Time) -> i64 {
    time.millis() / 1000
}

fn commas(items: impl IntoIterator<Item: ToString>) -> String {
    // An owner reference can have any name.
    let is_plain = |item: &String| !item.contains([' ', ',']);
    Vec::from_iter(items.into_iter().map(|item| item.to_string()).filter(is_plain)).join(",")
}

impl RollMark {
    /// A time as a mark keeps it.
    pub(crate) fn rounded(time: Time) -> Time {
        Time::from_seconds(seconds(time))
    }

    /// The process whose command may still be running.
    pub fn running_process(&self) -> Option<&Text> {
        match &self.command {
            Some(CommandState::Begun { process, .. }) if self.stage == RollStage::Started => Some(process),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let value = |key: &str| text.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        let word = |key: &str| Text::from(value(key).unwrap_or_default());
        let items = |key: &str| value(key).into_iter().flat_map(|list| list.split(',')).filter(|it| !it.is_empty());
        let settings = |key| Setting::ALL.into_iter().filter(|it| items(key).any(|name| name == it.name())).collect();
        let with_count = |item: &str| {
            let (workload, count) = item.rsplit_once(':')?;
            Some((workload.into(), count.parse().ok()?))
        };
        Some(Self {
            roll: value("roll").filter(|id| is_hash(id))?.into(),
            began: parse_time(value("began")?)?,
            stage: RollStage::ALL.into_iter().find(|stage| value("stage") == Some(stage.name()))?,
            at: value("at").and_then(parse_time),
            of: word("of"),
            until: word("until"),
            nodes: value("nodes").and_then(|nodes| nodes.parse().ok()),
            set: settings("set"),
            were_off: settings("were-off"),
            boot: word("boot"),
            machine: word("machine"),
            containers: items("containers").filter_map(|hash| hash.parse().ok()).collect(),
            command: value("command").and_then(CommandState::parse),
            host: value("host").and_then(HostWork::parse),
            is_void: value("void") == Some("true"),
            awaited: items("awaits").map(Text::from).collect(),
            devices: items("devices").filter_map(with_count).collect(),
            troubles: items("troubles").map(Text::from).collect(),
            is_soaking: value("soaking") == Some("true"),
            moved: Shared::new(MovedWorkloads {
                available: items("moved").filter_map(with_count).collect(),
                pinned: items("pinned").map(Text::from).collect(),
            }),
            is_closing: value("closing") == Some("true"),
            is_unneeded: value("unneeded") == Some("true"),
            is_still_needed: value("still-needed") == Some("true"),
            has_handed_over: value("handed-over") == Some("true"),
            times: TurnTimes::parse(&word("times")),
            forecast: TurnTimes::parse(&word("forecast")),
        })
    }
}

impl fmt::Display for RollMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "roll={} began={} stage={}", self.roll, seconds(self.began), self.stage.name())?;
        let flag = |is_set: bool| commas(is_set.then_some(true));
        let optional = [
            ("at", commas(self.at.map(seconds))),
            ("of", self.of.to_string()),
            ("until", self.until.to_string()),
            ("nodes", commas(self.nodes)),
            ("set", commas(self.set.iter().map(|setting| setting.name()))),
            ("were-off", commas(self.were_off.iter().map(|setting| setting.name()))),
            ("boot", self.boot.to_string()),
            ("machine", self.machine.to_string()),
            ("containers", commas(&self.containers)),
            ("command", commas(&self.command)),
            ("host", commas(&self.host)),
            ("void", flag(self.is_void)),
            ("awaits", commas(&self.awaited)),
            ("devices", commas(self.devices.iter().map(|(driver, count)| format!("{driver}:{count}")))),
            ("troubles", commas(&self.troubles)),
            ("soaking", flag(self.is_soaking)),
            ("moved", commas(self.moved.available.iter().map(|(workload, count)| format!("{workload}:{count}")))),
            ("pinned", commas(&self.moved.pinned)),
            ("closing", flag(self.is_closing)),
            ("unneeded", flag(self.is_unneeded)),
            ("still-needed", flag(self.is_still_needed)),
            ("handed-over", flag(self.has_handed_over)),
            ("times", self.times.word()),
            ("forecast", self.forecast.word()),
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

    #[test]
    fn the_second_format_is_read_whole() {
        for command in ["begun:5e11aa00:1772454700", "succeeded:0b5e61d2", "ended"] {
            let text = format!(
                "roll=1f3a9c07 began=1772452800 stage=started at=1772452900 of=9a0b11c2 until=version=v1.34 \
                 set=cordon,do-not-disrupt were-off=do-not-disrupt boot=0b5e61d2 machine=77c0de41 containers=7,4000000000 \
                 command={command} host=kube-system:exec-on-host:reboot void=true \
                 awaits=kube-system/cilium devices=gpu.example:8 troubles=DiskPressure soaking=true \
                 moved=Deployment/shop/web:3,StatefulSet/shop/db:2 \
                 pinned=StatefulSet/shop/db closing=true unneeded=true still-needed=true handed-over=true times=:1772452890 \
                 forecast=1772452800:1772452860:1772453160"
            );
            assert_eq!(RollMark::parse(&text).unwrap().to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_prints_and_parses_again(
            rest in "( (set|were-off|boot|awaits|moved|pinned|stage|nodes|at|containers|command|void|host|times|x)=(reboot|cordon|done|ended|begun|true|a|7|,|:|=|é){0,5}){0,5}"
        ) {
            let mark = RollMark::parse(&format!("roll=ab began=5 stage=back{rest}")).unwrap();
            let again = RollMark::parse(&mark.to_string()).unwrap();
            prop_assert_eq!(again.to_string(), mark.to_string());
        }
    }
}
