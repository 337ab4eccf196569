//! Reads a live cluster, a page at a time, and writes nothing.

use std::time::Duration;

use taintctl_core::model::Kind;
use taintctl_manifest::Reader;

use crate::api::{Api, Reply, collection, escaped};
use crate::error::{Error, Refusal};

const PAGE_SIZE: usize = 500;
const TRIES: u32 = 5;

/// Lists every kind that taintctl reads. Where RBAC allows only `namespace`, that one is read, with a caveat.
pub async fn read_cluster(api: &Api, reader: &mut Reader, namespace: Option<&str>) -> Result<(), Error> {
    // Pods come before their owners, so that an owner which is missing is gone and not just too new.
    for kind in Kind::all() {
        let mut listed = list(api, reader, kind, None, "").await.map(|_| _ = reader.inventory.listed.insert(kind));
        if is_forbidden(&listed) && kind.is_namespaced() && namespace.is_some() {
            listed = list(api, reader, kind, namespace, "").await.map(|_| {
                let doubt = format!("RBAC allows listing these only in namespace {}", namespace.unwrap_or_default());
                reader.inventory.caveats.add_about(doubt, kind.resource());
            });
        }
        match listed {
            _ if is_forbidden(&listed) && !matches!(kind, Kind::Node | Kind::Pod) => note_forbidden(reader, kind),
            Err(error) if error.status() == Some(404) && kind == Kind::NodePool => {}
            other => other?,
        }
    }
    Ok(())
}

pub(crate) fn is_forbidden<T>(result: &Result<T, Error>) -> bool {
    result.as_ref().is_err_and(|error| error.status() == Some(403))
}

/// RBAC answers before the server says whether it has the kind at all, and most have no Karpenter.
pub(crate) fn note_forbidden(reader: &mut Reader, kind: Kind) {
    reader.inventory.forbidden.extend((kind != Kind::NodePool).then_some(kind));
}

/// Reads one list, narrowed by `query`, and returns the version to watch it from.
pub(crate) async fn list(
    api: &Api,
    reader: &mut Reader,
    kind: Kind,
    namespace: Option<&str>,
    query: &str,
) -> Result<Option<String>, Error> {
    let mut token = String::new();
    loop {
        let path = format!("{}?limit={PAGE_SIZE}&continue={}{query}", collection(kind, namespace), escaped(&token));
        let reply = match patiently(api, &path).await {
            Err(Error::Refused(Refusal { code: 410, next_page: Some(fresh), .. })) if fresh != token => {
                let doubt = "these lists took so long that their later pages are from a later moment";
                reader.inventory.caveats.add_about(doubt, kind.resource());
                token = fresh;
                continue;
            }
            other => other?,
        };
        let unreadable = |cause| Error::Unreadable { what: kind.resource().to_owned(), cause };
        let page = reader.read_page(&reply.body).map_err(unreadable)?;
        reader.inventory.taken_at = reply.date.or(reader.inventory.taken_at);
        let Some(next) = page.next else { return Ok(page.resource_version) };
        token = next;
    }
}

/// Waits where the server asks for that, as one that is busy or starting does.
pub(crate) async fn patiently(api: &Api, path: &str) -> Result<Reply, Error> {
    for _ in 1..TRIES {
        match api.get(path).await {
            Err(Error::Refused(Refusal { retry_after: Some(wait), .. })) => {
                tokio::time::sleep(wait.min(Duration::from_secs(10))).await;
            }
            other => return other,
        }
    }
    api.get(path).await
}
