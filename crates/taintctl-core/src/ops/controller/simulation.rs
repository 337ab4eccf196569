//! The enforcer among random changes, restarts, lost watches and failed requests, judged by the plain rules.

use std::time::Duration;

use fastrand::Rng;

use super::{Enforcer, Settings, View};
use crate::api::intern::Shared;
use crate::api::taint::{NodeTaint, Taint};
use crate::api::time::Time;
use crate::api::toleration::Stay;
use crate::api::{Meta, Node, Pod, PodExtras, PodSpec, Uid};
use crate::testing::{taint, tolerations};

const TAINTS: [&str; 4] = ["a:NoExecute", "b=1:NoExecute", "b=2:NoExecute", "node.kubernetes.io/unreachable:NoExecute"];
const TOLERATIONS: [&str; 6] =
    ["", ":NoExecute", ":NoExecute:20", ":NoExecute:90", "a b:NoExecute:40", "a:NoExecute:5 :NoExecute"];

/// One node and its pods as the API server has them, and the true times that no object shows.
struct Server {
    node: Node,
    pods: Vec<Pod>,
    taint_added: Vec<(Taint, Time)>,
    /// For each pod and taint, when the pod last could have stayed forever or was not there yet.
    unbothered: Vec<(Option<Uid>, Taint, Time)>,
}

fn whole_seconds(time: Time) -> Time {
    Time::from_seconds(time.millis() / 1000)
}

impl Server {
    fn change_node(&mut self, rng: &mut Rng, now: Time) {
        let new = taint(TAINTS[rng.usize(..TAINTS.len())]);
        let had_it = self.node.taints().any(|it| *it == new);
        if had_it && rng.u8(..4) == 0 {
            self.node.taints.iter_mut().for_each(|carried| carried.added = None);
        } else {
            self.node.taints.retain(|carried| !carried.taint.clashes_with(&new));
            self.taint_added.retain(|(old, _)| !old.clashes_with(&new));
            if !had_it {
                let added = [None, Some(whole_seconds(now)), Some(Time::from_seconds(1))][rng.usize(..3)];
                self.taint_added.push((new.clone(), now));
                self.node.taints.push(NodeTaint { taint: new, added });
            }
        }
        self.node.marks.version = now.millis().to_string().into();
    }

    fn change_pod(&mut self, rng: &mut Rng, now: Time) -> Pod {
        let tolerations = Shared::new(tolerations(TOLERATIONS[rng.usize(..TOLERATIONS.len())]));
        let spec = Shared::new(PodSpec { tolerations, ..PodSpec::default() });
        let mut pod = if self.pods.is_empty() || rng.bool() {
            let uid = Some(Uid::new(&now.millis().to_string()));
            Pod { uid, node: Some("n".into()), arrived: whole_seconds(now), ..Pod::default() }
        } else {
            let extras = PodExtras { tolerations_changed: Some(whole_seconds(now)), ..PodExtras::NONE };
            Pod { extras: Some(Box::new(extras)), ..self.pods.swap_remove(rng.usize(..self.pods.len())) }
        };
        let is_new = pod.extras.is_none();
        for each in TAINTS.map(taint).into_iter().filter(|it| is_new || pod.spec.tolerations.stay(it) == Stay::ForEver)
        {
            self.unbothered.retain(|(uid, known, _)| (uid, known) != (&pod.uid, &each));
            self.unbothered.push((pod.uid.clone(), each, now));
        }
        pod.spec = spec;
        self.pods.push(pod.clone());
        pod
    }

    fn true_deadline(&self, pod: &Pod) -> Option<Time> {
        let under = |(taint, added): &(Taint, Time)| {
            let (.., unbothered) = self.unbothered.iter().find(|(uid, known, _)| (uid, known) == (&pod.uid, taint))?;
            match pod.spec.tolerations.stay(taint) {
                Stay::ForEver => None,
                Stay::Untolerated => Some(*added),
                Stay::For { seconds, .. } => Some(*added.max(unbothered) + Duration::from_secs(seconds)),
            }
        };
        self.taint_added.iter().filter_map(under).min()
    }
}

#[test]
fn no_pod_goes_early_and_every_due_pod_goes() {
    let settings = Settings { enforces: true, ..Settings::default() };
    let (mut evictions, mut punctual_after_restart) = (0, 0);
    for seed in 0..400 {
        let (rng, mut now) = (&mut Rng::with_seed(seed), Time::from_seconds(1_000_000));
        let node = Node { meta: Meta::named("", "n"), ..Node::default() };
        let mut server = Server { node, pods: Vec::new(), taint_added: Vec::new(), unbothered: Vec::new() };
        let (mut enforcer, mut is_connected, mut started) = (Enforcer::new(settings), false, now);
        for step in 0..500 {
            // The last steps are calm, so that whatever is due has time to go.
            let roll = if step < 350 { rng.u8(..100) } else { 99 };
            now = now + Duration::from_millis(rng.u64(1001..2500));
            match roll {
                0..5 => server.change_node(rng, now),
                5..15 => Some(server.change_pod(rng, now))
                    .filter(|_| is_connected)
                    .iter()
                    .for_each(|pod| enforcer.pod_changed(pod, now)),
                15..17 => (enforcer, is_connected, started) = (Enforcer::new(settings), false, now),
                17..19 => {
                    [View::Nodes, View::Pods].into_iter().for_each(|view| enforcer.lost(view));
                    is_connected = false;
                }
                80.. if !is_connected => {
                    enforcer.nodes_listed(vec![server.node.clone()], now);
                    enforcer.pods_listed(server.pods.clone(), now);
                    is_connected = true;
                }
                _ => {}
            }
            if is_connected {
                enforcer.node_changed(server.node.clone(), now);
            }
            let fails = roll < 99 && rng.u8(..4) == 0;
            match enforcer.next_write() {
                Some(write) if fails => enforcer.not_saved(write),
                Some(write) => {
                    assert_eq!(write.version.as_ref(), Some(&server.node.marks.version), "seed {seed}");
                    enforcer.saved(&write);
                    write.apply(&mut server.node);
                    enforcer.node_changed(server.node.clone(), now);
                }
                None => {}
            }
            while enforcer.next_notice(now).is_some() {}
            while let Some(eviction) = enforcer.next_eviction(now) {
                let place = server.pods.iter().position(|pod| pod.uid.as_ref() == Some(&eviction.pod.uid)).unwrap();
                let due = server.true_deadline(&server.pods[place]);
                assert!(
                    is_connected && due.is_some_and(|due| due <= now),
                    "seed {seed}: {eviction:?} at {now:?}, due {due:?}"
                );
                if fails {
                    enforcer.postpone(&eviction.pod.uid, now);
                    continue;
                }
                let seconds = eviction.deadline.reason.toleration.and_then(|it| it.seconds).unwrap_or(0);
                punctual_after_restart += u32::from(now.since(started).as_secs() < seconds as u64);
                evictions += 1;
                enforcer.evicted(&server.pods.swap_remove(place).uid.unwrap());
            }
            assert!(enforcer.next_wake(now).is_none_or(|wake| wake > now), "seed {seed}: it would spin");
        }
        assert!(server.pods.iter().all(|pod| server.true_deadline(pod).is_none()), "seed {seed}: a due pod stays");
    }
    assert!(
        evictions > 2000 && punctual_after_restart > 50,
        "{evictions} evictions, {punctual_after_restart} across a restart"
    );
}
