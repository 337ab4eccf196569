//! Which credential plugins the user's kuberc lets run (`pkg/kuberc` in `kubernetes/kubectl`).

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    credential_plugin_policy: Option<String>,
    credential_plugin_allowlist: Option<Vec<Allowed>>,
}

#[derive(Deserialize)]
struct Allowed {
    #[serde(alias = "name")]
    command: String,
}

/// The error reads on from "the plugin". A file that cannot be read may forbid it, so it does not run then.
pub(super) fn check_plugin(program: &str) -> Result<(), String> {
    let Some(path) = path() else { return Ok(()) };
    let unreadable =
        |cause: &dyn std::fmt::Display| format!("is not run, as {} cannot be read: {cause}", path.display());
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        read => read.map_err(|error| unreadable(&error))?,
    };
    let preferences: Vec<Preference> = serde_saphyr::from_slice_multiple(&bytes).map_err(|error| unreadable(&error))?;
    match preferences.iter().all(|preference| preference.allows(program)) {
        true => Ok(()),
        false => Err(format!("{program} is forbidden by credentialPluginPolicy in {}", path.display())),
    }
}

fn path() -> Option<PathBuf> {
    match env::var_os("KUBERC").filter(|path| !path.is_empty()) {
        _ if env::var_os("KUBECTL_KUBERC").is_some_and(|it| it.eq_ignore_ascii_case("false")) => None,
        Some(path) => (path != "off").then(|| path.into()),
        None => Some(env::home_dir()?.join(".kube/kuberc")),
    }
}

impl Preference {
    fn allows(&self, program: &str) -> bool {
        let is_it =
            |it: &Allowed| it.command == program || resolve(&it.command).is_some_and(|it| Some(it) == resolve(program));
        match self.credential_plugin_policy.as_deref() {
            None | Some("" | "AllowAll") => true,
            Some("Allowlist") => self.credential_plugin_allowlist.iter().flatten().any(is_it),
            Some(_) => false,
        }
    }
}

fn resolve(program: &str) -> Option<PathBuf> {
    if Path::new(program).components().count() > 1 {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}
