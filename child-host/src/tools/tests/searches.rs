//! Searches that span lines, and searches that pass something over.

use super::*;

#[test]
fn a_match_can_span_lines_whatever_they_end_in() {
    let place = Place::new();
    place.put("dos", "zero\r\nfn a(\r\n  b,\r\n)\r\n");
    place.put("unix", "fn a(\n  b)\n");
    place.refuses("grep", json!({"pattern": r"a\(\n"}), "set `multiline`");
    let found = place.call("grep", json!({"pattern": r"a\(\n.*?\)$", "multiline": true}));
    assert_eq!(found.unwrap(), "dos:2:fn a(\ndos:3:  b,\ndos:4:)\nunix:1:fn a(\nunix:2:  b)");
}

#[test]
fn a_search_that_finds_nothing_names_what_it_skipped() {
    let mut place = Place::new();
    place.put(".gitignore", "scripts/*\n*.log\nbuilt/\n");
    for name in ["scripts/a.py", "run.log", "built/deep/b.js", "private/key", ".git/x"] {
        place.put(name, "needle");
    }
    place.put("src/plain", "hay");
    symlink("built", place.path("link")).unwrap();
    place.confinement.unsearched.push("private/**".into());
    let grep = |mut arguments: Value| {
        arguments["pattern"] = json!("needle");
        place.call("grep", arguments).unwrap()
    };
    for (arguments, ending) in [
        (json!({"path": "scripts"}), "`include_ignored`: scripts/a.py]"),
        (json!({"path": "private/key"}), "searches: private/key]"),
        (json!({"path": "run.log", "glob": "*.js"}), "glob: run.log]"),
        (
            json!({"glob": "*.log"}),
            "built/, run.log]\n[Links, unless you give one as `path`: link]",
        ),
    ] {
        let found = grep(arguments);
        assert!(found.ends_with(ending) && !found.contains("No matches"), "{found}");
    }
    assert_eq!(grep(json!({"path": "src"})), "[No matches.]");
    let all = grep(json!({"include_ignored": true, "files_only": true}));
    assert_eq!(all, "built/deep/b.js\nrun.log\nscripts/a.py");
    let found = place.call("find", json!({"pattern": "*.js", "include_ignored": true}));
    assert_eq!(found.unwrap(), "built/deep/b.js");
}

#[test]
fn an_ignore_file_that_is_too_large_is_named_and_never_compiled() {
    let place = Place::new();
    place.put("deep/.gitignore", "**/a*/b*\n".repeat(200_000));
    place.put("deep/file", "needle");
    place.put("top", "needle");
    let found = place.call("grep", json!({"pattern": "needle"})).unwrap();
    assert!(found.starts_with("top:1:") && found.contains(".gitignore is over 1 MiB"), "{found}");
    place.refuses("grep", json!({"pattern": "needle", "path": "deep"}), "is over 1 MiB");
    let all = json!({"pattern": "needle", "path": "deep", "include_ignored": true});
    assert_eq!(place.call("grep", all).unwrap(), "deep/file:1:needle");
}

#[test]
fn a_repositorys_own_list_of_exclusions_has_the_same_limit() {
    let place = Place::new();
    place.put(".git/info/exclude", "**/a*/b*\n".repeat(200_000));
    place.refuses("grep", json!({"pattern": "needle"}), "info/exclude is over 1 MiB");
}

#[test]
fn an_ignore_file_that_cannot_be_compiled_is_named() {
    let place = Place::new();
    place.put("file", "needle");
    place.put(".gitignore", "[z-a]");
    assert_eq!(place.call("grep", json!({"pattern": "needle"})).unwrap(), "file:1:needle");
    place.put(".gitignore", format!("a/{}\n", "?".repeat(200)).repeat(2000));
    let found = place.call("grep", json!({"pattern": "needle"})).unwrap();
    assert!(found.starts_with("file:1:") && found.ends_with("was not obeyed.]"), "{found}");
}
