//! A webhook behind a Service, which the real API server reaches only while that Service has an endpoint.
//!
//! Loopback has no pod network. So the API server picks an endpoint itself, and dials it through a tunnel whose far end
//! answers for every pod.

use std::io::{self, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tempfile::TempDir;

use crate::http::read_request;
use crate::objects::{gate, pod};
use crate::webhook::answer_review;
use crate::{ControlPlane, wait_until};

pub struct Gate(TempDir);

impl Gate {
    /// The controllers that make a Service's endpoints, in old and new versions.
    pub const CONTROLLERS: &str = "endpoints-controller,endpointslice-controller";

    /// With a control plane that uses its tunnel.
    pub fn with_plane() -> (Self, ControlPlane) {
        let folder = TempDir::new().expect("a folder");
        let (socket, file) = (folder.path().join("tunnel"), folder.path().join("egress.json"));
        let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let configuration = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        std::fs::write(&file, configuration.to_string()).expect("a file");
        let egress = format!("--egress-selector-config-file={}", file.display());
        (Self(folder), ControlPlane::start(&["--enable-aggregator-routing=true", &egress]))
    }

    /// From now on, every new pod needs a ready pod of the app `gate`. There must be one.
    pub fn close(&self, plane: &ControlPlane) {
        let listener = UnixListener::bind(self.0.path().join("tunnel")).expect("a socket");
        let (tls, (asked, was_asked)) = (plane.identity.server_config(), std::sync::mpsc::channel());
        let answer = move |mut stream: UnixStream| -> io::Result<()> {
            read_request(&mut BufReader::new(&stream))?;
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            answer_review(stream, &tls, &|_| asked.send(()).ok().and(None))
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(stream)));

        let authority = BASE64_STANDARD.encode(&plane.identity.authority);
        for object in gate(json!({"clientConfig": {"caBundle": authority}})) {
            plane.api.create(&object);
        }
        let probe = pod("probe", json!({}));
        wait_until("the webhook to be asked", || {
            plane.api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", Some(&probe)).is_ok()
                && was_asked.try_recv().is_ok()
        });
    }
}
