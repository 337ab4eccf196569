//! One machine: a kubelet and a containerd in namespaces of their own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::json;

use super::image::IMAGE;
use super::namespaces::ROUTER;
use crate::binary;

pub(super) struct Node {
    pub(super) name: String,
    number: u8,
    disk: PathBuf,
    /// What every boot is told, besides its own ID.
    settings: Vec<(&'static str, PathBuf)>,
    /// Its first process, while it is on.
    power: Mutex<Option<Child>>,
}

impl Node {
    pub(super) fn new(folder: &Path, number: u8, image: &Path, kubeconfig: &Path) -> io::Result<Self> {
        let name = format!("n{number}");
        let disk = folder.join(&name);
        ["lib/lab", "log", "cni"].iter().try_for_each(|name| fs::create_dir_all(disk.join(name)))?;
        let settings = vec![
            ("DISK", disk.clone()),
            ("IMAGE_FILE", image.into()),
            ("KUBECONFIG", kubeconfig.into()),
            ("KUBELET", binary("kubelet")),
        ];
        let node = Self { name, number, disk, settings, power: Mutex::default() };
        node.write_configuration()?;
        Ok(node)
    }

    fn pod_range(&self) -> String {
        format!("10.78.{}.0/24", self.number)
    }

    /// Neither program asks for a lower OOM score, which a sandbox may not allow.
    fn write_configuration(&self) -> io::Result<()> {
        let addresses = json!({"type": "host-local", "subnet": self.pod_range(), "routes": [{"dst": "0.0.0.0/0"}], "dataDir": "/run/cni"});
        let network = json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": addresses}]});
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "evictionHard": {"memory.available": "100Mi"},
            "failSwapOn": false,
            "imageGCHighThresholdPercent": 100,
            "makeIPTablesUtilChains": false,
            "oomScoreAdj": 0,
            "resolvConf": "/dev/null",
            "volumePluginDir": "/var/lib/volume-plugins",
        });
        let containerd = [
            "version = 2".to_owned(),
            r#"disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]"#.to_owned(),
            r#"[plugins."io.containerd.grpc.v1.cri"]"#.to_owned(),
            format!("cni = {{ bin_dir = '/usr/lib/cni', conf_dir = '{}' }}", self.disk.join("cni").display()),
            "disable_apparmor = true".to_owned(),
            "restrict_oom_score_adj = true".to_owned(),
            format!("sandbox_image = '{IMAGE}'"),
        ];
        fs::write(self.disk.join("boot.sh"), include_str!("boot.sh"))?;
        fs::write(self.disk.join("stand_in.sh"), include_str!("stand_in.sh"))?;
        fs::write(self.disk.join("cni/lab.conflist"), network.to_string())?;
        fs::write(self.disk.join("containerd.toml"), containerd.join("\n"))?;
        fs::write(self.disk.join("kubelet.flags"), "")?;
        fs::write(self.disk.join("kubelet.json"), kubelet.to_string())
    }

    /// `reboot` is the command by which it asks for its reboot.
    pub(super) fn power_on(&self, reboot: &str) {
        let log = File::options().create(true).append(true).open(self.disk.join("log/boot.log")).expect("a log file");
        let mut command = Command::new("sh");
        command
            .args(["-c", include_str!("power_on.sh")])
            .envs(self.settings.iter().cloned())
            .env("NODE", &self.name)
            .env("REBOOT", reboot)
            .env("PORT", &self.name)
            .env("BOOT_ID", format!("{:032x}", fastrand::u128(..)))
            .env("ADDRESS", format!("{}{}", ROUTER, self.number))
            .env("MAC", format!("02:00:00:00:00:{:02x}", self.number))
            .env("POD_RANGE", self.pod_range())
            .env_remove("TMPDIR");
        command.stdin(Stdio::null()).stdout(log.try_clone().expect("a log file")).stderr(log);
        *self.power.lock().unwrap() = Some(command.spawn().expect("sh starts"));
    }

    /// Its port goes first, so that no connection is closed.
    pub(super) fn power_off(&self) {
        if let Some(mut first) = self.power.lock().unwrap().take() {
            _ = Command::new("ip").args(["link", "delete", &self.name]).status();
            _ = first.kill().and_then(|()| first.wait());
        }
    }

    /// Runs a script among its files, and returns what that prints.
    pub(super) fn shell(&self, script: &str) -> String {
        let first = self.power.lock().unwrap().as_ref().expect("the node is on").id().to_string();
        let output = Command::new("nsenter").args(["--mount", "--target", &first, "sh", "-c", script]).output();
        let output = output.expect("nsenter starts");
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The end of each of its logs.
    pub(super) fn logs(&self) -> String {
        let tail = |name: &str| {
            let text = fs::read_to_string(self.disk.join("log").join(name)).unwrap_or_default();
            let lines = Vec::from_iter(text.lines().rev().take(6));
            format!("{}, {name}:\n{}\n", self.name, Vec::from_iter(lines.into_iter().rev()).join("\n"))
        };
        ["boot.log", "containerd.log", "kubelet.log"].map(tail).concat()
    }
}
