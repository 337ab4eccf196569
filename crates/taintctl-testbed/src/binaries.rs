//! Finds or installs etcd, Helm and Kubernetes.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use sha2::{Digest, Sha256};

const FOLDER_VARIABLE: &str = "TAINTCTL_K8S_BIN";
const VERSION_VARIABLE: &str = "TAINTCTL_K8S_VERSION";
const DEFAULT_VERSION: &str = "1.34.3";
const ETCD_VERSION: &str = "3.5.21";
const HELM_VERSION: &str = "3.18.4";
const OTHERS: [&str; 2] = ["etcd", "helm"];
const KUBERNETES: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
/// Only a lab needs these.
pub(crate) const NODE_PROGRAMS: [&str; 2] = ["kubelet", "kube-proxy"];
/// Benchmarks are the optimized builds. They measure servers that are new and have Go's own settings.
pub(crate) const IS_BENCHMARK: bool = !cfg!(debug_assertions);

/// The path of `etcd`, `helm`, `kubectl` or a control plane binary, installed on first use.
pub fn binary(name: &str) -> PathBuf {
    static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    match FOLDER.get_or_init(|| find_or_install().map_err(|error| format!("{error:#}"))) {
        Ok(folder) => folder.join(name),
        Err(cause) => panic!(
            "these tests need etcd, helm, {}: {cause}\nInstall micromamba, or put them in a folder and set {FOLDER_VARIABLE} to it.",
            KUBERNETES.join(", ")
        ),
    }
}

/// A command for one of these programs. In tests it collects garbage rarely, which makes its start cheaper.
pub(crate) fn command(name: &str) -> Command {
    let mut command = Command::new(binary(name));
    if !IS_BENCHMARK {
        command.env("GOGC", "800").env("GOMEMLIMIT", "512MiB");
    }
    command
}

fn find_or_install() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from) {
        return complete(&folder).map(|()| folder);
    }
    let version = std::env::var(VERSION_VARIABLE).unwrap_or_else(|_| DEFAULT_VERSION.to_owned());
    let cache =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home folder to install them in")?.join("taintctl");
    let (prefix, done) =
        (cache.join(format!("kubernetes-{version}")), cache.join(format!("kubernetes-{version}.done")));
    fs::create_dir_all(&cache)?;
    // Several test programs may start at once.
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let folder = prefix.join("bin");
    if !done.exists() || complete(&folder).is_err() {
        fs::remove_dir_all(&prefix).ok();
        from_conda_forge(&prefix, &version).or_else(|by_conda| {
            let releases = Releases {
                kubernetes: "https://dl.k8s.io/release",
                etcd: "https://github.com/etcd-io/etcd/releases/download",
                helm: "https://get.helm.sh",
            };
            releases.fetch(&folder, &version).with_context(|| format!("{by_conda:#}, and the download failed"))
        })?;
        complete(&folder)?;
        fs::write(done, "")?;
    }
    Ok(folder)
}

fn complete(folder: &Path) -> Result<()> {
    let missing: Vec<_> = KUBERNETES.into_iter().chain(OTHERS).filter(|name| !folder.join(name).is_file()).collect();
    ensure!(missing.is_empty(), "{} lacks {}", folder.display(), missing.join(", "));
    Ok(())
}

fn from_conda_forge(prefix: &Path, version: &str) -> Result<()> {
    let packages = [
        format!("kubernetes-server={version}"),
        format!("kubernetes-client={version}"),
        "etcd".into(),
        "kubernetes-helm".into(),
    ];
    let attempt = |tool| {
        let mut create = Command::new(tool);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        create.arg(prefix).args(&packages).output().ok().map(|output| (tool, output))
    };
    let (tool, output) = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(attempt)
        .context("no micromamba, mamba or conda is on PATH")?;
    ensure!(output.status.success(), "{tool} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// Where the projects publish their own builds.
struct Releases<'a> {
    kubernetes: &'a str,
    etcd: &'a str,
    helm: &'a str,
}

impl Releases<'_> {
    fn fetch(&self, folder: &Path, version: &str) -> Result<()> {
        ensure!(cfg!(target_os = "linux"), "Kubernetes publishes its servers only for Linux");
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        fs::create_dir_all(folder)?;
        for name in KUBERNETES.into_iter().chain(NODE_PROGRAMS) {
            let url = format!("{}/v{version}/bin/linux/{arch}/{name}", self.kubernetes);
            fs::write(folder.join(name), verified(&url, &format!("{url}.sha256"))?)?;
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?;
        }
        let (release, package) =
            (format!("{}/v{ETCD_VERSION}", self.etcd), format!("etcd-v{ETCD_VERSION}-linux-{arch}"));
        unpack(
            &verified(&format!("{release}/{package}.tar.gz"), &format!("{release}/SHA256SUMS"))?,
            &format!("{package}/etcd"),
            folder,
        )?;
        let url = format!("{}/helm-v{HELM_VERSION}-linux-{arch}.tar.gz", self.helm);
        unpack(&verified(&url, &format!("{url}.sha256sum"))?, &format!("linux-{arch}/helm"), folder)
    }
}

fn unpack(archive: &[u8], member: &str, folder: &Path) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, archive)?;
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(file.path()).arg("-C").arg(folder).args(["--strip-components=1", member]);
    ensure!(tar.status()?.success(), "cannot unpack {member}");
    Ok(())
}

/// `sums_url` has the checksum alone, or lines of a checksum and a file's name.
fn verified(url: &str, sums_url: &str) -> Result<Vec<u8>> {
    crate::http::enable_tls();
    let get = |url: &str| {
        let body =
            ureq::get(url).call().and_then(|reply| reply.into_body().into_with_config().limit(1 << 30).read_to_vec());
        body.with_context(|| format!("cannot get {url}"))
    };
    let (sums, bytes) = (String::from_utf8(get(sums_url)?)?, get(url)?);
    let lines = sums.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let expected = lines
        .into_iter()
        .find(|(_, name)| url.ends_with(name.trim()))
        .ok_or_else(|| anyhow!("{sums_url} does not list {url}"))?;
    ensure!(format!("{:x}", Sha256::digest(&bytes)) == expected.0, "{url} does not match its checksum");
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::Server;

    /// Serves the layout of the projects' releases, with `honest` checksums or with wrong ones.
    fn mock_releases(honest: bool) -> Server {
        let work = tempfile::tempdir().unwrap();
        let packages = ["amd64", "arm64"].map(|arch| format!("etcd-v{ETCD_VERSION}-linux-{arch}"));
        for (package, arch) in packages.iter().zip(["amd64", "arm64"]) {
            for (folder, name) in [(package.clone(), "etcd"), (format!("linux-{arch}"), "helm")] {
                fs::create_dir(work.path().join(&folder)).unwrap();
                fs::write(work.path().join(folder).join(name), name).unwrap();
            }
        }
        let mut tar = Command::new("tar");
        let archive = tar
            .arg("-czC")
            .arg(work.path())
            .args(&packages)
            .args(["linux-amd64", "linux-arm64"])
            .output()
            .unwrap()
            .stdout;
        let sum = move |bytes: &[u8]| format!("{:x}", Sha256::digest(if honest { bytes } else { b"other" }));
        Server::start(move |request| match request.path.rsplit('/').next().unwrap() {
            "SHA256SUMS" => {
                (200, packages.iter().map(|it| format!("{}  {it}.tar.gz\n", sum(&archive))).collect::<String>().into())
            }
            name if name.ends_with(".sha256sum") => (200, sum(&archive).into()),
            name if name.ends_with(".tar.gz") => (200, archive.clone()),
            name => (200, name.strip_suffix(".sha256").map_or(name.to_owned(), |name| sum(name.as_bytes())).into()),
        })
    }

    #[test]
    fn releases_are_fetched_and_unpacked() {
        let (server, folder) = (mock_releases(true), tempfile::tempdir().unwrap());
        Releases { kubernetes: &server.url(), etcd: &server.url(), helm: &server.url() }
            .fetch(folder.path(), "1.34.3")
            .unwrap();
        for name in KUBERNETES.into_iter().chain(OTHERS) {
            assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), name);
        }
    }

    #[test]
    fn a_download_with_a_wrong_checksum_is_not_kept() {
        let (server, folder) = (mock_releases(false), tempfile::tempdir().unwrap());
        let error = Releases { kubernetes: &server.url(), etcd: &server.url(), helm: &server.url() }
            .fetch(folder.path(), "1.34.3")
            .unwrap_err();
        assert!(error.to_string().ends_with("kube-apiserver does not match its checksum"), "{error}");
        assert!(complete(folder.path()).unwrap_err().to_string().contains("lacks kube-apiserver"));
    }
}
