//! Kubeconfigs, flags and proxy variables.

use super::*;

fn wrapped(pem: &str) -> String {
    BASE64_STANDARD.encode(pem).as_bytes().chunks(64).map(|line| String::from_utf8_lossy(line) + "\r\n").collect()
}

#[test]
fn it_takes_the_kubeconfigs_and_flags_that_kubectl_takes() {
    let (site, mut surprises) = (site(), Surprises::default());
    let (plane, carol) = (&site.plane, site.authority.client("carol", tomorrow()));
    plane.write("token", "admin\n");
    let empty = |names: &str| names.split(' ').map(|name| (name.to_owned(), json!(""))).collect::<Value>();
    let admin = || json!({"token": "admin"});
    let no_user = empty(
        "username password token tokenFile client-certificate client-key client-certificate-data client-key-data as as-uid",
    );
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "admin", "clientCertificateData": "", "clientKeyData": ""}});
    let exec = json!({"apiVersion": credential["apiVersion"], "command": "echo", "args": [credential.to_string()], "interactiveMode": "", "env": null});
    let cases = [
        ("empty cluster fields", empty("certificate-authority-data tls-server-name proxy-url"), admin()),
        ("empty user fields", json!({}), merged(no_user.clone(), admin())),
        ("empty plugin fields", json!({}), merged(no_user, json!({"exec": exec}))),
        ("token file", json!({}), json!({"tokenFile": "token"})),
        ("token file before token", json!({}), json!({"tokenFile": "token", "token": "old"})),
        (
            "token before plugin",
            json!({}),
            json!({"token": "admin", "exec": merged(exec, json!({"command": "false"}))}),
        ),
        (
            "wrapped base64",
            json!({"certificate-authority": "", "certificate-authority-data": wrapped(&plane.identity.authority)}),
            json!({"client-certificate-data": wrapped(&carol.certificate), "client-key-data": wrapped(&carol.key)}),
        ),
    ];
    for (case, cluster, user) in cases {
        surprises.expect(case, true, &site.ask_both(&site.kubeconfig("fields", cluster, user), ""));
    }

    let empty_flags = "--token= --server= --cluster= --user= --context= --kubeconfig= --as= --as-uid= --namespace= \
        --certificate-authority= --client-certificate= --client-key= --tls-server-name= --cache-dir= --request-timeout=";
    let usual = plane.kubeconfig("admin");
    surprises.expect("empty flags", true, &site.ask_both(&usual, empty_flags));
    let misnamed = site.kubeconfig("misnamed", json!({"tls-server-name": "other.invalid"}), admin());
    surprises.expect("another name", false, &site.ask_both(&misnamed, ""));
    surprises.expect("--server drops it", true, &site.ask_both(&misnamed, &format!("--server {}", plane.url())));
    edit(&misnamed, |config| config["contexts"][0]["context"] = json!({"user": "gone"}));
    let instead = format!("--server {} --token admin --insecure-skip-tls-verify=true", plane.url());
    surprises.expect("flags for missing entries", true, &site.ask_both(&misnamed, &instead));

    let first = plane.write("first", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\n");
    let list = std::env::join_paths([first, usual]).unwrap();
    surprises.expect("empty current-context", true, &site.ask_both(list.as_ref(), ""));
    surprises.assert_none();
}

#[test]
fn it_goes_through_the_proxy_when_kubectl_does() {
    let (site, mut surprises) = (site(), Surprises::default());
    let tunnel = Tunnel::start(&site.plane);
    let bare = format!("127.0.0.1:{}", tunnel.port());
    let (url, with_account) = (format!("http://{bare}"), format!("http://me:p%40ss@{bare}"));
    // Only the tunnel is given this name.
    let remote = json!({"server": "https://cluster.invalid", "tls-server-name": "127.0.0.1"});
    let cases = [
        ("loopback", json!({}), [("HTTPS_PROXY", url.as_str()), ("NO_PROXY", "")], None),
        ("last comma", remote.clone(), [("HTTPS_PROXY", &url), ("NO_PROXY", "other.invalid,")], Some("")),
        ("no scheme", remote.clone(), [("https_proxy", &bare), ("no_proxy", "a b, ,10.*")], Some("")),
        ("account", remote, [("HTTPS_PROXY", &with_account), ("NO_PROXY", "")], Some("Basic bWU6cEBzcw==")),
        ("proxy-url", json!({"proxy-url": url}), [("HTTPS_PROXY", ""), ("NO_PROXY", "*")], Some("")),
    ];
    for (case, cluster, variables, header) in cases {
        let kubeconfig = site.kubeconfig("proxied", cluster, json!({"token": "admin"}));
        let both = site.both(&kubeconfig, "").map(|mut command| {
            let mut ran = run(command.envs(variables), b"");
            let heads: Vec<_> = tunnel.take_requests().iter().map(|it| it.headers.join("\n")).collect();
            if !header.map_or(heads.is_empty(), |header| heads.iter().any(|head| head.contains(header))) {
                (ran.code, ran.stderr) = (-1, format!("{}; the tunnel saw {heads:?}", ran.stderr));
            }
            ran
        });
        surprises.expect(case, true, &both);
    }
    surprises.assert_none();
}

#[test]
fn a_server_without_tls_is_sent_a_token_only_on_loopback() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&seen);
    let server = http::Server::start(move |request| {
        noted.lock().unwrap().push(request.headers.join("\n"));
        (403, Vec::new())
    });
    let site = site();
    let tunnel = Tunnel::to(server.port());
    let remote =
        json!({"server": "http://cluster.invalid", "proxy-url": format!("http://127.0.0.1:{}", tunnel.port())});
    let cases = [
        (json!({"server": server.url()}), true),
        (json!({"server": server.url().replace("http://", "")}), true),
        (remote, false),
    ];
    for (cluster, is_sent) in cases {
        let cluster = merged(cluster, json!({"certificate-authority": ""}));
        let kubeconfig = site.kubeconfig("plain", cluster.clone(), json!({"token": "hidden"}));
        run(taintctl("cordon a").env("KUBECONFIG", kubeconfig), b"");
        let heads = std::mem::take(&mut *seen.lock().unwrap());
        assert!(!heads.is_empty() && heads.concat().contains("hidden") == is_sent, "{cluster}: {heads:?}");
    }
}
