//! Asks the API server what the user may do.

use serde_json::{Value, json};
use taintctl_core::Text;

use crate::api::Api;

/// An empty namespace or name stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: &'static str,
    pub group: &'static str,
    /// With its subresource, as in `pods/eviction`.
    pub resource: &'static str,
    pub namespace: Text,
    pub name: Text,
}

impl Api {
    /// False if the server does not say, so that the request itself finds out.
    pub async fn denies(&self, Right { verb, group, resource, namespace, name }: &Right) -> bool {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({
            "verb": verb,
            "group": group,
            "resource": resource,
            "subresource": subresource,
            "namespace": namespace,
            "name": name,
        });
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let answer = self.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await;
        answer.and_then(|reply| reply.json::<Value>()).is_ok_and(|review| review["status"]["allowed"] == false)
    }
}
