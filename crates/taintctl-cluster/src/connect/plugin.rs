//! One run of an exec credential plugin.

use std::io::{self, IsTerminal, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;

use super::credentials::{Credentials, bearer};
use super::kuberc;
use super::tls::Identity;
use crate::error::Error;

const LONGEST_OUTPUT: u64 = 1 << 20;

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// Dropping the future ends the plugin.
pub(super) async fn run(exec: &ExecConfig) -> Result<Credentials, Error> {
    let program = exec.command.as_deref().ok_or_else(|| failed("has no command"))?;
    kuberc::check_plugin(program).map_err(|why| failed(&why))?;
    let child = command(program, exec).spawn().map_err(|error| {
        let hint = exec.install_hint.iter().flat_map(|hint| hint.split_whitespace()).collect::<Vec<_>>().join(" ");
        failed(format!("does not start: {program}: {error}; {hint}").trim_end_matches("; "))
    })?;
    let (status, output) = Running(child).finish().await.map_err(|error| failed(&format!("failed: {error}")))?;
    if !status.success() {
        return Err(failed(&format!("ended with {status}")));
    }
    credentials_in(&output)
}

fn command(program: &str, exec: &ExecConfig) -> Command {
    let interactive = match exec.interactive_mode {
        Some(ExecInteractiveMode::Never) => false,
        Some(ExecInteractiveMode::Always) => true,
        Some(ExecInteractiveMode::IfAvailable) | None => io::stdin().is_terminal(),
    };
    let mut info =
        json!({"kind": "ExecCredential", "apiVersion": exec.api_version, "spec": {"interactive": interactive}});
    if let Some(cluster) = &exec.cluster {
        info["spec"]["cluster"] = json!(cluster);
    }
    let variables = exec.env.iter().flatten();
    let mut command = Command::new(program);
    command
        .args(exec.args.iter().flatten())
        .envs(variables.filter_map(|it| Some((it.get("name")?, it.get("value").map_or("", String::as_str)))))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped());
    command
}

struct Running(Child);

impl Running {
    async fn finish(mut self) -> io::Result<(ExitStatus, Vec<u8>)> {
        let stdout = self.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, receiver) = oneshot::channel();
        // Not one of the runtime's threads, for which its shutdown would wait.
        std::thread::Builder::new().spawn(move || {
            let mut output = Vec::new();
            _ = sender.send(stdout.take(LONGEST_OUTPUT).read_to_end(&mut output).map(|_| output));
        })?;
        let output = receiver.await.map_err(io::Error::other)??;
        loop {
            match self.0.try_wait()? {
                Some(status) => return Ok((status, output)),
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
    }
}

/// No message repeats the output, or the parser's words about it.
fn credentials_in(output: &[u8]) -> Result<Credentials, Error> {
    let parsed = serde_json::from_slice(output).or_else(|_| serde_saphyr::from_slice(output));
    let ExecCredential { status } = parsed.map_err(|_| failed("printed no ExecCredential with a status"))?;
    let given = |field: Option<String>| field.filter(|text| !text.is_empty());
    let identity = match (given(status.client_certificate_data), given(status.client_key_data)) {
        (Some(certificate), Some(key)) => Some(Identity { certificate: certificate.into(), key: key.into() }),
        (None, None) => None,
        _ => return Err(failed("gave only one of a client certificate and its key")),
    };
    let authorization = bearer(&status.token.unwrap_or_default())?;
    if authorization.is_none() && identity.is_none() {
        return Err(failed("gave neither a token nor a client certificate"));
    }
    let expiry = given(status.expiration_timestamp).map(|time| time.parse()).transpose();
    Ok(Credentials { authorization, identity, expiry: expiry.map_err(|_| failed("gave a bad expirationTimestamp"))? })
}

fn failed(how: &str) -> Error {
    Error::Credentials(format!("the credential plugin {how}"))
}
