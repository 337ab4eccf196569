//! Asks the API server what the user may do.

use serde_json::{Value, json};
use taintctl_core::Text;

use crate::api::Api;
use crate::error::Error;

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
    /// The name under which the server knows the user, if it says.
    pub async fn user_name(&self) -> Result<Option<String>, Error> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let ask = || self.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review);
        match self.retrying(|error| error.is_transient() && error.status() != Some(404), ask).await {
            Ok(reply) => Ok(reply.json::<Value>()?["status"]["userInfo"]["username"].as_str().map(str::to_owned)),
            Err(error) if matches!(error.status(), Some(403 | 404)) => Ok(None),
            Err(error) => Err(error),
        }
    }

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
