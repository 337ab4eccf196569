//! The write that takes an object one step into a surge, or out of it. `None` where there is nothing to write.

use crate::api::surge_marks::{Bounds, DeletionCost, RaisedBounds, SurgeMark};
use crate::api::{Autoscaler, Kind, Object, Pod, Workload};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::keys::{ObjectKey, PodKey};
use crate::ops::request::Request;

/// Returns the write that was made. `None` if the object is gone, or `change` had nothing to write.
pub(in crate::ops) async fn update<T: TryFrom<Object>>(
    client: &Client,
    key: &ObjectKey,
    change: impl Fn(&T) -> Option<Request>,
) -> Result<Option<Request>, Failure> {
    let write = async |object| match change(&object) {
        Some(request) => client.call(request.clone()).await.map(|_| Some(request)),
        None => Ok(None),
    };
    Ok(client.update(key, write).await?.flatten())
}

pub(in crate::ops) fn is_marked(pod: &Pod) -> bool {
    pod.extras().deletion_cost.as_ref().is_some_and(|cost| cost.before.is_some()) && !pod.is_terminating()
}

/// `None` gives the pod its own cost back.
pub(in crate::ops) async fn set_cost(client: &Client, pod: &Pod, cost: Option<i32>) -> Result<(), Failure> {
    let known = pod.extras().deletion_cost.as_deref();
    let own = known.and_then(|it| it.before.clone().or(it.current.clone())).unwrap_or_default();
    let cost = match cost {
        Some(cost) => DeletionCost { current: Some(cost.to_string().into()), before: Some(own) },
        None => DeletionCost { current: (!own.is_empty()).then_some(own), before: None },
    };
    match client.call(Request::SetDeletionCost { pod: PodKey::of(pod), cost }).await {
        Err(failure) if failure.shows_pod_gone() => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn scale(deployment: &Workload, replicas: u32, mark: SurgeMark) -> Request {
    let version = deployment.version.as_ref().into();
    Request::Scale { deployment: ObjectKey::of(Kind::Deployment, &deployment.meta), version, replicas, mark }
}

fn remove_mark(deployment: &Workload) -> Request {
    let object = ObjectKey::of(Kind::Deployment, &deployment.meta);
    Request::RemoveSurgeMark { object, version: deployment.version.as_ref().into() }
}

/// A surge that a killed drain left is taken over, whichever node it was for, unless the budget is `stuck_at` that
/// count too. Any other old mark goes first, so that one manager owns the new mark and the count.
pub(in crate::ops) fn raise(
    deployment: &Workload,
    node: &str,
    stuck_at: Option<u32>,
    raised_to: u32,
) -> Option<Request> {
    let standing = deployment.surged_from().filter(|_| stuck_at != Some(deployment.scale()));
    // Somebody else has raised it since the plan, such as an autoscaler whose floor a killed drain left raised.
    if standing.is_none() && deployment.scale() >= raised_to {
        return None;
    }
    if deployment.surge.is_some() && standing.is_none() {
        return Some(remove_mark(deployment));
    }
    let own = standing.unwrap_or(deployment.scale());
    let mark = SurgeMark { from: Some(own), node: SurgeMark::label_for(node) };
    // One that is scaled to zero stays so.
    (own > 0).then(|| scale(deployment, own.saturating_add(1), mark))
}

/// The mark stays for now. The write that changes the count cannot also give up owning it.
pub(super) fn lower(deployment: &Workload, node: &str) -> Option<Request> {
    let mark = deployment.surge.as_deref().filter(|mark| mark.is_for(node))?;
    Some(scale(deployment, deployment.surged_from()?, mark.clone()))
}

pub(super) fn unmark(deployment: &Workload, node: &str) -> Option<Request> {
    deployment.surge.as_ref()?.is_for(node).then(|| remove_mark(deployment))
}

/// The autoscaler's bounds without a surge. A bound that somebody else has set since is theirs.
fn own_bounds(autoscaler: &Autoscaler) -> Bounds {
    let Some(mark) = autoscaler.surge else { return autoscaler.bounds };
    let (current, raised) = (autoscaler.bounds, mark.bounds());
    Bounds {
        min: if current.min == raised.min { mark.own.min } else { current.min },
        max: if current.max == raised.max { mark.own.max } else { current.max },
    }
}

fn set_bounds(autoscaler: &Autoscaler, bounds: Bounds, mark: RaisedBounds) -> Request {
    let key = ObjectKey::of(autoscaler.kind, &autoscaler.meta);
    Request::SetBounds { autoscaler: key, version: autoscaler.version.clone(), bounds, mark }
}

pub(in crate::ops) fn raise_bounds(autoscaler: &Autoscaler, to: u32) -> Request {
    let mark = RaisedBounds { own: own_bounds(autoscaler), to };
    set_bounds(autoscaler, mark.bounds(), mark)
}

pub(super) fn restore_bounds(autoscaler: &Autoscaler) -> Option<Request> {
    let own = own_bounds(autoscaler);
    autoscaler.surge.filter(|_| own != autoscaler.bounds).map(|mark| set_bounds(autoscaler, own, mark))
}

pub(super) fn unmark_autoscaler(autoscaler: &Autoscaler) -> Option<Request> {
    let object = ObjectKey::of(autoscaler.kind, &autoscaler.meta);
    autoscaler.surge.map(|_| Request::RemoveSurgeMark { object, version: autoscaler.version.clone() })
}
