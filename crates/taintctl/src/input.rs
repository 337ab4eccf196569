//! Where the cluster comes from: files, the API, a target, or one laid over another.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use taintctl_cluster::read_evidence;
use taintctl_cluster::{Api, read_cluster};
use taintctl_core::api::Meta;
use taintctl_core::api::evidence::Evidence;
use taintctl_core::api::time::Time;
use taintctl_core::policy::lay_over;
use taintctl_core::state::{Cluster, Inventory};
use taintctl_manifest::{Problem, Reader, Rendered, STDIN, Sources, decoded};

use crate::args::{Global, Source};
use crate::progress;
use crate::target::render_release;
use crate::target::{Destination, Recipe, Target};

/// Larger inputs are dumps, whose lines nobody edits, so they are neither quoted nor repaired.
const LARGEST_QUOTED: u64 = 16 << 20;

/// Everything that is wrong with the input.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub(crate) problems: Vec<Problem>,
    pub(crate) is_from_folder: bool,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for Unreadable {}

pub(crate) struct Input<'a> {
    global: &'a Global,
    pub(crate) reader: Reader,
    /// Where an object that the command names is looked for.
    pub(crate) namespace: String,
    pub(crate) renders_releases: bool,
    /// For `why`: the name that it is asked about, which is empty for all.
    evidence_for: Option<String>,
    stdin: Option<Vec<u8>>,
    quoted: HashMap<String, Option<Quoted>>,
}

/// The text of a file whose lines findings quote.
struct Quoted {
    text: String,
    line_starts: Vec<usize>,
}

impl Quoted {
    fn new(text: String) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { text, line_starts }
    }

    /// Lines count from 1.
    fn line(&self, number: u32) -> Option<&str> {
        let start = *self.line_starts.get(usize::try_from(number).ok()?.checked_sub(1)?)?;
        self.text[start..].lines().next()
    }
}

pub(crate) struct Loaded {
    pub(crate) cluster: Cluster,
    pub(crate) now: Time,
    /// The name of what is laid over the rest.
    pub(crate) target: Option<String>,
    /// The number of the last file that is not the target's.
    last_other_file: u32,
}

impl Loaded {
    /// The cluster of `source`, which has been read as `inventory`.
    pub(crate) fn new(mut inventory: Inventory, source: &Source) -> Self {
        inventory.assume(&source.assume_pool);
        let now = source.now.or(inventory.taken_at).unwrap_or_else(wall_clock);
        Self { last_other_file: inventory.files.len() as u32, cluster: Cluster::new(inventory), now, target: None }
    }

    pub(crate) fn with_target(mut base: Inventory, source: &Source, target: &Target, objects: TargetObjects) -> Self {
        lay_over(&mut base, objects.inventory);
        for rule in &target.ignored {
            base.for_each_meta(|_, meta| meta.remarks_mut().ignored_rules.push(rule.name().into()));
        }
        Self { target: Some(target.name.clone()), last_other_file: objects.last_other_file, ..Self::new(base, source) }
    }

    pub(crate) fn is_from_target(&self, object: &Meta) -> bool {
        object.origin.file > self.last_other_file
    }
}

pub(crate) struct TargetObjects {
    pub(crate) inventory: Inventory,
    last_other_file: u32,
}

impl<'a> Input<'a> {
    pub(crate) fn new(global: &'a Global) -> Self {
        let namespace = global.namespace.clone().unwrap_or_else(|| "default".to_owned());
        Self {
            global,
            reader: Reader::new(&namespace),
            namespace,
            renders_releases: false,
            evidence_for: None,
            stdin: None,
            quoted: HashMap::new(),
        }
    }

    /// Has the reader keep what explains trouble, first of all that of objects whose names begin so.
    pub(crate) fn keep_evidence(&mut self, name: &str) {
        self.reader.evidence = Some(Evidence::default());
        self.evidence_for = Some(name.to_owned());
    }

    /// Has the reader render releases, if that is asked for.
    fn prepare_releases(&mut self, minor_version: Option<u32>) {
        if self.renders_releases {
            self.reader.render = Some(Box::new(move |release| render_release(release, minor_version)));
        }
    }

    /// For a command that gives one answer.
    pub(crate) fn load(&mut self, source: &Source) -> Result<Loaded> {
        let target = source.only_target()?;
        let base = self.read_base(source, target.is_some())?;
        match target {
            Some(target) => self.load_target(base, source, &target),
            None => Ok(Loaded::new(base, source)),
        }
    }

    pub(crate) fn load_target(&mut self, base: Inventory, source: &Source, target: &Target) -> Result<Loaded> {
        let objects = self.read_target(&base, target)?;
        Ok(Loaded::with_target(base, source, target, objects))
    }

    pub(crate) fn read_target(&mut self, base: &Inventory, target: &Target) -> Result<TargetObjects> {
        self.prepare_releases(base.newest_minor_version());
        if let Recipe::Files(paths) = &target.recipe {
            return self.read_as(target, |input| input.read_files(paths));
        }
        let (rendered, sources) = target.render(&self.destination(base, target))?;
        self.read_rendered(target, &rendered, &sources)
    }

    /// Calls `each` with every target, the source of the cluster that it is judged against, and that cluster.
    pub(crate) fn for_each_target(
        &mut self,
        source: &Source,
        targets: &[Target],
        mut each: impl FnMut(&mut Self, &Target, &Source, &Inventory) -> Result<()>,
    ) -> Result<()> {
        for alike in targets.chunk_by(|a, b| a.nodes == b.nodes) {
            let base = self.read_base(&source.for_target(&alike[0]), true)?;
            alike.iter().try_for_each(|target| each(self, target, &source.for_target(target), &base))?;
        }
        Ok(())
    }

    /// What `-f` and `--live` give. With neither, that is the live cluster, unless there is a target.
    pub(crate) fn read_base(&mut self, source: &Source, has_target: bool) -> Result<Inventory> {
        for glob in &source.repository.exclude {
            self.reader.exclusions.add(glob).map_err(anyhow::Error::msg)?;
        }
        self.prepare_releases(None);
        // Files come first, so that a mistake in one costs no wait for the cluster.
        let saved = (has_target || !source.paths.is_empty()).then(|| self.read_files(&source.paths)).transpose()?;
        match saved {
            Some(saved) if !source.live => Ok(saved),
            changes => {
                let mut live = self.read_live()?;
                changes.into_iter().for_each(|changes| lay_over(&mut live, changes));
                Ok(live)
            }
        }
    }

    pub(crate) fn destination(&self, base: &Inventory, target: &Target) -> Destination {
        let namespace = target.namespace.as_ref().unwrap_or(&self.reader.default_namespace).clone();
        Destination { namespace, minor_version: base.newest_minor_version() }
    }

    pub(crate) fn read_rendered(
        &mut self,
        target: &Target,
        rendered: &Rendered,
        sources: &Sources,
    ) -> Result<TargetObjects> {
        self.read_as(target, |input| {
            input.reader.read_rendered(rendered, sources);
            input.take(&[])
        })
    }

    fn read_as(&mut self, target: &Target, read: impl FnOnce(&mut Self) -> Result<Inventory>) -> Result<TargetObjects> {
        let last_other_file = self.reader.inventory.files.len() as u32;
        let usual = self.reader.default_namespace.clone();
        self.reader.default_namespace = target.namespace.clone().unwrap_or_else(|| usual.clone());
        let inventory = read(self);
        self.reader.default_namespace = usual;
        Ok(TargetObjects { inventory: inventory?, last_other_file })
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
            self.take(paths)
        })
    }

    pub(crate) fn read_live(&mut self) -> Result<Inventory> {
        progress::while_reading(Arc::clone(&self.reader.bytes), || {
            runtime()?.block_on(async {
                let api = Api::new(&self.global.connection.options()).await?;
                self.namespace = self.global.namespace.as_deref().unwrap_or(api.default_namespace()).to_owned();
                read_cluster(&api, &mut self.reader, self.global.namespace.as_deref()).await?;
                if let Some(name) = &self.evidence_for {
                    read_evidence(&api, &mut self.reader, self.global.namespace.as_deref(), name).await;
                }
                self.take(&[])
            })
        })
    }

    /// What has been read from `paths`.
    fn take(&mut self, paths: &[PathBuf]) -> Result<Inventory> {
        let is_below =
            |it: &Problem| paths.iter().any(|path| Path::new(&it.file).starts_with(path) && it.file != *path);
        let refusal = |problems: Vec<_>| Unreadable { is_from_folder: problems.iter().any(is_below), problems };
        Ok(self.reader.take().map_err(refusal)?)
    }

    /// The bytes of an input file, if it is small and can be read again.
    pub(crate) fn read_again(&self, file: &str) -> Option<Vec<u8>> {
        if file == STDIN {
            return self.stdin.clone().filter(|bytes| !bytes.is_empty());
        }
        std::fs::metadata(file).ok().filter(|it| it.is_file() && it.len() < LARGEST_QUOTED)?;
        std::fs::read(file).ok()
    }

    pub(crate) fn line(&mut self, file: &str, number: u32) -> Option<&str> {
        if !self.quoted.contains_key(file) {
            let mut text = Vec::new();
            let read = self.read_again(file).and_then(|bytes| decoded(bytes.as_slice()).read_to_end(&mut text).ok());
            self.quoted.insert(file.to_owned(), read.map(|_| Quoted::new(String::from_utf8_lossy(&text).into_owned())));
        }
        self.quoted[file].as_ref()?.line(number)
    }
}

pub(crate) struct Runtime(tokio::runtime::Runtime);

impl Runtime {
    /// Does not wait afterwards for a blocked thread, such as one that looks up a name.
    pub(crate) fn block_on<T>(self, work: impl Future<Output = T>) -> T {
        let outcome = self.0.block_on(work);
        self.0.shutdown_background();
        outcome
    }
}

pub(crate) fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map(Runtime)
}

fn wall_clock() -> Time {
    Time::from_millis(jiff::Timestamp::now().as_millisecond())
}
