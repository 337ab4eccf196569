//! When a device's NoExecute taint evicts a pod (`pkg/controller/devicetainteviction`).

use std::time::Duration;

use crate::api::Pod;
use crate::api::taint::{Effect, Taint};
use crate::api::time::Time;
use crate::api::toleration::{Effects, Stay, Tolerations};
use crate::kube::taint_eviction::{Deadline, Reason};
use crate::state::Devices;

/// Unlike on a node, a toleration must name the effect, and the order does not matter.
pub(crate) fn stay_under<'a>(tolerations: &'a Tolerations, taint: &Taint) -> Stay<'a> {
    let matching =
        tolerations.iter().filter(|it| it.effects == Effects::Only(Effect::NoExecute) && it.tolerates(taint));
    match matching.map(|toleration| (toleration.seconds, toleration)).min_by_key(|&(seconds, _)| seconds) {
        None => Stay::Untolerated,
        Some((None, _)) => Stay::ForEver,
        Some((Some(seconds), toleration)) => Stay::For { seconds: seconds.try_into().unwrap_or(0), toleration },
    }
}

/// With the device's name. A taint that does not say when it was added counts from `since`.
pub(crate) fn eviction_of(devices: &Devices, pod: &Pod, since: Time) -> Option<(Deadline, String)> {
    let held = pod.extras().allocations.iter().flat_map(|allocation| &allocation.devices);
    let deadlines = held.flat_map(|held| {
        let evicting = devices.taints_of(&held.name).filter(|it| it.taint.effect == Effect::NoExecute);
        evicting.filter_map(move |carried| {
            let (wait, toleration) = match stay_under(&held.tolerations, &carried.taint) {
                Stay::ForEver => return None,
                Stay::Untolerated => (None, None),
                Stay::For { seconds, toleration } => (Some(Duration::from_secs(seconds)), Some(toleration.clone())),
            };
            let at = wait.map_or(since, |wait| carried.added.unwrap_or(since) + wait);
            Some((Deadline { at, reason: Reason { taint: carried.taint.clone(), toleration } }, held.name.to_string()))
        })
    });
    deadlines.min_by_key(|(deadline, _)| deadline.at)
}
