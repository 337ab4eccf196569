//! The docs say what the binary does.

use std::fs;
use std::path::{Path, PathBuf};

use taintctl_core::answers::check::Rule;
use taintctl_core::api::typical_pools::TYPICAL_POOLS;

use super::*;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn page(name: &str) -> String {
    fs::read_to_string(root().join(name)).unwrap()
}

fn pages() -> impl Iterator<Item = String> {
    let docs = fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    docs.filter(|name| name.ends_with(".md")).chain(["README.md".to_owned()])
}

/// Each `console` block is a command and its output, in which a line `...` stands for any lines.
#[test]
fn every_console_example_prints_what_it_shows() {
    let mut examples = 0;
    for text in pages().map(|name| page(&name)) {
        for block in text.split("```console\n$ ").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let (command, shown) = block.split_once('\n').unwrap();
            let arguments = command.strip_prefix("taintctl ").or(command.strip_prefix("cargo run -- ")).unwrap();
            let printed = run(&mut taintctl(arguments), b"").stdout;
            let rest = shown
                .split("...\n")
                .try_fold(printed.as_str(), |rest, part| Some(&rest[rest.find(part)? + part.len()..]));
            assert!(
                rest.is_some_and(|rest| rest.is_empty() || shown.ends_with("...\n")),
                "{command} now prints:\n{printed}"
            );
            examples += 1;
        }
    }
    assert!(examples >= 5);
}

#[test]
fn every_rule_and_typical_pool_is_documented() {
    let (rules, gaps) = (page("docs/rules.md"), page("docs/check.md"));
    Rule::ALL.iter().for_each(|rule| assert!(rules.contains(&format!("| `{rule}` |")), "{rule}"));
    TYPICAL_POOLS.iter().for_each(|pool| assert!(gaps.contains(&format!("`{}`", pool.name)), "{}", pool.name));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for name in pages() {
        for link in page(&name).split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { root().join(&name) } else { root().join(&name).with_file_name(file) };
            let text = fs::read(target).unwrap_or_else(|_| panic!("{name} links to {link}"));
            let is_heading = |line: &str| {
                line.trim_start_matches(['#', ' ']).to_lowercase().replace(['`', ',', '\''], "").replace(' ', "-")
                    == anchor
            };
            assert!(anchor.is_empty() || String::from_utf8_lossy(&text).lines().any(is_heading), "{name}: {link}");
        }
    }
}
