//! The user's warm package caches, which a run uses and cannot change.
//!
//! Each tool is pointed at a directory of the run's own. If the project looks like one for that tool,
//! the user's cache is mounted there under an overlay. Otherwise, and without namespaces, that
//! directory is filled with links to the user's files when a command first names the tool.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use brood_protocol::keeper::SandboxSpec;
use brood_protocol::snapshot::{Borrowed, Confinement};

/// Variables by which the user moves a cache.
#[rustfmt::skip]
pub const CACHE_VARIABLES: &[&str] = &[
    "GOCACHE", "NPM_CONFIG_CACHE", "PIP_CACHE_DIR", "PNPM_HOME", "PRE_COMMIT_HOME", "UV_CACHE_DIR",
    "XDG_CACHE_HOME", "XDG_DATA_HOME", "YARN_CACHE_FOLDER", "npm_config_cache",
];

/// Where a cache may be: a variable, and the path below its value. The first that is set counts.
type Places = &'static [(&'static str, &'static str)];

pub struct Cache {
    users: Places,
    /// Below [`own_root`].
    own: &'static str,
    /// A project with one of these files gets an overlay.
    markers: &'static [&'static str],
    /// A command with one of these words gets links.
    programs: &'static [&'static str],
    /// The directories that the tool never writes again, and so are linked whole, by a part of
    /// their parent's name.
    sealed_in: &'static [&'static str],
}

const NODE: &[&str] = &["package.json"];
const PYTHON: &[&str] = &["pyproject.toml", "requirements.txt", "setup.py"];

pub const PNPM_STORE: Cache = Cache {
    users: &[
        ("PNPM_HOME", "store"),
        ("XDG_DATA_HOME", "pnpm/store"),
        ("HOME", ".local/share/pnpm/store"),
    ],
    own: "pnpm-store",
    markers: &["pnpm-lock.yaml"],
    programs: &["pnpm", "pnpx"],
    sealed_in: &[],
};

const CACHES: &[Cache] = &[
    PNPM_STORE,
    Cache {
        users: &[("XDG_CACHE_HOME", "pnpm"), ("HOME", ".cache/pnpm")],
        own: "xdg/pnpm",
        ..PNPM_STORE
    },
    Cache {
        users: &[
            ("npm_config_cache", "_cacache"),
            ("NPM_CONFIG_CACHE", "_cacache"),
            ("HOME", ".npm/_cacache"),
        ],
        own: "npm/_cacache",
        markers: NODE,
        programs: &["npm", "npx"],
        sealed_in: &[],
    },
    Cache {
        users: &[("YARN_CACHE_FOLDER", ""), ("XDG_CACHE_HOME", "yarn"), ("HOME", ".cache/yarn")],
        own: "xdg/yarn",
        markers: &["yarn.lock"],
        programs: &["yarn"],
        sealed_in: &["v6"],
    },
    Cache {
        users: &[("XDG_DATA_HOME", "yarn/berry/cache"), ("HOME", ".yarn/berry/cache")],
        own: "yarn/cache",
        markers: &[".yarnrc.yml"],
        programs: &["yarn"],
        sealed_in: &[],
    },
    Cache {
        users: &[("UV_CACHE_DIR", ""), ("XDG_CACHE_HOME", "uv"), ("HOME", ".cache/uv")],
        own: "xdg/uv",
        markers: PYTHON,
        programs: &["uv", "uvx"],
        // uv cannot install from a directory that is a link.
        sealed_in: &[],
    },
    Cache {
        users: &[("PIP_CACHE_DIR", ""), ("XDG_CACHE_HOME", "pip"), ("HOME", ".cache/pip")],
        own: "xdg/pip",
        markers: PYTHON,
        programs: &["pip", "pip3"],
        sealed_in: &[],
    },
    Cache {
        users: &[
            ("PRE_COMMIT_HOME", ""),
            ("XDG_CACHE_HOME", "pre-commit"),
            ("HOME", ".cache/pre-commit"),
        ],
        own: "xdg/pre-commit",
        markers: &[".pre-commit-config.yaml"],
        programs: &["pre-commit", "git"],
        sealed_in: &["pre-commit"],
    },
    Cache {
        users: &[("GOCACHE", ""), ("XDG_CACHE_HOME", "go-build"), ("HOME", ".cache/go-build")],
        own: "xdg/go-build",
        markers: &["go.mod"],
        programs: &["go"],
        sealed_in: &[],
    },
];

/// With the network, cargo has a home of the project's own, and need not download these again.
const CRATES: Cache = Cache {
    users: &[("CARGO_HOME", "registry/cache"), ("HOME", ".cargo/registry/cache")],
    own: "cargo/registry/cache",
    markers: &[],
    programs: &["cargo"],
    sealed_in: &[],
};

/// One of these programs with one of those words after it installs nothing.
const SCRIPT_RUNNERS: &[&str] = &["npm", "pnpm", "yarn"];
const RUNS_A_SCRIPT: &[&str] = &["run", "start", "test"];

/// Tools write these in place, so a link would not do: locks, databases, and npm's index.
fn is_written_in_place(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    [".lock", ".db", ".git", ".gitignore", "trim.txt"].iter().any(|end| name.ends_with(end))
        || file.ancestors().any(|it| it.ends_with("index-v5"))
}

/// A writer's caches last, and a read-only run's go with it.
pub fn own_root(confinement: &Confinement) -> &Path {
    if confinement.read_only { &confinement.scratch } else { &confinement.cache }
}

impl Cache {
    /// Where the user's own tool keeps it. It need not exist.
    pub fn users(&self, spec: &SandboxSpec) -> Option<PathBuf> {
        let place = |(name, below): &(&str, &str)| {
            let base = Path::new(spec.environment.get(name)?);
            base.is_absolute().then(|| base.join(below).components().collect())
        };
        self.users.iter().find_map(place)
    }

    /// Its real path, unless a run could have chosen where that leads.
    fn existing(&self, spec: &SandboxSpec) -> Option<PathBuf> {
        let Confinement { workspace, hidden, .. } = &spec.confinement;
        let path = self.users(spec).filter(|it| !it.starts_with(workspace) && it.is_dir())?;
        let real = path.canonicalize().ok()?;
        (!workspace.starts_with(&real) && !hidden.iter().any(|it| real.starts_with(it)))
            .then_some(real)
    }

    pub fn own(&self, spec: &SandboxSpec) -> PathBuf {
        own_root(&spec.confinement).join(self.own)
    }

    pub fn is_named_by(&self, line: &str) -> bool {
        let words: Vec<_> = line.split(|it: char| !it.is_alphanumeric() && it != '-').collect();
        let runs_a_script = |index: usize| {
            SCRIPT_RUNNERS.contains(&words[index])
                && words.get(index + 1).is_some_and(|next| RUNS_A_SCRIPT.contains(next))
        };
        (0..words.len()).any(|index| self.programs.contains(&words[index]) && !runs_a_script(index))
    }

    pub fn is_marked(&self, confinement: &Confinement) -> bool {
        let Confinement { cwd, workspace, .. } = confinement;
        let mut projects = cwd.ancestors().take_while(|it| it.starts_with(workspace));
        projects.any(|project| self.markers.iter().any(|name| project.join(name).exists()))
    }

    /// pnpm's store stays at its own path, which `node_modules` has on record.
    fn overlay(&self, spec: &SandboxSpec) -> Option<Borrowed> {
        let source = self.existing(spec)?;
        let target = if self.own == PNPM_STORE.own { source.clone() } else { self.own(spec) };
        Some(Borrowed { source, target })
    }

    pub fn is_overlaid(&self, spec: &SandboxSpec, overlaid: &[PathBuf]) -> bool {
        self.overlay(spec).is_some_and(|it| overlaid.contains(&it.target))
    }

    fn linked_mark(&self, spec: &SandboxSpec) -> PathBuf {
        spec.confinement.scratch.join(".linked").join(self.own)
    }

    /// Adds what the run's own cache lacks.
    fn link(&self, users: &Path, own: &Path) -> io::Result<()> {
        let mut pending = vec![(users.to_owned(), own.to_owned())];
        while let Some((from, to)) = pending.pop() {
            fs::create_dir_all(&to)?;
            let present: HashSet<_> =
                fs::read_dir(&to)?.flatten().map(|it| it.file_name()).collect();
            let name = to.file_name().unwrap_or_default().to_string_lossy();
            let is_sealed = self.sealed_in.iter().any(|start| name.starts_with(start));
            for entry in fs::read_dir(from).into_iter().flatten().flatten() {
                let (from, to, kind) =
                    (entry.path(), to.join(entry.file_name()), entry.file_type()?);
                let is_present = present.contains(&entry.file_name());
                if kind.is_dir() && (!is_sealed || entry.file_name() == ".tmp") {
                    pending.push((from, to));
                } else if kind.is_file() && is_written_in_place(&to) {
                    if !is_present || entry.metadata()?.modified()? > to.metadata()?.modified()? {
                        fs::write(to, fs::read(from)?)?;
                    }
                } else if !is_present {
                    // Another run of the project may just have made it.
                    symlink(if kind.is_symlink() { from.read_link()? } else { from }, to).ok();
                }
            }
        }
        Ok(())
    }
}

/// The user's caches, for the shell to read.
pub fn readable(spec: &SandboxSpec) -> impl Iterator<Item = PathBuf> {
    CACHES.iter().filter_map(|cache| cache.existing(spec))
}

pub fn to_overlay(spec: &SandboxSpec) -> impl Iterator<Item = Borrowed> {
    let confinement = &spec.confinement;
    let builds = !confinement.read_only || confinement.builds_in_place();
    let marked = CACHES.iter().filter(move |cache| builds && cache.is_marked(confinement));
    marked.filter_map(|cache| cache.overlay(spec))
}

/// The caches that a command line calls for and that the run does not have yet, each with the user's
/// directory.
pub fn to_link<'a>(
    line: &'a str,
    spec: &'a SandboxSpec,
    overlaid: &'a [PathBuf],
) -> impl Iterator<Item = (&'static Cache, PathBuf)> + 'a {
    let crates = spec.confinement.is_online().then_some(&CRATES);
    let is_lacking = move |cache: &&Cache| {
        !spec.confinement.unsandboxed
            && cache.is_named_by(line)
            && !cache.is_overlaid(spec, overlaid)
            && !cache.linked_mark(spec).exists()
    };
    let lacking = CACHES.iter().chain(crates).filter(is_lacking);
    lacking.filter_map(|cache| Some((cache, cache.existing(spec)?)))
}

/// A cache that cannot be linked is only colder.
pub fn link_for(line: &str, spec: &SandboxSpec, overlaid: &[PathBuf]) {
    for (cache, users) in to_link(line, spec, overlaid) {
        cache.link(&users, &cache.own(spec)).ok();
        fs::create_dir_all(cache.linked_mark(spec)).ok();
    }
}
