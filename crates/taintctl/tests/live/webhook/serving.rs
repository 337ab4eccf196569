//! Certificates, and requests that no API server sends.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use super::*;

#[test]
fn bad_requests_are_refused_and_certificates_are_reloaded() {
    let plane = ControlPlane::start(&[]);
    let (port, first, second) = (chart::install_with_webhook(&plane, ""), Identity::generate(), Identity::generate());
    let (certificate, key) = (plane.write("own.crt", &first.certificate), plane.write("own.key", &first.key));
    let webhook = start_webhook(&plane, port, &certificate, &key);
    let connect = |identity: &Identity| Connection::open(port, &identity.authority).unwrap();
    let code = |request: &str| connect(&first).exchange(request).map(|(code, _)| code).ok();

    let about_pod =
        |object: Value| json!({"request": {"uid": "1", "kind": {"version": "v1", "kind": "Pod"}, "object": object}});
    let unreadable = about_pod(json!({"spec": {"tolerations": 5}})).to_string();
    for body in ["", "{", "[]", r#"{"request": {}}"#, &"[".repeat(100_000), &unreadable] {
        assert_eq!(connect(&first).post("/validate", body).unwrap().0, 400, "{body:.80}");
    }
    assert_eq!(code("POST /validate HTTP/1.1\r\nContent-Length: 8000000\r\n\r\n"), Some(413));
    assert_eq!(code("POST /mutate HTTP/1.1\r\nContent-Length: 10\r\n\r\n{"), Some(408));
    assert_eq!(code("POST /mutate HTTP/1.1\r\nContent-Le"), None);
    assert_eq!(code("GET /validate HTTP/1.1\r\n\r\n"), Some(405));
    webhook.measures(r#"taintctl_webhook_reviews_total{route="validate",outcome="failed"} 7"#);

    let is_served = |identity| connect(identity).exchange("GET /readyz HTTP/1.1\r\n\r\n").is_ok_and(|it| it.0 == 200);
    plane.write("own.crt", &second.certificate);
    webhook.says("keeping the old certificate");
    assert!(is_served(&first) && !is_served(&second));
    plane.write("own.key", &second.key);
    wait_until("the new certificate", || is_served(&second));

    let mut swapped = taintctl("webhook --listen 127.0.0.1:0 --tls-cert own.key --tls-key own.crt");
    swapped.current_dir(plane.folder()).env("KUBECONFIG", plane.kubeconfig("admin"));
    run(&mut swapped, b"").ended(2, &["own.key: it holds no PEM certificate"]);
}

/// Loopback has no pod network, so the Service is pointed at a webhook that has the chart's Secret and arguments.
#[test]
fn helm_makes_a_certificate_that_works_and_keeps_it() {
    let plane = ControlPlane::start(&[]);
    let upgrade = || {
        let mut helm = Command::new(binary("helm"));
        helm.args(["upgrade", "--install", "taintctl", chart::PATH, "-n=taintctl", "--create-namespace"]);
        helm.args(["--set", "webhook.enabled=true,webhook.guardTaints={gpu}"]).env("HOME", plane.folder());
        run(helm.env("KUBECONFIG", plane.kubeconfig("admin")), b"").ended(0, &[]);
        ["crt", "key"].map(|file| {
            let mut get = plane.kubectl();
            get.args(["get", "secret", "taintctl-webhook", "-n=taintctl"]);
            run(get.arg(format!(r#"-o=go-template={{{{index .data "tls.{file}" | base64decode}}}}"#)), b"").stdout
        })
    };
    let [certificate, key] = upgrade();
    assert_eq!(upgrade(), [certificate.clone(), key.clone()]);
    plane.write("tls.crt", &certificate);
    plane.write("tls.key", &key);

    let (api, port) = (&plane.api, chart::free_port());
    let deployment = api.get("/apis/apps/v1/namespaces/taintctl/deployments/taintctl-webhook");
    let arguments = plain(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).replace(',', " ");
    let arguments = arguments.replace(":10250", &format!("127.0.0.1:{port}")).replace(":8080", "127.0.0.1:0");
    let mut command = taintctl(&arguments.replace("/tls/", ""));
    plane.adopt("webhook", command.current_dir(plane.folder()).env("KUBECONFIG", chart::kubeconfig(&plane, "webhook")));
    api.patch(
        "/api/v1/namespaces/taintctl/services/taintctl-webhook",
        &json!({"spec": {"type": "ExternalName", "externalName": "localhost"}}),
    );
    let patch = json!([{"op": "replace", "path": "/webhooks/0/clientConfig/service/port", "value": port}]);
    kubectl(&plane, &format!("patch validatingwebhookconfiguration taintctl --type=json -p={patch}")).ended(0, &[]);
    api.plant(&merged(node("gpu-1", json!({})), json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})));
    let pinned = pod("pinned", json!({"nodeName": "gpu-1"}));
    let refusal = || api.call("POST", &format!("{PODS}?dryRun=All"), Some(&pinned)).err();
    wait_until("a verdict", || refusal().is_some_and(|it| it.message.contains("has the taint gpu")));
}

#[test]
fn cert_manager_is_asked_for_the_certificate_and_its_authority() {
    let rendered = run(&mut chart::template("webhook.enabled=true,webhook.certManager=true"), b"");
    let text = &rendered.ended(0, &[]).stdout;
    let count = |words| text.matches(words).count();
    let expected = ["kind: Issuer", "kind: Certificate", r#"inject-ca-from":"taintctl/taintctl-webhook-ca""#];
    assert_eq!((expected.map(count), count("kind: Secret"), count("caBundle")), ([2; 3], 0, 0));
    assert!(text.contains("dnsNames: [taintctl-webhook.taintctl.svc], secretName: taintctl-webhook,"));
    run(&mut chart::template("webhook.enabled=true,webhook.tlsSecret=mine"), b"").ended(1, &["needs webhook.caBundle"]);
}

#[test]
fn a_bare_port_is_served_on_every_family_that_the_host_has() {
    let plane = ControlPlane::start(&[]);
    let (port, metrics) = (chart::free_port(), chart::free_port());
    let command = || {
        let mut command = taintctl(&format!("webhook --listen :{port} --metrics-addr :{metrics}"));
        command.args(["--tls-cert=server.crt", "--tls-key=server.key"]).current_dir(plane.folder());
        command.env("KUBECONFIG", plane.kubeconfig("admin"));
        command
    };
    plane.adopt("webhook", &mut command());
    wait_until("the webhook", || plane.log("webhook").contains("serving /mutate"));
    for host in ["127.0.0.1", "::1"] {
        let has_family = TcpListener::bind((host, 0)).is_ok();
        assert_eq!([port, metrics].map(|port| TcpStream::connect((host, port)).is_ok()), [has_family; 2], "{host}");
    }
    run(&mut command(), b"").ended(2, &["cannot listen on"]);
}
