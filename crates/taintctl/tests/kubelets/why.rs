//! Each cause that a kubelet can produce, as `why` names it.

use super::*;

fn container(more: Value) -> Value {
    let mut spec = shell("exec sleep 1d");
    spec["containers"][0] = merged(spec["containers"][0].take(), more);
    spec
}

fn with_volume(source: Value) -> Value {
    merged(shell("exec sleep 1d"), json!({"volumes": [merged(json!({"name": "host"}), source)]}))
}

/// The last link of each chain that begins at the Deployment.
fn cause(stuck: &Value, name: &str) -> String {
    let own = stuck.as_array().unwrap().iter().filter(|it| it["kind"] == "Deployment" && it["name"] == name);
    own.map(|it| plain(&it["chain"].as_array().unwrap().last().unwrap()["message"])).collect()
}

#[test]
fn every_fault_is_named_within_moments() {
    Lab::run(2, QUICK_REBOOT, |lab| {
        let why = || {
            run(taintctl("why -o json").env("KUBECONFIG", lab.plane.kubeconfig("admin")), b"").json()["stuck"].take()
        };
        deploy(lab, &deployment("sound", 2, shell("exec sleep 1d")), 2);
        assert_eq!(why(), json!([]));

        let probe = json!({"exec": {"command": ["sh", "-c", "exit 1"]}, "periodSeconds": 1});
        let hog = json!({"command": ["sh", "-c", "x=x; while :; do x=$x$x; done"], "resources": {"limits": {"memory": "32Mi"}}});
        let from_secret =
            json!({"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "key"}}}]});
        let faults = [
            ("image", container(json!({"image": "absent:1", "imagePullPolicy": "Never"})), "the image absent:1"),
            ("crash", shell("exit 7"), "exit code 7"),
            ("memory", container(hog), "OOMKilled"),
            ("readiness", container(json!({"readinessProbe": probe})), "readiness probe fails"),
            (
                "liveness",
                container(
                    json!({"livenessProbe": probe, "readinessProbe": {"exec": probe["exec"], "initialDelaySeconds": 60}}),
                ),
                "restarted by its probe",
            ),
            ("env", container(from_secret), "secret \"absent\" not found"),
            ("mount", with_volume(json!({"secret": {"secretName": "absent"}})), "secret \"absent\" not found"),
            ("driver", with_volume(json!({"csi": {"driver": "absent.example.com"}})), "absent.example.com"),
        ];
        for (name, spec, _) in &faults {
            lab.plane.api.create(&deployment(name, 1, spec.clone()));
        }
        let sysctl = json!({"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1024"}]}});
        lab.plane.api.create(&pod("refused", merged(shell("exec sleep 1d"), sysctl)));

        let mut unnamed = Vec::from(faults);
        wait_until("every cause", || {
            let stuck = why();
            unnamed.retain(|(name, _, words)| !cause(&stuck, name).contains(words));
            assert_eq!(cause(&stuck, "sound"), "");
            unnamed.is_empty() && stuck.to_string().contains("refuses it, with SysctlForbidden")
        });
    });
}
