//! Which changes to a repository's config make git run nothing, and send nothing somewhere new.
//!
//! Only a line in the plain form that git itself writes can be harmless. All others must stay as
//! they are, so nothing rests on reading them as git would.

#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "branch.description", "branch.merge", "branch.rebase", "core.sparsecheckout",
    "core.sparsecheckoutcone", "core.repositoryformatversion", "extensions.worktreeconfig",
    "index.sparse", "lfs.repositoryformatversion", "pull.ff", "pull.rebase", "push.autosetupremote",
    "remote.fetch", "rerere.enabled", "submodule.active", "submodule.url", "user.email", "user.name",
];

/// These may name a remote, but not give a URL or a path in its place.
const NAME_A_REMOTE: &[&str] = &["branch.pushremote", "branch.remote"];

/// What `git init` and `git clone` write.
#[rustfmt::skip]
const IN_NEW_REPOSITORY: &[&str] = &[
    "core.bare", "core.filemode", "core.ignorecase", "core.logallrefupdates", "core.symlinks",
    "extensions.objectformat", "extensions.refstorage", "remote.url",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repository {
    Users,
    /// The run made it.
    New,
    NewSubmodule,
}

pub fn is_harmless_change(old: &str, new: &str, repository: Repository) -> bool {
    other_lines(old, repository) == other_lines(new, repository)
}

/// The lines that are not harmless, each with the header that it is under.
fn other_lines(text: &str, repository: Repository) -> Vec<(&str, &str)> {
    let (mut others, mut header, mut is_continued) = (Vec::new(), "", false);
    for line in text.split_terminator('\n') {
        let is_header = line.trim_start().starts_with('[');
        let is_plain = !is_continued && !line.trim_end().ends_with('\\');
        is_continued = line.trim_end().ends_with('\\');
        let is_fine = is_plain
            && if is_header {
                section(line).is_some()
            } else {
                line.trim().is_empty() || is_harmless(header, line, repository)
            };
        if is_header {
            // A header that may be a part of a value leaves the section unknown.
            header = if is_fine { line } else { "" };
        }
        if !is_fine {
            others.push((header, line));
        }
    }
    others
}

/// The name in `[name]` or `[name "subsection"]`.
fn section(header: &str) -> Option<&str> {
    let inside = header.trim().strip_prefix('[')?.strip_suffix(']')?;
    let (name, subsection) = inside.split_once(' ').unwrap_or((inside, "\"\""));
    let subsection = subsection.strip_prefix('"')?.strip_suffix('"')?;
    let is_plain = name.bytes().all(|it| it.is_ascii_alphabetic());
    (is_plain && !subsection.contains(['"', '\\'])).then_some(name)
}

fn is_harmless(header: &str, line: &str, repository: Repository) -> bool {
    let Some((section, (key, value))) = section(header).zip(line.split_once('=')) else {
        return false;
    };
    let name = format!("{section}.{}", key.trim()).to_ascii_lowercase();
    let is_name = value.trim().bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
    HARMLESS.contains(&&*name)
        || NAME_A_REMOTE.contains(&&*name) && is_name
        || repository != Repository::Users && IN_NEW_REPOSITORY.contains(&&*name)
        || repository == Repository::NewSubmodule && name == "core.worktree"
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = /a\n";

    fn may_add(lines: &str) -> bool {
        is_harmless_change(OLD, &format!("{OLD}{lines}"), Repository::Users)
    }

    #[test]
    fn an_upstream_and_a_name_are_harmless() {
        assert!(may_add("[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/b\n"));
        assert!(may_add("[user]\n\tname = A B\n"));
    }

    #[test]
    fn nothing_else_passes_however_it_is_spelled() {
        for lines in [
            "[core]\n\tfsmonitor = x\n",
            "[core] fsmonitor = x\n",
            "[branch \"a\"] [core]\n\tmerge = x\n",
            "[branch \"a\"]\n\tremote = ../elsewhere\n",
            "[user]\n\tname = a\\\n[user]\n",
            "[include]\n\tpath = x\n",
            "\turl = /b\n",
        ] {
            assert!(!may_add(lines), "{lines}");
        }
        assert!(!is_harmless_change(OLD, "[core]\n\tbare = false\n", Repository::Users));
    }
}
