//! Why a machine forbids user namespaces.

use std::fs;

pub fn how_to_allow() -> &'static str {
    let is_set = |name: &str, value| {
        fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|it| it.trim() == value)
    };
    if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "give the brood binary an AppArmor profile with the `userns` rule"
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "sysctl kernel.unprivileged_userns_clone=1"
    } else if is_set("user/max_user_namespaces", "0") {
        "sysctl user.max_user_namespaces=15000"
    } else {
        "if this is a container, let it call unshare and mount; brood works without them"
    }
}
