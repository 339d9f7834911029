//! Why a machine forbids user namespaces.

use std::path::Path;
use std::{env, fs};

pub fn how_to_allow() -> String {
    let is_set = |name: &str, value| {
        fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|it| it.trim() == value)
    };
    if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        apparmor_fix(&env::current_exe().unwrap_or_else(|_| "/path/to/brood".into()))
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "sysctl kernel.unprivileged_userns_clone=1".into()
    } else if is_set("user/max_user_namespaces", "0") {
        "sysctl user.max_user_namespaces=15000".into()
    } else {
        "if this is a container, let it call unshare and mount; brood works without them".into()
    }
}

/// A command that lets this one program make user namespaces on Ubuntu.
fn apparmor_fix(program: &Path) -> String {
    let program = program.to_string_lossy().replace('\'', r"'\''");
    format!(
        "echo 'abi <abi/4.0>, profile brood \"{program}\" flags=(unconfined) {{ userns, }}' \
         | sudo tee /etc/apparmor.d/brood && sudo apparmor_parser -r /etc/apparmor.d/brood"
    )
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn ubuntus_fix_writes_a_profile_for_this_program() {
        let fix = super::apparmor_fix("/home/o'neil/my bin/brood".as_ref());
        let (print_profile, _) = fix.split_once('|').unwrap();
        let profile = Command::new("sh").args(["-c", print_profile]).output().unwrap().stdout;
        assert_eq!(
            String::from_utf8(profile).unwrap(),
            "abi <abi/4.0>, profile brood \"/home/o'neil/my bin/brood\" flags=(unconfined) { userns, }\n"
        );
    }
}
