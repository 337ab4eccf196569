//! etcd, the API server, and on request the controller manager and the scheduler.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rcgen::KeyPair;
use serde_json::json;

use crate::processes::Processes;
use crate::{Client, Identity, binary, wait_for};

/// The controllers that make and count pods.
pub const WORKLOAD_CONTROLLERS: &str = "deployment-controller,replicaset-controller,daemonset-controller,\
    statefulset-controller,job-controller,disruption-controller";
pub const UNTHROTTLED: [&str; 2] = ["--kube-api-qps=5000", "--kube-api-burst=5000"];

/// Each user's token is its name. `system` is for Kubernetes' own components, and the last two have no rights.
const USERS: &str =
    "admin,admin,admin,system:masters\nsystem,system,system,system:masters\nalice,alice,alice\nbob,bob,bob\n";

/// Everything that it starts and writes is gone when it is dropped.
pub struct ControlPlane {
    folder: PathBuf,
    /// The API server's, then etcd's for clients and for peers.
    ports: [u16; 3],
    flags: Vec<String>,
    pub identity: Identity,
    processes: Mutex<Processes>,
    stopped: Arc<AtomicBool>,
    /// A client with every right.
    pub api: Client,
}

impl ControlPlane {
    /// Starts etcd and an API server with these extra flags.
    pub fn start(flags: &[&str]) -> Self {
        // Another test can take a port between our finding it free and the server binding it.
        let attempt = || Self::try_start(flags);
        attempt()
            .or_else(|_| attempt())
            .or_else(|_| attempt())
            .unwrap_or_else(|log| panic!("the control plane does not start: {log}"))
    }

    fn try_start(flags: &[&str]) -> Result<Self, String> {
        let folder = tempfile::Builder::new().prefix("taintctl-testbed-").tempdir().expect("a folder").keep();
        let ports = [(); 3]
            .map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"))
            .map(|it| it.local_addr().expect("its address").port());
        let (identity, stopped) = (Identity::generate(), Arc::<AtomicBool>::default());
        let api =
            Client::new(&format!("https://127.0.0.1:{}", ports[0]), &identity.authority, "admin", Arc::clone(&stopped));
        let flags = flags.iter().map(|flag| flag.replace("$FOLDER", &folder.display().to_string())).collect();
        let plane =
            Self { processes: Mutex::new(Processes::new(&folder)), folder, ports, flags, identity, stopped, api };

        let signing = KeyPair::generate().expect("a key");
        plane.write("ca.crt", &plane.identity.authority);
        plane.write("server.crt", &plane.identity.certificate);
        plane.write("server.key", &plane.identity.key);
        plane.write("accounts.key", &signing.serialize_pem());
        plane.write("accounts.pub", &signing.public_key_pem());
        plane.write("tokens.csv", USERS);
        let [clients, peers] = [ports[1], ports[2]].map(|port| format!("http://127.0.0.1:{port}"));
        plane.spawn(
            "etcd",
            &[
                "--data-dir=etcd",
                &format!("--listen-client-urls={clients}"),
                &format!("--advertise-client-urls={clients}"),
                &format!("--listen-peer-urls={peers}"),
                "--unsafe-no-fsync",
                "--heartbeat-interval=20",
                "--election-timeout=100",
                "--quota-backend-bytes=8000000000",
            ],
        );
        plane.try_start_api_server().map(|()| plane)
    }

    fn try_start_api_server(&self) -> Result<(), String> {
        let (port, etcd) =
            (format!("--secure-port={}", self.ports[0]), format!("--etcd-servers=http://127.0.0.1:{}", self.ports[1]));
        let usual = [
            &port,
            &etcd,
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--disable-admission-plugins=ServiceAccount",
            "--allow-privileged",
        ];
        self.spawn(
            "kube-apiserver",
            &usual.into_iter().chain(self.flags.iter().map(String::as_str)).collect::<Vec<_>>(),
        );
        wait_for("the API server", || {
            let dead = ["etcd", "kube-apiserver"].into_iter().find(|name| self.exit_code(name).is_some());
            let is_up = || {
                ["/readyz", "/api/v1/namespaces/default"].iter().all(|path| self.api.call("GET", path, None).is_ok())
            };
            dead.map(|name| Err(self.log(name))).or_else(|| is_up().then_some(Ok(())))
        })
    }

    /// Starts it again after `kill("kube-apiserver")`.
    pub fn start_api_server(&self) {
        self.try_start_api_server().unwrap_or_else(|log| panic!("the API server does not start: {log}"));
    }

    /// Returns its process id.
    pub fn start_controllers(&self, controllers: &str, flags: &[&str]) -> u32 {
        self.component("kube-controller-manager", &[&[format!("--controllers={controllers}").as_str()], flags].concat())
    }

    /// Kubernetes' own evictor, and little else. It finds a node's pods by an index that another controller has to build.
    pub fn start_evictor(&self, flags: &[&str]) -> u32 {
        let patient = ["--node-monitor-grace-period=1h", "--node-startup-grace-period=1h"];
        self.start_controllers("taint-eviction-controller,node-lifecycle-controller", &[&patient, flags].concat())
    }

    pub fn start_scheduler(&self) {
        self.component("kube-scheduler", &UNTHROTTLED);
    }

    fn component(&self, name: &str, flags: &[&str]) -> u32 {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig("system").display());
        self.spawn(name, &[&[kubeconfig.as_str(), "--leader-elect=false", "--secure-port=0"], flags].concat())
    }

    pub(crate) fn spawn(&self, name: &str, flags: &[&str]) -> u32 {
        self.adopt(name, Command::new(binary(name)).args(flags).current_dir(&self.folder))
    }

    /// Runs any program for as long as the plane, with its output in the log of `name`.
    pub fn adopt(&self, name: &str, command: &mut Command) -> u32 {
        self.processes().spawn(name, command)
    }

    pub fn kill(&self, name: &str) {
        self.processes().kill(name);
    }

    /// `None` while it runs, and -1 if a signal ended it.
    pub fn exit_code(&self, name: &str) -> Option<i32> {
        self.processes().exit_code(name)
    }

    pub fn log(&self, name: &str) -> String {
        std::fs::read_to_string(self.processes().log_of(name)).unwrap_or_default()
    }

    fn processes(&self) -> std::sync::MutexGuard<'_, Processes> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.ports[0])
    }

    pub(crate) fn port(&self) -> u16 {
        self.ports[0]
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes a file, all at once, that goes away with the plane.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let (path, draft) = (self.folder.join(name), tempfile::NamedTempFile::new_in(&self.folder).expect("a file"));
        std::fs::write(&draft, text).and_then(|()| Ok(draft.persist(&path)?)).expect("a file");
        path
    }

    /// A kubeconfig for `admin`, `alice` or `bob`.
    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.kubeconfig_with(user, &json!({"token": user}))
    }

    pub fn kubeconfig_with(&self, name: &str, credentials: &serde_json::Value) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": {"server": self.url(), "certificate-authority": self.folder.join("ca.crt")}}],
            "users": [{"name": name, "user": credentials}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
        });
        self.write(&format!("{name}.kubeconfig"), &config.to_string())
    }

    /// The real kubectl, as `admin`.
    pub fn kubectl(&self) -> Command {
        let mut kubectl = Command::new(binary("kubectl"));
        kubectl.env("KUBECONFIG", self.kubeconfig("admin")).env("KUBECACHEDIR", self.folder.join("cache"));
        kubectl
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
    }
}
