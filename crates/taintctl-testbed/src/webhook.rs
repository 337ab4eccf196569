//! A validating webhook that the real API server calls, for faults that it will not produce by itself.

use std::io::{self, Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::ControlPlane;
use crate::http::{Request, Server, serve};

pub struct Webhook {
    _server: Server,
}

impl Webhook {
    /// Has `judge` decide each `operation` on a core `resource`. It gets the request, and returns a status code to refuse
    /// it with. The API server takes a moment to notice a new webhook.
    pub fn start(
        plane: &ControlPlane,
        (operation, resource): (&str, &str),
        judge: impl Fn(&Value) -> Option<u16> + Send + Sync + 'static,
    ) -> Self {
        let identity = &plane.identity;
        let tls = identity.server_config();
        let server = Server::listen(move |stream| answer_review(stream, &tls, &judge));
        plane.api.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": format!("hook-{}", server.port())},
            "webhooks": [{
                "name": "test.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "rules": [{"apiGroups": [""], "apiVersions": ["*"], "operations": [operation], "resources": [resource]}],
                "clientConfig": {"url": format!("https://127.0.0.1:{}", server.port()), "caBundle": BASE64_STANDARD.encode(&identity.authority)},
            }],
        }));
        std::thread::sleep(std::time::Duration::from_secs(2));
        Self { _server: server }
    }
}

pub(crate) fn answer_review(
    stream: impl Read + Write,
    tls: &Arc<ServerConfig>,
    judge: &impl Fn(&Value) -> Option<u16>,
) -> io::Result<()> {
    let answer = |request: Request| {
        let mut review: Value = serde_json::from_slice(&request.body).expect("an AdmissionReview");
        let (refusal, asked) = (judge(&review["request"]), review["request"].take());
        let status = refusal.map(|code| json!({"code": code, "message": "the test says no"}));
        review["response"] = json!({"uid": asked["uid"], "allowed": refusal.is_none(), "status": status});
        (200, review.to_string().into())
    };
    let connection = ServerConnection::new(Arc::clone(tls)).map_err(io::Error::other)?;
    serve(StreamOwned::new(connection, stream), &answer)
}
