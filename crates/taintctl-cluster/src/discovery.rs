//! Which kinds a server has. Asking for the kind itself proves nothing: the 404 for one that is not installed
//! is plain text, like a gateway's, and RBAC answers even before that.

use std::collections::HashMap;

use serde_json::Value;
use taintctl_core::api::Kind;

use crate::api::Api;
use crate::error::Error;

pub(crate) struct Resource {
    pub(crate) group: String,
    /// The path of its group and version.
    pub(crate) root: String,
    pub(crate) plural: String,
    pub(crate) is_namespaced: bool,
}

/// The server's discovery documents, each fetched once.
pub(crate) struct Discovery<'a> {
    api: &'a Api,
    documents: HashMap<String, Result<Value, Error>>,
}

impl<'a> Discovery<'a> {
    pub(crate) fn new(api: &'a Api) -> Self {
        Self { api, documents: HashMap::new() }
    }

    /// Also notes in which version, for the kind's lists.
    pub(crate) async fn serves(&mut self, kind: Kind) -> Result<bool, Error> {
        for api_version in kind.api_versions() {
            let groups = self.document("/apis".to_owned()).await?;
            let mut versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
            if versions.any(|version| version["groupVersion"] == api_version) {
                let served = self.document(format!("/apis/{api_version}")).await?;
                if items(&served["resources"]).any(|resource| resource["name"] == kind.resource()) {
                    self.api.observed().api_versions.insert(kind, api_version);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The resources that kubectl would take this word for: a kind, a plural or a short name, with or without its group.
    pub(crate) async fn resources_spelled(&mut self, word: &str) -> Result<Vec<Resource>, Error> {
        let (name, wanted_group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        let groups = items(&self.document("/apis".to_owned()).await?["groups"]);
        let versions = groups.filter_map(|group| group["preferredVersion"]["groupVersion"].as_str()?.split_once('/'));
        let mut paths = vec![(String::new(), "/api/v1".to_owned())];
        paths.extend(versions.map(|(group, version)| (group.to_owned(), format!("/apis/{group}/{version}"))));
        paths.retain(|(group, _)| wanted_group.is_none_or(|wanted| wanted == group));

        let is_spelled = |resource: &&Value| {
            let names = ["name", "singularName", "kind"].map(|field| &resource[field]).into_iter();
            let mut names = names.chain(items(&resource["shortNames"])).filter_map(Value::as_str);
            names.any(|known| known.eq_ignore_ascii_case(name))
        };
        let mut found = Vec::new();
        for (group, path) in paths {
            // An extension's server that is down must not hide the others' kinds.
            let Ok(served) = self.api.get(&path).await.and_then(|reply| reply.json::<Value>()) else { continue };
            for resource in items(&served["resources"]).filter(is_spelled) {
                let Some(plural) = resource["name"].as_str().filter(|plural| !plural.contains('/')) else { continue };
                let (group, root, plural) = (group.clone(), path.clone(), plural.to_owned());
                found.push(Resource { group, root, plural, is_namespaced: resource["namespaced"] == true });
            }
        }
        Ok(found)
    }

    async fn document(&mut self, path: String) -> Result<&Value, Error> {
        if !self.documents.contains_key(&path) {
            let document = self.api.get_retrying(&path).await.and_then(|reply| reply.json());
            self.documents.insert(path.clone(), document);
        }
        self.documents[&path].as_ref().map_err(Error::clone)
    }
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}
