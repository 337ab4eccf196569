//! The device taint eviction controller. It deletes pods without asking their budgets.

use hashbrown::HashMap;

use crate::api::time::Time;
use crate::kube::apiserver::ApiServer;
use crate::kube::devices::eviction_of;
use crate::kube::event::{Cause, Timer};
use crate::state::PodId;

#[derive(Default)]
pub(in crate::kube) struct DeviceTaintEvictionController {
    deadlines: HashMap<PodId, (Time, Cause)>,
}

impl DeviceTaintEvictionController {
    /// For the taints that are there from the start, and whenever they change.
    pub(in crate::kube) fn sync(&mut self, api: &mut ApiServer<'_>) {
        self.deadlines.clear();
        let cluster = &*api.cluster;
        if !cluster.devices.can_evict() {
            return;
        }
        for (id, pod) in cluster.pods().filter(|(_, pod)| pod.is_active()) {
            if let Some((deadline, device)) = eviction_of(&cluster.devices, pod, api.now) {
                let cause = Cause::DeviceTaint { reason: Box::new(deadline.reason), device: device.into() };
                self.deadlines.insert(id, (deadline.at.max(api.now), cause));
            }
        }
        self.deadlines.iter().for_each(|(&pod, &(at, _))| api.set_timer(at, Timer::DeviceTaintEviction(pod)));
    }

    pub(in crate::kube) fn on_timer(&mut self, api: &mut ApiServer<'_>, pod: PodId) {
        if let Some((_, cause)) = self.deadlines.get(&pod).filter(|(at, _)| *at <= api.now)
            && api.cluster.has_pod(pod)
            && api.cluster[pod].is_active()
        {
            api.delete_pod(pod, cause.clone(), None);
        }
    }
}
