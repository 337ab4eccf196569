//! What the release workflow publishes beside its archives.

use std::process::Command;

use serde_json::Value;

use super::*;

const WORKFLOW: &str = include_str!("../../../../.github/workflows/release.yaml");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/krew-manifest");

#[test]
fn the_krew_manifest_has_a_platform_for_each_archive() {
    let workflow: Value = serde_saphyr::from_str(WORKFLOW).unwrap();
    let builds = workflow["jobs"]["build"]["strategy"]["matrix"]["include"].as_array().unwrap();
    let archives =
        Vec::from_iter(builds.iter().map(|it| format!("taintctl-v1.2.3-{}.tar.gz", it["target"].as_str().unwrap())));
    let sums = String::from_iter(archives.iter().map(|archive| format!("{:064}  {archive}\n", 7)));

    let ran = run(Command::new(SCRIPT).args(["https://example.com/taintctl", "v1.2.3"]), sums.as_bytes());
    let manifest: Value = serde_saphyr::from_str(&ran.ended(0, &[]).stdout).unwrap();
    let platforms = manifest["spec"]["platforms"].as_array().unwrap();
    assert_eq!(platforms.len(), archives.len());
    for (platform, archive) in platforms.iter().zip(archives) {
        assert_eq!(platform["uri"], format!("https://example.com/taintctl/releases/download/v1.2.3/{archive}"));
        assert_eq!(platform["sha256"], format!("{:064}", 7));
    }
}
