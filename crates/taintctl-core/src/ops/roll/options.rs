//! What a roll is asked to do.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::own_pod::OwnPod;
use super::steering::Steering;
use super::times::NodeStep;
use crate::Text;
use crate::api::host_work::HostWork;
use crate::api::labels::Selector;
use crate::api::names::short_hash;
use crate::api::prose::shell_word;
use crate::api::roll_marks::{RollMark, Setting};
use crate::api::{Amount, Node};
use crate::ops::drain::DrainOptions;
use crate::ops::host::Question;

#[derive(Clone, Debug)]
pub enum Selection {
    /// Sorted.
    Named(Vec<Text>),
    Selected(Selector),
}

impl Selection {
    pub fn named(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut names: Vec<Text> = names.into_iter().map(|name| name.as_ref().into()).collect();
        names.sort();
        Self::Named(names)
    }

    pub fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Named(names) => names.binary_search_by(|name| name.as_str().cmp(node.name())).is_ok(),
            Self::Selected(selector) => selector.matches(&node.labels),
        }
    }
}

/// As the command line has it.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) => f.write_str(&Vec::from_iter(names.iter().map(|name| shell_word(name))).join(" ")),
            Self::Selected(selector) if selector.is_empty() => f.write_str("--all"),
            Self::Selected(selector) => write!(f, "-l {}", shell_word(&selector.to_string())),
        }
    }
}

/// What shows that a node has been maintained. `Ready=True` does not: it stays so through a quick reboot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Proof {
    Rebooted,
    Replaced,
    Version(Text),
    Exited,
}

impl Proof {
    /// As `--until` takes it.
    pub fn parse(text: &str) -> Option<Self> {
        match (text, text.strip_prefix("version=")) {
            ("rebooted", _) => Some(Self::Rebooted),
            ("replaced", _) => Some(Self::Replaced),
            ("exited", _) => Some(Self::Exited),
            (_, Some(version)) => {
                let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
                (is_plain && numbers_of(version).next().is_some()).then(|| Self::Version(version.into()))
            }
            _ => None,
        }
    }

    /// `before` is the mark that was written ahead of the command.
    pub(super) fn is_shown_by(&self, node: &Node, before: &RollMark) -> bool {
        match self {
            Self::Rebooted => !node.marks.boot.is_empty() && node.marks.boot != before.boot,
            Self::Replaced => node.marks.machine != before.machine,
            Self::Version(version) => has_version(node, version),
            Self::Exited => false,
        }
    }
}

/// `1.34` stands for `v1.34.2-eks-1`, and `1.3` does not.
pub(super) fn has_version(node: &Node, version: &str) -> bool {
    let rest = node.marks.kubelet_version.trim_start_matches('v').strip_prefix(version.trim_start_matches('v'));
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The 1, 34 and 2 of `v1.34.2-eks-1`.
pub(super) fn numbers_of(version: &str) -> impl Iterator<Item = u32> {
    let release = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
    release.split('.').map_while(|number| number.parse().ok())
}

/// As far as `version` goes, so `v1.34.2` is not newer than `1.34`.
pub(super) fn has_newer_version(node: &Node, version: &str) -> bool {
    numbers_of(&node.marks.kubelet_version).take(numbers_of(version).count()).gt(numbers_of(version))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    Maintain(Proof),
    /// The nodes are emptied, and stay cordoned.
    Retire,
    /// Only take back what an unfinished roll has left.
    #[default]
    Undo,
}

impl Goal {
    pub(super) const RETIRED: &str = "retired";

    /// For a mark.
    pub(super) fn word(&self) -> Text {
        match self {
            Self::Maintain(Proof::Rebooted) => "rebooted".into(),
            Self::Maintain(Proof::Replaced) => "replaced".into(),
            Self::Maintain(Proof::Exited) => "exited".into(),
            Self::Maintain(Proof::Version(version)) => format!("version={}", version.trim_start_matches('v')).into(),
            Self::Retire => Self::RETIRED.into(),
            Self::Undo => Text::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct RollOptions {
    pub selection: Selection,
    pub goal: Goal,
    pub drain: DrainOptions,
    pub max_unavailable: Amount,
    /// How many nodes finish before any other starts.
    pub canary: usize,
    /// Count nothing that an earlier run has done.
    pub restart: bool,
    /// The user's word that no command of an earlier run is still running.
    pub assumes_ended: bool,
    /// After which a command is killed.
    pub exec_timeout: Duration,
    /// The label whose values are taken one after another.
    pub by: Option<Text>,
    /// For a node to be back, for moved pods to be available, for a drain that is stuck, and for an absent API server.
    pub return_timeout: Duration,
    /// What one node is taken to need, from being empty to being back.
    pub maintenance: Duration,
    /// How long before its drain a node is taken out of external load balancers.
    pub leave_balancers: Option<Duration>,
    /// Whether a pod that has no room elsewhere may wait for its node.
    pub allows_pending: bool,
    /// Whether a name that no node has is passed over.
    pub ignores_missing: bool,
    pub steering: Steering,
    /// `None` if the command needs no pod.
    pub host: Option<HostWork>,
    /// `None` outside the cluster.
    pub own_pod: Option<OwnPod>,
    /// What the forecast has said of each node.
    pub forecast: BTreeMap<Text, NodeStep>,
}

impl RollOptions {
    /// The ID that a new roll gets. It leaves the command out, so that a rerun can have another.
    pub(super) fn new_id(&self) -> Text {
        let nodes = match &self.selection {
            Selection::Named(names) => names.join(" "),
            Selection::Selected(selector) => format!("-l {selector}"),
        };
        short_hash(&if self.goal == Goal::Retire { format!("--retire {nodes}") } else { nodes }).into()
    }

    /// Of a roll over this many nodes. A percentage is rounded down.
    pub fn most_unavailable(&self, nodes: usize) -> usize {
        match self.max_unavailable {
            Amount::Pods(most) => most as usize,
            Amount::Percent(percent) => nodes * percent as usize / 100,
        }
        .max(1)
    }

    /// That which the command gives each kubelet.
    pub(crate) fn new_version(&self) -> Option<Text> {
        if let Goal::Maintain(Proof::Version(version)) = &self.goal { Some(version.clone()) } else { None }
    }

    pub(super) fn goes_by_reboot_signal(&self) -> bool {
        self.steering.questions.contains(&Question::RebootRequired) && self.proof() == Some(&Proof::Rebooted)
    }

    pub(super) fn runs_on(&self, node: &str) -> bool {
        self.own_pod.as_ref().is_some_and(|own| own.node == node)
    }

    pub(super) fn proof(&self) -> Option<&Proof> {
        if let Goal::Maintain(proof) = &self.goal { Some(proof) } else { None }
    }

    /// An empty node is just what an autoscaler removes, which is welcome only for one that is retired.
    pub(super) fn settings_while_out(&self) -> Vec<Setting> {
        let is_wanted = |setting: &Setting| match setting {
            Setting::Cordon => true,
            Setting::DrainedTaint => self.drain.evict_daemonsets,
            Setting::ExcludeFromBalancers => self.leave_balancers.is_some(),
            Setting::ScaleDownDisabled | Setting::DoNotDisrupt => self.goal != Goal::Retire,
        };
        Setting::ALL.into_iter().filter(is_wanted).collect()
    }

    /// A roll always paces its drains and leaves DaemonSet pods. A retired node is done once its pods run elsewhere.
    pub(crate) fn for_drains(&self) -> DrainOptions {
        DrainOptions {
            safe: true,
            ignore_daemonsets: true,
            ignore_other_daemonsets: true,
            // For such a list an API server may have to read every pod in the cluster from etcd.
            trusts_watch: true,
            idle_limit: self.drain.timeout.is_none().then_some(self.return_timeout),
            excuses_unready: true,
            wait_bound: true,
            spares_rolls: true,
            own_pod: self.own_pod.as_ref().map(|own| own.key.clone()),
            wait_ready: self.drain.wait_ready || self.goal == Goal::Retire,
            ..self.drain.clone()
        }
    }
}

#[cfg(test)]
impl RollOptions {
    /// Every node, one at a time.
    pub(crate) fn for_tests(goal: Goal) -> Self {
        Self {
            selection: Selection::Selected(Selector::default()),
            goal,
            drain: DrainOptions::default(),
            max_unavailable: Amount::Pods(1),
            canary: 0,
            restart: false,
            assumes_ended: false,
            exec_timeout: Duration::from_secs(200),
            by: None,
            return_timeout: Duration::from_secs(300),
            maintenance: Duration::from_secs(10),
            leave_balancers: None,
            allows_pending: false,
            ignores_missing: false,
            steering: Steering::default(),
            host: None,
            own_pod: None,
            forecast: BTreeMap::new(),
        }
    }
}
