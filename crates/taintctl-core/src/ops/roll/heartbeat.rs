//! Whether a kubelet has reported since a command. `Ready=True` does not tell: it outlasts the kubelet by most of a minute.

use std::time::Duration;

use super::context::RollContext;
use crate::Text;
use crate::api::time::Time;
use crate::ops::keys::LeaseKey;
use crate::ops::request::{Reply, Request};

/// A kubelet renews its Lease every ten seconds.
pub(super) const TIME_TO_RENEW: Duration = Duration::from_secs(12);
/// By then the control plane has taken a silent node for unreachable.
const TIME_TO_SHOW_DOWN: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(500);

/// Waits for a report that is made at least `settle` from now, when a machine that is going down has done so.
///
/// Where the node's Lease cannot be read, it is enough that the control plane has had the time to notice a silence.
pub(super) async fn kubelet_reports(cx: &RollContext, node: &str, settle: Duration) {
    let runtime = cx.runtime();
    let key = LeaseKey { namespace: "kube-node-lease".into(), name: node.into() };
    let settled = runtime.now() + settle;
    let mut hidden_since = None;
    let (mut renewal, mut status): (Option<Text>, Option<Time>) = (None, None);
    loop {
        let lease = cx.client.send(Request::GetLease(key.clone())).await;
        let now = runtime.now();
        let heartbeat = cx.nodes.store().get(node).and_then(|node| node.marks.heartbeat);
        let has_reported = match lease {
            Ok(Reply::Lease(Some(lease))) => now >= settled && has_changed(&mut renewal, lease.record.renewal),
            // No kubelet is behind a node that has no Lease and is never missed.
            Ok(_) => heartbeat.is_none_or(|last| now.since(last) >= TIME_TO_SHOW_DOWN),
            Err(failure) if failure.is_transient() => {
                hidden_since = None;
                false
            }
            Err(_) => now.since(*hidden_since.get_or_insert(now.max(settled))) >= TIME_TO_SHOW_DOWN,
        };
        if has_reported || heartbeat.is_some_and(|last| now >= settled && has_changed(&mut status, last)) {
            return;
        }
        runtime.sleep(POLL).await;
    }
}

fn has_changed<T: PartialEq>(first: &mut Option<T>, now: T) -> bool {
    match first {
        Some(first) => *first != now,
        None => first.replace(now).is_some(),
    }
}
