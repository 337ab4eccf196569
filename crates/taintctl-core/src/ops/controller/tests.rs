//! The enforcer's timing rules, each on one node.

use std::time::Duration;

use super::{Enforcer, Eviction, Notice, Settings, View};
use crate::api::intern::Shared;
use crate::api::time::Time;
use crate::api::{Meta, Node, Pod, PodSpec, Uid};
use crate::ops::failure::Refusal;
use crate::testing::{node_taints, tolerations};

const DOWN: &str = "node.kubernetes.io/unreachable:NoExecute";

fn at(seconds: i64) -> Time {
    Time::from_seconds(1_000_000 + seconds)
}

fn node(taints: &str) -> Node {
    Node { meta: Meta::named("", "n"), taints: node_taints(taints), ..Node::default() }
}

fn pod(name: &str, tolerated: &str) -> Pod {
    let spec = Shared::new(PodSpec { tolerations: Shared::new(tolerations(tolerated)), ..PodSpec::default() });
    Pod {
        meta: Meta::named("default", name),
        uid: Some(Uid::new(name)),
        node: Some("n".into()),
        spec,
        ..Pod::default()
    }
}

fn started(settings: Settings, node: Node, pods: Vec<Pod>, now: Time) -> Enforcer {
    let mut enforcer = Enforcer::new(Settings { enforces: true, ..settings });
    enforcer.nodes_listed(vec![node], now);
    enforcer.pods_listed(pods, now);
    enforcer
}

fn respecting_budgets(seconds: u64) -> Settings {
    Settings { budget_patience: Some(Duration::from_secs(seconds)), ..Settings::default() }
}

fn refuse(enforcer: &mut Enforcer, eviction: &Eviction, refusal: &Refusal, now: Time) {
    enforcer.refused(&eviction.pod.uid, refusal, now);
    enforcer.postpone(&eviction.pod.uid, now);
}

fn by_budget() -> Refusal {
    let causes = vec![("DisruptionBudget".to_owned(), String::new())];
    Refusal { causes, retry_after: Some(Duration::from_secs(10)), ..Refusal::new(429, "") }
}

/// Stores the enforcer's next write in `node`.
fn save(enforcer: &mut Enforcer, node: &mut Node, now: Time) {
    let write = enforcer.next_write().expect("a write");
    enforcer.saved(&write);
    write.apply(node);
    enforcer.node_changed(node.clone(), now);
}

#[test]
fn pods_that_cannot_go_do_not_use_up_the_rate_limit() {
    // A gateway's error may follow an eviction, so each first try takes its second.
    for (refusal, expected) in [(by_budget(), [0, 1]), (Refusal::new(503, ""), [40, 41])] {
        let pods = (0..40).map(|number| format!("held-{number}")).chain(["loose-1".into(), "loose-2".into()]);
        let settings = Settings { spacing: Duration::from_secs(1), ..respecting_budgets(600) };
        let mut enforcer = started(settings, node("a:NoExecute"), pods.map(|it| pod(&it, "")).collect(), at(0));
        let mut evicted = Vec::new();
        for second in 0..100 {
            while let Some(eviction) = enforcer.next_eviction(at(second)) {
                if eviction.pod.name.starts_with("held") {
                    refuse(&mut enforcer, &eviction, &refusal, at(second));
                } else {
                    enforcer.evicted(&eviction.pod.uid);
                    evicted.push(second);
                }
            }
        }
        assert_eq!(evicted, expected);
    }
}

#[test]
fn the_wait_for_a_budget_begins_when_it_first_refuses() {
    let mut enforcer =
        started(respecting_budgets(60), node("a:NoExecute"), vec![pod("web", "a:NoExecute:9999")], at(0));
    enforcer.pod_changed(&pod("web", "a:NoExecute:1"), at(1000));
    let overload = Refusal { retry_after: Some(Duration::from_secs(1)), ..Refusal::new(429, "") };
    let answers = [(1000, Refusal::new(502, "")), (1100, overload), (1200, by_budget()), (1259, by_budget())];
    for (second, refusal) in answers {
        let eviction = enforcer.next_eviction(at(second)).unwrap();
        assert!(eviction.asks_budgets, "at {second}");
        refuse(&mut enforcer, &eviction, &refusal, at(second));
    }
    assert!(!enforcer.next_eviction(at(1260)).unwrap().asks_budgets);
}

#[test]
fn overlapping_budgets_hold_a_pod_no_longer_than_one_would() {
    let mut enforcer = started(respecting_budgets(60), node("a:NoExecute"), vec![pod("web", "")], at(0));
    let eviction = enforcer.next_eviction(at(0)).unwrap();
    refuse(&mut enforcer, &eviction, &Refusal::new(500, "This pod has more than one PodDisruptionBudget"), at(0));
    assert!(!enforcer.next_eviction(at(60)).unwrap().asks_budgets);
}

#[test]
fn only_an_outage_begins_the_hold_on_dead_nodes_again() {
    let wake_after = |interrupt: fn(&mut Enforcer, View)| {
        let mut enforcer = started(Settings::default(), node(DOWN), vec![pod("web", "")], at(0));
        interrupt(&mut enforcer, View::Nodes);
        assert!(!enforcer.is_fresh());
        enforcer.nodes_listed(vec![node(DOWN)], at(35));
        enforcer.next_wake(at(35))
    };
    assert_eq!([wake_after(Enforcer::expired), wake_after(Enforcer::lost)], [Some(at(60)), Some(at(95))]);
}

#[test]
fn clocks_are_stored_anew_when_the_servers_time_proves_to_be_later() {
    // This leader's time is 100 s behind.
    let (mut node, pods) = (node("a:NoExecute"), vec![pod("web", "a:NoExecute:300")]);
    let mut first = started(Settings::default(), node.clone(), pods.clone(), at(-100));
    save(&mut first, &mut node, at(-100));
    first.compare_clocks(at(5), at(-95));
    save(&mut first, &mut node, at(-95));
    first.compare_clocks(at(6), at(-94));
    assert!(first.next_write().is_none());
    assert_eq!(first.next_wake(at(-94)), Some(at(200)));
    assert_eq!(started(Settings::default(), node, pods, at(50)).next_wake(at(50)), Some(at(301)));
}

#[test]
fn a_stored_start_in_the_future_counts_from_now() {
    let (mut node, pods) = (node("a:NoExecute"), vec![pod("web", "a:NoExecute:300")]);
    save(&mut started(Settings::default(), node.clone(), pods.clone(), at(9000)), &mut node, at(9000));
    assert_eq!(started(Settings::default(), node, pods, at(0)).next_wake(at(0)), Some(at(300)));
}

#[test]
fn another_evictor_is_noticed_once_for_each_pod_however_its_mark_is_seen() {
    let marked = |name| Pod { is_marked_by_other_evictor: true, ..pod(name, "") };
    let pods = vec![pod("tried", ""), pod("unseen", "a"), marked("from-before")];
    let mut enforcer = started(Settings::default(), node("a:NoExecute"), pods, at(0));
    while let Some(eviction) = enforcer.next_eviction(at(0)) {
        enforcer.postpone(&eviction.pod.uid, at(0));
    }
    enforcer.pod_changed(&marked("tried"), at(1));
    enforcer.lost(View::Pods);
    enforcer.pods_listed(["tried", "unseen", "from-before"].map(marked).into(), at(2));
    let rivals = std::iter::from_fn(|| enforcer.next_notice(at(2))).filter_map(|notice| match notice {
        Notice::Rival(pod) => Some(pod.name.into_string()),
        _ => None,
    });
    assert_eq!(rivals.collect::<Vec<_>>(), ["tried", "unseen"]);
}
