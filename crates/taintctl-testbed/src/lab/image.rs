//! The lab's only image, which holds busybox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use sha2::{Digest, Sha256};

/// Its own command sleeps, so it serves as the pause image too.
pub const IMAGE: &str = "lab.invalid/busybox:1";

fn run(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Returns a file in the form of `docker save`.
pub(super) fn build(folder: &Path) -> std::io::Result<PathBuf> {
    let root = folder.join("root");
    ["bin", "tmp"].iter().try_for_each(|name| fs::create_dir_all(root.join(name)))?;
    fs::copy("/bin/busybox", root.join("bin/busybox"))?;
    for applet in run(Command::new("/bin/busybox").arg("--list")).lines().filter(|&applet| applet != "busybox") {
        std::os::unix::fs::symlink("busybox", root.join("bin").join(applet))?;
    }
    run(Command::new("tar").current_dir(folder).args(["-cf", "layer.tar", "-C", "root", "."]));

    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "365d"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{:x}", Sha256::digest(fs::read(folder.join("layer.tar"))?))]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]);
    fs::write(folder.join("config.json"), config.to_string())?;
    fs::write(folder.join("manifest.json"), manifest.to_string())?;
    run(Command::new("tar").current_dir(folder).args([
        "-cf",
        "image.tar",
        "manifest.json",
        "config.json",
        "layer.tar",
    ]));
    Ok(folder.join("image.tar"))
}
