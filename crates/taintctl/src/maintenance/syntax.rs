//! Finds a mistyped command without running it.

use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

fn sh(flag: &str, arguments: &[&str]) -> Result<Output> {
    Command::new("sh")
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("{flag} needs sh, which cannot be run"))
}

/// Fails unless there is a shell that can parse the command.
pub(crate) fn check_syntax(flag: &str, command: &str) -> Result<()> {
    let parsed = sh(flag, &["-n", "-c", command])?;
    ensure!(parsed.status.success(), "sh cannot parse {flag}: {}", String::from_utf8_lossy(&parsed.stderr).trim());
    Ok(())
}

/// Fails if the command begins with the plain name of a program that the shell would not find.
pub(crate) fn check_program(flag: &str, command: &str) -> Result<()> {
    let command = command.trim_start();
    let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
    let defines_function = rest.trim_start().starts_with('(');
    if is_plain && !defines_function {
        let test = if name.contains('/') { r#"test -x "$0""# } else { r#"command -v -- "$0""# };
        ensure!(sh(flag, &["-c", test, name])?.status.success(), "{flag} begins with {name}, which is no program here");
    }
    Ok(())
}
