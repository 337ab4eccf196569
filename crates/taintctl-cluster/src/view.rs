//! A whole live cluster, for a command that needs it again and again: listed once, and then watched.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use taintctl_core::api::intern::Interner;
use taintctl_core::api::{Kind, Object, Pod};
use taintctl_core::ops::{ObjectKey, PodKey, Store};
use taintctl_core::state::Inventory;
use taintctl_manifest::Reader;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::api::Api;
use crate::discovery::Discovery;
use crate::error::Error;
use crate::informer::{Informer, Source};
use crate::list::read_extras;
use crate::unreadable::Unreadables;

/// The least time that the watches get to catch up, before their kinds are listed again.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(2);

/// It makes no request until it is first read.
pub struct ClusterView {
    source: Source,
    kinds: Mutex<Kinds>,
}

struct Kinds {
    /// Apart from the others, as an `Object` takes several times a pod's room.
    pods: Informer<Pod>,
    others: BTreeMap<Kind, Informer<Object>>,
    /// Owners of pods that a later list has shown to be gone.
    gone_owners: BTreeSet<ObjectKey>,
}

impl ClusterView {
    pub fn new(api: &Api) -> Self {
        let others = Kind::all().filter(|&kind| kind.is_listed() && kind != Kind::Pod);
        let kinds = Kinds {
            pods: Informer::new(Kind::Pod),
            others: others.map(|kind| (kind, Informer::new(kind))).collect(),
            gone_owners: BTreeSet::new(),
        };
        let source =
            Source { api: api.clone(), interner: Arc::<Interner>::default(), unreadable: Unreadables::default() };
        Self { source, kinds: Mutex::new(kinds) }
    }

    /// The cluster as it is now. A kind is listed again if its watch is forbidden or lost, or does not catch up with what
    /// this process has written and seen.
    pub async fn read(&self) -> Result<Inventory, Error> {
        let source = &self.source;
        let kinds = &mut *self.kinds.lock().await;
        let mut reader = Reader::new("default");
        // This comes first, as it can take long when the server is away.
        read_extras(&source.api, &mut reader).await;
        let mut inventory = reader.inventory;

        let versions = &source.api.observed().versions.clone();
        let mut discovery = Discovery::new(&source.api);
        let began = Instant::now();
        let has_left = |pods: &Store<Pod>, key: &PodKey| pods.get(key).is_none_or(|pod| !pod.is_active());
        let are_removed = |pods: &Store<Pod>| versions.removed.iter().all(|key| has_left(pods, key));
        let deadline = began + TIME_TO_CATCH_UP;
        kinds.pods.refresh(source, &mut discovery, versions.newest.get(&Kind::Pod), are_removed, deadline).await?;
        kinds.pods.copy_to(&mut inventory, |inventory, pod| inventory.pods.push(pod));

        // Pods come before their owners, so that an owner which is missing is gone and not just too new.
        let owners = owners_of(&inventory.pods);
        kinds.gone_owners.retain(|gone| owners.get(&gone.kind).is_some_and(|owners| owners.contains(gone)));
        for (kind, informer) in &mut kinds.others {
            let owners = || owners.get(kind).into_iter().flatten();
            let has_owners =
                |store: &Store<Object>| owners().all(|key| store.get(key).is_some() || kinds.gone_owners.contains(key));
            informer.refresh(source, &mut discovery, versions.newest.get(kind), has_owners, deadline).await?;
            kinds.gone_owners.extend(owners().filter(|key| !informer.has(key)).cloned());
            informer.copy_to(&mut inventory, Inventory::add);
        }

        source.api.observed().versions.removed.drain(..versions.removed.len());
        source.unreadable.all().into_iter().for_each(|object| inventory.add_unreadable(object));
        source.interner.sweep();
        inventory.taken_at = Some(source.api.now());
        Ok(inventory)
    }
}

/// Those of the active pods, by kind.
fn owners_of(pods: &[Pod]) -> HashMap<Kind, BTreeSet<ObjectKey>> {
    let mut owners: HashMap<Kind, BTreeSet<ObjectKey>> = HashMap::new();
    for pod in pods.iter().filter(|pod| pod.is_active()) {
        if let Some((owner, kind)) = pod.owner.as_ref().and_then(|owner| Some((owner, owner.kind?)))
            && kind.is_workload()
        {
            let key = ObjectKey { kind, namespace: pod.meta.namespace.as_str().into(), name: owner.name.clone() };
            owners.entry(kind).or_default().insert(key);
        }
    }
    owners
}
