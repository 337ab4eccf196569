//! The quota controller (`pkg/controller/resourcequota`): it stops counting a pod that stays Terminating.

use std::time::Duration;

use crate::kube::apiserver::{ApiServer, grace_period};
use crate::kube::event::{Event, Timer};
use crate::state::PodId;

/// Time alone raises no event, so it takes a full recount.
const RECOUNT_PERIOD: Duration = Duration::from_secs(300);

pub(in crate::kube) fn on_pod_deleted(api: &mut ApiServer<'_>, id: PodId) {
    let pod = &api.cluster[id];
    if let Some(deleted) = pod.extras().deleted.filter(|_| !api.cluster.quotas_in(&pod.meta.namespace).is_empty()) {
        // `deletionTimestamp` is already one grace period ahead, so a pod on a dead node keeps its quota for two.
        api.set_timer(deleted + grace_period(pod, None) + RECOUNT_PERIOD, Timer::ExpireQuota(id));
    }
}

pub(in crate::kube) fn expire(api: &mut ApiServer<'_>, pod: PodId) {
    if api.cluster.has_pod(pod) {
        api.quotas.expire(api.cluster, pod);
        api.emit(Event::QuotaExpired(pod));
    }
}
