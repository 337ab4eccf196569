//! `helm template`, with its plugins left off.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use taintctl_core::api::Kind;

use anyhow::{Context, Result, ensure};
use taintctl_manifest::chart::{VALUES_TEMPLATE, copy_with_values_template};

use super::program::{Edited, as_argument, output_of, scratch};

#[derive(Clone, Default)]
pub(crate) struct Chart {
    pub(crate) folder: PathBuf,
    /// The later wins.
    pub(crate) values: Vec<PathBuf>,
    pub(crate) release: Option<String>,
}

/// What a chart's templates may ask about the cluster.
#[derive(Clone)]
pub(crate) struct Destination {
    pub(crate) namespace: String,
    pub(crate) minor_version: Option<u32>,
}

impl Chart {
    pub(super) fn template(&self, destination: &Destination) -> Result<Vec<u8>> {
        self.run(destination, &[])
    }

    /// With some values files replaced, and with `more` values after them all.
    pub(crate) fn template_with(
        &self,
        destination: &Destination,
        edited: &Edited,
        more: Option<&str>,
    ) -> Result<Vec<u8>> {
        let scratch = scratch()?;
        let mut chart = self.clone();
        let saved = |name: String, bytes: &[u8]| {
            let path = scratch.path().join(name);
            fs::write(&path, bytes).map(|()| path)
        };
        for (index, file) in chart.values.iter_mut().enumerate() {
            if let Some(bytes) = edited.get(&file.canonicalize()?) {
                *file = saved(format!("{index}.yaml"), bytes)?;
            }
        }
        chart.values.extend(more.map(|text| saved("more.yaml".to_owned(), text.as_bytes())).transpose()?);
        chart.template(destination)
    }

    /// The values as the templates see them.
    pub(crate) fn merged_values(&self, destination: &Destination) -> Result<Vec<u8>> {
        let scratch = scratch()?;
        copy_with_values_template(&self.folder, scratch.path()).context("cannot copy the chart")?;
        Self { folder: scratch.path().to_owned(), ..self.clone() }.run(destination, &["--show-only", VALUES_TEMPLATE])
    }

    fn run(&self, destination: &Destination, flags: &[&str]) -> Result<Vec<u8>> {
        let mut helm = Command::new("helm");
        helm.env("HELM_NO_PLUGINS", "1").arg("template").args(flags);
        // Helm would otherwise take that of the kubeconfig.
        helm.arg(format!("--namespace={}", destination.namespace));
        helm.args(destination.minor_version.map(|minor| format!("--kube-version=1.{minor}.0")));
        // `helm install` learns the kinds from the cluster, and `helm template` knows only their groups.
        let kinds = Kind::all().filter(|kind| kind.is_listed() && !kind.may_be_absent());
        let versions = Vec::from_iter(kinds.map(|kind| format!("{}/{kind}", kind.api_version()))).join(",");
        helm.arg(format!("--api-versions={versions},autoscaling/v2/HorizontalPodAutoscaler"));
        for file in &self.values {
            ensure!(!file.to_string_lossy().contains([',', '"']), "helm cannot take the name {}", file.display());
            helm.arg("--values").arg(as_argument(file));
        }
        helm.arg("--").args(&self.release).arg(as_argument(&self.folder));
        output_of(&mut helm)?.context("a chart needs helm, which is not on the PATH")
    }
}
