//! The commands that only read a cluster.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde::Deserialize;
use taintctl_core::api::time::Time;
use taintctl_core::api::typical_pools::TypicalPool;

use super::repository::Repository;
use super::values;
use crate::target::Target;

/// Where the cluster comes from.
#[derive(Args, Clone, Default)]
pub(crate) struct Source {
    /// Read this file, this folder or - for standard input, and not the cluster; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) repository: Repository,
    /// Read the live cluster too, and lay the files over it
    #[arg(long)]
    pub(crate) live: bool,
    /// Folders are always read recursively; accepted for kubectl's sake
    #[arg(short = 'R', long, hide = true)]
    pub(crate) recursive: bool,
    /// Add a typical node of this pool; repeatable
    #[arg(long, value_name = "POOL", value_delimiter = ',', value_parser = values::typical_pool())]
    pub(crate) assume_pool: Vec<&'static TypicalPool>,
    /// Measure countdowns and ages from this time [default: the present, or when the snapshot was taken]
    #[arg(long, value_name = "RFC3339", value_parser = taintctl_manifest::parse_time)]
    pub(crate) now: Option<Time>,
}

impl Source {
    pub(crate) fn targets(&self) -> Vec<Target> {
        let mut names = HashSet::new();
        self.repository.recipes.iter().cloned().map(Target::of).filter(|it| names.insert(it.name.clone())).collect()
    }

    pub(crate) fn only_target(&self) -> Result<Option<Target>> {
        let mut targets = self.targets();
        ensure!(targets.len() <= 1, "only check and fix take several targets; give one -k or one --chart");
        Ok(targets.pop())
    }

    /// With the nodes that a config file gives to `target`.
    pub(crate) fn for_target(&self, target: &Target) -> Self {
        Self { paths: target.nodes.clone(), assume_pool: target.pools.clone(), ..Self::default() }.and(self)
    }

    /// As if the flags of `later` had followed these.
    pub(crate) fn and(&self, later: &Self) -> Self {
        Self {
            paths: [&self.paths[..], &later.paths].concat(),
            repository: self.repository.and(&later.repository),
            live: self.live || later.live,
            recursive: false,
            assume_pool: [&self.assume_pool[..], &later.assume_pool].concat(),
            now: later.now.or(self.now),
        }
    }
}

/// What `explain` and `plan` both take.
#[derive(Args)]
pub(crate) struct Question {
    #[command(flatten)]
    pub(crate) source: Source,
    /// The output's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: Format,
    /// Leave nothing out of the text, however long it gets
    #[arg(long)]
    pub(crate) full: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct CheckArgs {
    /// Exit with 1 if a finding is at least this severe [default: error, or the config's failOn]
    #[arg(long, value_name = "SEVERITY")]
    pub(crate) fail_on: Option<FailOn>,
    #[command(flatten)]
    pub(crate) config: ConfigArg,
    /// Render the HelmReleases and Applications whose charts are in the repository or in Helm's cache, as --config does
    #[arg(long)]
    pub(crate) releases: bool,
    /// Leave out the findings in this file, which an earlier `check -o json` wrote
    #[arg(long, value_name = "FILE")]
    pub(crate) baseline: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) source: Source,
    /// The output's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: CheckFormat,
    /// Leave nothing out of the text, however long it gets
    #[arg(long)]
    pub(crate) full: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum CheckFormat {
    Text,
    Json,
    Sarif,
    Github,
}

#[derive(Args)]
pub(crate) struct ConfigArg {
    /// Take the targets, and the nodes for each, from this file [without FILE: .taintctl.yaml]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = ".taintctl.yaml")]
    pub(crate) config: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FailOn {
    Error,
    Warning,
    Never,
}

#[derive(Args)]
pub(crate) struct ExplainArgs {
    /// KIND/NAME, or KIND and NAME, in any spelling that kubectl takes
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    pub(crate) object: Vec<String>,
    #[command(flatten)]
    pub(crate) question: Question,
}

#[derive(Args)]
pub(crate) struct WhyArgs {
    /// Only this node, pod or workload
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    pub(crate) object: Vec<String>,
    #[command(flatten)]
    pub(crate) question: Question,
}

#[derive(Args)]
pub(crate) struct FixArgs {
    /// Change the files as the diff shows; live objects are never changed
    #[arg(long)]
    pub(crate) write: bool,
    /// Let this DaemonSet tolerate every taint, so that no new pool lacks it; repeatable
    #[arg(long, value_name = "daemonset/NAME")]
    pub(crate) every_node: Vec<String>,
    #[command(flatten)]
    pub(crate) config: ConfigArg,
    #[command(flatten)]
    pub(crate) source: Source,
}

#[derive(Args)]
pub(crate) struct SnapshotArgs {
    /// Write to this file, all at once, and not to standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
    /// Make it from this file, this folder or - for standard input, and not from the cluster; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) repository: Repository,
    /// A snapshot is always JSON
    #[arg(short, long, hide = true, value_parser = ["json"])]
    output: Option<String>,
}
