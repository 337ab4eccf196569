//! A command as the roll sees it, through its supervisor.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use taintctl_core::ops::Exit;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, Lines};
use tokio::process::{ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::record::parse_exit;
use super::supervisor::kill_group;

/// For its last lines. What it has left running in the background may keep the pipe open forever.
const TIME_TO_FLUSH: Duration = Duration::from_millis(100);
/// Output without a line end is shown in pieces of this many bytes.
const LONGEST_LINE: u64 = 8192;

pub(super) struct Supervised {
    pub(super) group: String,
    pub(super) dies_when_dropped: bool,
    news: Lines<BufReader<ChildStdout>>,
    output: JoinHandle<()>,
}

impl Supervised {
    /// `show` gets each line that the command prints.
    pub(super) async fn start(supervisor: &mut Command, show: impl Fn(&str) + Send + 'static) -> io::Result<Self> {
        let mut supervisor = supervisor.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let output = tokio::spawn(relay(supervisor.stderr.take().expect("it is piped"), show));
        let mut news = BufReader::new(supervisor.stdout.take().expect("it is piped")).lines();
        let group = news.next_line().await?.ok_or_else(|| io::Error::other("it has not begun"))?;
        Ok(Self { group, dies_when_dropped: false, news, output })
    }

    /// `None` if the supervisor has been killed.
    pub(super) async fn exit(&mut self) -> io::Result<Option<Exit>> {
        let exit = self.news.next_line().await?.as_deref().and_then(parse_exit);
        self.dies_when_dropped &= exit.is_none();
        _ = timeout(TIME_TO_FLUSH, &mut self.output).await;
        Ok(exit)
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.group.parse().into_iter().filter(|_| self.dies_when_dropped).for_each(kill_group);
    }
}

async fn relay(stream: impl AsyncRead + Unpin, show: impl Fn(&str)) {
    let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
    while (&mut stream).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        show(String::from_utf8_lossy(&line).trim_end());
        line.clear();
    }
}
