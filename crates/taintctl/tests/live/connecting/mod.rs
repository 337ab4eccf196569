//! taintctl connects wherever kubectl does.

mod certificates;
mod kubeconfigs;
mod oidc;
mod plugins;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Weak;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

const FAR_OFF: u64 = 32_000_000_000;

/// A plane that also takes client certificates for `carol`, and one ID token.
struct Site {
    plane: ControlPlane,
    authority: Authority,
    _files: tempfile::TempDir,
}

/// Tests that run at the same time share one.
fn site() -> Arc<Site> {
    static SHARED: Mutex<Weak<Site>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    shared.upgrade().unwrap_or_else(|| {
        let (authority, files) = (Authority::generate(), tempfile::tempdir().unwrap());
        let tokens = ["admin", "system", &id_token(FAR_OFF)].map(|it| format!("{it},admin,admin,system:masters\n"));
        let flags = [("client-ca-file", authority.pem()), ("token-auth-file", tokens.concat())].map(|(flag, text)| {
            std::fs::write(files.path().join(flag), text).unwrap();
            format!("--{flag}={}", files.path().join(flag).display())
        });
        let plane = ControlPlane::start(&[&flags[0], &flags[1]]);
        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        grant("carol", everything).iter().for_each(|it| _ = plane.api.create(it));
        plane.api.plant(&node("a", json!({})));
        wait_until("the grant", || kubectl(&plane, "get --raw /api/v1/nodes --as carol").code == 0);
        let site = Arc::new(Site { plane, authority, _files: files });
        *shared = Arc::downgrade(&site);
        site
    })
}

fn id_token(expiry: u64) -> String {
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
}

fn tomorrow() -> SystemTime {
    SystemTime::now() + Duration::from_secs(86400)
}

impl Site {
    /// A kubeconfig with these fields laid over the plane's cluster, and this user.
    fn kubeconfig(&self, name: &str, cluster: Value, user: Value) -> PathBuf {
        let path = self.plane.kubeconfig_with(name, &user);
        edit(&path, |config| {
            config["clusters"][0]["cluster"] = merged(config["clusters"][0]["cluster"].take(), cluster)
        });
        path
    }

    /// kubectl and taintctl, each about to read the nodes, with the same flags and environment.
    fn both(&self, kubeconfig: &Path, flags: &str) -> [Command; 2] {
        let mut kubectl = Command::new(binary("kubectl"));
        kubectl.args(["get", "--raw", "/api/v1/nodes"]);
        [kubectl, taintctl("snapshot")].map(|mut command| {
            command.args(flags.split_whitespace()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            command.env("HOME", self.plane.folder()).env("KUBECONFIG", kubeconfig);
            command
        })
    }

    fn ask_both(&self, kubeconfig: &Path, flags: &str) -> [Ran; 2] {
        self.both(kubeconfig, flags).map(|mut command| run(&mut command, b""))
    }
}

fn edit(kubeconfig: &Path, change: impl FnOnce(&mut Value)) {
    let mut config = serde_json::from_slice(&std::fs::read(kubeconfig).unwrap()).unwrap();
    change(&mut config);
    std::fs::write(kubeconfig, config.to_string()).unwrap();
}

/// Gathers the cases that go wrong, so that one run names them all.
#[derive(Default)]
struct Surprises(Vec<String>);

impl Surprises {
    fn expect(&mut self, case: &str, connects: bool, both: &[Ran; 2]) {
        for (program, ran) in ["kubectl", "taintctl"].iter().zip(both) {
            if (ran.code == 0 && ran.stdout.contains(r#""name":"a""#)) != connects {
                self.0.push(format!("{case}: {program} exits with {}: {}", ran.code, ran.stderr.trim()));
            }
        }
    }

    #[track_caller]
    fn assert_none(self) {
        assert!(self.0.is_empty(), "{}", self.0.join("\n"));
    }
}

#[test]
fn each_warning_is_shown_once_and_cannot_steer_the_terminal() {
    let site = site();
    let headers = "Warning: 299 - \"the \\\"old\\\" way\", 110 - \"stale\"\r\nWarning: 299 - \"a\u{9b}2J\u{202e}b\"";
    let proxy = Proxy::start(&site.plane, |_| Fault::AddHeader(headers.to_owned()));
    let [theirs, ours] = site.ask_both(&proxy.reroute(site.plane.kubeconfig("admin")), "");
    let lines: Vec<_> = ours.ended(0, &[]).stderr.lines().collect();
    assert_eq!(lines, [theirs.stderr.lines().next().unwrap(), "Warning: a\u{fffd}2J\\u{202e}b"]);
}
