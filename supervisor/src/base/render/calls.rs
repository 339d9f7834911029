//! The change that a call asks for, whether brood's own model made it or another vendor's agent.

use brood_protocol::api::{DiffLine, DiffLineKind, FileDiff, RenderedCall};
use serde_json::{Map, Value};

use super::diff;

type Arguments = Map<String, Value>;

const REPLACEMENTS: [(&str, &str); 4] = [
    ("old_text", "new_text"),
    ("old_string", "new_string"),
    ("oldString", "newString"),
    ("oldText", "newText"),
];

/// Each argument is in a diff or in `rest`, so an approval hides nothing.
pub fn call(tool: &str, arguments: &Value) -> RenderedCall {
    let Some(mut rest) =
        arguments.as_object().filter(|_| matches!(tool, "edit" | "write")).cloned()
    else {
        return RenderedCall::default();
    };
    let path = take_text(&mut rest, "path").unwrap_or_default();
    let file = |path: &str, lines| FileDiff { path: path.into(), is_whole_file: false, lines };
    let mut diffs = Vec::from_iter(take_replacement(&mut rest).map(|lines| file(&path, lines)));
    for list in ["edits", "changes"] {
        let listed = |item: &Value| {
            let mut item = item.as_object()?.clone();
            let own_path = take_text(&mut item, "path");
            let lines = take_replacement(&mut item)?;
            let note = |(key, value)| diff::line(DiffLineKind::Note, &format!("{key}: {value}"));
            let lines = item.iter().map(note).chain(lines).collect();
            Some(file(own_path.as_ref().unwrap_or(&path), lines))
        };
        let items = rest.get(list).and_then(Value::as_array);
        if let Some(all) = items.and_then(|it| it.iter().map(listed).collect::<Option<Vec<_>>>()) {
            diffs.extend(all);
            rest.shift_remove(list);
        }
    }
    if let Some(content) = take_text(&mut rest, "content") {
        diffs.push(FileDiff { is_whole_file: true, ..file(&path, diff::between("", &content)) });
    }
    for key in ["diff", "command"] {
        let is_patch = |text: &str| text.contains("@@") || text.contains("*** Begin Patch");
        if let Some(patch) = rest.get(key).and_then(Value::as_str).filter(|it| is_patch(it)) {
            diffs.push(file(&path, diff::marked(patch)));
            rest.shift_remove(key);
        }
    }
    if !path.is_empty() && diffs.iter().all(|it| it.path != path) {
        rest.insert("path".into(), path.into());
    }
    RenderedCall { diffs, rest }
}

fn take_text(arguments: &mut Arguments, key: &str) -> Option<String> {
    let text = arguments.get(key)?.as_str()?.to_owned();
    arguments.shift_remove(key).map(|_| text)
}

/// A new file has null for its old text.
fn take_replacement(arguments: &mut Arguments) -> Option<Vec<DiffLine>> {
    let (old, new) = REPLACEMENTS.into_iter().find(|(old, new)| {
        arguments.get(*new).is_some_and(Value::is_string)
            && arguments.get(*old).is_none_or(|it| it.is_string() || it.is_null())
    })?;
    let old = arguments.shift_remove(old).unwrap_or_default();
    Some(diff::between(old.as_str().unwrap_or_default(), &take_text(arguments, new)?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_agents_edit_is_the_same_diff() {
        for arguments in [
            json!({"new_text": "b", "old_text": "a", "path": "f"}),
            json!({"path": "f", "edits": [{"old_text": "a", "new_text": "b"}]}),
            json!({"path": "f", "old_string": "a", "new_string": "b"}),
            json!({"path": "f", "oldString": "a", "newString": "b"}),
            json!({"path": "f", "changes": [{"path": "f", "oldText": "a", "newText": "b"}]}),
        ] {
            let RenderedCall { diffs, rest } = call("edit", &arguments);
            assert_eq!((&*diffs[0].path, &diffs[0].lines), ("f", &diff::between("a", "b")));
            assert!(rest.is_empty(), "{arguments}");
        }
    }

    #[test]
    fn what_no_diff_shows_is_kept() {
        let given = json!({"path": "f", "old_text": "a", "new_text": "b", "replace_all": true, "edits": [7]});
        assert_eq!(json!(call("edit", &given).rest), json!({"replace_all": true, "edits": [7]}));
        assert_eq!(call("bash", &json!({"command": "echo @@"})).diffs, []);
    }
}
