//! etcd and the API server: the part of a control plane that can outlast a test.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rcgen::KeyPair;

use crate::binaries;
use crate::client::Client;
use crate::etcd::{self, Revisions};
use crate::processes::Processes;
use crate::tls::Identity;
use crate::wait::wait_for;

pub(crate) const PROGRAMS: [&str; 2] = ["etcd", "kube-apiserver"];

/// Only real kubelets have a use for a pod's token.
pub(crate) const WITH_ACCOUNTS: &str = "--enable-admission-plugins=ServiceAccount";
const WITHOUT_ACCOUNTS: &str = "--disable-admission-plugins=ServiceAccount";

/// Each user's token is its name. `system` is for Kubernetes' own components, and the last two have no rights.
const USERS: &str =
    "admin,admin,admin,system:masters\nsystem,system,system,system:masters\nalice,alice,alice\nbob,bob,bob\n";

/// The namespaces are created in the background, and readiness does not wait for them.
const SIGNS_OF_LIFE: [&str; 3] = ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-node-lease"];

pub(crate) struct Servers {
    /// The API server's, then etcd's for clients and for peers.
    ports: [u16; 3],
    flags: Vec<String>,
    pub(crate) identity: Identity,
    /// What etcd held before any test used it.
    pub(crate) first_revisions: Revisions,
    processes: Mutex<Processes>,
    was_killed: AtomicBool,
}

impl Servers {
    pub(crate) fn start(flags: &[&str]) -> Self {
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
        let mut servers = Self {
            ports,
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            identity: Identity::generate(),
            first_revisions: Revisions::new(),
            processes: Mutex::new(Processes::new(&folder)),
            was_killed: AtomicBool::new(false),
        };

        let signing = KeyPair::generate().expect("a key");
        let write = |name: &str, text: &str| std::fs::write(folder.join(name), text).expect("a file");
        write("server.crt", &servers.identity.certificate);
        write("server.key", &servers.identity.key);
        write("accounts.key", &signing.serialize_pem());
        write("accounts.pub", &signing.public_key_pem());
        write("tokens.csv", USERS);
        let [clients, peers] = [ports[1], ports[2]].map(|port| format!("http://127.0.0.1:{port}"));
        servers.spawn(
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
        servers.start_api_server()?;
        servers.first_revisions = etcd::revisions(&servers.etcd_url()).map_err(|error| error.to_string())?;
        Ok(servers)
    }

    pub(crate) fn start_api_server(&self) -> Result<(), String> {
        let port = format!("--secure-port={}", self.port());
        let etcd = format!("--etcd-servers={}", self.etcd_url());
        let usual = [
            port.as_str(),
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
            if self.flags.iter().any(|flag| flag == WITH_ACCOUNTS) { WITH_ACCOUNTS } else { WITHOUT_ACCOUNTS },
            "--allow-privileged",
        ];
        self.spawn(
            "kube-apiserver",
            &usual.into_iter().chain(self.flags.iter().map(String::as_str)).collect::<Vec<_>>(),
        );
        let api = self.client(Arc::default());
        wait_for("the API server", || {
            let dead = PROGRAMS.into_iter().find(|name| self.processes().exit_code(name).is_some());
            let is_up = || SIGNS_OF_LIFE.iter().all(|path| api.call("GET", path, None).is_ok());
            dead.map(|name| Err(self.processes().log(name))).or_else(|| is_up().then_some(Ok(())))
        })
    }

    fn spawn(&self, name: &str, flags: &[&str]) {
        let mut processes = self.processes();
        let folder = processes.folder().to_owned();
        processes.spawn(name, binaries::command(name).args(flags).current_dir(folder));
    }

    pub(crate) fn kill(&self, name: &str) {
        self.was_killed.store(true, Ordering::SeqCst);
        self.processes().kill(name);
    }

    /// Whether they have no extra flags, and have run without a break.
    pub(crate) fn are_as_usual(&self) -> bool {
        self.flags.is_empty() && !self.was_killed.load(Ordering::SeqCst)
    }

    pub(crate) fn processes(&self) -> MutexGuard<'_, Processes> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A client with every right, which sends nothing once `stopped` is set.
    pub(crate) fn client(&self, stopped: Arc<AtomicBool>) -> Client {
        Client::new(&self.url(), &self.identity.authority, "admin", stopped)
    }

    pub(crate) fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port())
    }

    pub(crate) fn port(&self) -> u16 {
        self.ports[0]
    }

    pub(crate) fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[1])
    }
}
