use proptest::prelude::*;

use super::Requester;
use crate::api::intern::Shared;
use crate::api::labels::{Labels, Selector};
use crate::api::node_choice::{NodeChoice, Term};
use crate::api::{Audience, DedicatedPool, Kind, Meta, Node, Pod, PodSpec};
use crate::kube::scheduler::open_to;
use crate::state::{Cluster, Inventory};
use crate::testing::{any_tolerations, labels, node_taints, seeded, taint};

fn pool(name: &str, selector: Selector, member: &str) -> DedicatedPool {
    DedicatedPool {
        meta: Meta::named("", name),
        uid: None,
        generation: 1,
        nodes: selector,
        taint: taint(&format!("{name}=1:NoSchedule")),
        members: Audience { namespaces: [member.into()].into(), selector: None },
        visitors: Audience::default(),
        admin_users: [].into(),
        admin_groups: ["platform".into()].into(),
        is_enforced: true,
    }
}

fn any_selector(least: usize) -> impl Strategy<Value = Selector> {
    prop::collection::vec("[xy](!?=[12]| in \\(1,2\\))?|![xy]", least..3).prop_map(|it| it.join(",").parse().unwrap())
}

/// Every combination of two labels, with the taints of the pools that select each.
fn cluster(pools: Vec<DedicatedPool>) -> Cluster {
    let every_labels =
        ["", "x=1", "x=2", "x=3"].into_iter().flat_map(|x| ["", "y=1", "y=2", "y=3"].map(|y| format!("{x},{y}")));
    let node = |text: String| {
        let own = labels(&text);
        let taints = pools.iter().filter(|it| it.nodes.matches(&own)).map(|it| it.taint.clone().into()).collect();
        Node { meta: Meta::named("", &text), labels: Shared::new(own), taints, ..Node::default() }
    };
    let nodes = every_labels.map(node).collect();
    Cluster::new(Inventory { nodes, pools, listed: [Kind::Namespace].into(), ..Inventory::default() })
}

fn any_cluster() -> impl Strategy<Value = Vec<DedicatedPool>> {
    let one = |name| (any_selector(1), "red|blue").prop_map(move |(selector, member)| pool(name, selector, &member));
    vec![one("a"), one("b"), one("c")]
}

fn any_pod() -> impl Strategy<Value = Pod> {
    let term = any_selector(0).prop_map(|labels| Term { labels, ..Term::default() });
    let required = prop::option::of(prop::collection::vec(term, 1..3));
    (any_tolerations(), required, "([xy]=[12])?").prop_map(|(tolerations, required, selector)| {
        let choice =
            NodeChoice { selector: labels(&selector), required: required.map(Into::into), ..NodeChoice::default() };
        let spec = PodSpec { tolerations: Shared::new(tolerations), choice: Shared::new(choice), ..PodSpec::default() };
        Pod { meta: Meta::named("red", "pod"), spec: Shared::new(spec), ..Pod::default() }
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_member_selects_what_it_did_within_its_pools_and_the_same_again(pools in any_cluster(), pod in any_pod()) {
        let cluster = cluster(pools);
        let (fleet, homes, spec) = (&cluster.fleet, cluster.member_pools("red"), cluster.steer_pod(&pod).spec);
        let mut allowed = if homes.is_empty() { fleet.all() } else { fleet.none() };
        homes.iter().for_each(|home| allowed.add_all(home.nodes));
        let (expected, selected) = (fleet.selected_by(&pod.spec).within(&allowed), fleet.selected_by(&spec));
        prop_assert_eq!(selected, expected);
        prop_assert!(homes.iter().all(|home| spec.tolerations.tolerate(&home.pool.taint)));

        let stored = Pod { spec: Shared::new(spec), ..pod.clone() };
        prop_assert_eq!(&cluster.steer_pod(&stored).spec, &*stored.spec);
        prop_assert_eq!(&cluster.restore_pod(&stored, &pod), &*stored.spec);
        prop_assert_eq!(&cluster.restore_pod(&pod, &pod), &*pod.spec);
    }

    #[test]
    fn no_admitted_pod_can_be_scheduled_onto_a_pool_that_is_closed_to_it(pools in any_cluster(), pod in any_pod()) {
        let cluster = cluster(pools);
        let pod = Pod { spec: Shared::new(cluster.steer_pod(&pod).spec), ..pod };
        let open = open_to(&cluster.fleet, &pod.spec);
        let trespasses = cluster.pool_nodes().any(|it| cluster.tenant("red").is_outside(it.pool) && it.nodes.meets(&open));
        prop_assert!(!trespasses || !cluster.judge_pod(&pod, &[]).is_empty());
    }

    #[test]
    fn selectors_rule_a_pool_out_only_if_no_node_could_satisfy_both(pools in any_cluster(), pod in any_pod()) {
        let cluster = cluster(pools);
        for pool_nodes in cluster.pool_nodes().filter(|it| !it.could_match(&pod.spec.choice)) {
            prop_assert!(!cluster.fleet.selected_by(&pod.spec).meets(pool_nodes.nodes));
        }
    }
}

#[test]
fn a_cloud_controller_may_label_a_node_into_a_pool_only_while_it_starts() {
    let pools = [pool("a", "x=1".parse().unwrap(), "red")];
    let node = |own: Labels, taints| Node { labels: Shared::new(own), taints: node_taints(taints), ..Node::default() };
    let is_refused = |name, group: &str, taints| {
        let requester = Requester { name, groups: &[group.to_owned()] };
        !requester.judge_node_update(&pools, &node(labels(""), taints), &node(labels("x=1"), "")).is_empty()
    };
    let (cloud, starting) =
        ("system:serviceaccount:kube-system:cloud", "node.cloudprovider.kubernetes.io/uninitialized:NoSchedule");
    assert!(
        !is_refused(cloud, "", starting)
            && !is_refused("alice", "platform", "")
            && !is_refused("root", "system:masters", "")
    );
    assert!(
        is_refused(cloud, "", "") && is_refused("alice", "", starting) && is_refused("system:node:a", "", starting)
    );
}

#[test]
fn a_cloud_controller_may_finish_labelling_a_node_that_stays_in_its_pool() {
    let (pools, starting) =
        ([pool("a", "x,y!=9".parse().unwrap(), "red")], node_taints("karpenter.sh/unregistered:NoExecute"));
    let node = |own| Node { labels: Shared::new(labels(own)), taints: starting.clone(), ..Node::default() };
    let requester = Requester { name: "system:serviceaccount:karpenter:karpenter", groups: &[] };
    let objections =
        ["x=1,y=1", "x=1,y=9"].map(|new| requester.judge_node_update(&pools, &node("x=1"), &node(new)).len());
    assert_eq!(objections, [0, 1]);
}
