//! The Pod that brood asks for: its defaults, then the user's template, then what it insists on.

use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode};
use serde_json::{Value, json};

use super::init;
use crate::config::ClusterConfig;

pub const CONTAINER: &str = "brood";

const USER: u32 = 1000;

/// A volume over one of these would hide the image's own programs.
const SYSTEM: [&str; 12] = [
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/opt",
    "/proc",
    "/sbin",
    "/sys",
    "/usr/bin",
    "/usr/lib",
    "/usr/local/bin",
];

/// What the work in a Pod needs of it.
#[derive(Default)]
pub struct Needs {
    /// Each is empty and writable, so that paths can be the same as on this machine.
    pub directories: Vec<PathBuf>,
    /// Commands connect by themselves, and not through the supervisor.
    pub has_network: bool,
}

/// It has no name yet.
pub fn manifest(config: &ClusterConfig, needs: &Needs) -> Result<Value, Error> {
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for (number, path) in mount_points(&needs.directories)?.iter().enumerate() {
        volumes.push(json!({ "name": format!("brood-{number}"), "emptyDir": {} }));
        mounts.push(
            json!({ "name": format!("brood-{number}"), "mountPath": path.to_string_lossy() }),
        );
    }
    let mut pod = json!({ "spec": {
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "terminationGracePeriodSeconds": 1,
        "containers": [{
            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        }],
    }});
    merge(&mut pod, config.pod.clone().into(), "pod")?;
    let insisted = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "labels": {
            "app.kubernetes.io/managed-by": "brood",
            "brood-network": if needs.has_network { "open" } else { "closed" },
        }},
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "volumes": volumes,
            "containers": [{
                "name": CONTAINER,
                "image": config.image,
                "env": [{ "name": "BROOD_HOME", "value": "/tmp/.brood" }],
                "volumeMounts": mounts,
                // The log holds only why PID 1 would not start.
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }],
        },
    });
    merge(&mut pod, insisted, "pod")?;
    if let Some(Value::Object(container)) = pod.pointer_mut("/spec/containers/0") {
        container.insert("command".into(), json!(["brood", init::ARGUMENT, init::version()]));
    }
    // Any ordinary container would keep the Pod alive after brood's. A sidecar ends with it.
    let containers = pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    for mut other in containers.map(|all| all.split_off(1)).unwrap_or_default() {
        merge(&mut other, json!({ "restartPolicy": "Always" }), "containers")?;
        merge(&mut pod, json!({ "spec": { "initContainers": [other] } }), "pod")?;
    }
    Ok(pod)
}

/// Whether emptying brood's volumes makes such a Pod as good as new.
pub fn is_reusable(pod: &Value) -> bool {
    let lasting =
        ["initContainers", "containers/1", "activeDeadlineSeconds", "containers/0/lifecycle"];
    lasting.iter().all(|field| pod.pointer(&format!("/spec/{field}")).is_none())
}

/// Leaves the choice of a user to the cluster, as OpenShift demands. Says whether that is a change.
pub fn leave_user_open(pod: &mut Value) -> bool {
    let Some(Value::Object(context)) = pod.pointer_mut("/spec/securityContext") else {
        return false;
    };
    let fields = context.len();
    context.retain(|key, id| !(["runAsUser", "runAsGroup"].contains(&&**key) && *id == USER));
    context.len() < fields
}

/// Tables are merged and lists are joined, except that the first container is brood's.
fn merge(base: &mut Value, more: Value, place: &str) -> Result<(), Error> {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            for (key, mut value) in more {
                let (is_containers, place) = (key == "containers", &format!("{place}.{key}"));
                let field = base.entry(key).or_insert(Value::Null);
                if let (true, Some(first), Value::Array(list)) =
                    (is_containers, field.get_mut(0), &mut value)
                    && !list.is_empty()
                {
                    merge(first, list.remove(0), place)?;
                }
                merge(field, value, place)?;
            }
        }
        (Value::Array(base), Value::Array(more)) => base.extend(more),
        (base, more)
            if !base.is_null()
                && [&*base, &more].iter().any(|it| it.is_array() || it.is_object()) =>
        {
            let message = format!(
                "`{place}` has the wrong type; see whether Kubernetes wants a list or a table there"
            );
            return Err(ErrorCode::InvalidConfig.with(message));
        }
        (base, more) => *base = more,
    }
    Ok(())
}

/// The fewest directories that hold all those `needed`, and `/tmp`.
pub fn mount_points(needed: &[PathBuf]) -> Result<Vec<&Path>, Error> {
    let mut points = vec![Path::new("/tmp")];
    for path in needed {
        if SYSTEM.iter().any(|system| Path::new(system).starts_with(path))
            || path.starts_with("/proc")
        {
            return Err(ErrorCode::InvalidAttachment.with(format!(
                "a Pod cannot be given a file in {}, which its image needs; copy the file elsewhere",
                path.display()
            )));
        }
        // An image's own /root is closed to the Pod's user.
        points.push(if path.starts_with("/root") { "/root".as_ref() } else { path });
    }
    points.sort();
    points.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(points)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(template: &str, directories: &[&str]) -> Result<Value, Error> {
        let config = toml::from_str(&format!("image = 'dev:1'\n{template}")).expect("it is valid");
        let directories = directories.iter().map(PathBuf::from).collect();
        manifest(&config, &Needs { directories, has_network: false })
    }

    #[test]
    fn a_template_adds_to_the_pod_and_cannot_give_it_a_token_or_another_command()
    -> Result<(), Error> {
        let template = "[pod.spec]
            automountServiceAccountToken = true
            securityContext.runAsUser = 7
            volumes = [{ name = 'cache', emptyDir = {} }]
            containers = [{ command = ['sh'], resources.limits.cpu = '2' }, { name = 'db' }]";
        let spec = &pod(template, &[])?["spec"];
        assert_eq!(spec["automountServiceAccountToken"], false);
        assert_eq!(spec["securityContext"]["runAsUser"], 7);
        assert_eq!(spec["securityContext"]["runAsNonRoot"], true);
        assert_eq!(
            [&spec["volumes"][0]["name"], &spec["volumes"][1]["name"]],
            ["cache", "brood-0"]
        );
        assert_eq!(spec["containers"][0]["command"][0], "brood");
        assert_eq!(spec["containers"][0]["resources"]["limits"]["cpu"], "2");
        assert_eq!(spec["initContainers"], json!([{ "name": "db", "restartPolicy": "Always" }]));
        Ok(())
    }

    #[test]
    fn no_volume_is_inside_another_or_over_the_system() -> Result<(), Error> {
        let needed =
            ["/tmp/a", "/home/me/app/.git", "/home/me", "/root/.state", "/usr/share/skill"]
                .map(PathBuf::from);
        assert_eq!(
            mount_points(&needed)?,
            ["/home/me", "/root", "/tmp", "/usr/share/skill"].map(Path::new)
        );
        for system in ["/", "/etc", "/usr"] {
            assert!(pod("", &[system]).is_err(), "{system}");
        }
        Ok(())
    }
}
