//! Finds the chart of a HelmRelease or an Application on this machine, and renders it. Nothing is fetched.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde::Deserialize;
use taintctl_manifest::{ChartSource, Release, read_settings};

use super::helm::{Chart, Destination};
use super::program::{output_of, scratch};

static HELM_CACHE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let output =
        output_of(Command::new("helm").env("HELM_NO_PLUGINS", "1").args(["env", "HELM_REPOSITORY_CACHE"])).ok()??;
    Some(String::from_utf8_lossy(&output).trim().into())
});

/// The error reads on from "as".
pub(crate) fn render_release(release: &Release, minor_version: Option<u32>) -> Result<Vec<u8>, String> {
    const NOT_HERE: &str = "their charts are neither in the repository nor in Helm's cache, at an exact version";
    let roots = roots_above(Path::new(&release.file));
    let (folder, mut values) = match &release.chart {
        ChartSource::Unsupported(field) => return Err(format!("they have {field}")),
        ChartSource::Packed { name, version } => (packed(&roots, name, version).ok_or(NOT_HERE)?, Vec::new()),
        ChartSource::Folder { path, values_files } => {
            let folder =
                within(&roots, |root| root.join(path), |it| it.join("Chart.yaml").is_file()).ok_or(NOT_HERE)?;
            let find = |file: &String| {
                within(
                    &roots,
                    |root| file.strip_prefix('/').map_or(folder.join(file), |file| root.join(file)),
                    Path::is_file,
                )
                .ok_or("a values file is not in the repository")
            };
            let values = values_files.iter().map(find).collect::<Result<Vec<_>, _>>()?;
            (folder, values)
        }
    };
    let render = || {
        let scratch = scratch()?;
        let own = scratch.path().join("values.json");
        fs::write(&own, if release.values.is_object() { release.values.to_string() } else { "{}".to_owned() })?;
        values.push(own);
        let destination =
            Destination { namespace: release.namespace.clone().unwrap_or("default".to_owned()), minor_version };
        Chart { folder, values, release: Some(release.name.clone()) }.template(&destination)
    };
    render().map_err(|error: anyhow::Error| match error.downcast::<super::Failed>() {
        Ok(failed) => format!("Helm says: {}", failed.message.lines().next().unwrap_or_default()),
        Err(other) => other.to_string(),
    })
}

/// The folders that may be the root of its repository, up to the one that has `.git`, or else the working directory.
fn roots_above(file: &Path) -> Vec<PathBuf> {
    let (file, here) = (file.canonicalize().ok(), Path::new(".").canonicalize().unwrap_or_default());
    let mut roots =
        Vec::from_iter(file.as_deref().and_then(Path::parent).unwrap_or(&here).ancestors().map(Path::to_owned));
    let last = roots.iter().position(|it| it.join(".git").exists()).or(roots.iter().position(|it| *it == here));
    roots.truncate(last.map_or(roots.len().saturating_sub(1), |place| place + 1));
    roots
}

/// A manifest must not lead Helm out of the repository.
fn within(roots: &[PathBuf], path: impl Fn(&Path) -> PathBuf, is_it: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let outermost = roots.last()?;
    roots.iter().filter_map(|root| path(root).canonicalize().ok()).find(|it| it.starts_with(outermost) && is_it(it))
}

fn packed(roots: &[PathBuf], name: &str, version: &str) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct ChartFile {
        version: String,
    }

    let archive = Some(format!("{name}-{version}.tgz")).filter(|it| !it.contains(['/', '\\']))?;
    let has_version =
        |folder: &Path| read_settings::<ChartFile>(&folder.join("Chart.yaml")).is_ok_and(|it| it.version == version);
    within(roots, |root| root.join("charts").join(name), has_version)
        .or_else(|| within(roots, |root| root.join("charts").join(&archive), Path::is_file))
        .or_else(|| Some(HELM_CACHE.as_ref()?.join(&archive)).filter(|it| it.is_file()))
}
