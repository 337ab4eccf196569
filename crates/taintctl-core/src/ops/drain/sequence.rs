//! Where room is contested or backends depend on each other, lets pods go one at a time, each once the replacement of the last has a node.

use futures_lite::future::or;

use super::bindings::Bindings;
use super::node_context::NodeContext;
use super::node_pods::NodePods;
use super::options::Mode;
use super::report::{DrainError, Wait};
use crate::api::Pod;
use crate::ops::host::Confirmation;
use crate::ops::keys::PodKey;
use crate::ops::moves::{MoveQuestion, NextMove};

/// To be run beside the evictions.
pub(super) async fn release_in_turn(node: &NodeContext, pods: &NodePods) -> Result<(), DrainError> {
    let is_over =
        node.cx.runtime().wait_for(|| (node.released.borrow().is_none() || node.has_failed()).then_some(Ok(())));
    or(is_over, release_while_contested(node, pods)).await?;
    node.waits.take();
    node.released.borrow_mut().take_if(|_| !node.has_failed());
    Ok(())
}

async fn release_while_contested(node: &NodeContext, pods: &NodePods) -> Result<(), DrainError> {
    let (cx, runtime) = (&node.cx, node.cx.runtime());
    loop {
        // The drains of two nodes would otherwise count on the same room.
        let _turn = runtime.wait_for(|| cx.moving.try_lock()).await;
        let waiting = Vec::from_iter(pods.to_evict().into_iter().filter(|pod| takes_turns(node, pod)));
        if waiting.is_empty() {
            return Ok(());
        }
        let question =
            MoveQuestion { pods: waiting.iter().map(PodKey::of).collect(), nodes: cx.emptying.borrow().clone() };
        let (key, is_backend) = match node.client.next_move(&question).await? {
            NextMove::Any => return Ok(()),
            NextMove::NoRoom(pod) => return go_on_without_room(node, pod).await,
            NextMove::Pod(key) => (key, false),
            NextMove::Backend(key) => (key, true),
        };
        // The host's pod may be a later one of the same name.
        let is_it = |pod: &Pod| {
            pod.meta.key() == (&key.namespace, &key.name) && (!key.name.is_empty() || PodKey::of(pod) == key)
        };
        let Some(pod) = waiting.into_iter().find(is_it) else {
            return Ok(());
        };
        let key = PodKey::of(&pod);
        let bindings = Bindings::before(node, vec![pod]).await?;
        node.released.borrow_mut().iter_mut().for_each(|released| _ = released.insert(key.clone()));
        node.pods.wait_for(|pods| pods.get(&key).is_none_or(|pod| !pod.is_active()).then_some(())).await?;
        bindings.until_bound().await?;
        if is_backend {
            bindings.until_ready().await?;
        }
    }
}

/// A pod that waits for its node takes no other node's room, and a surge has taken it already.
fn takes_turns(node: &NodeContext, pod: &Pod) -> bool {
    let key = PodKey::of(pod);
    !node.is_released(&key)
        && node.waiting.iter().all(|(_, waiting)| *waiting != key)
        && node.cx.surge_for(pod).is_none()
}

/// A roll puts its node back. A drain goes on only if its plan is safe all the same, as with a preemption that harms nothing.
async fn go_on_without_room(node: &NodeContext, pod: PodKey) -> Result<(), DrainError> {
    let cx = &node.cx;
    if cx.options.wait_bound {
        return Err(DrainError::Stalled(vec![Wait::Room(pod)]));
    } else if cx.mode == Mode::Forecast {
        return Ok(());
    }
    let nodes = cx.emptying.borrow().clone();
    match node.client.confirm(&nodes).await? {
        Confirmation::Safe => Ok(()),
        Confirmation::Unsafe(hazards) => Err(DrainError::Unsafe(hazards)),
    }
}
