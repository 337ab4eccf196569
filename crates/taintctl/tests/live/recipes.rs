//! The commands in the README and in the recipes, as a newcomer would type them in the playground.

use std::path::Path;

use super::*;

const README: &str = include_str!("../../../../README.md");
const STEERING: &str = include_str!("../../../../docs/steering.md");
const RECIPES: &str = include_str!("../../../../docs/recipes.md");

/// The `sh` blocks that use nothing but the playground.
fn blocks(page: &str) -> impl Iterator<Item = &str> {
    let all = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    all.filter(|block| !block.contains("cargo "))
}

#[test]
fn every_command_works_in_the_playground() {
    let playground = Playground::start();
    let folder = tempfile::tempdir().unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for name in ["examples", "charts"] {
        std::os::unix::fs::symlink(root.join(name), folder.path().join(name)).unwrap();
    }
    let built = Path::new(env!("CARGO_BIN_EXE_taintctl")).with_file_name("");
    for block in blocks(README).chain(blocks(RECIPES)) {
        let ran = run(playground.shell(&built).args(["-euo", "pipefail", "-c", block]).current_dir(&folder), b"");
        assert_eq!(ran.code, 0, "{block}{}{}", ran.stdout, ran.stderr);
    }
    // The README rolls the six workers, and so does the first recipe.
    assert_eq!(playground.rebooted().len(), 12);
    assert!(folder.path().join("roll.html").exists());
}

#[test]
fn the_patch_night_works_in_the_playground() {
    let (playground, folder) = (Playground::start(), tempfile::tempdir().unwrap());
    let recipe = blocks(STEERING.split_once("## A patch night").unwrap().1).next().unwrap();
    let clock =
        |hours| (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).strftime("%H:%M").to_string();
    // The test can wait neither for the night nor for the soak.
    let recipe =
        recipe.replace("22:00-05:00 --time-zone Europe/Berlin", &format!("{}-{} --time-zone UTC", clock(-1), clock(3)));
    let mut shell = playground.shell(&Path::new(env!("CARGO_BIN_EXE_taintctl")).with_file_name(""));
    shell.args(["-euo", "pipefail", "-c", &recipe.replace("--soak 10m", "--soak 2s")]).current_dir(&folder);
    run(shell.env("NEEDS_REBOOT", "test $NODE != worker-3"), b"").ended(0, &["1 not needed"]);
    let night: Value = serde_json::from_slice(&std::fs::read(folder.path().join("night.json")).unwrap()).unwrap();
    assert_eq!((playground.rebooted().len(), &night["result"]), (5, &json!("done")));
}
