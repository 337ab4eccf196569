//! What a host pod's status says. A pod can end in many ways, so only its script's own word counts as a command's end.

use serde_json::Value;

use super::manifest::{GO_AHEAD, HOST};

/// What `on_host.sh` writes as it ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Word {
    Exit(i32),
    Killed,
    TimedOut,
    NotBegun,
    /// The node has booted since the pod was made.
    Rebooted,
}

#[derive(Debug, PartialEq)]
pub(super) enum State {
    /// With what it waits for.
    Starting(String),
    NoImage(String),
    AwaitsGoAhead,
    Running,
    Said(Word),
    /// It has ended without a word, for this cause.
    Lost(String),
}

impl Word {
    fn parse(text: &str) -> Option<Self> {
        Some(match text.trim() {
            "killed" => Self::Killed,
            "timed-out" => Self::TimedOut,
            "not-begun" => Self::NotBegun,
            "rebooted" => Self::Rebooted,
            other => Self::Exit(other.strip_prefix("exit ")?.parse().ok()?),
        })
    }
}

fn cause(part: &Value) -> String {
    let words = ["reason", "message"].into_iter().filter_map(|key| part[key].as_str());
    Vec::from_iter(Vec::from_iter(words).join(": ").split_whitespace()).join(" ")
}

pub(super) fn has_go_ahead(pod: &Value) -> bool {
    pod["metadata"]["annotations"][GO_AHEAD].is_string()
}

impl State {
    pub(super) fn of(pod: &Value) -> Self {
        let status = &pod["status"];
        let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
        let state = containers.find(|container| container["name"] == HOST).map_or(&Value::Null, |it| &it["state"]);
        let (ended, waiting) = (&state["terminated"], &state["waiting"]);
        // After any other exit code, the message is the end of the command's own output.
        let word = ended["message"].as_str().filter(|_| ended["exitCode"] == 0).and_then(Word::parse);
        let lacks_image = |reason: &str| reason.contains("Image");
        match word {
            Some(word) => Self::Said(word),
            None if ended.is_object() => Self::Lost(cause(ended)),
            None if matches!(status["phase"].as_str(), Some("Failed" | "Succeeded")) => Self::Lost(cause(status)),
            None if pod["metadata"]["deletionTimestamp"].is_string() => Self::Lost("it has been deleted".to_owned()),
            None if state["running"].is_object() && has_go_ahead(pod) => Self::Running,
            None if state["running"].is_object() => Self::AwaitsGoAhead,
            None if waiting["reason"].as_str().is_some_and(lacks_image) => Self::NoImage(cause(waiting)),
            None if waiting.is_object() => Self::Starting(cause(waiting)),
            None => Self::Starting("its kubelet has not reported on it".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_end_of_a_pod_passes_for_the_end_of_its_command() {
        let ended = |phase: &str, state: Value| {
            State::of(
                &json!({"status": {"phase": phase, "containerStatuses": [{"name": HOST, "state": {"terminated": state}}]}}),
            )
        };
        assert_eq!(ended("Succeeded", json!({"exitCode": 0, "message": "exit 3\n"})), State::Said(Word::Exit(3)));
        let without_word = [
            ended("Succeeded", json!({"exitCode": 0, "reason": "Completed"})),
            ended("Failed", json!({"exitCode": 143, "message": "exit 0"})),
            ended("Failed", json!({"exitCode": 255, "reason": "Unknown"})),
            State::of(&json!({"status": {"phase": "Failed", "reason": "Terminated"}})),
            State::of(&json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
        ];
        assert!(without_word.iter().all(|state| matches!(state, State::Lost(_))), "{without_word:?}");
    }
}
