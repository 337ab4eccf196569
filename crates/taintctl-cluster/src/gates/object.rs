//! A gate that is open while an object of any kind is as expected.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use taintctl_core::api::prose::list;
use taintctl_core::ops::GateAnswer;

use super::expectation::Expectation;
use crate::api::Api;
use crate::discovery::{Discovery, Resource};
use crate::error::Error;
use crate::query::escaped;

/// `[NAMESPACE/]KIND/NAME:FOR`.
#[derive(Clone, Debug)]
pub struct ObjectGateSpec {
    written: String,
    namespace: Option<String>,
    kind: String,
    name: String,
    expectation: Expectation,
}

impl FromStr for ObjectGateSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "expected [NAMESPACE/]KIND/NAME:FOR, such as db/clusters/orders:condition=Ready";
        // The name of an RBAC object can have colons.
        let colon = text[..text.find('=').unwrap_or(text.len())].rfind(':').ok_or(FORM)?;
        let (namespace, kind, name) = match Vec::from_iter(text[..colon].split('/'))[..] {
            ref parts if parts.iter().any(|part| matches!(*part, "" | "." | "..")) => return Err(FORM.to_owned()),
            [kind, name] => (None, kind, name),
            [namespace, kind, name] => (Some(namespace.to_owned()), kind, name),
            _ => return Err(FORM.to_owned()),
        };
        let expectation = text[colon + 1..].parse()?;
        Ok(Self { written: text.to_owned(), namespace, kind: kind.to_owned(), name: name.to_owned(), expectation })
    }
}

/// Its value is left out, as it may be a Secret's.
impl fmt::Display for ObjectGateSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_secret = self.kind.to_lowercase().starts_with("secret");
        f.write_str(
            self.written.split_once(":jsonpath").filter(|_| is_secret).map_or(&self.written, |(object, _)| object),
        )
    }
}

pub struct ObjectGate {
    api: Api,
    path: String,
    expectation: Expectation,
}

impl ObjectGate {
    /// Fails for a gate that looks mistyped: its kind or its object does not exist, or the user may not read it.
    pub async fn find(api: &Api, spec: &ObjectGateSpec, usual_namespace: &str) -> Result<Self, Error> {
        let resource = only_one(Discovery::new(api).resources_spelled(&spec.kind).await?, &spec.kind)?;
        let scope = match (&spec.namespace, resource.is_namespaced) {
            (namespace, true) => format!("/namespaces/{}", escaped(namespace.as_deref().unwrap_or(usual_namespace))),
            (None, false) => String::new(),
            (Some(_), false) => return Err(Error::Config(format!("{} have no namespace", resource.plural))),
        };
        let path = format!("{}{scope}/{}/{}", resource.root, resource.plural, escaped(&spec.name));
        match api.get_retrying(&path).await {
            Err(error) if spec.expectation.needs_object() || !error.is_not_found() => Err(error),
            _ => Ok(Self { api: api.clone(), path, expectation: spec.expectation.clone() }),
        }
    }

    pub async fn ask(&self) -> Result<GateAnswer, Error> {
        let object = match self.api.get(&self.path).await {
            Err(error) if error.is_not_found() => None,
            reply => Some(reply?.json::<Value>()?),
        };
        let unmet = self.expectation.unmet_by(object.as_ref());
        Ok(unmet.map_or(GateAnswer::Open, |why| GateAnswer::Closed(format!("is closed: {why}"))))
    }
}

/// Kubernetes' own kinds come first. Among those of others, kubectl would choose silently.
fn only_one(mut found: Vec<Resource>, word: &str) -> Result<Resource, Error> {
    let is_built_in = |resource: &Resource| !resource.group.contains('.') || resource.group.ends_with(".k8s.io");
    match &found[..] {
        [] => Err(Error::Config(format!("the server has no kind {word}"))),
        [first, _, ..] if !is_built_in(first) => {
            let names = list(found.iter().map(|resource| format!("{}.{}", resource.plural, resource.group)));
            Err(Error::Config(format!("{word} could be any of {names}: name one")))
        }
        _ => Ok(found.swap_remove(0)),
    }
}
