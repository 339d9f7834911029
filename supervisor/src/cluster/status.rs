//! What a Pod's status means.

use brood_protocol::api::{Error, ErrorCode};
use serde_json::Value;

use super::manifest::CONTAINER;
use super::{failure, init};

/// What registries say of an image that no later pull will get.
const NO_SUCH_IMAGE: [&str; 6] =
    ["not found", "manifest unknown", "does not exist", "unauthorized", "denied", "403 forbidden"];

#[derive(Debug, PartialEq)]
pub enum Phase {
    /// No node has room for it, for this reason.
    Unschedulable(String),
    Starting(String),
    /// Something has failed that its node tries again, such as a pull.
    Faulty(String),
    Running,
    /// With the code `ChildFailed`, another Pod may fare better.
    Ended(Error),
}

impl Phase {
    pub fn of(pod: &Value) -> Self {
        let status = &pod["status"];
        let image = text(&find(&pod["spec"]["containers"], "name", CONTAINER)["image"]);
        let state = &find(&status["containerStatuses"], "name", CONTAINER)["state"];
        let (waiting, terminated) = (&state["waiting"], &state["terminated"]);
        let disruption = find(&status["conditions"], "type", "DisruptionTarget");
        let scheduling = find(&status["conditions"], "type", "PodScheduled");
        let ended = |cause: String| Self::Ended(failure(cause));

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
                // The reason stays `OOMKilled` even if the kernel took only a command, long ago.
                0 => Self::Ended(lost("lost its link")),
                // A node that evicts a Pod gives its reason only with the Pod's last phase.
                code if code == i64::from(init::STOPPED) => match status["phase"] == "Failed" {
                    true => Self::Ended(lost("was stopped by its node")),
                    false => Self::Faulty("its Pod was stopped by its node".into()),
                },
                _ if text(&terminated["reason"]) == "OOMKilled" => {
                    let cause = "its Pod ran out of memory (OOMKilled); the cluster's `pod` template can give it more";
                    Self::Ended(ErrorCode::LimitExceeded.with(cause))
                }
                code if code == i64::from(init::LINK_KILLED) => {
                    Self::Ended(lost("lost its link, whose process was killed"))
                }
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
        if !state["running"].is_null() {
            return Self::Running;
        }
        let mut containers = ["initContainerStatuses", "containerStatuses"]
            .into_iter()
            .flat_map(|list| status[list].as_array().into_iter().flatten());
        let has_failed = status["phase"] == "Failed";
        if let Some(phase) = containers.find_map(|it| Self::of_container(it, has_failed)) {
            return phase;
        }
        match text(&waiting["reason"]) {
            _ if has_failed => Self::Ended(lost(&format!("failed ({})", explain(status)))),
            _ if scheduling["status"] == "False" => Self::Unschedulable(explain(scheduling)),
            "" => Self::Starting("Pending".into()),
            _ => Self::Starting(explain(waiting)),
        }
    }

    /// `None` unless this container keeps its Pod from starting.
    fn of_container(container: &Value, has_pod_failed: bool) -> Option<Self> {
        let (name, image) = (text(&container["name"]), text(&container["image"]));
        let (waiting, terminated) =
            (&container["state"]["waiting"], &container["state"]["terminated"]);
        let ended = |cause: String| Some(Self::Ended(failure(cause)));
        if let Some(code) = terminated["exitCode"].as_i64().filter(|it| *it != 0) {
            let cause = format!(
                "its Pod's container {name} exited with code {code} ({})",
                explain(terminated)
            );
            return if has_pod_failed { ended(cause) } else { Some(Self::Faulty(cause)) };
        }
        let (message, why) = (text(&waiting["message"]).to_lowercase(), explain(waiting));
        let unpulled = format!("the image {image} cannot be pulled ({why})");
        let unstarted = format!("its Pod's container {name} cannot start ({why})");
        match text(&waiting["reason"]) {
            // A node pulls only a few images a second, and tries the others again.
            _ if message.contains("qps exceeded") => Some(Self::Starting(why)),
            "ErrImagePull" | "ImagePullBackOff"
                if !NO_SUCH_IMAGE.iter().any(|it| message.contains(it)) =>
            {
                Some(Self::Faulty(unpulled))
            }
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
                ended(unpulled)
            }
            "RunContainerError" | "CreateContainerError"
                if name == CONTAINER && message.contains("executable file") =>
            {
                ended(no_brood(image, waiting))
            }
            // A busy node may be late with a Secret or a ConfigMap that exists.
            "CreateContainerConfigError" if !message.contains("failed to sync") => ended(unstarted),
            "RunContainerError"
            | "CreateContainerError"
            | "CreateContainerConfigError"
            | "CrashLoopBackOff" => Some(Self::Faulty(unstarted)),
            _ => None,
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
                container(json!({ "terminated": { "reason": "OOMKilled", "exitCode": 137 } })),
                LimitExceeded,
                "out of memory",
            ),
            (
                container(json!({ "terminated": { "reason": "OOMKilled", "exitCode": 0 } })),
                ChildFailed,
                "lost its link",
            ),
            (
                container(
                    json!({ "waiting": { "reason": "ErrImagePull", "message": "x: not found" } }),
                ),
                ClusterFailed,
                "cannot be pulled",
            ),
            (
                json!({ "phase": "Failed", "initContainerStatuses": [
                    { "name": "setup", "state": { "terminated": { "exitCode": 3, "reason": "Error" } } }
                ] }),
                ClusterFailed,
                "container setup exited with code 3",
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
    fn a_fault_that_a_node_tries_again_is_waited_for() {
        let phase = |reason: &str, message: &str| {
            let state = json!({ "waiting": { "reason": reason, "message": message } });
            Phase::of(&json!({ "status": container(state) }))
        };
        assert!(matches!(phase("ErrImagePull", "pull QPS exceeded"), Phase::Starting(_)));
        for (reason, message) in [
            ("ErrImagePull", "429 Too Many Requests"),
            ("CreateContainerError", "context deadline exceeded"),
            ("CreateContainerConfigError", "failed to sync secret cache"),
        ] {
            assert!(matches!(phase(reason, message), Phase::Faulty(_)), "{message}");
        }
    }
}
