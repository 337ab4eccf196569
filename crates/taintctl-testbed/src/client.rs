//! A blocking API client. In a test a failed request is a failed test, so most of it panics.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const CLUSTER_WIDE: [&str; 12] = [
    "DeviceClass",
    "ResourceSlice",
    "DedicatedPool",
    "Node",
    "Namespace",
    "PriorityClass",
    "RuntimeClass",
    "PersistentVolume",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "ValidatingWebhookConfiguration",
];

/// Code 0 means that no answer came.
#[derive(Debug)]
pub struct Refused {
    pub code: u16,
    pub message: String,
}

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
    token: String,
    stopped: Arc<AtomicBool>,
}

fn collection_of(object: &Value) -> String {
    let (version, kind) =
        (object["apiVersion"].as_str().expect("an apiVersion"), object["kind"].as_str().expect("a kind"));
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
    let scope = if CLUSTER_WIDE.contains(&kind) { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{version}{scope}/{}{}", kind.to_lowercase(), if kind.ends_with('s') { "es" } else { "s" })
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), object["metadata"]["name"].as_str().expect("a name"))
}

impl Client {
    pub(crate) fn new(url: &str, authority: &str, token: &str, stopped: Arc<AtomicBool>) -> Self {
        crate::http::enable_tls();
        let authority = Certificate::from_pem(authority.as_bytes()).expect("a certificate");
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[authority])).build();
        let config = Agent::config_builder().tls_config(tls).proxy(None).http_status_as_error(false);
        let agent = config.max_idle_connections(64).max_idle_connections_per_host(64).build().into();
        Self { agent, url: url.to_owned(), token: token.to_owned(), stopped }
    }

    /// Whether the control plane has been dropped.
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    fn open(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<ureq::http::Response<ureq::Body>, Refused> {
        // The server may be another test's by now.
        if self.is_stopped() {
            return Err(Refused { code: 0, message: "the control plane has been dropped".to_owned() });
        }
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", if method == "PATCH" { "application/merge-patch+json" } else { "application/json" })
            .body(body.map(Value::to_string).unwrap_or_default())
            .expect("a well-formed request");
        self.agent.run(request).map_err(|error| Refused { code: 0, message: error.to_string() })
    }

    /// The body as the server sends it in this media type.
    #[track_caller]
    pub fn get_bytes(&self, path: &str, media_type: &str) -> Vec<u8> {
        let request =
            self.agent.get(format!("{}{path}", self.url)).header("Authorization", format!("Bearer {}", self.token));
        let mut response = request.header("Accept", media_type).call().expect("an answer");
        assert_eq!((response.status().as_u16(), response.body().mime_type()), (200, Some(media_type)));
        response.body_mut().with_config().limit(u64::MAX).read_to_vec().expect("a body")
    }

    pub fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, Refused> {
        let response = self.open(method, path, body)?;
        let code = response.status().as_u16();
        let answer: Value =
            serde_json::from_reader(BufReader::new(response.into_body().into_reader())).unwrap_or_default();
        if code < 300 { Ok(answer) } else { Err(Refused { code, message: answer["message"].to_string() }) }
    }

    #[track_caller]
    fn must(&self, method: &str, path: &str, body: Option<&Value>) -> Value {
        match self.call(method, path, body) {
            Ok(answer) => answer,
            Err(refused) => panic!("{method} {path}: {refused:?}"),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.must("GET", path, None)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let Value::Array(items) = self.get(path)["items"].take() else { panic!("{path} is no list") };
        items
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Refused> {
        self.call("POST", &collection_of(object), Some(object))
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.must("POST", &collection_of(object), Some(object))
    }

    /// Creates the object as it is: with its status, and without the taint that admission gives a new node.
    #[track_caller]
    pub fn plant(&self, object: &Value) -> Value {
        let created = self.create(object);
        if object["kind"] == "Node" {
            self.patch(&path_of(object), &serde_json::json!({"spec": {"taints": object["spec"]["taints"]}}))
        } else if object["status"].is_object() {
            self.patch(&format!("{}/status", path_of(object)), &serde_json::json!({"status": object["status"]}))
        } else {
            created
        }
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.must("PATCH", path, Some(patch))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.must("DELETE", path, None);
    }

    /// Calls `on_event` with the type and the object from another thread, first for each object that exists now.
    pub fn watch(&self, path: &str, mut on_event: impl FnMut(&str, &Value) + Send + 'static) {
        let (client, path) = (self.clone(), path.to_owned());
        let mut listed = Some(self.get(&path));
        std::thread::spawn(move || {
            let mut version = Value::Null;
            while !client.is_stopped() {
                if let Some(list) = listed.take() {
                    list["items"].as_array().into_iter().flatten().for_each(|item| on_event("ADDED", item));
                    version = list["metadata"]["resourceVersion"].clone();
                }
                let stream = client.open(
                    "GET",
                    &format!("{path}?watch=1&resourceVersion={}", version.as_str().unwrap_or("0")),
                    None,
                );
                let lines = stream
                    .into_iter()
                    .flat_map(|stream| BufReader::new(stream.into_body().into_reader()).lines().map_while(Result::ok));
                for event in lines.map_while(|line| serde_json::from_str::<Value>(&line).ok()) {
                    if client.is_stopped() {
                        return;
                    }
                    match event["type"].as_str() {
                        None | Some("ERROR") => listed = client.call("GET", &path, None).ok(),
                        Some(kind) => {
                            version = event["object"]["metadata"]["resourceVersion"].clone();
                            on_event(kind, &event["object"]);
                        }
                    }
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        });
    }
}
