//! What the chart grants, and where it puts its pods.

use super::*;

fn render(values: &str) -> Ran {
    run(&mut chart::template(values), b"")
}

#[test]
fn only_the_chosen_features_get_rights() {
    let plane = ControlPlane::start(&[]);
    for (values, expected) in [
        ("image.tag=any", "no no no"),
        ("controller.taintOnCondition={Sick=sick:NoSchedule}", "yes no no"),
        (ENFORCE, "yes yes no"),
        ("controller.mode=enforce,controller.respectPdb=true", "yes yes yes"),
    ] {
        install(&plane, values);
        let may = |what| {
            let account = "system:serviceaccount:taintctl:taintctl-controller";
            kubectl(&plane, &format!("auth can-i {what} --as {account}")).stdout.trim().to_owned()
        };
        wait_until(values, || {
            ["patch nodes", "delete pods", "create pods --subresource=eviction"].map(may).join(" ") == expected
        });
    }
    render("controller.mode=enforcing").ended(1, &["mode"]);
    let has_alert = |mode| {
        let rendered = render(&format!("monitoring.enabled=true,controller.mode={mode}"));
        rendered.ended(0, &[]).stdout.contains("absent(taintctl_enforcing == 1)")
    };
    assert_eq!(["observe", "enforce"].map(has_alert), [false, true]);
}

#[test]
fn replicas_prefer_the_control_plane_and_never_share_a_node() {
    let (plane, _kubelets) = cluster("a b", "", &[], Pace::default());
    let role = "node-role.kubernetes.io/control-plane";
    plane.api.plant(&merged(
        node("head", json!({role: ""})),
        json!({"spec": {"taints": [{"key": role, "effect": "NoSchedule"}]}}),
    ));
    install(&plane, ENFORCE);
    wait_until("both replicas", || plane.api.get(DEPLOYMENT)["status"]["readyReplicas"] == 2);
    assert_eq!(pods_on(&plane, "head").len(), 1);
}
