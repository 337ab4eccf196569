//! Dedicated pools, from files.

use taintctl_testbed::objects::*;

use super::*;

fn site(more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let red = pool("red", json!({"visitors": {"namespaces": ["guests"]}}));
    [tainted("plain-1", ""), tainted("red-1", "dedicated=red:NoSchedule"), red].into_iter().chain(more).collect()
}

fn wildcard() -> Value {
    tolerating(json!([{"operator": "Exists", "effect": "NoSchedule"}]))
}

fn intruders(objects: &[Value]) -> Vec<String> {
    let findings = rows(&ask("check", objects).json()["findings"], &["rule", "name", "nodes"]);
    findings.iter().filter_map(|it| Some(it.strip_prefix("pool-intruder ")?.to_owned())).collect()
}

#[test]
fn intruders_are_those_that_run_or_could_run_on_the_pool() {
    let mut objects = site([
        deployment("anywhere", 1, wildcard()),
        deployment("elsewhere", 1, merged(wildcard(), json!({"nodeSelector": {"pool": "plain"}}))),
        deployment("pinned", 1, json!({"nodeName": "red-1"})),
        within("guests", deployment("guest", 1, wildcard())),
        within("red", deployment("member", 1, json!({}))),
        pod("settled", merged(wildcard(), json!({"nodeName": "plain-1"}))),
    ]);
    objects.extend(running(deployment("squatter", 1, json!({})), &["red-1"]));
    assert_eq!(intruders(&objects), ["anywhere red-1", "pinned red-1", "squatter red-1"]);

    let explain = |name| ask(&format!("explain deploy/{name}"), &objects).json();
    assert_eq!(plain(&explain("member -n red")["fits"]), "red-1");
    assert_eq!(plain(&explain("guest -n guests")["fits"]), "plain-1,red-1");
    assert_eq!((explain("anywhere")["fits"].clone(), explain("pinned")["fits"].clone()), (json!([]), json!([])));
    assert_eq!(explain("squatter")["suggestions"], json!([]));
    let snapshot = run(&mut taintctl("snapshot -f -"), json!(objects).to_string().as_bytes()).json();
    assert_eq!(intruders(&[snapshot]), intruders(&objects));
}

#[test]
fn a_namespace_whose_labels_are_unknown_is_a_caveat() {
    let by_label = pool("red", json!({"members": {"namespaceSelector": {"matchLabels": {"team": "red"}}}}));
    let mut objects = vec![by_label, deployment("web", 1, wildcard())];
    assert_eq!(intruders(&objects), [""; 0]);
    assert_caveat(&ask("check", &objects).json(), &["labels of namespaces", "default"]);
    objects.push(namespace("default"));
    assert_eq!(intruders(&objects), ["web "]);
}

#[test]
fn a_new_pool_evicts_nothing_and_names_the_daemon_sets_that_it_shuts_out() {
    let mut objects = vec![tainted("plain-1", ""), tainted("red-1", ""), daemon_set("spy", wildcard())];
    objects.extend(running(within("guests", daemon_set("logs", json!({}))), &["plain-1", "red-1"]));
    objects.extend([within("guests", daemon_set("network", wildcard())), deployment("web", 1, wildcard())]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, site([])[2].to_string()).unwrap();
    let plan = ask(&format!("plan apply {}", file.path().display()), &objects).json();
    let gaps = rows(&plan["daemonSetGaps"], &["name", "nodes", "taints", "closedPools"]);
    assert_eq!(
        (gaps, &plan["evictions"]),
        (vec!["spy red-1  red".into(), "logs red-1 dedicated=red:NoSchedule ".into()], &json!([]))
    );
    assert_eq!(rows(&plan["stranded"], &["name"]), ["web"]);
    assert_caveat(&plan, &["stall a DaemonSet's rollouts", "default/spy"]);
}

#[test]
fn a_member_that_selects_other_nodes_runs_nowhere() {
    let lost = within("red", deployment("lost", 1, json!({"nodeSelector": {"pool": "plain"}})));
    let findings = rows(&ask("check", &site([lost])).json()["findings"], &["severity", "message"]);
    assert_eq!(findings, ["error it must run on dedicated pool red, and selects no node there"]);
}

#[test]
fn a_shared_taint_and_a_catch_all_selector_trap_nobody() {
    let mut twin = pool("twin", json!({"taint": {"value": "red"}}));
    twin["spec"]["nodeSelector"] = json!({"matchLabels": {"twin": "yes"}});
    let objects = site([twin, within("red", deployment("web", 1, json!({})))]);
    assert_eq!(plain(&ask("explain deploy/web -n red", &objects).json()["fits"]), "red-1");
    let all = pool("all", json!({"members": {"namespaceSelector": {}}, "visitors": {"namespaces": ["default"]}}));
    assert_eq!(
        plain(&ask("explain deploy/web", &site([all, deployment("web", 1, json!({}))])).json()["fits"]),
        "plain-1"
    );
}

#[test]
fn replacements_stay_in_their_pool() {
    let pods = running(deployment("web", 1, json!({})), &["red-1"]).into_iter().map(|it| within("red", it));
    assert_eq!(rows(&ask("plan drain red-1", &site(pods)).json()["evictions"], &["replacement"]), ["pending"]);
}
