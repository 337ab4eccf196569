//! Room that pods compete for.

use std::collections::BTreeSet;

use taintctl_testbed::objects::{budget, deployment, preferring, priority_class};

use super::*;

/// Only `b` can take `picky`. `other` likes it best, and would leave no room there.
fn contested([picky, other]: [&str; 2]) -> Vec<Value> {
    let ssd = json!({"disk": "ssd"});
    let pods = [
        running(deployment(picky, 1, merged(cpu("10"), json!({"nodeSelector": ssd}))), &["a"]),
        running(deployment(other, 1, merged(cpu("5"), preferring("b"))), &["a"]),
    ];
    [vec![node("a", ssd.clone()), node("b", ssd), node("c", json!({})), on("b", "filler", cpu("4"))], pods.concat()]
        .concat()
}

#[test]
fn a_change_that_leaves_the_order_to_chance_says_what_may_not_fit_whatever_the_names() {
    for names in [["db", "web"], ["web", "db"]] {
        for change in ["drain a", "taint nodes a k:NoExecute", "fail a --gone"] {
            let plan = plan(change, &contested(names));
            assert_only_hazard(&plan, "pending", "may not fit");
            assert_eq!(plan["hazards"][0]["name"], names[0]);
        }
    }
    assert!(text("drain a", &contested(["db", "web"])).contains("With --safe, the pods move one at a time"));
}

#[test]
fn a_safe_drain_and_a_roll_choose_the_order() {
    for change in ["drain a --safe", "roll a"] {
        assert_eq!(hazards(&plan(change, &contested(["web", "db"]))), [""; 0], "{change}");
    }
    let roomy = [
        nodes("a b c"),
        running(deployment("web", 1, cpu("1")), &["a"]),
        running(deployment("db", 1, cpu("1")), &["a"]),
    ];
    assert!(!text("drain a --safe", &roomy.concat()).contains("one at a time"));
}

#[test]
fn a_roll_preempts_only_expendable_pods_whose_budget_allows_it() {
    let cluster = |priority: i32, budgets: Vec<Value>| {
        let of_class = |name: &str, value| merged(cpu("10"), json!({"priorityClassName": name, "priority": value}));
        let high = running(deployment("high", 1, of_class("high", 100)), &["a"]);
        let low = running(deployment("low", 1, of_class("low", priority)), &["b"]);
        [nodes("a b"), high, low, vec![priority_class("high", 100), priority_class("low", priority)], budgets].concat()
    };
    let skipped = |cluster: Vec<Value>| rows(&plan("roll a", &cluster)["skipped"], &["message"]).concat();
    assert_eq!(skipped(cluster(-1, vec![])), "");
    assert!(skipped(cluster(0, vec![])).contains("preempts pod default/low-0"));
    assert!(
        skipped(cluster(-1, vec![budget("low", json!({"minAvailable": 1}))])).contains("preempts pod default/low-0")
    );
}

/// Four tight nodes, filled with pods of unequal size.
fn random_cluster(seed: u64, names: &[&str]) -> Vec<Value> {
    let (mut rng, homes, mut free) = (fastrand::Rng::with_seed(seed), ["a", "b", "c", "d"], [16_i32; 4]);
    let mut cluster = nodes(&homes.join(" "));
    for name in names {
        let size = rng.i32(2..8);
        let mut on = Vec::from_iter((0..rng.usize(1..3)).map(|_| rng.usize(..4)));
        on.retain(|&node| free[node] >= size);
        on.iter().for_each(|&node| free[node] -= size);
        let on = Vec::from_iter(on.iter().map(|&node| homes[node]));
        cluster.extend(running(deployment(name, on.len() as u32, cpu(&size.to_string())), &on));
    }
    cluster
}

#[test]
fn renaming_workloads_changes_no_verdict() {
    let mut verdicts = BTreeSet::new();
    for seed in 0..15 {
        let names = ["one", "two", "three", "four", "five", "six", "seven", "eight"];
        let mut renamed = names;
        fastrand::Rng::with_seed(seed).shuffle(&mut renamed);
        for change in ["drain a", "drain a --safe", "roll --all"] {
            let [before, after] =
                [names, renamed].map(|names| plan(change, &random_cluster(seed, &names))["safe"] == true);
            assert_eq!(before, after, "seed {seed}: {change}");
            verdicts.insert((change, before));
        }
    }
    assert_eq!(verdicts.len(), 6);
}

#[test]
fn which_of_two_pods_of_one_age_is_preempted_is_left_to_chance() {
    for names in [["free", "tied"], ["tied", "free"]] {
        let high = merged(cpu("8"), json!({"priority": 100, "nodeSelector": {"pool": "b"}}));
        let mut cluster = [nodes("a b c"), running(deployment("high", 1, high), &["a"])].concat();
        // Only one of them can move on.
        for (name, spec) in names.into_iter().zip([json!({}), json!({"nodeSelector": {"pool": "b"}})]) {
            cluster.extend(running(deployment(name, 1, merged(cpu("8"), spec)), &["b"]));
        }
        assert_eq!(hazards(&plan("drain a", &cluster)), [format!("pending Deployment {}", names[1])]);
    }
}
