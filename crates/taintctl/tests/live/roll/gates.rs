//! Gates by command, by object and by query.

use super::*;

const EXEC: (&str, &str) = ("--exec", "echo exec $NODE >>log; REBOOT");

#[test]
fn a_gate_holds_before_each_cordon_and_after_the_last_node() {
    let fleet = Fleet::new("a b");
    let gate = "echo not yet; rm open 2>/dev/null && echo gate $NODE >>log";
    let roll = fleet.steered("roll", "--all", &[EXEC, ("--gate", gate)]);
    for (times, done) in [(1, ""), (2, "a"), (3, "a b")] {
        wait_until("the gate", || fleet.plane.log("roll").matches("waiting: --gate exited with 1").count() == times);
        assert_eq!((fleet.rebooted().as_str(), fleet.cordoned().as_str()), (done, ""));
        fleet.plane.write("open", "");
    }
    assert_eq!(roll.outcome().ended(0, &["gate | not yet"]).stderr.matches("not yet").count(), 1);
    assert_eq!(fleet.log(), "gate a, exec a, gate b, exec b, gate b");
    fleet.assert_tidy("");
}

#[test]
fn a_gate_that_hangs_or_stays_closed_stops_the_roll_and_a_rerun_asks_it_again() {
    let fleet = Fleet::new("a");
    let roll = |name, gate| fleet.steered(name, "a --gate-timeout 2s", &[EXEC, ("--gate", gate)]).outcome();
    roll("hangs", "echo $$ >pid; exec sleep 600").ended(1, &["--gate has not answered"]);
    assert_eq!(phases(&fleet.result("hangs")), "gate: a waiting");
    wait_until("the gate to be killed", || {
        std::fs::read(format!("/proc/{}/cmdline", fleet.file("pid").trim())).unwrap_or_default().is_empty()
    });

    roll("last", "test ! -e log").ended(1, &["after 2s, its --gate-timeout"]);
    let result = fleet.result("last");
    assert_eq!(
        (phases(&result), plain(&result["waitingFor"]["reason"])),
        ("gate: a done".to_owned(), "gate".to_owned())
    );
    assert_eq!(phases(&fleet.status()[0]), "gate: a done");
    roll("again", "false").ended(1, &[]);
    roll("open", "true").ended(0, &[]);
    assert_eq!(fleet.log(), "exec a");
    fleet.assert_tidy("");
}

#[test]
fn an_object_of_any_kind_is_a_gate_and_holds_while_it_is_gone() {
    let fleet = Fleet::new("a");
    install_kind(&fleet.plane, "ceph.example.com/v1", "CephCluster", "Namespaced");
    let ceph = |health| json!({"apiVersion": "ceph.example.com/v1", "kind": "CephCluster", "metadata": {"name": "ceph"}, "status": {"health": health}});
    fleet.plane.api.create(&ceph("HEALTH_WARN"));
    let gates =
        "--gate-object default/cephcluster/ceph:jsonpath={.status.health}=HEALTH_OK --gate-object no/a:condition=Ready";
    let roll = fleet.steered("roll", &format!("a {gates}"), &[EXEC]);
    roll.says(r#"is closed: it has "HEALTH_WARN""#);
    fleet.plane.api.delete(&path_of(&ceph("")));
    roll.says("it does not exist");
    assert_eq!(fleet.cordoned(), "");
    fleet.plane.api.create(&ceph("HEALTH_OK"));
    roll.outcome().ended(0, &[]);
}

#[test]
fn a_mistyped_gate_or_hook_is_refused_before_the_first_write() {
    let fleet = Fleet::new("a");
    let version = || node_of(&fleet.plane, "a")["metadata"]["resourceVersion"].take();
    let before = version();
    ["one", "two"]
        .iter()
        .for_each(|group| install_kind(&fleet.plane, &format!("{group}.example.com/v1"), "Cluster", "Cluster"));
    for (number, (flag, value, words)) in [
        ("--gate", "if true", "cannot parse --gate"),
        ("--gate", " ", "--gate is empty"),
        ("--gate", "cehp health", "cehp, which is no program"),
        ("--after", "./unsilence.sh $NODE", "no program"),
        ("--gate-object", "nodes/a", "KIND/NAME:FOR"),
        ("--gate-object", "nodes/a:Ready", "condition=TYPE"),
        ("--gate-object", "nods/a:condition=Ready", "no kind nods"),
        ("--gate-object", "nodes/z:condition=Ready", "not found"),
        ("--gate-object", "default/nodes/a:condition=Ready", "no namespace"),
        ("--gate-object", "cluster/x:condition=Ready", "clusters.one.example.com"),
    ]
    .into_iter()
    .enumerate()
    {
        fleet.steered(&format!("roll-{number}"), "a", &[EXEC, (flag, value)]).outcome().ended(2, &[words]);
    }
    assert_eq!(version(), before);
}

#[test]
fn a_query_holds_while_prometheus_gives_a_result_or_cannot_be_asked() {
    let fleet = Fleet::new("a");
    let port = fleet.plane.start_prometheus();
    let url = |account: &str| format!("--prometheus https://{account}@127.0.0.1:{port}");
    let trusted = format!("{} --prometheus-ca ca.crt", url(PROMETHEUS_ACCOUNT));
    let roll = |name: &str, flags: &str, query: &str| {
        let ran = fleet.steered(name, &format!("a {flags}"), &[EXEC, ("--gate-query", query)]).outcome();
        let seen = format!("{}{}{:?}", ran.stderr, fleet.file(&format!("{name}.json")), fleet.plane.api.list(LEASES));
        assert!(!seen.contains("hunter"), "{seen}");
        ran
    };
    roll("syntax", &trusted, "up{").ended(2, &["parse error"]);
    roll("scalar", &trusted, "1").ended(2, &["always has a result"]);
    roll("address", "--prometheus roll:hunter2@host", "up").ended(2, &["no http or https URL"]);
    let wrong = format!("{} --prometheus-ca ca.crt --gate-timeout 1s", url("roll:hunter3"));
    roll("password", &wrong, "up").ended(1, &["cannot be asked", "401"]);
    roll("authority", &format!("{} --gate-timeout 1s", url(PROMETHEUS_ACCOUNT)), "up").ended(1, &["unknown authority"]);
    roll("firing", &format!("{trusted} --gate-timeout 1s"), "vector(1)").ended(1, &["gives 1 result"]);
    assert_eq!(fleet.rebooted(), "");

    let soon = jiff::Timestamp::now().as_second() + 3;
    roll("passing", &trusted, &format!("vector(time()) < {soon}")).ended(0, &[]);
    assert!(jiff::Timestamp::now().as_second() >= soon && fleet.rebooted() == "a");
}

#[test]
fn the_token_is_read_for_each_query_and_only_a_whole_answer_opens_the_gate() {
    let fleet = Fleet::new("a");
    let answers = [
        "<html>Log in</html>".to_owned(),
        json!({"status": "success", "data": {}}).to_string(),
        json!({"status": "success", "warnings": ["a store is down"], "data": {"resultType": "vector", "result": []}})
            .to_string(),
        json!({"status": "success", "data": {"resultType": "vector", "result": []}}).to_string(),
    ];
    let server = http::Server::start(move |request| {
        let token = request.headers.iter().find_map(|line| line.strip_prefix("authorization: Bearer "));
        let answer =
            token.filter(|_| request.path == "/thanos/api/v1/query?query=up").and_then(|it| it.parse::<usize>().ok());
        answer.map_or((403, Vec::new()), |number| (200, answers[number].clone().into()))
    });
    fleet.plane.write("token", "0\n");
    let roll = fleet.steered(
        "roll",
        &format!("a --gate-query up --prometheus {}/thanos/ --prometheus-token token", server.url()),
        &[EXEC],
    );
    for (words, next) in
        [("200 OK, and with no result", "1"), ("answers with no result", "2"), ("a store is down", "3")]
    {
        roll.says(words);
        assert_eq!(fleet.cordoned(), "");
        fleet.plane.write("token", next);
    }
    roll.outcome().ended(0, &[]);
}
