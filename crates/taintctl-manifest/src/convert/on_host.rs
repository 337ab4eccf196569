//! What a pod has on its node and not on the next: data in a `hostPath`, and images from the cluster's own registry.

use std::net::Ipv4Addr;

use taintctl_core::api::LocalImage;

use crate::wire;

/// What is in these belongs to the node, or is not meant to last.
const SYSTEM_FOLDERS: [&str; 23] = [
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/opt/cni",
    "/proc",
    "/run",
    "/sys",
    "/tmp",
    "/usr/bin",
    "/usr/lib",
    "/usr/libexec",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/share",
    "/usr/src",
    "/var/cache",
    "/var/lib/containerd",
    "/var/lib/docker",
    "/var/lib/kubelet",
    "/var/log",
    "/var/run",
    "/var/tmp",
];

pub(super) fn keeps_data_on_host(pod: &wire::PodSpec<'_>) -> bool {
    pod.volumes.iter().any(|volume| {
        let Some(source) = &volume.host_path else { return false };
        let path = source.path.text().trim_end_matches('/');
        let is_within =
            |folder: &&str| path.strip_prefix(folder).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        let is_folder = source.kind.text().is_empty() || source.kind.text().starts_with("Directory");
        let mut mounts = pod.containers.iter().flat_map(|container| &container.mounts);
        let is_written = mounts.any(|mount| mount.name == volume.name && !mount.is_read_only.is_true());
        is_folder && is_written && !path.is_empty() && !SYSTEM_FOLDERS.iter().any(is_within)
    })
}

pub(super) fn local_images(pod: &wire::PodSpec<'_>) -> Box<[LocalImage]> {
    pod.init_containers.iter().chain(&pod.containers).filter_map(local_image).collect()
}

fn local_image(container: &wire::Container<'_>) -> Option<LocalImage> {
    let (registry, name) = container.image.text().split_once('/')?;
    let host = registry.split(':').next()?;
    let is_local = host == "localhost" || host.parse::<Ipv4Addr>().is_ok() || host.split('.').nth(2) == Some("svc");
    let is_always_pulled = match container.pull_policy.text() {
        "" => name.ends_with(":latest") || !name.contains(':'),
        policy => policy == "Always",
    };
    (is_local && container.pull_policy.text() != "Never")
        .then(|| LocalImage { registry: registry.into(), is_always_pulled })
}
