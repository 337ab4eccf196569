//! Runs one test again inside namespaces and cgroups of its own, which end with it even if it is killed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::binaries::{NODE_PROGRAMS, binary};

pub(super) const ROUTER: &str = "10.77.0.1";
/// The API server's range.
const SERVICES: &str = "192.0.2.0/24";
/// Holds the lab's cgroups, and is set only inside a lab.
const CGROUPS: &str = "CGROUPS";
const PACKAGES: &str = "busybox-static containerd containernetworking-plugins iproute2 iptables runc";

/// Waits until its input closes, as it does however the test ends, and then removes the folders among its arguments.
const SWEEPER: &str = r#"read -r _; for _ in $(seq 100); do
    for folder; do [ ! -e "$folder" ] || find "$folder" -depth -type d -delete || { sleep 0.2; continue 2; }; done
    exit
done"#;

pub(super) fn is_inside() -> bool {
    std::env::var_os(CGROUPS).is_some() && std::env::var("ROUTER").is_ok_and(|router| router == ROUTER)
}

/// Each cgroup v1 hierarchy, with this process's folder in it.
fn hierarchies() -> Vec<(String, PathBuf)> {
    let own = fs::read_to_string("/proc/self/cgroup").expect("a lab needs Linux");
    let hierarchy = |line: &str| {
        let (name, path) = line.split_once(':')?.1.split_once(':').filter(|(name, _)| !name.is_empty())?;
        let mount = Path::new("/sys/fs/cgroup").join(name.trim_start_matches("name="));
        Some((name.to_owned(), mount.join(path.trim_start_matches('/'))))
    };
    own.lines().filter_map(hierarchy).collect()
}

fn check_machine(hierarchies: &[(String, PathBuf)]) {
    assert!(fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0), "real kubelets need root");
    assert!(hierarchies.iter().any(|(name, _)| name == "memory"), "real kubelets need cgroup v1 here");
    let files = ["/bin/busybox", "/usr/bin/containerd", "/usr/lib/cni/ptp", "/usr/sbin/xtables-legacy-multi"];
    assert!(files.iter().all(|file| Path::new(file).exists()), "real kubelets need Debian's {PACKAGES}");
    for program in NODE_PROGRAMS.map(binary) {
        assert!(program.exists(), "real kubelets need {}", program.display());
    }
}

/// Fails as the test does in there.
pub(super) fn run_this_test_inside() {
    let hierarchies = hierarchies();
    check_machine(&hierarchies);
    let folder = tempfile::Builder::new().prefix("taintctl-lab-").tempdir().expect("a folder").keep();
    // They are children of this process's own, so that its limits hold for the lab too.
    let cgroups = Vec::from_iter(hierarchies.iter().map(|(_, own)| own.join(folder.file_name().expect("a name"))));
    let mut sweeper = Command::new("sh");
    sweeper.args(["-c", SWEEPER, "sweeper"]).args(&cgroups).arg(&folder);
    let mut sweeper = sweeper.process_group(0).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().expect("sh starts");
    for cgroup in &cgroups {
        fs::create_dir(cgroup).expect("a cgroup");
        for file in ["cpuset.cpus", "cpuset.mems"] {
            fs::read(cgroup.with_file_name(file))
                .iter()
                .for_each(|value| fs::write(cgroup.join(file), value).expect("a cpuset"));
        }
    }

    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let words = |items: Vec<String>| items.join(" ");
    let output = Command::new("setpriv")
        .args(["--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"])
        .args(["sh", "-c", include_str!("isolate.sh"), "isolate"])
        .arg(std::env::current_exe().expect("the test's program"))
        .args(["--exact", &test, "--nocapture", "--test-threads=2"])
        .env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()))
        .env("TMPDIR", &folder)
        .env("ROUTER", ROUTER)
        .env("SERVICES", SERVICES)
        .env("HIERARCHIES", words(hierarchies.into_iter().map(|(name, _)| name).collect()))
        .env(CGROUPS, words(cgroups.iter().map(|cgroup| cgroup.display().to_string()).collect()))
        .output()
        .expect("setpriv starts");
    sweeper.wait().expect("the sweeper ends");

    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
    print!("{stderr}");
    assert!(cgroups.iter().chain([&folder]).all(|path| !path.exists()), "the lab has left something behind");
}
