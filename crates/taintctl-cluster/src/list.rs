//! Reads a live cluster once, and writes nothing.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::names::minor_version;
use taintctl_core::api::time::Time;
use taintctl_core::api::{AutoscalerStatus, Kind, Node};
use taintctl_core::ops::controller::{ENFORCER_LEASE, looks_held};
use taintctl_core::state::Inventory;
use taintctl_manifest::{Reader, decode_items};

use crate::api::{Api, CONCURRENT_READS};
use crate::discovery::Discovery;
use crate::error::Error;
use crate::pages::{FirstPage, each_page};
use crate::query::{Query, path_of};

/// How far one kind can be listed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Allowed,
    Forbidden,
    NotInstalled,
}

impl Access {
    pub(crate) fn note(self, kind: Kind, inventory: &mut Inventory) {
        match self {
            Self::Allowed => _ = inventory.listed.insert(kind),
            Self::Forbidden => _ = inventory.forbidden.insert(kind),
            Self::NotInstalled => {}
        }
    }
}

/// Lists every kind that taintctl reads. Where RBAC allows only `namespace`, that one is read, with a caveat.
pub async fn read_cluster(api: &Api, reader: &mut Reader, namespace: Option<&str>) -> Result<(), Error> {
    let mut discovery = Discovery::new(api);
    // Pods come before their owners, so that an owner which is missing is gone and not just too new.
    for kind in Kind::all().filter(|kind| kind.is_listed()) {
        let mut read_only_in = None;
        let list = async {
            let listed = read_kind(api, reader, &Query::all(kind)).await;
            let Some(namespace) = namespace.filter(|_| is_forbidden(&listed) && kind.is_namespaced()) else {
                return listed;
            };
            read_kind(api, reader, &Query::all(kind).in_namespace(namespace)).await?;
            read_only_in = Some(namespace);
            Ok(())
        };
        let access = access_after(&mut discovery, kind, list).await?;
        match read_only_in {
            None => access.note(kind, &mut reader.inventory),
            Some(namespace) => {
                let doubt = format!("RBAC allows listing these only in namespace {namespace}");
                reader.inventory.caveats.add_about(doubt, kind.qualified_resource());
            }
        }
    }
    read_extras(api, reader).await;
    reader.inventory.taken_at = Some(api.now());
    reader.inventory.server = api.host();
    Ok(())
}

/// Runs `list`, unless the kind is not installed. Only nodes and pods are indispensable.
pub(crate) async fn access_after(
    discovery: &mut Discovery<'_>,
    kind: Kind,
    list: impl Future<Output = Result<(), Error>>,
) -> Result<Access, Error> {
    if kind.may_be_absent() && matches!(discovery.serves(kind).await, Ok(false)) {
        return Ok(Access::NotInstalled);
    }
    let listed = list.await;
    match listed {
        Ok(()) => Ok(Access::Allowed),
        Err(error) if kind.may_be_absent() && error.is_not_found() => Ok(Access::NotInstalled),
        // RBAC answers before the server says whether it has the kind at all.
        _ if kind.may_be_absent() && is_forbidden(&listed) && discovery.serves(kind).await.is_err() => {
            Ok(Access::NotInstalled)
        }
        _ if is_forbidden(&listed) && !matches!(kind, Kind::Node | Kind::Pod) => Ok(Access::Forbidden),
        Err(error) => Err(error),
    }
}

/// What is known of a cluster besides its lists.
pub(crate) async fn read_extras(api: &Api, reader: &mut Reader) {
    read_autoscaler_status(api, reader).await;
    reader.inventory.is_controller_leading = is_controller_leading(api).await;
    reader.inventory.server_minor_version = server_minor_version(api).await;
    reader.inventory.minor_version = reader.inventory.server_minor_version;
}

/// Only what a change to `nodes` bears on directly, which takes no longer on a large cluster than on a small one.
pub async fn read_around(api: &Api, nodes: Vec<Node>, with_pods: bool) -> Result<Inventory, Error> {
    let interner = Interner::default();
    let read = async |query: Query| {
        let mut objects = Vec::new();
        let listed = each_page(api, &query, FirstPage::Retried, |reply| {
            decode_items(&interner, &reply.body, |object| objects.push(object))
        })
        .await;
        match listed {
            _ if is_forbidden(&listed) => Ok((query.kind, None)),
            other => other.map(|_| (query.kind, Some(objects))),
        }
    };
    let of_pods = nodes.iter().map(|node| Query::pods_on(node.name())).chain([Query::all(Kind::Budget)]);
    let queries = of_pods.filter(|_| with_pods).chain([Query::all(Kind::DaemonSet)]);
    let lists: Vec<_> = stream::iter(queries).map(read).buffered(CONCURRENT_READS).try_collect().await?;

    let mut inventory = Inventory { nodes, is_partial: true, listed: [Kind::Pod].into(), ..Inventory::default() };
    for (kind, objects) in lists {
        match objects {
            Some(objects) => {
                for item in objects {
                    item.object.into_iter().for_each(|object| inventory.add(object));
                    item.unreadable.into_iter().for_each(|object| inventory.add_unreadable(object));
                }
                inventory.listed.insert(kind);
            }
            None => _ = inventory.forbidden.insert(kind),
        }
    }
    if with_pods {
        inventory.is_controller_leading = is_controller_leading(api).await;
    }
    // A status cannot be worked out from some of a budget's pods.
    for stale in inventory.budgets.extract_if(.., |budget| budget.status.is_none()) {
        inventory.caveats.add_about("PDBs without a current status are left out", stale.meta);
    }
    Ok(inventory)
}

async fn server_minor_version(api: &Api) -> Option<u32> {
    let version: Value = api.get("/version").await.ok()?.json().ok()?;
    minor_version(version["gitVersion"].as_str()?)
}

/// `None` if no namespace has the controller's Lease, or Leases cannot be listed.
async fn is_controller_leading(api: &Api) -> Option<bool> {
    let path = format!("/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3D{ENFORCER_LEASE}");
    let list: Value = api.get_retrying(&path).await.ok()?.json().ok()?;
    let is_held = |lease: &Value| {
        let renewed = lease["spec"]["renewTime"].as_str()?.parse::<jiff::Timestamp>().ok()?;
        Some(looks_held(
            lease["spec"]["holderIdentity"].as_str()?,
            Time::from_millis(renewed.as_millisecond()),
            api.now(),
        ))
    };
    list["items"].as_array()?.iter().map(|lease| is_held(lease) == Some(true)).max()
}

/// The only ConfigMap that is ever asked for. Without it a plan is just more careful, so no error is a failure.
async fn read_autoscaler_status(api: &Api, reader: &mut Reader) {
    let name = AutoscalerStatus::NAME;
    let mut read = (api.get_retrying(&format!("/api/v1/configmaps?fieldSelector=metadata.name%3D{name}")).await)
        .map(|reply| reader.read_page(&reply.body).map(drop));
    if is_forbidden(&read) {
        let path = path_of(Kind::AutoscalerStatus, (AutoscalerStatus::USUAL_NAMESPACE, name));
        read = api.get_retrying(&path).await.map(|reply| reader.read_object(&reply.body));
    }
    if is_forbidden(&read) {
        reader.inventory.forbidden.insert(Kind::AutoscalerStatus);
        return;
    }
    let failure = match read {
        Ok(decoded) => decoded.err(),
        Err(error) if error.is_not_found() => None,
        Err(error) => Some(error.to_string()),
    };
    if let Some(cause) = failure {
        reader.inventory.caveats.add(format!("cluster-autoscaler's status could not be read: {cause}"));
    }
}

fn is_forbidden<T>(result: &Result<T, Error>) -> bool {
    result.as_ref().is_err_and(|error| error.status() == Some(403))
}

async fn read_kind(api: &Api, reader: &mut Reader, query: &Query) -> Result<(), Error> {
    let last = each_page(api, query, FirstPage::Retried, |reply| reader.read_page(&reply.body)).await?;
    if last.resource_version.is_none() {
        note_torn_list(query.kind, &mut reader.inventory);
    }
    Ok(())
}

pub(crate) fn note_torn_list(kind: Kind, inventory: &mut Inventory) {
    let doubt = "these lists took so long that their later pages are from a later moment";
    inventory.caveats.add_about(doubt, kind.resource());
}
