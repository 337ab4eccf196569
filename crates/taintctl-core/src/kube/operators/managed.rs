//! Which operator manages a budget, and what keeps it from lifting that.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::table::{ANNOTATED, KNOWN, KUBEVIRT, KnownOperator, Way};

use crate::Text;
use crate::api::labels::{Requirement, Selector, Test};
use crate::api::{Budget, Kind, Pod};
use crate::state::{BudgetId, Cluster, Namespaces, PodId, PodQuery};

/// An operator, with what it does about one budget.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lifter {
    pub name: Text,
    /// Reads on from the name, and on to some pods.
    pub action: &'static str,
    /// Whether it hears of an eviction through a webhook.
    pub(crate) needs_webhook: bool,
    /// Whether the pod's work goes on without a break.
    pub(crate) migrates: bool,
}

impl Lifter {
    fn of(operator: &KnownOperator) -> Self {
        Self {
            name: operator.name.into(),
            action: operator.action,
            needs_webhook: operator.webhook.is_some(),
            migrates: matches!(operator.way, Way::Migration | Way::Surge),
        }
    }

    /// The operator that holds the pod's eviction without any budget.
    pub(in crate::kube) fn without_budget(pod: &Pod) -> Option<Self> {
        (pod.is_active() && pod.labels.get("kubevirt.io") == Some("virt-launcher")).then(|| Self::of(&KUBEVIRT))
    }
}

/// Why an operator leaves its budget as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NotLifted {
    SingleInstance,
    NoStandby,
    NoWebhook,
    OthersUnready,
    OtherNodeDown,
    MissedCordon,
    VolumesAttached,
    NoQuota,
    NotReliedOn,
}

impl fmt::Display for NotLifted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SingleInstance => "there is no other instance to take over",
            Self::NoStandby => "no other instance is ready on a node that stays",
            Self::NoWebhook => "the webhook that would tell it of an eviction is not installed",
            Self::OthersUnready => "it waits for the other pods to be ready",
            Self::OtherNodeDown => "it waits until the pods of another node are back",
            Self::NoQuota => "the namespace's quota has no room for the second pod that a migration needs",
            Self::MissedCordon => "it acts only as a node is cordoned, and this one was so before: uncordon it first",
            Self::VolumesAttached => "it waits until no pod on the node has one of its volumes",
            Self::NotReliedOn => "--rely-on is none",
        })
    }
}

/// A budget, and the operator that manages it.
#[derive(Clone, Copy)]
pub(crate) struct ManagedBudget<'a> {
    pub(super) budget: &'a Budget,
    pub(super) operator: &'static KnownOperator,
}

impl<'a> ManagedBudget<'a> {
    pub(crate) fn of(cluster: &'a Cluster, id: BudgetId) -> Option<Self> {
        let budget = &cluster[id];
        let is_asked = |&(key, value): &(&str, Option<&str>)| {
            wanted_value(budget, key).is_some_and(|wanted| value.is_none_or(|value| value == wanted))
        };
        let ends_so = |(key, endings): (&str, &[&str])| {
            wanted_value(budget, key).is_some_and(|wanted| endings.iter().any(|ending| wanted.ends_with(ending)))
        };
        let is_its = |known: &&KnownOperator| {
            known.selects.iter().all(is_asked)
                && known.endings.is_none_or(ends_so)
                && known.budget_name.is_none_or(|name| *budget.meta.name == *name)
                && known.owned_by.is_none_or(|owner| budget.owned_by.as_deref() == Some(owner))
        };
        let operator = if budget.lifted_by.is_some() { &ANNOTATED } else { KNOWN.iter().find(is_its)? };
        Some(Self { budget, operator })
    }

    pub(crate) fn lifter(&self) -> Lifter {
        Lifter { name: self.budget.lifted_by.clone().unwrap_or(self.operator.name.into()), ..Lifter::of(self.operator) }
    }

    /// Whether the operator makes another instance the primary as soon as the node is cordoned.
    pub(crate) fn switches_over(&self) -> bool {
        matches!(self.operator.way, Way::Switchover { .. })
    }

    /// Whether the operator deletes the budget's pod as soon as its node is cordoned.
    pub(in crate::kube) fn restarts_only_instance(&self, cluster: &Cluster) -> bool {
        let moves_single = matches!(self.operator.way, Way::Switchover { moves_single_instance: true, .. });
        moves_single && self.instances(cluster).is_some_and(|all| all.len() == 1)
    }

    /// What keeps the operator from ever lifting the budget, whichever node is drained.
    pub(crate) fn lasting_obstacle(&self, cluster: &Cluster) -> Option<NotLifted> {
        let is_installed = |name| cluster.objects().eviction_webhooks().any(|it| it.name.starts_with(name));
        if self.operator.webhook.is_some_and(|name| cluster.has_all(Kind::ValidatingWebhook) && !is_installed(name)) {
            return Some(NotLifted::NoWebhook);
        }
        let moves_single = matches!(self.operator.way, Way::Switchover { moves_single_instance: true, .. });
        let is_alone = !moves_single && self.instances(cluster).is_some_and(|all| all.len() == 1);
        is_alone.then_some(NotLifted::SingleInstance)
    }

    /// The pod that the budget holds and its peers. `None` if the operator needs no peer, or they cannot be seen.
    pub(super) fn instances(&self, cluster: &Cluster) -> Option<Vec<PodId>> {
        let key = self.operator.peers.filter(|_| !cluster.objects().is_partial)?;
        let selector = Selector([Requirement::equals(key, wanted_value(self.budget, key)?)].into());
        let mut pods =
            cluster.pods_matching(&PodQuery { namespaces: Namespaces::only(&self.budget.meta.namespace), selector });
        // A pooler or a backup has the cluster's label too, and no role.
        let has_role = |pod: &Pod| match self.operator.way {
            Way::Switchover { role, .. } => role.iter().any(|key| pod.labels.get(key).is_some()),
            _ => true,
        };
        pods.retain(|&pod| cluster[pod].takes_room() && has_role(&cluster[pod]));
        Some(pods)
    }
}

/// The one value that the budget's selector allows for this label.
fn wanted_value<'a>(budget: &'a Budget, key: &str) -> Option<&'a str> {
    let mut tests = budget.selector.as_ref()?.0.iter();
    match &*tests.find(|it| it.key == key && it.test == Test::In)?.values {
        [value] => Some(value),
        _ => None,
    }
}

/// Whether it is one that holds pods only for a while: Rook's for the other failure domains while one is down, and
/// Zalando's for an operation that is under way.
pub(crate) fn is_transient_budget(budget: &Budget) -> bool {
    budget.meta.name.starts_with("rook-ceph-osd-") || wanted_value(budget, "critical-operation") == Some("true")
}
