//! Exec credential plugins, and credentials that end before a drain does.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const VERSION: &str = "client.authentication.k8s.io/v1";

/// A script that counts its runs, and does one thing on the first and another on the rest.
struct Plugin {
    kubeconfig: PathBuf,
    runs: PathBuf,
}

impl Plugin {
    fn new(site: &Site, name: &str, first: &str, later: &str) -> Self {
        let runs = site.plane.write(&format!("{name}.runs"), "");
        let script = format!(r#"if [ -s "$RUNS" ]; then echo >>"$RUNS"; {later}; else echo >>"$RUNS"; {first}; fi"#);
        let exec = json!({
            "apiVersion": VERSION,
            "command": "sh",
            "args": ["-c", script],
            "env": [{"name": "RUNS", "value": runs}],
            "interactiveMode": "IfAvailable",
            "provideClusterInfo": true,
        });
        Self { kubeconfig: site.kubeconfig(name, json!({}), json!({"exec": exec})), runs }
    }

    fn runs(&self) -> usize {
        std::fs::read(&self.runs).unwrap().len()
    }
}

fn gives(status: Value) -> String {
    format!("printf %s '{}'", json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))
}

fn certificate(site: &Site, expiry: SystemTime) -> Value {
    let carol = site.authority.client("carol", expiry);
    json!({"clientCertificateData": carol.certificate, "clientKeyData": carol.key})
}

fn until(expiry: SystemTime, status: Value) -> Value {
    let second = jiff::Timestamp::from_second(jiff::Timestamp::try_from(expiry).unwrap().as_second()).unwrap();
    merged(status, json!({"expirationTimestamp": second.to_string()}))
}

/// It lasts as long as the plane.
const HANGS: &str = r#"while [ -e "$RUNS" ]; do sleep 0.5; done"#;

/// A gateway that refuses the token `system` once the flag is set.
fn revoking(site: &Site) -> (Proxy, Arc<AtomicBool>) {
    let is_revoked = Arc::<AtomicBool>::default();
    let flag = Arc::clone(&is_revoked);
    let proxy = Proxy::start(&site.plane, move |request| {
        let is_old = request.headers.iter().any(|line| line.ends_with("Bearer system"));
        if is_old && flag.load(Ordering::SeqCst) { Fault::plain(401) } else { Fault::None }
    });
    (proxy, is_revoked)
}

/// Drains a new node, whose pod has the same name and stays until `let_go`.
fn start_drain<'a>(site: &'a Site, name: &str, kubeconfig: &Path) -> Running<'a> {
    site.plane.api.plant(&node(name, json!({})));
    site.plane.api.create(&owned(name, name, "ReplicaSet"));
    let drain = Running::with_kubeconfig(&site.plane, name, &format!("drain {name}"), kubeconfig);
    wait_until("the eviction", || {
        site.plane.api.get(&format!("{PODS}/{name}"))["metadata"]["deletionTimestamp"].is_string()
    });
    drain
}

fn let_go(site: &Site, name: &str) {
    site.plane.api.delete(&format!("{PODS}/{name}?gracePeriodSeconds=0"));
}

#[test]
fn a_plugin_runs_once_and_is_told_what_kubectl_tells_it() {
    let site = site();
    let admin = json!({"token": "admin"});
    for status in [admin.clone(), until(tomorrow(), admin), certificate(&site, tomorrow())] {
        let script = format!(r#"printf %s "$KUBERNETES_EXEC_INFO" >&2; {}"#, gives(status));
        let plugin = Plugin::new(&site, "once", &script, &script);
        let [theirs, ours] = site.ask_both(&plugin.kubeconfig, "");
        assert_eq!((theirs.code, ours.code, plugin.runs()), (0, 0, 2), "{}{}", theirs.stderr, ours.stderr);
        let [theirs, ours] = [theirs, ours].map(|ran| serde_json::from_str::<Value>(&ran.stderr).unwrap());
        for field in
            ["/apiVersion", "/spec/interactive", "/spec/cluster/server", "/spec/cluster/certificate-authority-data"]
        {
            assert_eq!(ours.pointer(field), Some(theirs.pointer(field).unwrap()), "{field}");
        }
    }
}

#[test]
fn a_plugin_that_is_of_no_use_fails_the_command_and_its_output_is_not_shown() {
    let site = site();
    let cases = [
        (gives(json!({"token": "hidden"})), "does not accept the credentials", 2),
        (gives(json!({"token": "hidden\nhidden"})), "line break", 1),
        (gives(json!("hidden")), "no ExecCredential", 1),
        (gives(json!({"clientCertificateData": "hidden", "clientKeyData": "hidden"})), "not PEM", 1),
        (gives(json!({})), "neither a token nor a client certificate", 1),
        ("echo hidden; exit 3".to_owned(), "ended with exit status: 3", 1),
    ];
    for (script, words, runs) in cases {
        let plugin = Plugin::new(&site, "useless", &script, &script);
        let ran = run(taintctl("cordon a").env("KUBECONFIG", &plugin.kubeconfig), b"");
        assert!(!ran.ended(1, &[words]).stderr.contains("hidden"), "{}", ran.stderr);
        assert_eq!(plugin.runs(), runs, "{words}");
    }
}

#[test]
fn a_drain_outlives_its_token_and_its_certificate() {
    let site = site();
    let ((proxy, is_revoked), soon) = (revoking(&site), SystemTime::now() + Duration::from_secs(6));
    let [old, new] = ["system", "admin"].map(|token| json!({"token": token}));
    let lasting = certificate(&site, tomorrow());
    let plugins = [
        ("token-refused", old.clone(), new.clone()),
        ("token-expired", until(soon, old), new),
        ("certificate-refused", certificate(&site, soon), lasting.clone()),
        ("certificate-expired", until(soon, certificate(&site, tomorrow())), lasting),
    ]
    .map(|(name, first, later)| (name, Plugin::new(&site, name, &gives(first), &gives(later))));
    let mut drains = Vec::new();
    for (name, Plugin { kubeconfig, .. }) in &plugins {
        let kubeconfig = if *name == "token-refused" { proxy.reroute(kubeconfig.clone()) } else { kubeconfig.clone() };
        drains.push(start_drain(&site, name, &kubeconfig));
    }
    let from_file = json!({"tokenFile": site.plane.write("replaced", "system")});
    drains.push(start_drain(&site, "token-file", &proxy.reroute(site.kubeconfig("replaced", json!({}), from_file))));

    site.plane.write("replaced", "admin");
    is_revoked.store(true, Ordering::SeqCst);
    wait_until("the expiry", || SystemTime::now() > soon + Duration::from_secs(1));
    for drain in drains {
        let name = drain.name.clone();
        let_go(&site, &name);
        drain.outcome().ended(0, &[]);
        assert_eq!(drain_conditions(&site.plane, &name), "False True", "{name}");
    }
    assert_eq!(plugins.map(|(_, plugin)| plugin.runs()), [2; 4]);
}

#[track_caller]
fn stop(running: Running<'_>, signal: &str) -> Ran {
    running.signal(signal);
    let sent = Instant::now();
    let ran = running.outcome();
    assert!(sent.elapsed() < Duration::from_secs(5), "it took {:?}: {}", sent.elapsed(), ran.stderr);
    ran
}

#[test]
fn a_signal_ends_a_drain_whose_plugin_hangs() {
    let site = site();
    let old = gives(json!({"token": "system"}));
    // In the first, the drain is waiting for the plugin. In the second, only tidying up needs it.
    for name in ["hangs-before", "hangs-after"] {
        let ((proxy, is_revoked), plugin) = (revoking(&site), Plugin::new(&site, name, &old, HANGS));
        let drain = start_drain(&site, name, &proxy.reroute(plugin.kubeconfig.clone()));
        is_revoked.store(true, Ordering::SeqCst);
        if name == "hangs-before" {
            let_go(&site, name);
            wait_until("the second run", || plugin.runs() == 2);
        }
        stop(drain, "INT").ended(1, &["interrupted"]);
    }

    // A drain waits for the outcome of its cordon even when it is interrupted.
    let proxy = Proxy::start(&site.plane, |request| {
        let is_old = request.headers.iter().any(|line| line.ends_with("Bearer system"));
        if is_old && request.method == "PATCH" { Fault::plain(401) } else { Fault::None }
    });
    let cordoning = |name: &str, later: &str| {
        site.plane.api.plant(&node(name, json!({})));
        let plugin = Plugin::new(&site, name, &old, later);
        let kubeconfig = proxy.reroute(plugin.kubeconfig.clone());
        let drain = Running::with_kubeconfig(&site.plane, name, &format!("drain {name}"), &kubeconfig);
        wait_until("the second run", || plugin.runs() == 2);
        drain
    };
    stop(cordoning("given-up", HANGS), "INT").ended(1, &["interrupted while waiting for the credential plugin"]);

    let slow = format!(r#"while [ -s "$RUNS" ]; do sleep 0.1; done; {}"#, gives(json!({"token": "admin"})));
    let drain = cordoning("in-time", &slow);
    drain.signal("INT");
    site.plane.write("in-time.runs", "");
    drain.outcome().ended(1, &["node/in-time cordoned"]);
}

#[test]
fn a_signal_ends_a_server_whose_plugin_hangs() {
    let site = site();
    let (old, (proxy, is_revoked)) = (gives(json!({"token": "system"})), revoking(&site));
    let webhook = "webhook --listen 127.0.0.1:0 --tls-cert none --tls-key none";
    for (name, command) in [("controller", "controller --observe"), ("webhook", webhook)] {
        let plugin = Plugin::new(&site, name, HANGS, HANGS);
        let running = Running::with_kubeconfig(&site.plane, name, command, &plugin.kubeconfig);
        wait_until("the plugin", || plugin.runs() == 1);
        stop(running, "INT").ended(0, &[]);
    }

    let plugin = Plugin::new(&site, "leader", &old, HANGS);
    let kubeconfig = proxy.reroute(plugin.kubeconfig.clone());
    let leader = Running::with_kubeconfig(&site.plane, "leader", "controller --observe", &kubeconfig);
    leader.says("leading");
    is_revoked.store(true, Ordering::SeqCst);
    wait_until("the second run", || plugin.runs() == 2);
    stop(leader, "INT").ended(0, &[]);
}

#[test]
fn a_plugin_runs_only_if_kuberc_allows_it() {
    let site = site();
    let policies = [
        ("credentialPluginPolicy: DenyAll", false),
        ("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: other}]", false),
        ("credentialPluginPolicy: [", false),
        ("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: sh}]", true),
        ("aliases: []", true),
    ];
    for (number, (policy, runs)) in policies.into_iter().enumerate() {
        let plugin = Plugin::new(&site, &format!("kuberc-{number}"), &gives(json!({"token": "system"})), "exit 1");
        let kuberc = site.plane.write(&format!("kuberc-{number}.yaml"), &format!("kind: Preference\n{policy}"));
        let [_, mut command] = site.both(&plugin.kubeconfig, "");
        let ran = run(command.env("KUBERC", kuberc), b"");
        assert_eq!((plugin.runs() > 0, ran.code == 0), (runs, runs), "{policy}: {}", ran.stderr);
    }
}
