//! What stays with a node when its pods move.

use taintctl_testbed::objects::{deployment, service};

use super::*;

fn web(spec: Value) -> Vec<Value> {
    [nodes("a b"), running(deployment("web", 2, spec), &["a", "b"])].concat()
}

#[test]
fn data_that_is_written_to_a_host_path_stays() {
    let says_so = |path: &str, is_read_only: bool| {
        let container =
            json!({"name": "app", "image": "app:1", "volumeMounts": [{"name": "data", "readOnly": is_read_only}]});
        let spec = json!({"containers": [container], "volumes": [{"name": "data", "hostPath": {"path": path}}]});
        text("drain a", &web(spec)).contains("would leave data behind in a hostPath")
    };
    assert_eq!(
        [says_so("/srv/data", false), says_so("/srv/data", true), says_so("/var/log/", false)],
        [true, false, false]
    );
}

#[test]
fn a_cloud_deletes_an_empty_dir_without_asking() {
    let cluster = web(json!({"volumes": [{"name": "cache", "emptyDir": {}}]}));
    assert_caveat(&plan("roll --all --like gke", &cluster), &["emptyDir", "default/web"]);
}

#[test]
fn local_traffic_names_the_flag_that_helps() {
    let local = service("web", json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}));
    let cluster = [web(json!({})), vec![local]].concat();
    assert_caveat(&plan("roll --all", &cluster), &["--leave-load-balancers", "Service default/web"]);
    assert!(
        !plain(&plan("roll --all --leave-load-balancers 30s", &cluster)["caveats"]).contains("externalTrafficPolicy")
    );
}
