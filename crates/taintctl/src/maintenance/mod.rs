//! Runs the user's commands.

mod record;
mod supervised;
mod supervisor;
mod syntax;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use record::Records;
use supervised::Supervised;
pub(crate) use supervisor::run_if_asked;
pub(crate) use syntax::{check_program, check_syntax};
use taintctl_core::Text;
use taintctl_core::api::roll_record::Hook;
use taintctl_core::ops::{CommandNews, Exit};
use tokio::time::{sleep, timeout};

const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Maintenance {
    limit: Duration,
    /// `None` where no file can be written. A rerun then knows as little as one on another machine.
    records: Option<Records>,
    /// The earlier processes that this one has asked about.
    earlier: RefCell<BTreeSet<Text>>,
    /// The process group of each command, until that has ended.
    running: Arc<Mutex<BTreeMap<Task, String>>>,
}

/// One run of a command that a later process may ask about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Task {
    pub(crate) node: Text,
    /// `None` for the maintenance itself.
    pub(crate) hook: Option<Hook>,
}

impl Maintenance {
    pub(crate) fn new(limit: Duration, process: &str) -> Self {
        let records = Some(Records::of(process)).filter(|records| records.create().is_ok());
        Self { limit, records, earlier: RefCell::default(), running: Arc::default() }
    }

    /// For a process that exits without waiting. The commands are not killed, as that could cut an upgrade short.
    pub(crate) fn last_words<S: Fn(&str) + Send>(&self, show: S) -> impl FnOnce() + Send + use<S> {
        let running = Arc::clone(&self.running);
        move || {
            for (Task { node, hook }, group) in running.lock().expect("no holder panics").iter() {
                let what = hook.map_or("stays cordoned, and its command goes on".to_owned(), |hook| {
                    format!("has its --{} go on", hook.name())
                });
                show(&format!("node/{node} {what} as process group {group}: a rerun waits for it"));
            }
        }
    }

    pub(crate) fn find(&self, process: Text, task: &Task) -> CommandNews {
        let news = Records::of(&process).news_of(task.hook, &task.node);
        self.earlier.borrow_mut().insert(process);
        news
    }

    /// For when the marks say how each of this process's commands has ended. With `is_over`, no mark is left at all.
    pub(crate) fn forget(&self, is_over: bool) {
        self.records.iter().for_each(Records::remove);
        self.earlier.borrow().iter().filter(|_| is_over).for_each(|process| Records::of(process).remove());
    }

    /// `show` gets each line that the command prints.
    pub(crate) async fn run(
        &self,
        script: &str,
        task: Task,
        result: Option<&str>,
        show: impl Fn(&str) + Send + 'static,
    ) -> io::Result<Exit> {
        let record = self.records.as_ref().map(|records| records.begin(task.hook, &task.node)).transpose()?;
        let mut supervisor = supervisor::command(script, self.limit)?;
        supervisor.env("NODE", &*task.node).envs(result.map(|result| ("RESULT", result)));
        let mut command =
            Supervised::start(supervisor.stdin(record.map_or_else(Stdio::null, Stdio::from)), show).await?;
        let running = || self.running.lock().expect("no holder panics");
        running().insert(task.clone(), command.group.clone());
        let exit = match command.exit().await? {
            Some(exit) => exit,
            None => self.outlasting_supervisor(&task).await,
        };
        running().remove(&task);
        Ok(exit)
    }

    /// Somebody has killed the supervisor, and perhaps not the command.
    async fn outlasting_supervisor(&self, Task { node, hook }: &Task) -> Exit {
        let ended = async {
            while self.records.as_ref().is_some_and(|records| records.news_of(*hook, node) == CommandNews::Running) {
                sleep(POLL).await;
            }
        };
        timeout(self.limit, ended).await.map_or(Exit::TimedOut(self.limit), |()| Exit::Killed)
    }
}

/// For a command that only answers a question. It is killed if nobody waits for its answer any more.
pub(crate) async fn ask(
    script: &str,
    node: &str,
    limit: Duration,
    show: impl Fn(&str) + Send + 'static,
) -> io::Result<Exit> {
    let mut supervisor = supervisor::command(script, limit)?;
    let mut command = Supervised::start(supervisor.env("NODE", node).stdin(Stdio::null()), show).await?;
    command.dies_when_dropped = true;
    Ok(command.exit().await?.unwrap_or(Exit::Killed))
}
