//! Reads what explains trouble, for a cluster that has been listed. Without it `why` only says less, so nothing here fails.

use futures::{StreamExt, stream};
use taintctl_core::answers::why::may_be_explained;
use taintctl_core::api::prose::count;
use taintctl_manifest::Reader;

use crate::Api;
use crate::query::escaped;

const MOST_OBJECTS: usize = 200;
const CONCURRENT_READS: usize = 8;

/// Events are asked for object by object, first for those whose names begin with `name`.
pub async fn read_evidence(api: &Api, reader: &mut Reader, namespace: Option<&str>, name: &str) {
    let objects = &reader.inventory;
    let mut troubled = may_be_explained(objects);
    troubled.retain(|it| namespace.is_none_or(|wanted| it.namespace == wanted));
    troubled.sort_by_key(|it| !it.name.starts_with(name));
    let left_out = troubled.len().saturating_sub(MOST_OBJECTS);

    let mut lists = Vec::new();
    for object in troubled.iter().take(MOST_OBJECTS) {
        let selector = escaped(&format!("involvedObject.kind={},involvedObject.name={}", object.kind, object.name));
        lists.push((
            "events",
            format!("/api/v1/namespaces/{}/events?fieldSelector={selector}", escaped(object.namespace)),
        ));
    }
    if objects.pods.iter().any(|pod| pod.extras().trouble.is_some() && !pod.extras().claims.is_empty()) {
        lists.push(("volumeattachments", "/apis/storage.k8s.io/v1/volumeattachments".to_owned()));
    }
    if !objects.node_pools.is_empty() {
        lists.push(("nodeclaims", "/apis/karpenter.sh/v1/nodeclaims".to_owned()));
    }

    let read = async |(resource, path): (&'static str, String)| (resource, api.get_retrying(&path).await);
    let mut replies = stream::iter(lists).map(read).buffered(CONCURRENT_READS);
    while let Some((resource, reply)) = replies.next().await {
        let is_read = match reply {
            Ok(reply) => reader.read_page(&reply.body).is_ok(),
            Err(error) => error.is_not_found(),
        };
        if !is_read {
            reader.inventory.caveats.add_about("these could not be listed, and may show causes", resource);
        }
    }
    if left_out > 0 {
        let left_out = count(left_out, "more object");
        reader.inventory.caveats.add(format!("the Events of {left_out} were not read; ask about one, or pass -n"));
    }
}
