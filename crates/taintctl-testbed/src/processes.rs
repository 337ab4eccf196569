//! Child processes that never outlive the test, even one that is killed.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Reads lists of process ids until its input closes, as it does however the test ends, then cleans up.
const WATCHDOG: &str =
    r#"while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -9 $pids; sleep 0.2; rm -rf "$1""#;

struct Process {
    name: String,
    child: Child,
}

pub(crate) struct Processes {
    folder: PathBuf,
    running: Vec<Process>,
    watchdog: Child,
}

impl Processes {
    /// Logs go to `folder`, which is removed at the end.
    pub(crate) fn new(folder: &Path) -> Self {
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", WATCHDOG, "watchdog"]).arg(folder).process_group(0);
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh starts");
        Self { folder: folder.to_owned(), running: Vec::new(), watchdog }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn log(&self, name: &str) -> String {
        std::fs::read_to_string(self.log_of(name)).unwrap_or_default()
    }

    fn log_of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }

    pub(crate) fn spawn(&mut self, name: &str, command: &mut Command) -> u32 {
        let log = File::options().create(true).append(true).open(self.log_of(name)).expect("a log file");
        command.stdin(Stdio::null()).stdout(log.try_clone().expect("a log file")).stderr(log);
        let child = command.spawn().unwrap_or_else(|error| panic!("{name} does not start: {error}"));
        let id = child.id();
        self.running.push(Process { name: name.to_owned(), child });
        self.tell_watchdog();
        id
    }

    pub(crate) fn kill(&mut self, name: &str) {
        for mut process in self.running.extract_if(.., |process| process.name == name) {
            process.child.kill().and_then(|()| process.child.wait()).ok();
        }
        self.tell_watchdog();
    }

    pub(crate) fn kill_all(&mut self) {
        while let Some(name) = self.running.last().map(|process| process.name.clone()) {
            self.kill(&name);
        }
    }

    /// Answers only once for each process.
    pub(crate) fn exit_code(&mut self, name: &str) -> Option<i32> {
        let status = self.running.iter_mut().find(|process| process.name == name)?.child.try_wait().ok()??;
        self.kill(name);
        Some(status.code().unwrap_or(-1))
    }

    fn tell_watchdog(&mut self) {
        let ids: Vec<_> = self.running.iter().map(|process| process.child.id().to_string()).collect();
        self.watchdog.stdin.as_mut().map(|input| writeln!(input, "{}", ids.join(" ")));
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.kill_all();
        self.watchdog.wait().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watchdog_alone_ends_every_process_and_removes_the_folder() {
        let folder = tempfile::tempdir().unwrap().keep();
        let mut processes = Processes::new(&folder);
        processes.spawn("sleeper", Command::new("sleep").arg("600"));
        // Closing its input is all that the death of the test would do.
        processes.watchdog.wait().unwrap();
        assert_eq!(processes.exit_code("sleeper"), Some(-1));
        assert!(!folder.exists());
    }
}
