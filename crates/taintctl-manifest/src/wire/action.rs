//! Probes and lifecycle hooks.

use super::{Loose, wire};

wire! {
    Lifecycle {
        "postStart" [1] => post_start: Action<'a>,
        "preStop" [2] => pre_stop: Action<'a>,
    }

    Action {
        "initialDelaySeconds" [Probe 2 as NonZero] => delay: Loose<'a>,
        "httpGet" [Probe 1/2, Hook 2] => http: HttpGet<'a>,
        "tcpSocket" [Probe 1/3, Hook 3] => tcp: TcpSocket<'a>,
        "exec" [Probe 1/1, Hook 1] => exec: Exec<'a>,
        "sleep" [Hook 4] => sleep: Sleep<'a>,
    }

    HttpGet {
        "host" [3] => host: Loose<'a>,
    }

    TcpSocket {
        "host" [2] => host: Loose<'a>,
    }

    Exec {
        "command" [1] => command: Vec<Loose<'a>>,
    }

    Sleep {
        "seconds" [1 as Int] => seconds: Loose<'a>,
    }
}

impl Action<'_> {
    pub(crate) fn names_host(&self) -> bool {
        !self.http.host.text().is_empty() || !self.tcp.host.text().is_empty()
    }

    /// How long it surely sleeps.
    pub(crate) fn sleep_seconds(&self) -> Option<i64> {
        let words = Vec::from_iter(self.exec.command.iter().map(Loose::text));
        let seconds = match words[..] {
            [shell, "-c", script, ..] if shell.ends_with("sh") => sleep_of_script(script),
            _ => sleep_of_command(&words).unwrap_or(0),
        };
        Some(seconds).filter(|&it| it > 0).or(self.sleep.seconds.whole())
    }

    /// A command can hold a secret, so only its sleep is saved.
    pub(super) fn prune(&mut self) {
        self.sleep.seconds = self.sleep_seconds().map_or(Loose::Null, |seconds| Loose::Number(seconds.into()));
        self.exec = Exec::default();
    }
}

fn sleep_of_command(words: &[&str]) -> Option<i64> {
    let [program, time] = words else { return None };
    let units = [('s', 1), ('m', 60), ('h', 3600)];
    let (number, unit) =
        units.iter().find_map(|&(letter, unit)| Some((time.strip_suffix(letter)?, unit))).unwrap_or((time, 1));
    Some(i64::from(number.parse::<u32>().ok()?) * unit).filter(|_| program.rsplit('/').next() == Some("sleep"))
}

/// It counts up to the first branch or loop, and after `&&` only where the command before cannot fail.
fn sleep_of_script(script: &str) -> i64 {
    const BRANCHES: [&str; 7] = ["if", "while", "until", "for", "case", "exit", "exec"];
    let mut seconds = 0;
    for statement in script.split([';', '\n']) {
        for (place, command) in statement.split("&&").enumerate() {
            let words = Vec::from_iter(command.split_whitespace());
            let first = words.first().copied().unwrap_or_default();
            if BRANCHES.contains(&first) || (place == 0 && statement.contains("exit")) {
                return seconds;
            }
            match sleep_of_command(&words) {
                Some(more) => seconds += more,
                None if ["echo", "touch"].contains(&first) => {}
                None => break,
            }
        }
    }
    seconds
}
