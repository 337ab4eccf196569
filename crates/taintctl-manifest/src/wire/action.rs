//! Probes and lifecycle hooks.

use super::{Loose, wire};

wire! {
    Lifecycle {
        "postStart" => post_start: Action<'a>,
        "preStop" => pre_stop: Action<'a>,
    }

    Action {
        "initialDelaySeconds" => delay: Loose<'a>,
        "httpGet" => http: Address<'a>,
        "tcpSocket" => tcp: Address<'a>,
        "exec" => exec: Exec<'a>,
        "sleep" => sleep: Sleep<'a>,
    }

    Address {
        "host" => host: Loose<'a>,
    }

    Exec {
        "command" => command: Vec<Loose<'a>>,
    }

    Sleep {
        "seconds" => seconds: Loose<'a>,
    }
}

impl Action<'_> {
    pub(crate) fn names_host(&self) -> bool {
        !self.http.host.text().is_empty() || !self.tcp.host.text().is_empty()
    }

    /// How long it surely sleeps. Of a script, only a `sleep` that it begins with counts.
    pub(crate) fn sleep_seconds(&self) -> Option<i64> {
        let words = Vec::from_iter(self.exec.command.iter().map(Loose::text));
        let words = match words[..] {
            [shell, "-c", script, ..] if shell.ends_with("sh") => {
                Vec::from_iter(script.split([';', '&', '\n']).next()?.split_whitespace())
            }
            _ => words,
        };
        match words[..] {
            [program, time] if program.rsplit('/').next() == Some("sleep") => time.trim_end_matches('s').parse().ok(),
            _ => self.sleep.seconds.whole(),
        }
    }

    /// A command can hold a secret, so only its sleep is saved.
    pub(super) fn prune(&mut self) {
        self.sleep.seconds = self.sleep_seconds().map_or(Loose::Null, |seconds| Loose::Number(seconds.into()));
        self.exec = Exec::default();
    }
}
