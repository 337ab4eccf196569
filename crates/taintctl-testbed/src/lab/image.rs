//! The lab's images: busybox, and on request the same with a program in it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

/// Its own command sleeps, so it serves as the pause image too.
pub const IMAGE: &str = "lab.invalid/busybox:1";
/// As the Containerfile makes it, with the libraries that a build for tests needs.
pub const OWN_IMAGE: &str = "lab.invalid/taintctl:1";

fn run(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Returns a file in the form of `docker save`.
pub(super) fn build(folder: &Path, program: Option<&Path>) -> io::Result<PathBuf> {
    let parts = folder.join("image");
    let busybox = layer(&parts, "busybox", add_busybox)?;
    let mut images = vec![image(&parts, IMAGE, &[&busybox], json!({"Cmd": ["sleep", "365d"]}))?];
    if let Some(program) = program {
        let own = layer(&parts, "taintctl", |root| add_program(root, program))?;
        images.push(image(
            &parts,
            OWN_IMAGE,
            &[&busybox, &own],
            json!({"Entrypoint": ["/taintctl"], "User": "65532:65532"}),
        )?);
    }
    fs::write(parts.join("manifest.json"), json!(images).to_string())?;
    run(Command::new("tar").current_dir(&parts).args(["-cf", "../image.tar", "."]));
    fs::remove_dir_all(parts)?;
    Ok(folder.join("image.tar"))
}

struct Layer {
    file: String,
    digest: String,
}

fn layer(parts: &Path, name: &str, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<Layer> {
    let (root, file) = (parts.join(name), format!("{name}.tar"));
    fs::create_dir_all(&root)?;
    fill(&root)?;
    run(Command::new("tar").current_dir(parts).args(["-cf", &file, "-C", name, "."]));
    fs::remove_dir_all(root)?;
    let digest = format!("sha256:{}", &run(Command::new("sha256sum").arg(parts.join(&file)))[..64]);
    Ok(Layer { file, digest })
}

/// Returns its entry for the manifest.
fn image(parts: &Path, tag: &str, layers: &[&Layer], mut settings: Value) -> io::Result<Value> {
    settings["Env"] = json!(["PATH=/bin"]);
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": Vec::from_iter(layers.iter().map(|layer| &layer.digest))},
    });
    let file = format!("config-{}.json", layers.len());
    fs::write(parts.join(&file), config.to_string())?;
    Ok(json!({"Config": file, "RepoTags": [tag], "Layers": Vec::from_iter(layers.iter().map(|layer| &layer.file))}))
}

fn add_busybox(root: &Path) -> io::Result<()> {
    ["bin", "tmp"].iter().try_for_each(|name| fs::create_dir_all(root.join(name)))?;
    fs::copy("/bin/busybox", root.join("bin/busybox"))?;
    let applets = run(Command::new("/bin/busybox").arg("--list"));
    let mut others = applets.lines().filter(|&applet| applet != "busybox");
    others.try_for_each(|applet| std::os::unix::fs::symlink("busybox", root.join("bin").join(applet)))
}

fn add_program(root: &Path, program: &Path) -> io::Result<()> {
    run(Command::new("strip").arg("-o").arg(root.join("taintctl")).arg(program));
    for library in run(Command::new("ldd").arg(program)).split_whitespace().filter(|word| word.starts_with('/')) {
        run(Command::new("install").arg("-D").arg(library).arg(root.join(&library[1..])));
    }
    Ok(())
}
