//! What is judged by itself against the nodes: an overlay, a chart with its values, or some manifests.

mod helm;
mod kustomize;
mod program;
mod releases;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
pub(crate) use helm::{Chart, Destination};
pub(crate) use program::{Edited, Failed};
pub(crate) use releases::render_release;
use taintctl_core::answers::check::Rule;
use taintctl_core::api::typical_pools::TypicalPool;
use taintctl_manifest::{Overlay, Rendered, Sources};

#[derive(Clone)]
pub(crate) enum Recipe {
    Kustomization(PathBuf),
    Chart(Chart),
    Files(Vec<PathBuf>),
}

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) recipe: Recipe,
    /// For the objects that name none.
    pub(crate) namespace: Option<String>,
    /// Files with the cluster that it is judged against, besides those of `-f`.
    pub(crate) nodes: Vec<PathBuf>,
    pub(crate) pools: Vec<&'static TypicalPool>,
    pub(crate) ignored: Vec<Rule>,
}

impl Target {
    pub(crate) fn of(recipe: Recipe) -> Self {
        let plain = |path: &PathBuf| PathBuf::from_iter(path.components()).display().to_string();
        let name = match &recipe {
            Recipe::Kustomization(folder) => plain(folder),
            Recipe::Chart(chart) => {
                Vec::from_iter([&chart.folder].into_iter().chain(&chart.values).map(plain)).join("+")
            }
            Recipe::Files(paths) => Vec::from_iter(paths.iter().map(plain)).join("+"),
        };
        Self { name, recipe, namespace: None, nodes: Vec::new(), pools: Vec::new(), ignored: Vec::new() }
    }

    pub(crate) fn sources(&self) -> Result<Sources> {
        // Both programs would take anything but a path that exists for a URL or a repository, and fetch it.
        let local = |path: &PathBuf| path.canonicalize().with_context(|| format!("cannot read {}", path.display()));
        let folder = |path: &PathBuf| {
            ensure!(local(path)?.is_dir(), "{} is no folder", path.display());
            local(path)
        };
        Ok(match &self.recipe {
            Recipe::Kustomization(path) => Sources::Overlay(Overlay::open(&folder(path)?)?),
            Recipe::Chart(chart) => Sources::Chart {
                folder: folder(&chart.folder)?,
                values: chart.values.iter().map(local).collect::<Result<_>>()?,
            },
            Recipe::Files(_) => bail!("{} is read as it stands", self.name),
        })
    }

    /// Runs the user's program.
    pub(crate) fn render(&self, destination: &Destination) -> Result<(Rendered, Sources)> {
        let sources = self.sources()?;
        let output = match &self.recipe {
            Recipe::Kustomization(folder) => kustomize::build(folder)?,
            Recipe::Chart(chart) => chart.template(destination)?,
            Recipe::Files(_) => unreachable!("files have no sources"),
        };
        Ok((self.parse(&output)?, sources))
    }

    /// Renders it as it would be with these files' new bytes, and writes to none of them.
    pub(crate) fn render_with(
        &self,
        sources: &Sources,
        destination: &Destination,
        edited: &Edited,
    ) -> Result<Rendered> {
        let output = match (&self.recipe, sources) {
            (Recipe::Chart(chart), _) => chart.template_with(destination, edited, None)?,
            (_, Sources::Overlay(overlay)) => kustomize::build_with(overlay.folder(), edited)?,
            (_, Sources::Chart { .. }) => bail!("{} is no chart", self.name),
        };
        self.parse(&output)
    }

    pub(crate) fn parse(&self, output: &[u8]) -> Result<Rendered> {
        Ok(Rendered::parse(&format!("the output of {}", self.name), output)?)
    }
}
