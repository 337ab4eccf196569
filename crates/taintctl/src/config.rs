//! `.taintctl.yaml`. Its fields are a contract, and `schemas/config.json` describes them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use taintctl_core::answers::check::Rule;
use taintctl_core::api::prose::list;
use taintctl_core::api::typical_pools::{TYPICAL_POOLS, TypicalPool};
use taintctl_manifest::read_settings;

use crate::args::{ConfigArg, FailOn, Source};
use crate::suggestion::suggestion;
use crate::target::{Chart, Recipe, Target};

/// What the flags and the config file ask for together.
pub(crate) struct Selection {
    pub(crate) source: Source,
    pub(crate) targets: Vec<Target>,
    pub(crate) fail_on: Option<FailOn>,
}

impl Selection {
    pub(crate) fn of(source: &Source, config: &ConfigArg) -> Result<Self> {
        let mut selection = Self { source: source.clone(), targets: source.targets(), fail_on: None };
        let Some(path) = &config.config else { return Ok(selection) };
        let file: ConfigFile = read_settings(path)?;
        ensure!(!file.targets.is_empty(), "{} lists no target", path.display());
        let folder = path.parent().filter(|it| *it != Path::new(".")).unwrap_or(Path::new(""));
        for glob in &file.exclude {
            selection.source.repository.exclude.extend([glob.clone(), folder.join(glob).display().to_string()]);
        }
        let mut names = BTreeSet::new();
        for Entry(entry) in &file.targets {
            let target = entry.target(&file, folder);
            ensure!(
                names.insert(target.name.clone()),
                "{}: two targets are called {}; give one a name",
                path.display(),
                target.name
            );
            selection.targets.push(target);
        }
        Ok(Self { fail_on: file.fail_on, ..selection })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with targets")]
struct ConfigFile {
    targets: Vec<Entry>,
    #[serde(default)]
    nodes: Vec<PathBuf>,
    #[serde(default)]
    assume_pools: Vec<PoolName>,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde(default)]
    ignore: Vec<RuleName>,
    fail_on: Option<FailOn>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with files, kustomize or chart")]
struct Fields {
    name: Option<String>,
    #[serde(default)]
    files: Vec<PathBuf>,
    kustomize: Option<PathBuf>,
    chart: Option<PathBuf>,
    #[serde(default)]
    values: Vec<PathBuf>,
    release: Option<String>,
    namespace: Option<String>,
    nodes: Option<Vec<PathBuf>>,
    assume_pools: Option<Vec<PoolName>>,
    #[serde(default)]
    ignore: Vec<RuleName>,
}

/// Fields that go together.
#[derive(Deserialize)]
#[serde(try_from = "Fields")]
struct Entry(Fields);

impl TryFrom<Fields> for Entry {
    type Error = &'static str;

    fn try_from(it: Fields) -> Result<Self, Self::Error> {
        if [!it.files.is_empty(), it.kustomize.is_some(), it.chart.is_some()].iter().filter(|&&is| is).count() != 1 {
            Err("a target has exactly one of files, kustomize and chart")
        } else if it.chart.is_none() && (!it.values.is_empty() || it.release.is_some()) {
            Err("only a chart has values and a release")
        } else {
            Ok(Self(it))
        }
    }
}

impl Fields {
    fn recipe(&self, folder: &Path) -> Recipe {
        let all = |paths: &[PathBuf]| paths.iter().map(|path| folder.join(path)).collect();
        match (&self.kustomize, &self.chart) {
            (Some(overlay), _) => Recipe::Kustomization(folder.join(overlay)),
            (_, Some(chart)) => Recipe::Chart(Chart {
                folder: folder.join(chart),
                values: all(&self.values),
                release: self.release.clone(),
            }),
            (None, None) => Recipe::Files(all(&self.files)),
        }
    }

    /// Paths count from `folder`.
    fn target(&self, file: &ConfigFile, folder: &Path) -> Target {
        Target {
            // A baseline holds the name, so it must not depend on the working directory.
            name: self.name.clone().unwrap_or_else(|| Target::of(self.recipe(Path::new(""))).name),
            recipe: self.recipe(folder),
            namespace: self.namespace.clone(),
            nodes: self.nodes.as_ref().unwrap_or(&file.nodes).iter().map(|path| folder.join(path)).collect(),
            pools: self.assume_pools.as_ref().unwrap_or(&file.assume_pools).iter().map(|it| it.0).collect(),
            ignored: file.ignore.iter().chain(&self.ignore).map(|it| it.0).collect(),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct RuleName(Rule);

impl TryFrom<String> for RuleName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = || format!("{name:?} is no rule{}", suggestion(&name, Rule::ALL.iter().map(|it| it.name())));
        Rule::ALL.iter().find(|rule| rule.name() == name).map(|&rule| Self(rule)).ok_or_else(unknown)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct PoolName(&'static TypicalPool);

impl TryFrom<String> for PoolName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = || format!("{name:?} is none of {}", list(TYPICAL_POOLS.iter().map(|pool| pool.name)));
        TYPICAL_POOLS.iter().find(|pool| pool.name == name).map(Self).ok_or_else(unknown)
    }
}
