//! Reads and deletes keys in etcd itself, where no finalizer, webhook or grace period is in the way.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// etcd's limit.
const OPERATIONS_PER_TRANSACTION: usize = 128;

/// The revision at which each object was last written, by keys such as `pods/default/web`.
pub(crate) type Revisions = BTreeMap<String, String>;

pub(crate) fn revisions(url: &str) -> Result<Revisions> {
    // `0` is the character after `/`.
    let [first, end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
    let answer = call(url, "range", &json!({"key": first, "range_end": end, "keys_only": true}))?;
    let mut revisions = Revisions::new();
    for entry in answer["kvs"].as_array().context("etcd lists no keys")? {
        let key = String::from_utf8(BASE64_STANDARD.decode(entry["key"].as_str().unwrap_or_default())?)?;
        revisions.insert(key.trim_start_matches("/registry/").to_owned(), entry["mod_revision"].to_string());
    }
    Ok(revisions)
}

pub(crate) fn delete(url: &str, keys: &[&String]) -> Result<()> {
    let deletion = |key| json!({"request_delete_range": {"key": BASE64_STANDARD.encode(format!("/registry/{key}"))}});
    for chunk in keys.chunks(OPERATIONS_PER_TRANSACTION) {
        call(url, "txn", &json!({"success": Vec::from_iter(chunk.iter().map(deletion))}))?;
    }
    Ok(())
}

fn call(url: &str, method: &str, body: &Value) -> Result<Value> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let response = agent.post(format!("{url}/v3/kv/{method}")).send(body.to_string())?;
    Ok(serde_json::from_slice(&response.into_body().read_to_vec()?)?)
}
