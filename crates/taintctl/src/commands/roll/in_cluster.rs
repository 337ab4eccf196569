//! What differs for a roll that runs in a pod.

use std::fs;

use anyhow::Result;
use taintctl_cluster::{Api, ClusterView, no_host};
use taintctl_core::answers::roll_result::RollAnswer;
use taintctl_core::api::roll_record::Pause;
use taintctl_core::ops::roll::{OwnPod, Remote, Selection, steer};
use taintctl_core::state::Cluster;

use super::process::{answer_of, variable};

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const TERMINATION_LOG: &str = "/dev/termination-log";

/// A pod on its node's network has that node's host name, and needs `POD_NAME`.
pub(super) async fn own_pod(view: &ClusterView) -> Result<Option<OwnPod>> {
    let namespace = variable("POD_NAMESPACE").or_else(|| fs::read_to_string(NAMESPACE_FILE).ok());
    let Some((namespace, name)) = namespace.zip(variable("POD_NAME").or_else(|| variable("HOSTNAME"))) else {
        return Ok(None);
    };
    Ok(OwnPod::find(&Cluster::new(view.read().await?), namespace.trim(), &name))
}

/// Why a scheduled roll may not run, if an earlier one has failed on these nodes.
pub(super) async fn earlier_failure(api: &Api, selection: &Selection) -> Result<Option<String>> {
    let rolls = answer_of(api, steer(selection.clone(), Remote::Look), no_host).await?;
    let failed = rolls.iter().find(|roll| roll.record.pauses.iter().any(Pause::is_for_failure));
    Ok(failed.map(|_| {
        format!("look at `taintctl roll {selection} --status`, and then let it go on with --resume --reason failed, or --undo it")
    }))
}

/// For `kubectl describe`, and for the controller, which reads the first line.
pub(super) fn leave_result(answer: &RollAnswer) {
    if fs::exists(TERMINATION_LOG).unwrap_or(false) {
        _ = fs::write(
            TERMINATION_LOG,
            format!("{}\n{}", answer.result.name(), answer.message.as_deref().unwrap_or_default()),
        );
    }
}
