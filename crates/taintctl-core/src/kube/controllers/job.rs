//! The Job controller (`pkg/controller/job`): a deleted pod counts against `backoffLimit`.

use hashbrown::HashMap;

use crate::kube::event::Loss;
use crate::state::{Cluster, WorkloadId};

#[derive(Default)]
pub(super) struct JobController {
    failures: HashMap<WorkloadId, u32>,
}

impl JobController {
    pub(super) fn count_failure(&mut self, cluster: &Cluster, job: WorkloadId) -> Result<(), Loss> {
        let Some(left) = cluster[job].failures_left else { return Ok(()) };
        let failures = self.failures.entry(job).or_default();
        *failures += 1;
        if *failures > left { Err(Loss::JobFails) } else { Ok(()) }
    }
}
