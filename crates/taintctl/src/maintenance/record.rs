//! What tells a later run on this machine whether a command has ended: a file for each node, in a folder for each process.
//!
//! The file is the standard input of the command and of its supervisor, so its lock is held for as long as either lives.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use taintctl_core::api::roll_record::Hook;
use taintctl_core::ops::{CommandNews, Exit};

pub(super) struct Records(PathBuf);

impl Records {
    pub(super) fn of(process: &str) -> Self {
        Self(std::env::temp_dir().join(format!("taintctl-roll-{process}")))
    }

    /// From then on, a node that has no file is one whose command has not begun.
    pub(super) fn create(&self) -> io::Result<()> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.create(&self.0)
    }

    /// No node's name begins with a dot.
    fn folder_of(&self, hook: Option<Hook>) -> PathBuf {
        hook.map_or_else(|| self.0.clone(), |hook| self.0.join(format!(".{}", hook.name())))
    }

    /// A hook runs again if its node is put back.
    pub(super) fn begin(&self, hook: Option<Hook>, node: &str) -> io::Result<File> {
        let folder = self.folder_of(hook);
        if hook.is_some() {
            _ = fs::create_dir(&folder);
            _ = fs::remove_file(folder.join(node));
        }
        let file = File::create_new(folder.join(node))?;
        file.lock().map(|()| file)
    }

    pub(super) fn news_of(&self, hook: Option<Hook>, node: &str) -> CommandNews {
        let path = self.folder_of(hook).join(node);
        let is_running = match File::open(&path) {
            Ok(file) => file.try_lock().is_err(),
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.0.is_dir() => false,
            Err(_) => return CommandNews::Unknown,
        };
        // What a command has left running in the background may keep the lock.
        match fs::read_to_string(path).ok().and_then(|text| parse_exit(&text)) {
            Some(exit) => CommandNews::Ended(exit),
            None if is_running => CommandNews::Running,
            None => CommandNews::Ended(Exit::Killed),
        }
    }

    pub(super) fn remove(&self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

pub(super) fn exit_line(exit: &Exit) -> String {
    match exit {
        Exit::Code(code) => format!("code {code}\n"),
        Exit::TimedOut(limit) => format!("timeout {}\n", limit.as_millis()),
        _ => "killed 0\n".to_owned(),
    }
}

pub(super) fn parse_exit(text: &str) -> Option<Exit> {
    match text.lines().last()?.split_once(' ')? {
        ("code", code) => code.parse().ok().map(Exit::Code),
        ("killed", _) => Some(Exit::Killed),
        ("timeout", limit) => limit.parse().ok().map(Duration::from_millis).map(Exit::TimedOut),
        _ => None,
    }
}
