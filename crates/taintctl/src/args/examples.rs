//! The examples that each command's help begins with.

use clap::Command;

const TEMPLATE: &str = "{about}{after-help}\n\n{usage-heading} {usage}\n\n{all-args}";

/// By the words of the command, and without `taintctl`.
const EXAMPLES: &[(&str, &[&str])] = &[
    ("", &["plan drain worker-1 --ignore-daemonsets", "plan roll --all", "check"]),
    (
        "check",
        &[
            "check",
            "check -k overlays/prod -k overlays/staging -f nodes.json",
            "check --chart . --values prod.yaml --assume-pool aks-spot --fail-on warning",
        ],
    ),
    (
        "explain",
        &[
            "explain daemonset/log-agent -n logging",
            "explain pdb/checkout -n shop",
            "explain node/spot-1 -f cluster.yaml",
        ],
    ),
    (
        "plan",
        &[
            "plan drain worker-1 --ignore-daemonsets",
            "plan roll -l pool=general",
            "plan fail -l topology.kubernetes.io/zone=zone-a",
        ],
    ),
    (
        "plan taint",
        &[
            "plan taint nodes worker-1 repair=disk:NoExecute",
            "plan taint nodes -l pool=gpu gpu:NoSchedule -f cluster.yaml",
        ],
    ),
    ("plan cordon", &["plan cordon worker-1", "plan cordon -l pool=blue -f cluster.yaml"]),
    ("plan uncordon", &["plan uncordon worker-1", "plan uncordon -l pool=blue -o json"]),
    (
        "plan drain",
        &["plan drain worker-1 --ignore-daemonsets", "plan drain -l pool=general --ignore-daemonsets --safe"],
    ),
    ("plan roll", &["plan roll --all --max-unavailable 25%", "plan roll -l pool=general --like eks"]),
    ("plan fail", &["plan fail worker-1", "plan fail -l topology.kubernetes.io/zone=zone-a --gone"]),
    ("plan apply", &["plan apply new-pool.yaml", "plan apply manifests/ -f cluster.json --safe"]),
    ("survive", &["survive", "survive --each pool --all-of karpenter.sh/capacity-type=spot"]),
    ("why", &["why", "why node/worker-1", "why deployment/web -n shop"]),
    (
        "fix",
        &[
            "fix -f manifests/ --assume-pool aks-spot --write",
            "fix --chart charts/agent --values prod.yaml --live",
            "fix -n logging --every-node daemonset/log-agent",
        ],
    ),
    ("report", &["report --out cluster.html", "report --out drain.html plan drain worker-1 --ignore-daemonsets"]),
    ("taint", &["taint nodes worker-1 repair=disk:NoExecute --safe", "taint nodes worker-1 repair-"]),
    ("cordon", &["cordon worker-1", "cordon -l pool=blue --dry-run=client"]),
    ("uncordon", &["uncordon worker-1", "uncordon -l pool=blue"]),
    (
        "drain",
        &[
            "drain worker-1 --ignore-daemonsets --confirm",
            "drain -l pool=general --ignore-daemonsets --safe --parallel 3 --wait-ready",
        ],
    ),
    (
        "roll",
        &[
            "roll --all --reboot --if-reboot-required",
            "roll --all --exec 'ssh \"$NODE\" sudo reboot'",
            "roll -l pool=blue --retire --max-unavailable 3",
        ],
    ),
    (
        "controller",
        &["controller --observe --metrics-addr :8080", "controller --respect-pdb --max-evictions-per-second 50"],
    ),
    (
        "webhook",
        &[
            "webhook --listen :8443 --tls-cert tls.crt --tls-key tls.key",
            "webhook --listen 127.0.0.1:9443 --tls-cert tls.crt --tls-key tls.key --context dev",
        ],
    ),
    ("snapshot", &["snapshot --out cluster.json", "snapshot -f support-bundle/ --out cluster.json"]),
    (
        "completion",
        &[
            "completion bash > ~/.local/share/bash-completion/completions/taintctl",
            "completion fish > ~/.config/fish/completions/taintctl.fish",
        ],
    ),
    ("man", &["man --out ~/.local/share/man/man1", "man > taintctl.1"]),
];

fn examples_of(words: &str) -> Vec<String> {
    // The plans in a report are those of `plan`.
    let (lead, words) = match words.strip_prefix("report ") {
        Some(plan) => ("report --out plan.html ", plan),
        None => ("", words),
    };
    let own = EXAMPLES.iter().filter(|(command, _)| *command == words).flat_map(|(_, examples)| *examples);
    own.map(|example| format!("taintctl {lead}{example}")).collect()
}

/// `words` lead to `command`, and are empty for the top.
pub(super) fn with_examples(command: Command, words: &str) -> Command {
    let help = format!("Examples:\n  {}", examples_of(words).join("\n  "));
    command.help_template(TEMPLATE).after_help(help).mut_subcommands(|below| {
        let words = format!("{words} {}", below.get_name());
        with_examples(below, words.trim_start())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::command;

    /// The words that a shell would pass, up to a redirection.
    fn arguments(example: &str) -> Vec<&str> {
        let parts = example.split(" > ").next().unwrap().split('\'').enumerate();
        parts
            .flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() })
            .collect()
    }

    #[test]
    fn every_command_has_two_or_three_examples_that_it_takes() {
        let mut unchecked = vec![(String::new(), command())];
        while let Some((words, next)) = unchecked.pop() {
            let examples = examples_of(words.trim());
            assert!(matches!(examples.len(), 2 | 3), "{words}");
            for example in examples {
                command()
                    .try_get_matches_from(arguments(&example))
                    .unwrap_or_else(|error| panic!("{example}: {error}"));
            }
            unchecked.extend(next.get_subcommands().map(|it| (format!("{words} {}", it.get_name()), it.clone())));
        }
    }
}
