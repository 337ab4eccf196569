//! Model values as Kubernetes spells them, so that they can go straight into a patch.

use serde_json::{Value, json};
use taintctl_core::api::labels::Requirement;
use taintctl_core::api::node_choice::Term;
use taintctl_core::api::toleration::Toleration;

pub fn toleration(toleration: &Toleration) -> Value {
    let texts = toleration.texts().map(|(field, text)| (field, json!(text)));
    texts.chain(toleration.seconds.map(|seconds| ("tolerationSeconds", json!(seconds)))).collect()
}

pub fn node_term(term: &Term) -> Value {
    let lists = [("matchExpressions", &term.labels.0), ("matchFields", &term.names)];
    let filled = lists.into_iter().filter(|(_, list)| !list.is_empty());
    filled.map(|(field, list)| (field, list.iter().map(requirement).collect::<Value>())).collect()
}

fn requirement(Requirement { key, test, values }: &Requirement) -> Value {
    let values = (!values.is_empty()).then(|| ("values", json!(values)));
    [("key", json!(key)), ("operator", json!(test.name()))].into_iter().chain(values).collect()
}
