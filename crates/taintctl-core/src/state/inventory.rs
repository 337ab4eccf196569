use std::collections::BTreeSet;

use crate::api::caveats::Caveats;
use crate::api::default_tolerations::with_default_tolerations;
use crate::api::intern::Shared;
use crate::api::time::Time;
use crate::api::typical_pools::{TypicalPool, ordinary_node};
use crate::api::{
    Autoscaler, Budget, Claim, DedicatedPool, Kind, LimitRange, Meta, Namespace, Node, NodePool, Object, Origin, Pod,
    PodSpec, RuntimeClass, Volume, Workload,
};

/// Objects as they were read, in any order, with what is known about the reading.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    pub workloads: Vec<Workload>,
    /// Workloads in manifests that lost to a later one of the same name.
    pub superseded: Vec<Workload>,
    pub budgets: Vec<Budget>,
    pub namespaces: Vec<Namespace>,
    pub limit_ranges: Vec<LimitRange>,
    pub runtime_classes: Vec<RuntimeClass>,
    pub claims: Vec<Claim>,
    pub volumes: Vec<Volume>,
    pub autoscalers: Vec<Autoscaler>,
    pub node_pools: Vec<NodePool>,
    pub pools: Vec<DedicatedPool>,
    /// The names behind `Origin::file`.
    pub files: Vec<String>,
    /// The numbers of the files that are snapshots.
    pub snapshots: BTreeSet<u32>,
    /// The kinds that were listed in full, so that what is absent here does not exist.
    pub listed: BTreeSet<Kind>,
    pub forbidden: BTreeSet<Kind>,
    /// Whether it has only the nodes that a change is about and their pods, so that room elsewhere is unknown.
    pub is_partial: bool,
    /// Whether objects of other projects were passed over whose controllers may make pods.
    pub has_custom_workloads: bool,
    /// Whether taintctl's controller holds its Lease. `None` if there is no such Lease, or it cannot be read.
    pub is_controller_leading: Option<bool>,
    /// When the snapshot that this came from was taken.
    pub taken_at: Option<Time>,
    pub caveats: Caveats,
}

impl Inventory {
    pub fn add(&mut self, object: Object) {
        match object {
            Object::Node(it) => self.nodes.push(it),
            Object::Pod(it) => self.pods.push(it),
            Object::Workload(it) => self.workloads.push(it),
            Object::Budget(it) => self.budgets.push(it),
            Object::Namespace(it) => self.namespaces.push(it),
            Object::LimitRange(it) => self.limit_ranges.push(it),
            Object::RuntimeClass(it) => self.runtime_classes.push(it),
            Object::Claim(it) => self.claims.push(it),
            Object::Volume(it) => self.volumes.push(it),
            Object::Autoscaler(it) => self.autoscalers.push(it),
            Object::NodePool(it) => self.node_pools.push(it),
            Object::DedicatedPool(it) => self.pools.push(it),
        }
    }

    pub fn file_of(&self, origin: Origin) -> Option<&str> {
        file_of(&self.files, origin)
    }

    /// Adds a typical node of each pool, and an ordinary node if there is none at all.
    pub fn assume(&mut self, pools: &[&TypicalPool]) {
        let ordinary = (self.nodes.is_empty() && !pools.is_empty()).then(ordinary_node);
        for node in pools.iter().map(|pool| pool.node()).chain(ordinary) {
            self.caveats.add_about("these nodes are assumed, and real ones may differ", node.name());
            self.nodes.push(node);
        }
    }

    /// Sorts every list and leaves one object of each identity, the later one.
    pub(super) fn settle(&mut self) {
        self.drop_fragments();
        let mut settler = Settler { files: &self.files, caveats: &mut self.caveats };
        settler.settle(&mut self.nodes, |it| (&it.meta, Kind::Node));
        settler.settle(&mut self.pods, |it| (&it.meta, Kind::Pod));
        let superseded = settler.settle(&mut self.workloads, |it| (&it.meta, it.kind));
        self.superseded.extend(superseded.into_iter().filter(|it| it.uid.is_none()));
        settler.settle(&mut self.budgets, |it| (&it.meta, Kind::Budget));
        settler.settle(&mut self.limit_ranges, |it| (&it.meta, Kind::LimitRange));
        settler.settle(&mut self.runtime_classes, |it| (&it.meta, Kind::RuntimeClass));
        settler.settle(&mut self.claims, |it| (&it.meta, Kind::Claim));
        settler.settle(&mut self.volumes, |it| (&it.meta, Kind::Volume));
        settler.settle(&mut self.autoscalers, |it| (&it.meta, it.kind));
        settler.settle(&mut self.node_pools, |it| (&it.meta, Kind::NodePool));
        settler.settle(&mut self.pools, |it| (&it.meta, Kind::DedicatedPool));
        // Every other install manifest declares its namespace again, which is not worth a word.
        Settler { files: &self.files, caveats: &mut Caveats::default() }
            .settle(&mut self.namespaces, |it| (&it.meta, Kind::Namespace));
    }

    /// A fragment never stands for a whole object that is there too, and a workload without containers for nothing.
    fn drop_fragments(&mut self) {
        const DOUBT: &str =
            "partial objects, such as Kustomize patches, are skipped; pipe in `kustomize build` instead";
        for fragment in Vec::from_iter(self.workloads.extract_if(.., |workload| workload.is_fragment)) {
            if fragment.template.spec.resources.containers.is_empty()
                || self.workloads.iter().any(|whole| !whole.is_fragment && whole.as_ref() == fragment.as_ref())
            {
                self.caveats.add_about(DOUBT, place(&self.files, fragment.meta.origin));
            } else {
                self.workloads.push(fragment);
            }
        }
        for fragment in Vec::from_iter(self.budgets.extract_if(.., |budget| budget.selector.is_none())) {
            if self.budgets.iter().any(|whole| whole.meta.key() == fragment.meta.key()) {
                self.caveats.add_about(DOUBT, place(&self.files, fragment.meta.origin));
            } else {
                self.budgets.push(fragment);
            }
        }
    }

    /// Adds or changes objects as the API server would, before any webhook or controller has acted.
    pub(crate) fn merge(&mut self, mut changes: Self) {
        self.settle();
        changes.workloads.retain(|new| {
            let patches = new.is_fragment && self.workloads.iter().any(|old| old.as_ref() == new.as_ref());
            if patches {
                self.caveats.add_about("partial objects are not merged into whole ones", new.as_ref());
            }
            !patches
        });
        changes.settle();
        overlay(&mut self.nodes, changes.nodes, |it| (&it.meta, Kind::Node), change_node);
        overlay(&mut self.pods, changes.pods, |it| (&it.meta, Kind::Pod), change_pod);
        overlay(&mut self.workloads, changes.workloads, |it| (&it.meta, it.kind), change_workload);
        overlay(&mut self.budgets, changes.budgets, |it| (&it.meta, Kind::Budget), change_budget);
        overlay(&mut self.namespaces, changes.namespaces, |it| (&it.meta, Kind::Namespace), replace);
        overlay(&mut self.limit_ranges, changes.limit_ranges, |it| (&it.meta, Kind::LimitRange), replace);
        overlay(&mut self.runtime_classes, changes.runtime_classes, |it| (&it.meta, Kind::RuntimeClass), replace);
        overlay(&mut self.claims, changes.claims, |it| (&it.meta, Kind::Claim), |_, _| ());
        overlay(&mut self.volumes, changes.volumes, |it| (&it.meta, Kind::Volume), replace);
        overlay(&mut self.autoscalers, changes.autoscalers, |it| (&it.meta, it.kind), replace);
        overlay(&mut self.node_pools, changes.node_pools, |it| (&it.meta, Kind::NodePool), replace);
        overlay(&mut self.pools, changes.pools, |it| (&it.meta, Kind::DedicatedPool), replace);
        self.files = changes.files;
        self.snapshots.extend(changes.snapshots);
        self.superseded.extend(changes.superseded);
        self.caveats.merge(&changes.caveats);
    }
}

type Identify<T> = fn(&T) -> (&Meta, Kind);

fn identity<T>(object: &T, identify: Identify<T>) -> ((&str, &str), Kind) {
    let (meta, kind) = identify(object);
    (meta.key(), kind)
}

struct Settler<'a> {
    files: &'a [String],
    caveats: &'a mut Caveats,
}

impl Settler<'_> {
    /// Returns the objects that lost.
    fn settle<T>(&mut self, objects: &mut Vec<T>, identify: Identify<T>) -> Vec<T> {
        objects.sort_by(|a, b| identity(a, identify).cmp(&identity(b, identify)));
        let mut loses = Vec::with_capacity(objects.len());
        for pair in objects.windows(2) {
            let same = identity(&pair[0], identify) == identity(&pair[1], identify);
            if same {
                let (meta, kind) = identify(&pair[1]);
                let subject = format!("{} in {}", meta.as_ref(kind), place(self.files, meta.origin));
                self.caveats.add_about("of two objects with one name the later is used", subject);
            }
            loses.push(same);
        }
        let mut loses = loses.into_iter();
        let lost = objects.extract_if(.., |_| loses.next() == Some(true)).collect();
        objects.shrink_to_fit();
        lost
    }
}

fn overlay<T>(objects: &mut Vec<T>, changes: Vec<T>, identify: Identify<T>, change: fn(&mut T, T)) {
    let sorted = objects.len();
    for new in changes {
        match objects[..sorted].binary_search_by(|old| identity(old, identify).cmp(&identity(&new, identify))) {
            Ok(place) => change(&mut objects[place], new),
            Err(_) => objects.push(new),
        }
    }
}

fn replace<T>(old: &mut T, new: T) {
    *old = new;
}

/// A node's manifest seldom holds all that the kubelet and the controllers have added to it.
fn change_node(old: &mut Node, new: Node) {
    let is_whole_copy = new.allocatable.is_some() || new.created.is_some();
    old.labels = if is_whole_copy { new.labels } else { Shared::new(old.labels.with(new.labels.iter())) };
    if is_whole_copy || new.states_taints {
        let dated = |carried| old.taints.iter().find(|it| it.taint == carried).cloned().unwrap_or(carried.into());
        old.taints = new.taints.into_iter().map(|carried| dated(carried.taint)).collect();
    }
    old.set_unschedulable(if new.states_cordon { new.unschedulable } else { old.unschedulable });
    old.allocatable = new.allocatable.or(old.allocatable.take());
    old.meta = new.meta;
}

/// Of what the rules read, only a running pod's tolerations and labels can change.
fn change_pod(old: &mut Pod, new: Pod) {
    let tolerations = with_default_tolerations(&new.spec.tolerations);
    old.spec = Shared::new(PodSpec { tolerations: Shared::new(tolerations), ..(*old.spec).clone() });
    old.labels = new.labels;
    old.meta = new.meta;
}

fn change_workload(old: &mut Workload, new: Workload) {
    *old = Workload { replicas: new.replicas.or(old.replicas), owner: old.owner.take(), ..new };
}

fn change_budget(old: &mut Budget, new: Budget) {
    let status = old.status.filter(|_| (old.rule, &old.selector) == (new.rule, &new.selector));
    *old = Budget { status, ..new };
}

fn file_of(files: &[String], origin: Origin) -> Option<&str> {
    files.get(usize::try_from(origin.file).ok()?.checked_sub(1)?).map(String::as_str)
}

fn place(files: &[String], origin: Origin) -> String {
    file_of(files, origin).map_or_else(|| "the cluster".to_owned(), |file| format!("{file}:{}", origin.line))
}
