//! The paths of objects and of lists.

use taintctl_core::api::Kind;
use taintctl_core::ops::{self, Scope};

/// Some objects of one kind.
#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) kind: Kind,
    namespace: Option<String>,
    selectors: String,
}

impl Query {
    pub(crate) fn all(kind: Kind) -> Self {
        Self { kind, namespace: None, selectors: String::new() }
    }

    pub(crate) fn pods_on(node: &str) -> Self {
        Self::all(Kind::Pod).with_field("spec.nodeName", node)
    }

    pub(crate) fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    pub(crate) fn with_field(self, field: &str, value: &str) -> Self {
        Self { selectors: format!("{}&fieldSelector={field}%3D{}", self.selectors, escaped(value)), ..self }
    }

    pub(crate) fn with_labels(self, selector: impl ToString) -> Self {
        Self { selectors: format!("{}&labelSelector={}", self.selectors, escaped(&selector.to_string())), ..self }
    }

    pub(crate) fn path(&self, api_version: &str, parameters: &str) -> String {
        format!("{}?{parameters}{}", collection(self.kind, api_version, self.namespace.as_deref()), self.selectors)
    }
}

impl From<&ops::Query> for Query {
    fn from(query: &ops::Query) -> Self {
        let all = Self::all(query.kind);
        match &query.scope {
            Scope::All => all,
            Scope::Namespace(namespace) => all.in_namespace(namespace),
            Scope::Named { namespace, name } => all.in_namespace(namespace).with_field("metadata.name", name),
            Scope::OnNode(node) => all.with_field("spec.nodeName", node),
            Scope::Labelled(key) => all.with_labels(key),
        }
    }
}

fn collection(kind: Kind, api_version: &str, namespace: Option<&str>) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|namespace| format!("/namespaces/{}", escaped(namespace))).unwrap_or_default();
    format!("/{root}/{api_version}{scope}/{}", kind.resource())
}

/// The path of one object. `namespace` is empty for a kind that has none.
pub(crate) fn path_of(kind: Kind, (namespace, name): (&str, &str)) -> String {
    format!("{}/{}", collection(kind, kind.api_version(), kind.is_namespaced().then_some(namespace)), escaped(name))
}

/// Text made safe for one segment of a path, or for a query's value.
pub(crate) fn escaped(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}
