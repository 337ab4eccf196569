//! A webhook that must admit its own backend.

use super::*;

/// The backends and a pod of `web` are all on `a`.
fn gated(backends: u32) -> (Gate, Fleet) {
    let (gate, plane) = Gate::with_plane();
    let fleet = Fleet::on(plane, "a b c", Gate::CONTROLLERS);
    deploy(&fleet.plane, &deployment("gate", backends, preferring("a")), backends as usize);
    deploy(&fleet.plane, &deployment("web", 1, preferring("a")), 1);
    gate.close(&fleet.plane);
    (gate, fleet)
}

fn await_ready(plane: &ControlPlane, app: &str, replicas: usize) {
    wait_until(app, || pods_of(plane, app).iter().filter(|pod| is_ready(pod)).count() == replicas);
}

#[test]
fn the_only_backend_is_kept_or_surged_and_a_plain_drain_locks_it_out() {
    let (_gate, fleet) = gated(1);
    let plane = &fleet.plane;
    assert!(
        rows(&ask(plane, "check")["findings"], &["rule", "name"]).contains(&"webhook-locks-itself-out gate".to_owned())
    );
    act(plane, "drain a --safe").ended(1, &["--safe refuses", "gate.example.com"]);
    fleet.roll("skip", "a", "REBOOT").ended(1, &["gate.example.com"]);
    assert_eq!((pods_on(plane, "a").len(), fleet.rebooted()), (2, String::new()));

    fleet.roll("surge", "--all --surge --restart", "REBOOT").ended(0, &["3 of 3 nodes done"]);
    ["gate", "web"].iter().for_each(|app| await_ready(plane, app, 1));

    let home = plain(&pods_of(plane, "gate").iter().find(|pod| is_ready(pod)).unwrap()["spec"]["nodeName"]);
    let hazards = rows(&ask(plane, &format!("plan drain {home}"))["hazards"], &["reason", "name"]);
    assert!(hazards.contains(&"pending gate".to_owned()), "{hazards:?}");
    kubectl(plane, &format!("drain {home}")).ended(0, &[]);
    // The first try for a replacement can come before the endpoint has gone, so the deadlock may take a second eviction.
    wait_until("the deadlock", || {
        pods_of(plane, "gate")
            .iter()
            .for_each(|pod| _ = plane.api.call("DELETE", &format!("{PODS}/{}", name_of(pod)), None));
        let sets = plane.api.list("/apis/apps/v1/namespaces/default/replicasets?labelSelector=app%3Dgate");
        pods_of(plane, "gate").is_empty()
            && sets[0]["status"]["conditions"].to_string().contains("no endpoints available")
    });
    kubectl(plane, &format!("uncordon {home}")).ended(0, &[]);
    assert!(plane.api.try_create(&pod("any", json!({}))).is_err());
    assert!(act(plane, "why deployment/gate").stdout.contains("gate.example.com"));
}

#[test]
fn two_backends_on_one_node_move_one_at_a_time() {
    let (_gate, fleet) = gated(2);
    let (plane, low) = (&fleet.plane, LowWater::of(&fleet.plane, "gate"));
    assert_eq!(ask(plane, "plan drain a")["safe"], false);
    act(plane, "drain a --safe").ended(0, &[]);
    act(plane, "uncordon a").ended(0, &[]);
    await_ready(plane, "gate", 2);
    fleet.roll("roll", "--all --max-unavailable 2", "REBOOT").ended(0, &["3 of 3 nodes done"]);
    await_ready(plane, "web", 1);
    assert_eq!(low.least(), 1);
}
