use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

mod changes;
mod searches;

/// A workspace with a scratch directory and a secret beside it.
struct Place {
    confinement: Confinement,
    seen: Seen,
    _root: tempfile::TempDir,
}

impl Place {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [workspace, scratch, outside] = ["work", "scratch", "outside"].map(|name| {
            fs::create_dir(root.path().join(name)).unwrap();
            root.path().join(name).canonicalize().unwrap()
        });
        fs::write(outside.join("file"), "secret").unwrap();
        let cwd = workspace.clone();
        let confinement = Confinement { cwd, workspace, scratch, ..<_>::default() };
        // What a test puts here counts as being there before the run.
        let began = SystemTime::now() + Duration::from_secs(3600);
        let seen = Seen::new(&FileHistory { began, seen: Vec::new() }, Reach(&confinement));
        Self { confinement, seen, _root: root }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.confinement.workspace.join(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        let tool = BUILTINS.iter().find(|builtin| builtin.name == tool).unwrap();
        let (Action::Look(tool) | Action::Change(tool)) = tool.action else { panic!() };
        let output = tool(
            Files {
                reach: Reach(&self.confinement),
                seen: &self.seen,
                reader: Reader::Code,
                secrets: &[],
            },
            &arguments.to_string(),
        );
        output.map(|output| output.to_text()).map_err(|failure| failure.reason)
    }

    #[track_caller]
    fn refuses(&self, tool: &str, arguments: Value, reason: &str) {
        let error = self.call(tool, arguments).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn each_schema_describes_its_arguments() {
    fn check<T: serde::de::DeserializeOwned>(tool: &Builtin) {
        let parse = |fields: &Value| arguments::parse::<T>(&fields.to_string()).map(drop);
        let schema: Value = serde_json::from_str(tool.schema).unwrap();
        let properties = schema["properties"].as_object().unwrap();
        let sample = |(name, property): (&String, &Value)| match property["type"].as_str() {
            Some("string") => (name.clone(), json!("text")),
            Some("boolean") => (name.clone(), json!(true)),
            Some("array") => (name.clone(), json!([])),
            Some("integer") => (name.clone(), json!(1)),
            _ => (name.clone(), json!(1.5)),
        };
        let all = Value::Object(properties.iter().map(sample).collect());
        parse(&all).unwrap();
        for name in properties.keys() {
            let mut without = all.clone();
            without[name] = Value::Null;
            let required =
                schema["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
            assert_eq!(parse(&without).is_err(), required, "{} {name}", tool.name);
        }
        let known = parse(&json!({"other": 1})).unwrap_err().reason;
        assert_eq!(
            known.split("expected").nth(1).unwrap().matches('`').count(),
            2 * properties.len()
        );
    }
    check::<read::Arguments>(&read::READ);
    check::<write::Write>(&write::WRITE);
    check::<edit::Edit>(&edit::EDIT);
    check::<search::Grep>(&search::GREP);
    check::<search::Find>(&search::FIND);
    check::<ls::Arguments>(&ls::LS);
    check::<bash::Arguments>(&bash::BASH);
}

#[test]
fn bad_arguments_name_the_field_and_what_is_expected() {
    let place = Place::new();
    place.refuses("read", json!({}), "missing field `path`");
    place.refuses("read", json!({"path": "a", "limit": "5"}), "`limit`: invalid type");
    place.refuses("read", json!({"path": "a", "offset": -1}), "expected a whole number");
    place.refuses("read", json!({"file": "a"}), "expected one of `path`");
    place.refuses("read", json!(["a"]), "one JSON object");
    place.refuses("grep", json!({"pattern": "("}), "Set `literal`");
    assert!(arguments::parse::<ls::Arguments>(" ").is_ok());
}

#[test]
fn read_numbers_lines_however_the_file_was_saved() {
    let place = Place::new();
    for saved in [&b"a\nb"[..], b"\xef\xbb\xbfa\r\nb\r\n", b"\xff\xfea\0\r\0\n\0b\0"] {
        place.put("file", saved);
        assert_eq!(place.call("read", json!({"path": "file"})).unwrap(), "1\ta\n2\tb\n");
    }
    let first = place.call("read", json!({"path": "file", "limit": 1})).unwrap();
    assert_eq!(first, "1\ta\n[The file goes on. Continue with offset=2.]");
    place.refuses("read", json!({"path": "file", "offset": 3}), "the last line is 2");
}

#[test]
fn a_very_long_line_can_be_read_to_its_end() {
    let (place, line) = (Place::new(), "aé€".repeat(30_000));
    place.put("file", &line);
    let mut seen = String::new();
    while seen.len() < line.len() {
        let page = place.call("read", json!({"path": "file", "column": seen.len() + 1})).unwrap();
        seen += page.lines().next().unwrap().strip_prefix("1\t").unwrap();
        assert!(seen == line || page.ends_with(&format!("column={}.]", seen.len() + 1)));
    }
    assert_eq!(seen, line);
}

#[test]
fn files_that_are_not_text_are_refused_at_once() {
    let place = Place::new();
    nix::unistd::mkfifo(&place.path("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    fs::File::create(place.path("huge")).unwrap().set_len(64 << 30).unwrap();
    place.refuses("read", json!({"path": "fifo"}), "not a regular file");
    place.refuses("write", json!({"path": "fifo", "content": ""}), "not a regular file");
    place.refuses("read", json!({"path": "huge"}), "binary");
    place.refuses("edit", json!({"path": "huge", "old_text": "a", "new_text": ""}), "64 MiB");
    let found = place.call("grep", json!({"pattern": "a"})).unwrap();
    assert!(found.ends_with("[Not text: fifo, huge]"), "{found}");
}

#[test]
fn write_makes_no_file_of_a_directorys_path() {
    let place = Place::new();
    place.refuses("write", json!({"path": "new/", "content": ""}), "names a directory");
    assert!(!place.path("new").exists());
}

#[test]
fn write_keeps_mode_bom_line_endings_and_symlinks() {
    let place = Place::new();
    place.put("file", "\u{feff}old\r\n");
    fs::set_permissions(place.path("file"), Permissions::from_mode(0o751)).unwrap();
    symlink("file", place.path("link")).unwrap();
    place.call("write", json!({"path": "link", "content": "a\nb\n"})).unwrap();
    assert_eq!(place.get("file"), "\u{feff}a\r\nb\r\n".as_bytes());
    assert_eq!(fs::metadata(place.path("file")).unwrap().permissions().mode() & 0o777, 0o751);
    place.call("write", json!({"path": "new/deep/file", "content": ""})).unwrap();
    assert_eq!(place.call("ls", json!({})).unwrap(), "file\nlink\nnew/\n");
}

#[test]
fn edit_explains_no_match_and_several() {
    let place = Place::new();
    place.put("file", "one\n\ttwo\none\naaa");
    let edit = |old| json!({"path": "file", "old_text": old, "new_text": "x"});
    place.refuses("edit", edit("one"), "2 times, first on lines 1, 3");
    place.refuses("edit", edit("aa"), "2 times");
    place.refuses("edit", edit("  two"), "line 2 differs from it only in whitespace");
    place.refuses(
        "edit",
        edit("two\nthree"),
        "at line 3: the file has `o` where `old_text` has `t`",
    );
    assert_eq!(place.get("file"), b"one\n\ttwo\none\naaa");
}

#[test]
fn several_edits_are_made_in_order_or_not_at_all_and_are_shown() {
    let mut place = Place::new();
    place.put("file", (1..=20).map(|number| format!("<{number}>\r\n")).collect::<String>());
    let before = place.get("file");
    let edits = |pairs: &[(&str, &str)]| {
        let edits = pairs.iter().map(|(old, new)| json!({"old_text": old, "new_text": new}));
        json!({"path": "file", "edits": edits.collect::<Vec<_>>()})
    };
    place.refuses("edit", edits(&[("<5>", "a"), ("<5>", "b")]), "number 2 of 2 failed");
    place.refuses("edit", edits(&[("<5>", "a"), ("a", "<5>")]), "undo each other");
    place.refuses("edit", edits(&[]), "either `old_text` and `new_text`, or `edits`");
    place.refuses("edit", json!({"path": "file", "edits": [{"old_text": "a"}]}), "`edits[0]`");
    assert_eq!(place.get("file"), before);

    let shown = place.call("edit", edits(&[("<5>", "a"), ("<20>\n", ""), ("a", "b\nc")])).unwrap();
    let expected = "Replaced 3 matches in file.\n@@ -3,5 +3,6 @@\n <3>\n <4>\n-<5>\n+b\n+c\n <6>\n \
        <7>\n@@ -18,3 +19,2 @@\n <18>\n <19>\n-<20>";
    assert_eq!(shown, expected);

    place.confinement.unsearched.push("file".into());
    assert_eq!(place.call("edit", edits(&[("b", "d")])).unwrap(), "Replaced 1 match in file.");
}

#[test]
fn searches_are_ordered_and_skip_what_is_ignored_or_hidden() {
    let mut place = Place::new();
    for name in ["b.rs", "a/z.rs", ".dot", "built/x.rs", ".git/config", "keys/id"] {
        place.put(name, "before\r\nNeedle\r\n");
    }
    place.put(".gitignore", "built/");
    place.confinement.hidden.push(place.path("keys"));
    let found = place.call("grep", json!({"pattern": "needle$", "ignore_case": true}));
    assert_eq!(found.unwrap(), ".dot:2:Needle\na/z.rs:2:Needle\nb.rs:2:Needle");
    let found = place.call("grep", json!({"pattern": "Needle", "glob": "a/*", "context": 1}));
    assert_eq!(found.unwrap(), "a/z.rs-1-before\na/z.rs:2:Needle");
    assert_eq!(place.call("find", json!({"pattern": "*.rs"})).unwrap(), "a/z.rs\nb.rs");
    let found = place.call("find", json!({"pattern": "*.rs", "limit": 1})).unwrap();
    assert!(found.starts_with("a/z.rs\n[These are the first 1."), "{found}");
}

#[test]
fn only_ignore_files_within_the_workspace_count() {
    let place = Place::new();
    place.put("../.git/HEAD", "");
    place.put("../.gitignore", "*");
    place.put(".gitignore", "/src/built");
    place.put("src/main.rs", "");
    place.put("src/built/main.rs", "");
    for path in [".", "src"] {
        let found = place.call("find", json!({"pattern": "*.rs", "path": path}));
        assert_eq!(found.unwrap(), "src/main.rs");
    }
}

#[test]
fn binary_content_is_never_shown_as_text() {
    let place = Place::new();
    place.put("late", ["needle\n", &"text\n".repeat(40_000), "needle\0\n"].concat());
    place.put("packed", b"needle\x1f\x8b\x01\xfe\x02");
    place.refuses("read", json!({"path": "late", "offset": 40_000}), "binary");
    place.refuses("read", json!({"path": "packed"}), "binary");
    let found = place.call("grep", json!({"pattern": "needle"})).unwrap();
    assert!(
        found.starts_with("[Nothing") && found.ends_with("[Not text: late, packed]"),
        "{found}"
    );

    place.put("log", b"\x1b[1mcaf\xe9\x1b[0m\x0c\n");
    let shown = place.call("read", json!({"path": "log"})).unwrap();
    assert!(shown.starts_with("1\t\x1b[1mcaf\u{fffd}") && shown.contains("not UTF-8"), "{shown}");
}

#[test]
fn no_path_leads_out_of_reach() {
    let mut place = Place::new();
    symlink("../outside", place.path("link")).unwrap();
    symlink("../outside/new", place.path("dangling")).unwrap();
    for path in ["../outside/file", "link/file", "link/new/file", "dangling"] {
        place.refuses("read", json!({"path": path}), "outside this run's reach");
        place.refuses("write", json!({"path": path, "content": ""}), "outside this run's reach");
    }
    assert!(place.call("grep", json!({"pattern": "secret"})).unwrap().starts_with("[Nothing"));
    place.confinement.read_only = true;
    place.refuses("write", json!({"path": "file", "content": ""}), "read-only");
    place.call("write", json!({"path": "../scratch/file", "content": ""})).unwrap();
}

#[test]
fn swapping_in_a_symlink_gains_nothing() {
    let (place, done) = (Place::new(), AtomicBool::new(false));
    place.put("real/file", "plain");
    symlink("../outside", place.path("link")).unwrap();
    let (real, link, swap) = (place.path("real"), place.path("link"), RenameFlags::RENAME_EXCHANGE);
    let seen = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                renameat2(AT_FDCWD, &real, AT_FDCWD, &link, swap).unwrap();
            }
        });
        let attempt = |_| {
            place.call("write", json!({"path": "real/file", "content": "plain"})).ok();
            place.call("read", json!({"path": "real/file"})).ok()
        };
        let seen: String = (0..1000).filter_map(attempt).collect();
        done.store(true, Ordering::Relaxed);
        seen
    });
    assert!(!seen.contains("secret"));
    assert_eq!(place.get("../outside/file"), b"secret");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..<_>::default() })]

    #[test]
    fn an_edit_changes_only_what_it_names(
        text in "[ab\n]{0,30}\n", old in "[ab\n]{1,3}", new in "[c\n]{0,3}", crlf: bool,
    ) {
        let saved = |text: &str| {
            let text = if crlf { text.replace('\n', "\r\n") } else { text.into() };
            [b"\xef\xbb\xbf\xe9 ", text.as_bytes()].concat()
        };
        fuzz::edit(&[format!("{old}%{new}%").into_bytes(), saved(&text)].concat());
        let place = Place::new();
        place.put("file", saved(&text));
        let edit = json!({"path": "file", "old_text": old, "new_text": new, "replace_all": true});
        prop_assert_eq!(place.call("edit", edit).is_ok(), text.contains(&old) && old != new);
        prop_assert_eq!(place.get("file"), saved(&text.replace(&old, &new)));
    }

    #[test]
    fn a_cut_output_is_short_and_whole_in_its_file(length in 0..200_000usize, step in 1000..70_000usize) {
        let (place, whole) = (Place::new(), format!("start{}end", "€".repeat(length / 3)));
        let mut spool = output::Spool::new(&place.confinement.scratch);
        whole.as_bytes().chunks(step).for_each(|chunk| spool.push(chunk));
        let shown = spool.text();
        prop_assert!(shown.len() <= output::MAX_BYTES && !shown.contains('\u{fffd}'), "garbled");
        prop_assert!(shown.starts_with("start") && shown.ends_with("end"));
        if shown != whole {
            let path = place.confinement.scratch.join("output-1.txt");
            prop_assert!(shown.contains(path.to_str().unwrap()));
            prop_assert_eq!(fs::read_to_string(path).unwrap(), whole);
        }
    }
}
