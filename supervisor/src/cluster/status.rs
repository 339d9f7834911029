//! What a Pod's status means.

use brood_protocol::api::{Error, ErrorCode};
use serde_json::Value;

use super::manifest::CONTAINER;
use super::{failure, init};

#[derive(Debug, PartialEq)]
pub enum Phase {
    /// No node has room for it, for this reason.
    Unschedulable(String),
    Starting(String),
    Running,
    /// With the code `ChildFailed`, another Pod may fare better.
    Ended(Error),
}

impl Phase {
    pub fn of(pod: &Value) -> Self {
        let (status, image) = (&pod["status"], text(&pod["spec"]["containers"][0]["image"]));
        let state = &find(&status["containerStatuses"], "name", CONTAINER)["state"];
        let (waiting, terminated) = (&state["waiting"], &state["terminated"]);
        let disruption = find(&status["conditions"], "type", "DisruptionTarget");
        let scheduling = find(&status["conditions"], "type", "PodScheduled");
        let ended = |cause: String| Self::Ended(failure(cause));

        if text(&terminated["reason"]) == "OOMKilled" {
            let cause = "its Pod ran out of memory (OOMKilled); the cluster's `pod` template can give it more";
            return Self::Ended(ErrorCode::LimitExceeded.with(cause));
        }
        if text(&status["reason"]) == "DeadlineExceeded" {
            return ended(format!("its Pod was ended ({})", explain(status)));
        }
        if text(&status["reason"]) == "Evicted" {
            return Self::Ended(lost(&format!("was evicted ({})", text(&status["message"]))));
        }
        if disruption["status"] == "True" {
            return Self::Ended(lost(&format!("was evicted ({})", explain(disruption))));
        }
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            return Self::Ended(lost("was deleted"));
        }
        if !terminated.is_null() {
            let message = text(&terminated["message"]).trim();
            return match terminated["exitCode"].as_i64().unwrap_or_default() {
                _ if text(&terminated["reason"]) == "StartError" => {
                    ended(no_brood(image, terminated))
                }
                0 => Self::Ended(lost("lost its link")),
                // A brood from before clusters takes the argument for bad usage.
                code if code == i64::from(init::OTHER_VERSION) || code == 2 => ended(format!(
                    "the image {image} has another version of brood than {}; put this one in it. It said: {}",
                    init::version(),
                    message.lines().next().unwrap_or_default()
                )),
                code if message.is_empty() => {
                    Self::Ended(lost(&format!("exited with code {code}")))
                }
                _ => ended(format!("brood cannot run in the image {image}: {message}")),
            };
        }
        match text(&waiting["reason"]) {
            // A node pulls only a few images a second, and tries the others again.
            _ if text(&waiting["message"]).contains("QPS exceeded") => {
                Self::Starting(explain(waiting))
            }
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
                ended(format!("the image {image} cannot be pulled ({})", explain(waiting)))
            }
            "RunContainerError" | "CreateContainerError" => ended(no_brood(image, waiting)),
            "CreateContainerConfigError" => {
                ended(format!("its Pod cannot start ({})", explain(waiting)))
            }
            _ if status["phase"] == "Failed" => {
                Self::Ended(lost(&format!("failed ({})", explain(status))))
            }
            _ if !state["running"].is_null() => Self::Running,
            _ if scheduling["status"] == "False" => Self::Unschedulable(explain(scheduling)),
            "" => Self::Starting("Pending".into()),
            _ => Self::Starting(explain(waiting)),
        }
    }
}

pub fn lost(what_happened: &str) -> Error {
    ErrorCode::ChildFailed.with(format!("its Pod {what_happened}"))
}

fn no_brood(image: &str, state: &Value) -> String {
    format!(
        "`brood` cannot be started in the image {image}; it must be on the PATH there ({})",
        explain(state)
    )
}

fn explain(state: &Value) -> String {
    match (text(&state["reason"]), text(&state["message"])) {
        (reason, "") => reason.into(),
        (reason, message) => format!("{reason}: {message}"),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|it| it[key] == value).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn container(state: Value) -> Value {
        json!({ "containerStatuses": [{ "name": "db", "state": { "running": {} } }, { "name": "brood", "state": state }] })
    }

    /// One node cannot be made to show most of these.
    #[test]
    fn only_an_ending_that_another_pod_may_escape_is_a_failed_child() {
        use ErrorCode::{ChildFailed, ClusterFailed, LimitExceeded};
        let preempted = json!({ "type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler" });
        for (status, code, words) in [
            (
                json!({ "phase": "Failed", "reason": "Evicted", "message": "low on disk" }),
                ChildFailed,
                "evicted (low on disk)",
            ),
            (json!({ "conditions": [preempted] }), ChildFailed, "evicted (PreemptionByScheduler)"),
            (json!({ "phase": "Failed", "reason": "OutOfcpu" }), ChildFailed, "OutOfcpu"),
            (
                json!({ "phase": "Failed", "reason": "DeadlineExceeded" }),
                ClusterFailed,
                "DeadlineExceeded",
            ),
            (
                container(json!({ "terminated": { "reason": "OOMKilled" } })),
                LimitExceeded,
                "out of memory",
            ),
            (
                container(json!({ "waiting": { "reason": "ImagePullBackOff" } })),
                ClusterFailed,
                "cannot be pulled",
            ),
            (
                container(
                    json!({ "terminated": { "exitCode": 1, "message": "exec format error" } }),
                ),
                ClusterFailed,
                "exec format",
            ),
        ] {
            let phase = Phase::of(&json!({ "status": status }));
            assert!(
                matches!(&phase, Phase::Ended(it) if it.code == code && it.message.contains(words)),
                "{phase:?}"
            );
        }
    }

    #[test]
    fn a_throttled_pull_is_waited_for() {
        let status = container(
            json!({ "waiting": { "reason": "ErrImagePull", "message": "pull QPS exceeded" } }),
        );
        assert!(matches!(Phase::of(&json!({ "status": status })), Phase::Starting(_)));
    }
}
