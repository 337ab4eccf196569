//! The objects of an input, in a list for each model type.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;

use crate::api::caveats::Caveats;
use crate::api::names::minor_version;
use crate::api::time::Time;
use crate::api::typical_pools::{TypicalPool, ordinary_node};
use crate::api::{self, Kind, Meta, Model, Object, Origin, PriorityClass, Unreadable, Webhook, Workload, with_kinds};

macro_rules! inventory {
    ($($model:ident in $list:ident, $scope:ident, $apply:ident $rows:tt)*) => {
        /// Objects as they were read, in any order, with what is known about the reading.
        #[derive(Clone, Debug, Default)]
        pub struct Inventory {
            $(pub $list: Vec<api::$model>,)*
            /// Workloads in manifests that lost to a later one of the same name.
            pub superseded: Vec<Workload>,
            /// The same for NodePools, which may be another cluster's.
            pub superseded_pools: Vec<api::NodePool>,
            /// The names behind `Origin::file`.
            pub files: Vec<String>,
            /// The numbers of the files that are snapshots.
            pub snapshots: BTreeSet<u32>,
            /// The kinds that were listed in full, so that what is absent here does not exist.
            pub listed: BTreeSet<Kind>,
            pub forbidden: BTreeSet<Kind>,
            /// The kinds that a file has a list of, even an empty one, as `kubectl cluster-info dump` writes them.
            pub typed_lists: BTreeSet<Kind>,
            /// What the API server holds that could not be decoded.
            pub unreadable: BTreeMap<Kind, Vec<Unreadable>>,
            /// Whether it has only the nodes that a change is about and their pods, so that room elsewhere is unknown.
            pub is_partial: bool,
            /// The namespaces that may have workloads which were not read, such as a HelmRelease's. `None` is any.
            pub unread_workloads: BTreeSet<Option<String>>,
            /// How many HelmReleases and Applications were not rendered.
            pub unread_releases: usize,
            /// The address of the API server that it was read from.
            pub server: Option<String>,
            /// Whether some object's remarks name a patch that it was read without.
            pub has_unapplied_patches: bool,
            /// Whether some of it is from a snapshot that was written without the fields that Pod Security reads.
            pub lacks_security_contexts: bool,
            /// Whether taintctl's controller holds its Lease. `None` if there is no such Lease, or it cannot be read.
            pub is_controller_leading: Option<bool>,
            /// That of the API server, or else that of the newest kubelet, which is never above it.
            pub minor_version: Option<u32>,
            /// Known only of a live cluster.
            pub server_minor_version: Option<u32>,
            /// When the snapshot that this came from was taken.
            pub taken_at: Option<Time>,
            pub caveats: Caveats,
        }

        impl Inventory {
            pub fn add(&mut self, object: Object) {
                match object {
                    $(Object::$model(it) => self.$list.push(it),)*
                }
            }

            pub fn for_each_meta(&mut self, mut visit: impl FnMut(Kind, &mut Meta)) {
                $(self.$list.iter_mut().for_each(|it| visit(it.kind(), &mut it.meta));)*
            }

            fn settle_lists(&mut self) {
                $(settle(&mut self.$list, &self.files, &mut self.caveats);)*
            }

            /// Takes the objects out of `changes`.
            fn overlay_lists(&mut self, changes: &mut Self) {
                $(overlay(&mut self.$list, std::mem::take(&mut changes.$list));)*
            }
        }
    };
}

with_kinds!(inventory);

impl Inventory {
    pub fn file_of(&self, origin: Origin) -> Option<&str> {
        file_of(&self.files, origin)
    }

    /// `FILE:LINE`, or `the cluster`.
    pub fn place_of(&self, origin: Origin) -> String {
        place(&self.files, origin)
    }

    pub(crate) fn all_webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.webhooks.iter().flat_map(|configuration| &configuration.webhooks)
    }

    pub(crate) fn eviction_webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.all_webhooks().filter(|webhook| webhook.judges_evictions)
    }

    pub fn add_unreadable(&mut self, object: Unreadable) {
        self.unreadable.entry(object.kind).or_default().push(object);
    }

    /// Whether pods in this namespace may come from something that was not read.
    pub(crate) fn may_lack_workloads_in(&self, namespace: &str) -> bool {
        // An object that names no namespace can be applied to any.
        let may_be = |other: &Option<String>| other.as_ref().is_none_or(|it| it == namespace || namespace == "default");
        self.unread_workloads.iter().any(may_be)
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
        let superseded = settle(&mut self.workloads, &self.files, &mut self.caveats);
        self.superseded.extend(superseded.into_iter().filter(|it| it.uid.is_none()));
        self.superseded_pools.extend(settle(&mut self.node_pools, &self.files, &mut self.caveats));
        self.settle_lists();
        self.note_dumped_kinds();
        self.minor_version = self.newest_minor_version();
    }

    /// That of the API server, or of the newest kubelet.
    pub fn newest_minor_version(&self) -> Option<u32> {
        let of_kubelets = self.nodes.iter().map(|node| minor_version(&node.marks.kubelet_version));
        of_kubelets.fold(self.minor_version, Option::max)
    }

    /// Nobody saves some of a cluster's classes or webhooks and not the others. So one that such a dump lacks is gone.
    fn note_dumped_kinds(&mut self) {
        let is_dumped = |class: &PriorityClass| {
            class.is_stored || PriorityClass::SYSTEM.iter().any(|&(name, _)| *class.meta.name == *name)
        };
        if self.priority_classes.iter().any(is_dumped) {
            self.listed.insert(Kind::PriorityClass);
        }
        if self.runtime_classes.iter().any(|class| class.is_stored) {
            self.listed.insert(Kind::RuntimeClass);
        }
        self.listed.extend(self.webhooks.iter().filter(|it| it.is_stored).map(|it| it.kind));
    }

    /// A fragment never stands for a whole object that is there too, and a workload without containers for nothing.
    fn drop_fragments(&mut self) {
        const DOUBT: &str = "partial objects, such as Kustomize patches, are skipped; -k applies them";
        let fragments = Vec::from_iter(self.workloads.extract_if(.., |workload| workload.is_fragment));
        let whole: HashSet<_> = self.workloads.iter().map(identity).collect();
        let (skipped, kept): (Vec<_>, Vec<_>) = (fragments.into_iter())
            .partition(|it| it.template.spec.resources.containers.is_empty() || whole.contains(&identity(it)));
        drop(whole);
        self.workloads.extend(kept);
        for fragment in skipped {
            if fragment.kind == Kind::ArgoRollout {
                let doubt = "Rollouts without a template are judged only by their ReplicaSets and their workloadRef";
                self.caveats.add_about(doubt, &fragment.meta);
            } else {
                self.caveats.add_about(DOUBT, place(&self.files, fragment.meta.origin));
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
        self.overlay_lists(&mut changes);
        self.files = changes.files;
        self.lacks_security_contexts |= changes.lacks_security_contexts;
        self.has_unapplied_patches |= changes.has_unapplied_patches;
        self.snapshots.extend(changes.snapshots);
        self.unread_workloads.extend(changes.unread_workloads);
        self.superseded.extend(changes.superseded);
        self.superseded_pools.extend(changes.superseded_pools);
        self.unread_releases += changes.unread_releases;
        changes.unreadable.into_values().flatten().for_each(|object| self.add_unreadable(object));
        self.caveats.merge(&changes.caveats);
    }
}

fn identity<T: Model>(object: &T) -> ((&str, &str), Kind) {
    (object.meta().key(), object.kind())
}

/// Sorts the objects, and returns those that lose to a later one of the same identity.
fn settle<T: Model>(objects: &mut Vec<T>, files: &[String], caveats: &mut Caveats) -> Vec<T> {
    objects.sort_by(|a, b| identity(a).cmp(&identity(b)));
    let mut loses = Vec::with_capacity(objects.len());
    for pair in objects.windows(2) {
        let (meta, kind) = (pair[1].meta(), pair[1].kind());
        let same = identity(&pair[0]) == identity(&pair[1]);
        // Every other install manifest declares its namespace again, which is not worth a word.
        if same && kind != Kind::Namespace {
            let [earlier, later] = [pair[0].meta(), meta].map(|it| place(files, it.origin));
            let subject = format!("{} in {later} (not {earlier})", meta.as_ref(kind));
            caveats.add_about("of two objects with one name the later is used", subject);
        }
        loses.push(same);
    }
    let mut loses = loses.into_iter();
    let lost = objects.extract_if(.., |_| loses.next() == Some(true)).collect();
    objects.shrink_to_fit();
    lost
}

fn overlay<T: Model>(objects: &mut Vec<T>, changes: Vec<T>) {
    let sorted = objects.len();
    for new in changes {
        match objects[..sorted].binary_search_by(|old| identity(old).cmp(&identity(&new))) {
            Ok(place) => objects[place].apply(new),
            Err(_) => objects.push(new),
        }
    }
}

fn file_of(files: &[String], origin: Origin) -> Option<&str> {
    files.get(usize::try_from(origin.file).ok()?.checked_sub(1)?).map(String::as_str)
}

fn place(files: &[String], origin: Origin) -> String {
    file_of(files, origin).map_or_else(|| "the cluster".to_owned(), |file| format!("{file}:{}", origin.line))
}
