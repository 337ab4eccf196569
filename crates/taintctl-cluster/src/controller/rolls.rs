//! Exports where each roll stands: the unfinished ones by their marks and Leases, and the scheduled ones by their Jobs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;
use taintctl_core::answers::roll_watch::{JobRun, JobState, Standing, standings};
use taintctl_core::api::Kind;
use taintctl_core::api::host_work::{ROLE, SCHEDULED};
use taintctl_core::api::roll_record::{RollPhase, RollResult};
use taintctl_core::api::time::Time;
use taintctl_core::ops::roll::{OpenRoll, Selection};
use tokio::time::sleep;
use tracing::warn;

use super::metrics::Labelled;
use super::term::Term;
use crate::error::Error;
use crate::query::Query;

const INTERVAL: Duration = Duration::from_secs(5);
/// A roll renews its Lease every 2 s, by its own clock.
const SIGN_OF_LIFE_LASTS: Duration = Duration::from_secs(60);

impl Term<'_> {
    /// `namespace` has the Jobs.
    pub(super) async fn report_rolls(&self, namespace: &str) -> Infallible {
        loop {
            match tokio::try_join!(self.open_rolls(), self.job_runs(namespace)) {
                Ok((open, jobs)) if self.enforcer.borrow().is_fresh() => self.export(&standings(&open, &jobs)),
                Ok(_) => {}
                Err(error) => warn!(%error, "cannot read the rolls for --watch-rolls"),
            }
            sleep(INTERVAL).await;
        }
    }

    async fn open_rolls(&self) -> Result<Vec<OpenRoll>, Error> {
        let all = Selection::Selected(Default::default());
        let marked = OpenRoll::marks_by_roll(self.enforcer.borrow().nodes(), &all);
        let mut rolls = Vec::new();
        for (id, marks) in marked {
            let lease = self.api.lease(&OpenRoll::lease_of(&id)).await?.unwrap_or_default();
            let is_alive = lease.renewed_at.is_some_and(|then| self.now().since(then) < SIGN_OF_LIFE_LASTS);
            let holder = Some(lease.record.holder).filter(|holder| is_alive && !holder.is_empty());
            rolls.push(OpenRoll { id, marks, record: *lease.roll, holder, lifted: Vec::new() });
        }
        Ok(rolls)
    }

    async fn job_runs(&self, namespace: &str) -> Result<Vec<JobRun>, Error> {
        let list = async |kind| -> Result<Vec<Value>, Error> {
            let path = self.api.list_path(&Query::all(kind).in_namespace(namespace).with_labels(SCHEDULED), "");
            Ok(serde_json::from_value(self.api.get(&path).await?.json::<Value>()?["items"].take()).unwrap_or_default())
        };
        let (jobs, mut pods) = (list(Kind::Job).await?, list(Kind::Pod).await?);
        pods.sort_by_key(|pod| time_of(&pod["metadata"]["creationTimestamp"]));
        let by_job = pods.iter().filter_map(|pod| Some((pod["metadata"]["ownerReferences"][0]["uid"].as_str()?, pod)));
        let last_pods = BTreeMap::from_iter(by_job);
        Ok(jobs
            .iter()
            .filter_map(|job| job_run(job, last_pods.get(job["metadata"]["uid"].as_str()?).copied()))
            .collect())
    }

    fn export(&self, standings: &[Standing]) {
        let metrics = &self.metrics.rolls;
        metrics.clear();
        for Standing { name, result, phases, waiting_for, last_progress, would_finish } in standings {
            let set = |family: &Labelled, label: Option<(&'static str, &str)>, value: i64| {
                let labels =
                    [("roll", name.as_str())].into_iter().chain(label).map(|(key, value)| (key, value.to_owned()));
                family.get_or_create(&Vec::from_iter(labels)).set(value);
            };
            for possible in RollResult::ALL.into_iter().filter(|_| result.is_some()) {
                set(&metrics.result, Some(("result", possible.name())), (*result == Some(possible)).into());
            }
            for phase in RollPhase::ALL.into_iter().filter(|_| !phases.is_empty()) {
                set(
                    &metrics.nodes,
                    Some(("phase", phase.name())),
                    phases.iter().filter(|&&it| it == phase).count() as i64,
                );
            }
            waiting_for.iter().for_each(|reason| set(&metrics.waiting, Some(("reason", reason)), 1));
            last_progress.iter().for_each(|time| set(&metrics.last_progress, None, time.millis() / 1000));
            would_finish.iter().for_each(|&would| set(&metrics.would_finish, None, would.into()));
        }
    }
}

fn time_of(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok().map(|time: jiff::Timestamp| Time::from_seconds(time.as_second()))
}

fn job_run(job: &Value, last_pod: Option<&Value>) -> Option<JobRun> {
    let labels = &job["metadata"]["labels"];
    let mut conditions =
        job["status"]["conditions"].as_array().into_iter().flatten().filter(|it| it["status"] == "True");
    let end = conditions.find(|it| it["type"] == "Complete" || it["type"] == "Failed");
    let message =
        last_pod.and_then(|pod| pod["status"]["containerStatuses"][0]["state"]["terminated"]["message"].as_str());
    let said =
        RollResult::ALL.into_iter().find(|result| message.and_then(|text| text.lines().next()) == Some(result.name()));
    Some(JobRun {
        roll: labels[SCHEDULED].as_str()?.into(),
        is_forecast: labels[ROLE] == "forecast",
        created: time_of(&job["metadata"]["creationTimestamp"])?,
        ended: end.and_then(|end| time_of(&end["lastTransitionTime"])),
        state: match end {
            None => JobState::Active,
            Some(end) if end["type"] == "Complete" => JobState::Complete,
            Some(_) => JobState::Failed(said),
        },
    })
}
