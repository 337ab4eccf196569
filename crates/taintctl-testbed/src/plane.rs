//! etcd, the API server, and on request the controller manager and the scheduler.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::json;

use crate::processes::Processes;
use crate::servers::{self, Servers};
use crate::{Client, Identity, binaries, pool};

/// The controllers that make and count pods.
pub const WORKLOAD_CONTROLLERS: &str = "deployment-controller,replicaset-controller,daemonset-controller,\
    statefulset-controller,job-controller,disruption-controller";
pub const UNTHROTTLED: [&str; 2] = ["--kube-api-qps=5000", "--kube-api-burst=5000"];

/// A cluster that one test has to itself. Its objects, programs and files are out of reach once it is dropped.
pub struct ControlPlane {
    servers: Arc<Servers>,
    folder: PathBuf,
    pub identity: Identity,
    /// All but the servers.
    processes: Mutex<Processes>,
    stopped: Arc<AtomicBool>,
    /// A client with every right.
    pub api: Client,
}

impl ControlPlane {
    /// An empty etcd, and an API server with these extra flags. Without flags, an earlier test may have used them.
    pub fn start(flags: &[&str]) -> Self {
        let servers = pool::take(flags);
        let folder = tempfile::Builder::new().prefix("taintctl-testbed-").tempdir().expect("a folder").keep();
        let stopped = Arc::<AtomicBool>::default();
        let plane = Self {
            identity: servers.identity.clone(),
            processes: Mutex::new(Processes::new(&folder)),
            api: servers.client(Arc::clone(&stopped)),
            servers,
            folder,
            stopped,
        };
        plane.write("ca.crt", &plane.identity.authority);
        plane.write("server.crt", &plane.identity.certificate);
        plane.write("server.key", &plane.identity.key);
        plane
    }

    /// Starts it again after `kill("kube-apiserver")`.
    pub fn start_api_server(&self) {
        self.servers.start_api_server().unwrap_or_else(|log| panic!("the API server does not start: {log}"));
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
        self.start_scheduler_with(&[]);
    }

    pub fn start_scheduler_with(&self, flags: &[&str]) {
        self.component("kube-scheduler", &[&UNTHROTTLED, flags].concat());
    }

    fn component(&self, name: &str, flags: &[&str]) -> u32 {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig("system").display());
        self.spawn(name, &[&[kubeconfig.as_str(), "--leader-elect=false", "--secure-port=0"], flags].concat())
    }

    pub(crate) fn spawn(&self, name: &str, flags: &[&str]) -> u32 {
        self.adopt(name, binaries::command(name).args(flags).current_dir(&self.folder))
    }

    /// Runs any program for as long as the plane, with its output in the log of `name`.
    pub fn adopt(&self, name: &str, command: &mut Command) -> u32 {
        self.processes().spawn(name, command)
    }

    pub fn kill(&self, name: &str) {
        if servers::PROGRAMS.contains(&name) { self.servers.kill(name) } else { self.processes().kill(name) }
    }

    /// `None` while it runs, and -1 if a signal ended it.
    pub fn exit_code(&self, name: &str) -> Option<i32> {
        self.processes_with(name).exit_code(name)
    }

    pub fn log(&self, name: &str) -> String {
        self.processes_with(name).log(name)
    }

    fn processes_with(&self, name: &str) -> MutexGuard<'_, Processes> {
        if servers::PROGRAMS.contains(&name) { self.servers.processes() } else { self.processes() }
    }

    fn processes(&self) -> MutexGuard<'_, Processes> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn url(&self) -> String {
        self.servers.url()
    }

    pub(crate) fn port(&self) -> u16 {
        self.servers.port()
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
        let mut kubectl = binaries::command("kubectl");
        kubectl.env("KUBECONFIG", self.kubeconfig("admin")).env("KUBECACHEDIR", self.folder.join("cache"));
        kubectl
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        self.processes().kill_all();
        // A test may have failed because its servers did.
        if !std::thread::panicking() {
            pool::give_back(Arc::clone(&self.servers));
        }
    }
}
