//! Protobuf and JSON give the same model.

use taintctl_core::api::Kind;
use taintctl_manifest::{Reader, Snapshot, protobuf};

use super::*;

const TIME: &str = "2026-01-02T03:04:05Z";

/// A spec with every field that is read and that this version stores, and different values for neighbouring numbers.
fn rich_spec() -> Value {
    let selector =
        json!({"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "In", "values": ["d", ""]}]});
    let term = json!({"labelSelector": selector, "namespaces": ["e"], "namespaceSelector": {}, "matchLabelKeys": ["f"],
        "mismatchLabelKeys": ["g"], "topologyKey": "h"});
    let pods = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term],
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 3, "podAffinityTerm": term}]});
    let nodes = json!({"matchExpressions": [{"key": "i", "operator": "Gt", "values": ["1"]}],
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["j"]}]});
    let shared_security = json!({"runAsUser": 0, "runAsNonRoot": false, "seccompProfile": {"type": "Unconfined"},
        "appArmorProfile": {"type": "RuntimeDefault"}, "seLinuxOptions": {"type": "t", "user": "u", "role": "r"}});
    let container = json!({
        "name": "app", "image": "app:1", "imagePullPolicy": "Always",
        "ports": [{"containerPort": 80, "hostPort": 80, "hostIP": "10.0.0.1", "protocol": "UDP"}],
        "startupProbe": {"initialDelaySeconds": 7, "httpGet": {"host": "k", "port": 80}},
        "readinessProbe": {"tcpSocket": {"host": "l", "port": 80}},
        "livenessProbe": {"exec": {"command": ["sleep", "2"]}},
        "lifecycle": {"postStart": {"httpGet": {"host": "m", "port": 80}}, "preStop": {"sleep": {"seconds": 4}}},
        "volumeMounts": [{"name": "host", "mountPath": "/host", "readOnly": true}],
        "securityContext": merged(shared_security.clone(), json!({"privileged": false, "allowPrivilegeEscalation": true,
            "procMount": "Default", "capabilities": {"add": ["CHOWN"], "drop": ["ALL"]}})),
        "resources": {"requests": {"cpu": "100m"}, "limits": {"memory": "1Gi"}},
    });
    let sidecar = json!({"name": "side", "image": "side:1", "restartPolicy": "Always",
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "9"]}}}});
    let sources = json!({
        "emptyDir": {}, "persistentVolumeClaim": {"claimName": "n"}, "configMap": {"name": "o"}, "csi": {"driver": "p"},
        "ephemeral": {"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}}},
        "gcePersistentDisk": {"pdName": "q", "readOnly": true}, "awsElasticBlockStore": {"volumeID": "r"},
        "iscsi": {"targetPortal": "s", "iqn": "iqn.2026-01.com.example:t", "lun": 0}, "rbd": {"monitors": ["u"], "image": "v"},
        "nfs": {"server": "w", "path": "/"}, "cephfs": {"monitors": ["x"]}, "azureDisk": {"diskName": "y", "diskURI": "https://y"},
        "azureFile": {"secretName": "z", "shareName": "z"}, "flexVolume": {"driver": "a/b"}, "gitRepo": {"repository": "c"},
    });
    let volumes =
        sources.as_object().unwrap().iter().map(|(key, source)| json!({"name": key.to_lowercase(), key: source}));
    let host_path = json!({"name": "host", "hostPath": {"path": "/", "type": "Directory"}});
    let placement = json!({
        "nodeSelector": {"os": ""}, "schedulerName": "other", "priorityClassName": "low", "runtimeClassName": "box",
        "tolerations": [{"key": "k", "value": "v", "operator": "Equal", "effect": "NoExecute", "tolerationSeconds": 0}],
        "affinity": {"podAffinity": pods, "podAntiAffinity": pods, "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [nodes]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5, "preference": nodes}]}},
        "topologySpreadConstraints": [{"labelSelector": selector, "matchLabelKeys": ["f"], "topologyKey": "z", "maxSkew": 2,
            "minDomains": 3, "whenUnsatisfiable": "DoNotSchedule", "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}],
    });
    merged(
        placement,
        json!({
            "containers": [container], "initContainers": [sidecar], "volumes": Value::from_iter(volumes.chain([host_path])),
            "hostNetwork": true, "hostPID": true, "hostIPC": true, "hostUsers": true, "os": {"name": "linux"},
            "securityContext": merged(shared_security, json!({"sysctls": [{"name": "kernel.sem2", "value": "1"}]})),
            "resources": {"limits": {"cpu": "2"}}, "resourceClaims": [{"name": "a", "resourceClaimName": "b"}, {"name": "c", "resourceClaimTemplateName": "d"}],
            "terminationGracePeriodSeconds": 11,
        }),
    )
}

fn plant_rich_objects(plane: &ControlPlane) {
    let condition =
        |kind| json!({"type": kind, "status": "False", "reason": "Why", "message": "So.", "lastTransitionTime": TIME});
    plane.api.create(&priority_class("low", -5));
    plane.api.create(&json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "box"},
        "handler": "box", "overhead": {"podFixed": {"cpu": "5m"}}}));
    plane.api.plant(&merged(node("a", json!({})), json!({
        "metadata": {"annotations": {"taintctl.dev/clocks": "\"\u{1}é\n"}, "finalizers": ["example.com/held"]},
        "spec": {"unschedulable": true, "providerID": "a://b", "taints": [{"key": "k", "value": "v", "effect": "NoExecute", "timeAdded": TIME}]},
        "status": {"conditions": [merged(condition("Ready"), json!({"lastHeartbeatTime": "2026-02-03T04:05:06Z"}))],
            "volumesAttached": [{"name": "disk", "devicePath": ""}], "images": [{"names": ["app:1"], "sizeBytes": 1_u64 << 40}],
            "nodeInfo": {"kubeletVersion": "v1.34.3", "bootID": "boot", "systemUUID": "system"}},
    })));
    plane.api.delete("/api/v1/nodes/a");
    let container = |name| {
        json!({"name": name, "image": "", "imageID": "", "containerID": "c://1", "restartCount": 2, "ready": false,
        "started": true, "state": {"running": {"startedAt": TIME}}, "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
        "allocatedResources": {"cpu": "200m"}, "resources": {"requests": {"cpu": "300m"}}})
    };
    let waiting =
        merged(container("side"), json!({"state": {"running": null, "waiting": {"reason": "Pull", "message": "No."}}}));
    let status = json!({"phase": "Running", "reason": "Odd", "message": "Very.", "containerStatuses": [container("app")],
        "initContainerStatuses": [waiting], "conditions": [merged(condition("Ready"), json!({"lastProbeTime": TIME}))]});
    let own = json!({"spec": merged(rich_spec(), json!({"activeDeadlineSeconds": 60})), "status": status});
    plane.api.plant(&merged(owned("rich", "a", "ReplicaSet"), own));
    plane
        .api
        .create(&pod("gated", json!({"schedulingGates": [{"name": "example.com/gate"}], "restartPolicy": "Never"})));
    for kind in ["Deployment", "ReplicaSet"] {
        let strategy = json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "30%"}});
        plane.api.create(&workload(kind, "new", Some(0), json!({})));
        plane.api.plant(&merged(workload(kind, "rich", Some(7), rich_spec()), json!({
            "spec": {"minReadySeconds": 8, "paused": true, "strategy": strategy},
            "status": {"observedGeneration": 1, "replicas": 6, "updatedReplicas": 5, "readyReplicas": 4, "availableReplicas": 3,
                "conditions": [condition("Progressing")]},
        })));
    }
}

/// The model, and what a snapshot keeps, which has the fields that no rule reads today too.
fn read(json: &[u8]) -> (String, Value) {
    let (mut reader, mut saved) = (Reader::new("default"), Vec::new());
    reader.snapshot = Some(Snapshot::default());
    reader.read_page(json).unwrap();
    let inventory = reader.take().unwrap();
    assert!(inventory.unreadable.is_empty(), "{:?}", inventory.unreadable);
    reader.snapshot.take().unwrap().write(&inventory, &mut saved).unwrap();
    (
        format!("{:#?}", (inventory.nodes, inventory.pods, inventory.workloads)),
        without_empty_texts(serde_json::from_slice(&saved).unwrap()),
    )
}

/// Protobuf does not tell an empty string from none.
fn without_empty_texts(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            let is_blank = |it: &Value| {
                it == "" || it.as_object().is_some_and(|it| !it.is_empty() && it.values().all(|it| it == ""))
            };
            members
                .into_iter()
                .filter(|(_, it)| !is_blank(it))
                .map(|(key, it)| (key, without_empty_texts(it)))
                .collect()
        }
        Value::Array(items) => items.into_iter().map(without_empty_texts).collect(),
        other => other,
    }
}

#[test]
fn both_forms_give_the_same_model() {
    let plane = ControlPlane::start(&[]);
    plant_rich_objects(&plane);
    dump::plant(10, &plane.api, |_| true);
    let kinds = Vec::from_iter(Kind::all().filter(|&kind| protobuf::is_read(kind)));
    assert_eq!(kinds.len(), 4);
    for kind in kinds {
        let root = if kind.api_version() == "v1" { "api" } else { "apis" };
        let path = format!("/{root}/{}/{}", kind.api_version(), kind.resource());
        let (model, saved) = read(&plane.api.get_bytes(&path, "application/json"));
        let (from_protobuf, saved_from_protobuf) =
            read(&protobuf::to_json(&plane.api.get_bytes(&path, protobuf::MEDIA_TYPE)).unwrap());
        assert!(saved["items"].as_array().unwrap().len() > 10);
        assert_eq!(saved_from_protobuf["items"], saved["items"], "{kind}");
        assert_eq!(from_protobuf.lines().zip(model.lines()).find(|(one, other)| one != other), None, "{kind}");
    }
}

#[test]
fn lists_and_watches_ask_for_protobuf_and_take_json_too() {
    let plane = ControlPlane::start(&[]);
    let _kubelets = Kubelets::start(&plane.api, Pace::default());
    plane.api.plant(&node("a", json!({})));
    for (name, fault) in [("protobuf", Fault::None), ("json", Fault::OnlyJson)] {
        plane.api.create(&owned("web", "a", "ReplicaSet"));
        let asked = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&asked);
        let proxy = Proxy::start(&plane, move |request| {
            if request.path.starts_with("/api/v1/pods?") {
                let accepts = request.headers.iter().any(|line| line.contains(protobuf::MEDIA_TYPE));
                noted.lock().unwrap().push((request.path.contains("watch=1"), accepts));
            }
            fault.clone()
        });
        Running::through(&proxy, &plane, name, "drain a").outcome().ended(0, &["pod/web evicted"]);
        let asked = asked.lock().unwrap();
        // A watch that could not be read would be opened again.
        assert_eq!(asked.iter().filter(|(is_watch, _)| *is_watch).count(), 1, "{asked:?}");
        assert!(asked.iter().all(|&(_, accepts)| accepts), "{asked:?}");
    }
}
