//! A second process of this program, which stays with one command until that ends, whatever becomes of the roll.
//!
//! It enforces the time limit, and keeps reading the command's output, which it passes on to its standard error. Its
//! standard output gets a line with the command's process group, and one with its end.

use std::io::{self, Read, Write};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use taintctl_core::ops::Exit;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::record::exit_line;
use crate::input;
use crate::signals::Signals;

/// Holds the limit in milliseconds. The command is the only argument.
const VARIABLE: &str = "TAINTCTL_SUPERVISE";

pub(super) fn command(script: &str, limit: Duration) -> io::Result<Command> {
    // The file may have been replaced since this process began.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    #[cfg(unix)]
    command.arg0("taintctl-supervisor");
    command.arg(script).env(VARIABLE, limit.as_millis().to_string());
    Ok(command)
}

/// `None` unless this process is a supervisor.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let limit = Duration::from_millis(std::env::var(VARIABLE).ok()?.parse().ok()?);
    let script = std::env::args_os().nth(1)?;
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(script).env_remove(VARIABLE);
    Some(match input::runtime().and_then(|runtime| runtime.block_on(supervise(shell, limit))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(io::stderr(), "cannot run sh: {error}");
            ExitCode::FAILURE
        }
    })
}

async fn supervise(mut shell: Command, limit: Duration) -> io::Result<()> {
    let _ignored = Signals::new()?;
    let (output, writer) = io::pipe()?;
    shell.stdin(Stdio::inherit()).stdout(writer.try_clone()?).stderr(writer);
    // Without a terminal, Ctrl-C cannot cut an upgrade short, and a prompt for a password fails instead of hanging.
    #[cfg(unix)]
    {
        rustix::process::setsid()?;
        shell.process_group(0);
    }
    let mut child = shell.spawn()?;
    drop(shell);
    let relay = std::thread::spawn(move || relay(output));
    _ = writeln!(io::stdout(), "{}", child.id().unwrap_or_default());

    let exit = match timeout(limit, child.wait()).await {
        Ok(status) => status?.code().map_or(Exit::Killed, Exit::Code),
        Err(_) => kill(&mut child).await.map(|()| Exit::TimedOut(limit))?,
    };
    #[cfg(unix)]
    {
        _ = rustix::io::write(io::stdin(), exit_line(&exit).as_bytes());
    }
    _ = io::stdout().write_all(exit_line(&exit).as_bytes());
    _ = relay.join();
    Ok(())
}

/// Goes on reading once nobody listens, or the command would die of SIGPIPE.
fn relay(mut output: impl Read) {
    _ = io::copy(&mut output, &mut io::stderr());
    _ = io::copy(&mut output, &mut io::sink());
}

async fn kill(child: &mut Child) -> io::Result<()> {
    child.id().into_iter().for_each(kill_group);
    child.kill().await
}

#[cfg(unix)]
pub(super) fn kill_group(id: u32) {
    if let Some(group) = id.try_into().ok().and_then(rustix::process::Pid::from_raw) {
        // It may have ended just now.
        _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
    }
}

#[cfg(not(unix))]
pub(super) fn kill_group(_: u32) {}
