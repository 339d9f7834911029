//! How much memory there is.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

pub fn of_machine() -> u64 {
    nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |machine| machine.ram_total())
}

/// The machine's memory, or its cgroup's if that is less.
pub fn usable() -> u64 {
    static USABLE: LazyLock<u64> = LazyLock::new(|| {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        of_machine().min(cgroup_limit("/sys/fs/cgroup".as_ref(), &groups).unwrap_or(u64::MAX))
    });
    *USABLE
}

/// The lowest limit on a cgroup in `groups`, which is `/proc/PID/cgroup`, or on one above it.
fn cgroup_limit(mount: &Path, groups: &str) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit =
            |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_cgroup_limit_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        let limits = [
            ("a/memory.max", "500\n"),
            ("a/b/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "300\n"),
        ];
        for (file, limit) in limits {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        assert_eq!(cgroup_limit(mount.path(), "0::/a/b\n"), Some(500));
        assert_eq!(cgroup_limit(mount.path(), "3:cpu:/a\n2:memory:/docker/x\n"), Some(300));
        assert_eq!(cgroup_limit(mount.path(), "0::/\n"), None);
    }
}
