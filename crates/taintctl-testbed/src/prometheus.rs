//! A real Prometheus on loopback, behind TLS and a password. It scrapes nothing.

use std::process::Command;

use serde_json::json;

use crate::{ControlPlane, chart, wait_until};

pub const PROMETHEUS_ACCOUNT: &str = "roll:hunter2";
const PASSWORD_HASH: &str = "$2b$04$iHOR7ATWWbCaebiaFowAseYyYZDZC8hD0jp8AJmFINELW2zk2DFMq";

impl ControlPlane {
    /// Returns its port. Its authority is the plane's, in `ca.crt`.
    pub fn start_prometheus(&self) -> u16 {
        let version = Command::new("prometheus").arg("--version").output();
        assert!(version.is_ok(), "this test needs prometheus on the PATH, as from Debian's package of that name");
        let port = chart::free_port();
        let tls = json!({"cert_file": "server.crt", "key_file": "server.key"});
        self.write(
            "web.yaml",
            &json!({"tls_server_config": tls, "basic_auth_users": {"roll": PASSWORD_HASH}}).to_string(),
        );
        self.write("prometheus.yaml", "{}");
        let mut server = Command::new("prometheus");
        server.args(["--config.file=prometheus.yaml", "--web.config.file=web.yaml", "--storage.tsdb.path=series"]);
        self.adopt(
            "prometheus",
            server.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(self.folder()),
        );
        wait_until("Prometheus", || self.log("prometheus").contains("ready to receive"));
        port
    }
}
