//! Reads kubeconfig files as kubectl does.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use kube::config::Kubeconfig;
use serde_json::Value;
use taintctl_manifest::decoded;

use crate::error::Error;

/// The files of `KUBECONFIG` that exist, unless a flag names one.
pub(super) fn files(named: Option<&PathBuf>) -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let usual = || std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect();
    let mut paths: Vec<_> = listed.map_or_else(usual, |list| std::env::split_paths(&list).collect());
    paths.retain(|path| path.exists());
    named.map_or(paths, |named| vec![named.clone()])
}

pub(super) fn merged(files: &[PathBuf]) -> Result<Kubeconfig, Error> {
    files.iter().try_fold(Kubeconfig::default(), |merged, path| {
        read(path).and_then(|next| merged.merge(next).map_err(|error| error.to_string())).map_err(|cause| {
            // A parser's message goes on to quote the file, credentials and all.
            let cause = cause.lines().next().unwrap_or_default();
            Error::Config(format!("cannot read kubeconfig {}: {cause}", path.display()))
        })
    })
}

pub(super) fn unusable(cause: impl Display) -> Error {
    Error::Config(format!("cannot use the kubeconfig: {cause}"))
}

pub(super) fn text_of(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}

fn read(path: &Path) -> Result<Kubeconfig, String> {
    let text = text_of(path).map_err(|error| error.to_string())?;
    let tidied = |mut document: Value| {
        tidy(&mut document, path.parent().unwrap_or(path));
        serde_json::from_value(document).ok()
    };
    match Kubeconfig::from_yaml(&text) {
        Ok(typed) => serde_json::to_value(typed).ok().and_then(tidied).ok_or_else(|| "it is no kubeconfig".to_owned()),
        // kube's types refuse some values that are empty or left out.
        Err(error) => serde_saphyr::from_str(&text).ok().and_then(tidied).ok_or_else(|| error.to_string()),
    }
}

fn tidy(document: &mut Value, folder: &Path) {
    tidy_fields(document, folder);
    for (list, field) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        let entries = document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for entry in entries.filter_map(|entry| entry.get_mut(field)) {
            tidy_fields(entry, folder);
            if let Some(exec) = entry.get_mut("exec") {
                tidy_fields(exec, folder);
            }
            if let ("context", Some(context)) = (field, entry.as_object_mut()) {
                context.entry("cluster").or_insert("".into());
            }
        }
    }
}

/// To Go an empty string is no value, and base64 may be wrapped. Paths start at the file's folder.
fn tidy_fields(object: &mut Value, folder: &Path) {
    let Some(fields) = object.as_object_mut() else { return };
    fields.retain(|_, value| !value.is_null() && *value != "");
    for (name, value) in fields {
        let Value::String(text) = value else { continue };
        let is_path = match name.as_str() {
            "certificate-authority" | "client-certificate" | "client-key" | "tokenFile" => true,
            "command" => text.contains(std::path::MAIN_SEPARATOR),
            _ => false,
        };
        if is_path {
            *text = folder.join(&*text).to_string_lossy().into_owned();
        } else if name.ends_with("-data") {
            text.retain(|c| !c.is_ascii_whitespace());
        }
    }
}
