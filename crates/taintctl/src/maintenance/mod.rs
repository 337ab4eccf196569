//! Runs the user's command for each node.

mod record;
mod supervisor;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use record::{Records, parse_exit};
pub(crate) use supervisor::run_if_asked;
use taintctl_core::Text;
use taintctl_core::ops::{CommandNews, Exit};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{sleep, timeout};

/// For its last lines. What it has left running in the background may keep the pipe open forever.
const TIME_TO_FLUSH: Duration = Duration::from_millis(100);
/// Output without a line end is shown in pieces of this many bytes.
const LONGEST_LINE: u64 = 8192;

pub(crate) struct Maintenance<'a> {
    command: &'a str,
    limit: Duration,
    /// `None` where no file can be written. A rerun then knows as little as one on another machine.
    records: Option<Records>,
    /// The earlier processes that this one has asked about.
    earlier: RefCell<BTreeSet<Text>>,
    /// The process group of each node's command, until that has ended.
    running: Arc<Mutex<BTreeMap<String, String>>>,
}

/// Fails unless there is a shell that can parse the command.
pub(crate) fn check_syntax(command: &str) -> Result<()> {
    let mut shell = std::process::Command::new("sh");
    let parsed = shell
        .args(["-n", "-c", command])
        .stdin(Stdio::null())
        .output()
        .context("--exec needs sh, which cannot be run")?;
    ensure!(parsed.status.success(), "sh cannot parse --exec: {}", String::from_utf8_lossy(&parsed.stderr).trim());
    Ok(())
}

impl<'a> Maintenance<'a> {
    pub(crate) fn new(command: &'a str, limit: Duration, process: &str) -> Self {
        let records = Some(Records::of(process)).filter(|records| records.create().is_ok());
        Self { command, limit, records, earlier: RefCell::default(), running: Arc::default() }
    }

    /// For a process that exits without waiting. The commands are not killed, as that could cut an upgrade short.
    pub(crate) fn last_words<S: Fn(&str) + Send>(&self, show: S) -> impl FnOnce() + Send + use<S> {
        let running = Arc::clone(&self.running);
        move || {
            for (node, group) in running.lock().expect("no holder panics").iter() {
                show(&format!(
                    "node/{node} stays cordoned, and its command goes on as process group {group}: a rerun waits for it"
                ));
            }
        }
    }

    pub(crate) fn find(&self, process: Text, node: &str) -> CommandNews {
        let news = Records::of(&process).news_of(node);
        self.earlier.borrow_mut().insert(process);
        news
    }

    /// For when the marks say how each of this process's commands has ended. With `is_over`, no mark is left at all.
    pub(crate) fn forget(&self, is_over: bool) {
        self.records.iter().for_each(Records::remove);
        self.earlier.borrow().iter().filter(|_| is_over).for_each(|process| Records::of(process).remove());
    }

    /// `show` gets each line that the command prints.
    pub(crate) async fn run(&self, node: &str, show: impl Fn(&str) + Send + 'static) -> io::Result<Exit> {
        let record = self.records.as_ref().map(|records| records.begin(node)).transpose()?;
        let mut supervisor = supervisor::command(self.command, self.limit)?
            .env("NODE", node)
            .stdin(record.map_or_else(Stdio::null, Stdio::from))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let output = tokio::spawn(relay(supervisor.stderr.take().expect("it is piped"), show));
        let mut news = BufReader::new(supervisor.stdout.take().expect("it is piped")).lines();

        let group = news.next_line().await?.ok_or_else(|| io::Error::other("it has not begun"))?;
        let running = || self.running.lock().expect("no holder panics");
        running().insert(node.to_owned(), group);
        let exit = match news.next_line().await?.as_deref().and_then(parse_exit) {
            Some(exit) => exit,
            None => self.outlasting_supervisor(node).await,
        };
        running().remove(node);
        _ = timeout(TIME_TO_FLUSH, output).await;
        Ok(exit)
    }

    /// Somebody has killed the supervisor, and perhaps not the command.
    async fn outlasting_supervisor(&self, node: &str) -> Exit {
        let ended = async {
            while self.records.as_ref().is_some_and(|records| records.news_of(node) == CommandNews::Running) {
                sleep(TIME_TO_FLUSH).await;
            }
        };
        timeout(self.limit, ended).await.map_or(Exit::TimedOut(self.limit), |()| Exit::Killed)
    }
}

async fn relay(stream: impl AsyncRead + Unpin, show: impl Fn(&str)) {
    let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
    while (&mut stream).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        show(String::from_utf8_lossy(&line).trim_end());
        line.clear();
    }
}
