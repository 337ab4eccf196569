//! Where the cluster comes from: files, the API, or one laid over the other.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use taintctl_cluster::{Api, read_cluster};
use taintctl_core::cluster::{Cluster, Inventory};
use taintctl_core::time::Time;
use taintctl_manifest::{Problem, Reader, STDIN, decoded};

use crate::args::{Global, Question};
use crate::progress;

/// Larger inputs are dumps, whose lines nobody edits, so findings do not quote them.
const LARGEST_QUOTED: u64 = 16 << 20;

/// Everything that is wrong with the input.
#[derive(Debug)]
pub(crate) struct Unreadable(pub(crate) Vec<Problem>);

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for Unreadable {}

pub(crate) struct Input<'a> {
    global: &'a Global,
    pub(crate) reader: Reader,
    /// Where an object that the command names is looked for.
    pub(crate) namespace: String,
    stdin: Option<Vec<u8>>,
    quoted: HashMap<String, Option<String>>,
}

pub(crate) struct Loaded {
    pub(crate) cluster: Cluster,
    pub(crate) now: Time,
}

impl<'a> Input<'a> {
    pub(crate) fn new(global: &'a Global) -> Self {
        let namespace = global.namespace.clone().unwrap_or_else(|| "default".to_owned());
        Self { global, reader: Reader::new(&namespace), namespace, stdin: None, quoted: HashMap::new() }
    }

    pub(crate) fn load(&mut self, question: &Question) -> Result<Loaded> {
        let files = &question.files;
        // Files come first, so that a mistake in one costs no wait for the cluster.
        let saved = (!files.paths.is_empty()).then(|| self.read_files(&files.paths)).transpose()?;
        let mut inventory = match saved {
            Some(saved) if !files.live => saved,
            changes => {
                let mut live = self.read_live()?;
                changes.into_iter().for_each(|changes| live.lay_over(changes));
                live
            }
        };
        inventory.assume(&question.assume_pool);
        let now = question.now.or(inventory.taken_at).unwrap_or_else(wall_clock);
        Ok(Loaded { cluster: Cluster::new(inventory), now })
    }

    pub(crate) fn read_files(&mut self, paths: &[PathBuf]) -> Result<Inventory> {
        progress::while_reading(Arc::clone(&self.reader.bytes), || {
            for path in paths {
                if path.as_os_str() != "-" {
                    self.reader.read_path(path);
                    continue;
                }
                ensure!(self.stdin.is_none(), "standard input can be read only once");
                let mut start = Vec::new();
                io::stdin().take(LARGEST_QUOTED).read_to_end(&mut start)?;
                self.reader.read_stream(STDIN, start.as_slice().chain(io::stdin()));
                self.stdin = Some(if start.len() as u64 == LARGEST_QUOTED { Vec::new() } else { start });
            }
            Ok(self.reader.take().map_err(Unreadable)?)
        })
    }

    pub(crate) fn read_live(&mut self) -> Result<Inventory> {
        progress::while_reading(Arc::clone(&self.reader.bytes), || {
            runtime()?.block_on(async {
                let api = Api::new(&self.global.connection.options()).await?;
                self.namespace = self.global.namespace.as_deref().unwrap_or(api.default_namespace()).to_owned();
                read_cluster(&api, &mut self.reader, self.global.namespace.as_deref()).await?;
                Ok(self.reader.take().map_err(Unreadable)?)
            })
        })
    }

    /// One line of an input file, if it can be read again.
    pub(crate) fn line(&mut self, file: &str, number: u32) -> Option<&str> {
        let read_again = || {
            let mut bytes = Vec::new();
            if let Some(stdin) = self.stdin.as_deref().filter(|_| file == STDIN) {
                decoded(stdin).read_to_end(&mut bytes).ok()?;
            } else {
                std::fs::metadata(file).ok().filter(|it| it.is_file() && it.len() < LARGEST_QUOTED)?;
                decoded(File::open(file).ok()?).read_to_end(&mut bytes).ok()?;
            }
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let text = self.quoted.entry(file.to_owned()).or_insert_with(read_again).as_deref()?;
        text.lines().nth(usize::try_from(number).ok()?.checked_sub(1)?)
    }
}

pub(crate) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn wall_clock() -> Time {
    Time::from_millis(jiff::Timestamp::now().as_millisecond())
}
