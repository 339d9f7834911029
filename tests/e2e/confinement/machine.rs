//! The kinds of machine, imitated on this one.
//!
//! A seccomp filter and a user are set for one thread, and pass to all that it starts.

use std::ops::{Deref, DerefMut};
use std::thread;

use nix::libc;
use rustix::thread::{CapabilitySet, CapabilitySets, Gid, Uid};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::script::{bash, echo};
use crate::harness::*;

const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kernel {
    /// This machine as it is.
    Native,
    /// The same, with Landlock held to ABI 4.
    Older,
    /// No `unshare`.
    Docker,
    /// Ubuntu 24.04: ABI 4, and namespaces in which nothing can be mounted.
    Ubuntu,
    NoLandlock,
    /// A container whose filter is older than `close_range`.
    NoCloseRange,
}

pub struct Machine {
    world: World,
    pub kernel: Kernel,
    pub is_root: bool,
}

/// Runs `test` on each kernel that can confine a shell, as this user and, for root, as another too.
pub fn everywhere(test: impl Fn(&mut Machine) + Sync) {
    for kernel in [Kernel::Native, Kernel::Older, Kernel::Docker, Kernel::Ubuntu] {
        on(kernel, &test);
        if nix::unistd::geteuid().is_root() {
            imitate(kernel, true, &test);
        }
    }
}

pub fn on(kernel: Kernel, test: impl Fn(&mut Machine) + Sync) {
    imitate(kernel, false, &test);
}

/// For limits that do not bind root.
pub fn as_ordinary_user(test: impl Fn(&mut Machine) + Sync) {
    imitate(Kernel::Native, nix::unistd::geteuid().is_root(), &test);
}

fn imitate(kernel: Kernel, as_nobody: bool, test: &(impl Fn(&mut Machine) + Sync)) {
    let body = || {
        match kernel {
            Kernel::Native | Kernel::Older => {}
            Kernel::Docker => refuse(&[libc::SYS_unshare], libc::EPERM),
            Kernel::Ubuntu => refuse(&[libc::SYS_mount], libc::EACCES),
            Kernel::NoCloseRange => refuse(&[libc::SYS_close_range], libc::EPERM),
            Kernel::NoLandlock => refuse(&[libc::SYS_landlock_create_ruleset], libc::ENOSYS),
        }
        if as_nobody {
            become_nobody();
        }
        // A shell has a /tmp of its own, which would hide this world without any rule's help.
        let mut world = World::under("/var/tmp");
        if matches!(kernel, Kernel::Older | Kernel::Ubuntu) {
            world.env.push(("BROOD_LANDLOCK_ABI", "4".into()));
        }
        world.env.push(("PATH", "/usr/local/bin:/usr/bin:/bin".into()));
        test(&mut Machine { world, kernel, is_root: nix::unistd::geteuid().is_root() });
    };
    let name = format!("{kernel:?}{}", if as_nobody { " as nobody" } else { "" });
    thread::scope(|scope| {
        drop(thread::Builder::new().name(name).spawn_scoped(scope, body).unwrap())
    });
}

fn refuse(calls: &[i64], errno: i32) {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let (refusal, architecture) =
        (SeccompAction::Errno(errno.cast_unsigned()), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn become_nobody() {
    let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    rustix::thread::set_keep_capabilities(true).unwrap();
    rustix::thread::set_thread_groups(&[]).unwrap();
    rustix::thread::set_thread_res_gid(group, group, group).unwrap();
    rustix::thread::set_thread_res_uid(user, user, user).unwrap();
    // This finds the binary in root's home, and is gone once that starts.
    let search = CapabilitySet::DAC_READ_SEARCH;
    let sets = CapabilitySets {
        effective: search,
        permitted: search,
        inheritable: CapabilitySet::empty(),
    };
    rustix::thread::set_capabilities(None, sets).unwrap();
}

impl Machine {
    /// What the model sees of one turn of calls, in a run with these flags.
    #[track_caller]
    pub fn sees(&self, flags: &[&str], turn: Value) -> String {
        self.turns([turn, echo()]);
        let result = self.run(&[flags, &["go"]].concat());
        assert_fields(&result, json!({ "status": "completed" }));
        text(&result["text"]).into()
    }

    #[track_caller]
    pub fn shell(&self, flags: &[&str], command: &str) -> String {
        self.sees(flags, bash(command))
    }

    /// Checks that each command succeeds.
    #[track_caller]
    pub fn allows(&self, flags: &[&str], commands: &[&str]) {
        self.expect(flags, commands, "||");
    }

    /// Checks that each command fails, and not for lack of its program.
    #[track_caller]
    pub fn refuses(&self, flags: &[&str], commands: &[&str]) {
        self.expect(flags, commands, "; [[ $? == @(0|127) ]] &&");
    }

    #[track_caller]
    fn expect(&self, flags: &[&str], commands: &[&str], unexpected: &str) {
        let step = |(index, command)| format!("({command}) {unexpected} echo UNEXPECTED {index}\n");
        let output = self.shell(
            flags,
            &(commands.iter().enumerate().map(step).collect::<String>() + "echo THE END"),
        );
        assert!(
            output.contains("THE END") && !output.contains("UNEXPECTED"),
            "{commands:#?}\n{output}"
        );
    }

    /// What `brood doctor` says under this name, or null.
    pub fn check(&self, name: &str) -> Value {
        let report = self.brood(&["doctor", "--json"]).json();
        list(&report["checks"])
            .iter()
            .find(|check| check["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    /// By `unshare`'s word, and not brood's.
    pub fn has_namespaces(&self) -> bool {
        let mut unshare = self.program("unshare");
        unshare.args(["--map-root-user", "--pid", "--fork", "--net", "--mount-proc", "true"]);
        unshare.output().unwrap().status.success()
    }

    /// Runs a script outside brood, in the project.
    #[track_caller]
    pub fn prepare(&self, script: &str) -> String {
        let output = self.program("bash").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Makes the project a repository with one commit, of `file`.
    pub fn repository(&self) {
        self.write(self.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
        self.prepare("git init -q; echo one > file; git add file; git commit -qm one");
    }
}

impl Deref for Machine {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Machine {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
