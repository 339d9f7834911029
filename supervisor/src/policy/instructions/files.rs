//! Finds and reads instruction files, with all that they import.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brood_child_host::common::{PathPatterns, Reach};
use brood_protocol::api::Source;
use brood_protocol::snapshot::Confinement;
use encoding_rs_io::DecodeReaderBytesBuilder;
use nix::unistd::geteuid;

use super::markdown::{self, Applies};
use crate::base::files::{self, RealPaths, Scan};
use crate::base::places::Places;
use crate::base::secrets;
use crate::library::LibraryView;
use crate::resources::other_tools::{self, At, Holds, InstructionForm, Row, RuleFolder};

const OWN_FILE: &str = "AGENTS.md";
const ABOVE_PROJECT: [&str; 3] = [OWN_FILE, "CLAUDE.md", "CLAUDE.local.md"];
const MAX_FILE_BYTES: u64 = 64 << 10;
const MAX_TOTAL_BYTES: usize = 512 << 10;
/// What a file counts for at least, so that any number of small ones come to an end.
const MIN_FILE_BYTES: usize = 256;
const MAX_IMPORT_DEPTH: u8 = 5;

pub struct InstructionFile {
    pub path: PathBuf,
    /// Whose it is and where, as the model is told.
    pub heading: String,
    /// Its text with secrets masked, or why it is not read.
    pub text: Result<String, String>,
    pub applies: Applies,
    /// Where the paths that it applies to start.
    pub base: PathBuf,
}

/// Who could have written a file, which decides what it may import.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    User,
    /// It is in a folder above the project, which may be another project.
    Above,
    Project,
}

pub struct Reader<'a> {
    confinement: &'a Confinement,
    places: &'a Places,
    view: &'a LibraryView,
    /// The real path of each file that always applies and has been read.
    seen: HashSet<PathBuf>,
    real_paths: RealPaths,
    bytes: usize,
    /// The model has been told that no more is read.
    is_full: bool,
    /// The nearest is last, and so has the last word.
    pub files: Vec<InstructionFile>,
}

impl<'a> Reader<'a> {
    pub fn new(confinement: &'a Confinement, places: &'a Places, view: &'a LibraryView) -> Self {
        Self {
            confinement,
            places,
            view,
            seen: HashSet::new(),
            real_paths: RealPaths::default(),
            bytes: 0,
            is_full: false,
            files: Vec::new(),
        }
    }

    /// The user's files, and those of each folder down to the working directory.
    /// `project` is the user's checkout, which a worktree is not.
    pub fn read_start(&mut self, project: &Path) {
        let Confinement { cwd, workspace, .. } = self.confinement;
        let places = self.places;
        if self.view.reads_users_files {
            for row in
                other_tools::rows().filter(|it| it.at == At::Home && is_instructions(it.holds))
            {
                if let Some(path) = places.in_home(row.name) {
                    self.read_row(&path, row, workspace, Author::User);
                }
            }
            let names = self.view.instructions.of(InstructionForm::Names);
            for name in names.filter(|it| it.source == Source::Global) {
                self.read(&name.path.with_file_name(&name.value), None, workspace, Author::User, 1);
            }
            self.add_texts(Source::Global, Author::User);
            self.read(&places.global.join(OWN_FILE), None, workspace, Author::User, 0);
            let above: Vec<_> = project.ancestors().skip(1).collect();
            let rows_above: Vec<_> =
                other_tools::rows().filter(|it| ABOVE_PROJECT.contains(&it.name)).collect();
            for folder in above.into_iter().rev() {
                for row in &rows_above {
                    // Anyone can leave a file in a shared folder such as /tmp.
                    let path = folder.join(row.name);
                    if path.symlink_metadata().is_ok_and(|it| it.uid() == geteuid().as_raw())
                        && !self.leaves_out(&path, *row, Author::Above)
                    {
                        self.read(&path, None, workspace, Author::Above, 0);
                    }
                }
            }
        }
        let folders: Vec<_> = cwd.ancestors().take_while(|it| it.starts_with(workspace)).collect();
        for folder in folders.into_iter().rev() {
            self.read_folder(folder);
        }
        self.add_texts(Source::Project, Author::Project);
    }

    /// The instructions that settings files hold themselves.
    fn add_texts(&mut self, source: Source, author: Author) {
        for it in self.view.instructions.of(InstructionForm::Text).filter(|it| it.source == source)
        {
            let text = match it.value.len() as u64 {
                ..=MAX_FILE_BYTES => Ok(secrets::mask(&it.value).into_owned()),
                _ => Err("its instructions are over 64 KiB".into()),
            };
            self.add(&it.path, text, Applies::Always, &self.confinement.workspace, author);
        }
    }

    /// Notes a file that its own tool's settings exclude. Only a trusted project can exclude the user's.
    fn leaves_out(&mut self, path: &Path, row: Row, author: Author) -> bool {
        let is_open = author != Author::User || self.view.is_project_trusted;
        let excludes = self.view.instructions.of(InstructionForm::Excludes);
        let own = excludes
            .filter(|it| it.tool == row.tool.name && (is_open || it.source == Source::Global));
        let patterns = Vec::from_iter(own.map(|it| it.value.clone()));
        let is_excluded = is_denied(&patterns, path) && path.exists();
        if is_excluded {
            self.add(path, Ok(String::new()), Applies::Never, path, author);
        }
        is_excluded
    }

    /// The files of one folder of the project. One listing rules most names out.
    pub fn read_folder(&mut self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let names: HashSet<OsString> = entries.map(|it| it.file_name()).collect();
        let is_listed =
            |name: &str| Path::new(name).iter().next().is_some_and(|it| names.contains(it));
        for row in
            other_tools::rows().filter(|it| it.at == At::Project && is_instructions(it.holds))
        {
            let is_replaced = matches!(row.holds, Holds::Instructions(others) if others.iter().any(|it| is_listed(it)));
            if is_replaced || is_listed(row.name) {
                self.read_row(&folder.join(row.name), row, folder, Author::Project);
            }
        }
        let listed = |form| {
            let names = self.view.instructions.of(form).map(|it| it.value.as_str());
            names.filter(|name| is_listed(name))
        };
        let has_own = is_listed(OWN_FILE) || is_listed("AGENTS.override.md");
        let fallback = listed(InstructionForm::FallbackNames).next().filter(|_| !has_own);
        // A project may name any file so, which is why each counts as an import.
        for name in Vec::from_iter(fallback.into_iter().chain(listed(InstructionForm::Names))) {
            self.read(&folder.join(name), None, folder, Author::Project, 1);
        }
    }

    fn read_row(&mut self, path: &Path, row: Row, base: &Path, author: Author) {
        if let Holds::Rules(folder) = row.holds {
            // Not even the names in a linked folder are the project's to list.
            let is_free = author != Author::Project || self.view.is_project_trusted;
            let found = Scan::default().find(path, folder.suffix, None).into_iter();
            let (readable, outside): (Vec<_>, Vec<_>) =
                found.partition(|it| is_free || self.is_inside(it));
            if !outside.is_empty() {
                self.add(path, Err(UNTRUSTED.into()), Applies::Always, base, author);
            }
            for file in readable {
                if !self.leaves_out(&file, row, author) {
                    self.read(&file, Some(folder), base, author, 0);
                }
            }
        } else if let Holds::Instructions(replacements) = row.holds
            && !self.leaves_out(path, row, author)
        {
            let mut replacements = replacements.iter().map(|name| path.with_file_name(name));
            let replacement = replacements.find(|it| it.metadata().is_ok_and(|it| it.len() > 0));
            self.read(replacement.as_deref().unwrap_or(path), None, base, author, 0);
        }
    }

    fn read(
        &mut self,
        path: &Path,
        rules: Option<RuleFolder>,
        base: &Path,
        author: Author,
        depth: u8,
    ) {
        self.read_if(path, rules, &Applies::Always, base, author, depth);
    }

    /// An import applies wherever the file that imports it does.
    fn read_if(
        &mut self,
        path: &Path,
        rules: Option<RuleFolder>,
        applies: &Applies,
        base: &Path,
        author: Author,
        depth: u8,
    ) {
        // Most words that begin with `@` name a person or a package, and no file.
        if !path.metadata().is_ok_and(|it| !it.is_dir()) {
            return;
        }
        let Ok(real) = self.real_paths.of(path) else { return };
        if self.seen.contains(&real) || self.is_full {
            return;
        }
        let whole = match self.open(&real, author, depth).and_then(text_of) {
            Ok(text) => text,
            Err(error) => {
                self.seen.insert(real);
                self.is_full = self.bytes > MAX_TOTAL_BYTES;
                self.bytes += MIN_FILE_BYTES;
                return self.add(path, Err(error.to_string()), applies.clone(), base, author);
            }
        };
        let (applies, text) =
            rules.map_or((applies.clone(), &*whole), |it| markdown::rule(&whole, it));
        if applies == Applies::Always {
            self.seen.insert(real.clone());
        }
        self.bytes += text.len().max(MIN_FILE_BYTES);
        self.add(path, Ok(secrets::mask(text.trim()).into_owned()), applies.clone(), base, author);
        // A run can write a file of the project's, whoever imported it.
        let is_writable = real.starts_with(&self.confinement.workspace) && depth > 0;
        let author = if is_writable { Author::Project } else { author };
        for import in markdown::imports(text) {
            let target = match (import.strip_prefix("~/"), &self.places.home) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => real.with_file_name("").join(import).components().collect(),
            };
            self.read_if(&target, None, &applies, base, author, depth + 1);
        }
    }

    fn open(&self, real: &Path, author: Author, depth: u8) -> io::Result<File> {
        let Confinement { workspace, hidden, .. } = self.confinement;
        let refused = |why: &str| Err(io::Error::other(why));
        let inside = real.strip_prefix(workspace).ok();
        let is_markdown = real.extension().is_some_and(|it| it == "md" || it == "mdc");
        let is_dotted = |part: &std::ffi::OsStr| part.as_encoded_bytes().starts_with(b".");
        let is_own = real.starts_with(&self.places.global) && is_markdown && author == Author::User;
        if self.bytes > MAX_TOTAL_BYTES {
            refused("the instructions are over 512 KiB in all")
        } else if depth > MAX_IMPORT_DEPTH {
            refused("it is more than five imports deep")
        } else if is_denied(&self.confinement.unsearched, inside.unwrap_or(real)) {
            refused("a rule denies reading it")
        } else if depth > 0
            && !is_markdown
            && (real.file_name().is_some_and(is_dotted) || real.iter().any(|it| it == ".git"))
        {
            refused("such a file may hold secrets, so it is never imported")
        } else if inside.is_some() && !is_own {
            Reach(self.confinement).open_real(real)
        } else if !is_own && hidden.iter().any(|it| real.starts_with(it)) {
            refused("credentials and brood's own files are outside this run's reach")
        } else if author == Author::Project && !self.view.is_project_trusted {
            refused(UNTRUSTED)
        } else if author != Author::User && !is_markdown {
            // A run can write the project's files, and must not read the whole machine by them.
            refused("it is outside the project, and is not a Markdown file")
        } else {
            files::open(real).map(|(file, _)| file)
        }
    }

    fn is_inside(&mut self, path: &Path) -> bool {
        self.real_paths.of(path).is_ok_and(|it| it.starts_with(&self.confinement.workspace))
    }

    fn add(
        &mut self,
        path: &Path,
        text: Result<String, String>,
        applies: Applies,
        base: &Path,
        author: Author,
    ) {
        let whose = if author == Author::User { "user's" } else { "project's" };
        let shown = path.strip_prefix(&self.confinement.workspace).unwrap_or(path);
        let heading = format!("# The {whose} instructions, from {}", shown.display());
        self.files.push(InstructionFile {
            path: path.into(),
            heading,
            text,
            applies,
            base: base.into(),
        });
    }
}

const UNTRUSTED: &str = "it is outside the project, which is not trusted; `brood trust` allows it";

/// Compiling patterns would slow every start, so those whose words are not in `path` are left out.
fn is_denied(patterns: &[String], path: &Path) -> bool {
    let text = path.to_string_lossy().to_lowercase();
    let may_fit = |pattern: &&String| {
        let literal = pattern.split(['{', '[']).next().unwrap_or_default().to_lowercase();
        literal.split(|it: char| !it.is_ascii_alphanumeric()).all(|word| text.contains(word))
    };
    let patterns: Vec<_> = patterns.iter().filter(may_fit).cloned().collect();
    !patterns.is_empty() && PathPatterns::widely(&patterns).cover(path)
}

fn is_instructions(holds: Holds) -> bool {
    matches!(holds, Holds::Instructions(_) | Holds::Rules(_))
}

fn text_of(file: File) -> io::Result<String> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut bytes = Vec::with_capacity(8 << 10);
    let is_cut = text.take(MAX_FILE_BYTES).read_to_end(&mut bytes)? as u64 == MAX_FILE_BYTES;
    let rest = if is_cut { "\n[It goes on. Read the file for the rest.]" } else { "" };
    Ok(files::with_unix_line_ends(String::from_utf8_lossy(&bytes).into_owned()) + rest)
}

impl InstructionFile {
    /// Adds it to `out` under its heading, unless that or one of `sent` has its text already.
    pub fn write(&self, out: &mut String, sent: &[&str]) {
        let part = match &self.text {
            Ok(text) if text.is_empty() => return,
            Ok(text) => format!("\n\n{text}"),
            Err(why) => format!("\n\n{}\n\n[It cannot be read: {why}.]", self.heading),
        };
        // Only whole paragraphs count, or "use tabs" would be found in "never use tabs".
        let has = |text: &str| {
            text.ends_with(&part)
                || memchr::memmem::find(text.as_bytes(), format!("{part}\n\n").as_bytes()).is_some()
        };
        if has(out) || sent.iter().any(|it| has(it)) {
            return;
        }
        if self.text.is_ok() {
            *out += "\n\n";
            *out += &self.heading;
        }
        *out += &part;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(18),
            ..ProptestConfig::default()
        })]

        #[test]
        fn leaving_patterns_out_changes_no_answer(
            pattern in r"(//|\./)?(a|B|\*|\*\*/|\?|/|\{a,c\}|\[bc\]){1,3}",
            path in "[abc]{1,2}(/[abc]{1,2})?",
        ) {
            let (patterns, path) = ([pattern], Path::new(&path));
            prop_assert_eq!(is_denied(&patterns, path), PathPatterns::widely(&patterns).cover(path));
        }
    }
}
