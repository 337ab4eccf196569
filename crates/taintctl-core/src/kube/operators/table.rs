//! The operators that hold a budget at zero and lift it for a drain.

/// How an operator lets a pod go that its budget holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    /// It makes another instance the primary, which the budget then selects instead.
    Switchover {
        /// The labels that tell the primary from the others.
        role: &'static [&'static str],
        /// Whether it restarts a single instance, in place of leaving the drain blocked. It then acts only as a node
        /// is cordoned, and not on one that has long been.
        moves_single_instance: bool,
    },
    /// It takes the budget away.
    Removal,
    /// It moves the pod's work into a second pod while the first still runs.
    Migration,
    /// It adds a replica for each pod that has to go, once the others are ready.
    Surge,
    /// It restarts the pods itself, each once the others are ready.
    OneAtATime,
    /// Once one pod has gone, the others of that node may follow.
    RestOfNode,
}

pub(super) struct KnownOperator {
    pub(super) name: &'static str,
    /// What the budget's selector asks for. `None` is any value.
    pub(super) selects: &'static [(&'static str, Option<&'static str>)],
    /// The budget's name, where its selector does not tell it from the operator's others.
    pub(super) budget_name: Option<&'static str>,
    /// The budget's annotation `ownedBy`.
    pub(super) owned_by: Option<&'static str>,
    /// A label of the selector, and how its value must end.
    pub(super) endings: Option<(&'static str, &'static [&'static str])>,
    /// The label that the instances share, of which another must be ready on a node that stays.
    pub(super) peers: Option<&'static str>,
    /// The start of the name of the webhook through which it hears of an eviction.
    pub(super) webhook: Option<&'static str>,
    /// The driver of which no volume may be attached to the node.
    pub(super) detaches_first: Option<&'static str>,
    pub(super) way: Way,
    /// What it does, reading on from its name.
    pub(super) action: &'static str,
}

const PLAIN: KnownOperator = KnownOperator {
    name: "",
    selects: &[],
    budget_name: None,
    endings: None,
    peers: None,
    webhook: None,
    owned_by: None,
    detaches_first: None,
    way: Way::Removal,
    action: "lifts its budget for",
};

/// For a budget with the annotation `taintctl.dev/lifted-by`.
pub(super) const ANNOTATED: KnownOperator = PLAIN;

const CLOUD_NATIVE_PG: KnownOperator = KnownOperator {
    name: "CloudNativePG",
    selects: &[("cnpg.io/cluster", None), ("cnpg.io/instanceRole", Some("primary"))],
    peers: Some("cnpg.io/cluster"),
    way: Way::Switchover { role: &["cnpg.io/instanceRole", "role"], moves_single_instance: false },
    action: "switches over from",
    ..PLAIN
};

/// Up to 1.5 it has budgets. Since then its webhook refuses an eviction until the machine has moved.
pub(super) const KUBEVIRT: KnownOperator = KnownOperator {
    name: "KubeVirt",
    selects: &[("kubevirt.io/created-by", None)],
    way: Way::Migration,
    action: "live-migrates the machine in",
    ..PLAIN
};

pub(super) const KNOWN: [KnownOperator; 8] = [
    CLOUD_NATIVE_PG,
    // Its older releases.
    KnownOperator { selects: &[("cnpg.io/cluster", None), ("role", Some("primary"))], ..CLOUD_NATIVE_PG },
    KnownOperator {
        name: "Zalando's postgres-operator",
        selects: &[("cluster-name", None), ("spilo-role", Some("master"))],
        peers: Some("cluster-name"),
        way: Way::Switchover { role: &["spilo-role"], moves_single_instance: true },
        action: "moves the primary away from",
        ..PLAIN
    },
    KnownOperator {
        name: "Longhorn",
        selects: &[("longhorn.io/component", Some("instance-manager")), ("longhorn.io/node", None)],
        peers: Some("longhorn.io/component"),
        detaches_first: Some("driver.longhorn.io"),
        action: "has a replica of each volume elsewhere, and so lifts its budget for",
        ..PLAIN
    },
    KnownOperator {
        name: "Rook",
        selects: &[("app", Some("rook-ceph-osd"))],
        budget_name: Some("rook-ceph-osd"),
        way: Way::RestOfNode,
        action: "swaps its budget rook-ceph-osd for ones that spare the node of",
        ..PLAIN
    },
    KnownOperator {
        name: "Strimzi",
        selects: &[("strimzi.io/kind", Some("Kafka")), ("strimzi.io/name", None)],
        endings: Some(("strimzi.io/name", &["-kafka", "-zookeeper"])),
        webhook: Some("strimzi-drain-cleaner"),
        way: Way::OneAtATime,
        action: "hears from its Drain Cleaner, and restarts",
        ..PLAIN
    },
    KUBEVIRT,
    KnownOperator {
        name: "AKS's eviction autoscaler",
        owned_by: Some("EvictionAutoScaler"),
        way: Way::Surge,
        action: "adds a replica, and so frees",
        ..PLAIN
    },
];
