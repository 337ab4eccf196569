//! Runs the real binary.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8");
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("exit {}: {}{}", self.code, self.stdout, self.stderr))
    }

    /// Asserts the exit code, and that standard error has all these words.
    #[track_caller]
    pub(crate) fn ended(&self, code: i32, words: &[&str]) -> &Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "no {word:?} in: {}", self.stderr));
        self
    }
}

/// taintctl with these arguments, in the repository's root, with no way to reach anybody's real cluster.
pub(crate) fn taintctl(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_taintctl"));
    command.args(arguments.split_whitespace()).current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("KUBECONFIG", "/nonexistent");
    command
}

pub(crate) fn run(command: &mut Command, stdin: &[u8]) -> Ran {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("it starts");
    let mut input = child.stdin.take().expect("a pipe");
    std::thread::scope(|scope| {
        // A refusal may come before all the input has been read.
        scope.spawn(move || input.write_all(stdin).ok());
        child.wait_with_output().expect("it ends").into()
    })
}

/// These fields of each item of a list, joined by spaces.
pub(crate) fn rows(list: &Value, fields: &[&str]) -> Vec<String> {
    let row = |item: &Value| fields.iter().map(|field| plain(&item[field])).collect::<Vec<_>>().join(" ");
    list.as_array().expect("a list").iter().map(row).collect()
}

pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
