use std::path::Path;

use serde_json::Value;

use super::parts;
use crate::base::files::decode;
use crate::base::files::frontmatter::Document;
use crate::base::secrets::MASK;
use crate::resources::other_tools::DenialForm;
use crate::roles::denials::Reader;
use crate::roles::keys::{self, Key};
use crate::roles::{Denials, Dialect, Fields, Permission, Role, ToolRule, edit, parse};
use crate::store::formats::{RoleRow, Row};

/// The first byte chooses the dialect: `1` is brood's own.
fn dialect(data: &[u8]) -> Option<(Dialect, &[u8])> {
    use Dialect::{Brood, Claude, Codex, Copilot, Gemini, OpenCode, Pi};
    let (&first, rest) = data.split_first()?;
    Some(([Brood, Claude, Codex, Copilot, Gemini, OpenCode, Pi][usize::from(first) % 7], rest))
}

fn read(text: &str, dialect: Dialect) -> Option<(Fields, Role)> {
    let fields = parse::fields(text, dialect).ok()?;
    let role = parse::file("sample", text, &fields, dialect).ok()?;
    Some((fields, role))
}

/// A BOM and CRLF change nothing, a role is within its own record of trust, and nothing in a file
/// hides a restriction that follows it.
pub fn role(data: &[u8]) {
    let Some((dialect, data)) = dialect(data) else { return };
    let Some([text]) = parts(data) else { return };
    let text = text.trim_start_matches('\u{feff}');
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(decode(windows.as_bytes()).expect("it is text"), text);

    if let Some((fields, role)) = read(text, dialect) {
        assert_eq!(role.wider_than(&as_trusted(&role)), None);
        edit::translated(&fields, dialect).ok();
    }
    if let Ok(document) = Document::split(text) {
        let (head, tail) = text.split_at(document.yaml.end);
        let restricted = read(&format!("{head}read_only: true\n{tail}"), dialect);
        assert!(restricted.is_none_or(|(_, role)| role.read_only), "a restriction is lost");
    }
}

/// Given a file, a key, and JSON or text: the saved file says that, and its other keys are as before.
pub fn role_edit(data: &[u8]) {
    let Some((dialect, data)) = dialect(data) else { return };
    let Some([before, name, value]) = parts(data) else { return };
    let value: Value = serde_json::from_str(&value).unwrap_or_else(|_| value.into());
    let changes = Fields::from_iter([(name.clone(), value.clone())]);
    let Ok((after, promised)) = edit::change("sample", &before, dialect, &changes) else { return };
    let after = decode(after.as_bytes()).expect("it is text");
    let (mut new, role) = read(&after, dialect).expect("it is still a role");
    assert_eq!(role, promised);

    let key = Key::of(&name);
    let meaning = |value: Option<&Value>| {
        let given = value.filter(|it| !it.is_null()).map(|it| (name.clone(), it.clone()));
        let mut role = Role::default();
        parse::apply(&mut role, &Fields::from_iter(given), Dialect::Brood).ok().map(|()| role)
    };
    match key {
        // These are written in the dialect's or the file's own way, and a mask changes nothing.
        Some(Key::Tools | Key::DisallowedTools | Key::Enabled) => {}
        Some(Key::Prompt) if value.as_str().is_some_and(|it| it.contains('\r')) => {}
        Some(_) if value == MASK => {}
        Some(key) => assert_eq!(meaning(parse::get(&new, key)), meaning(Some(&value)), "{after}"),
        None => assert!(!new.contains_key(&name), "{after}"),
    }

    let rival = match key {
        Some(Key::Enabled) => Some(Key::Disable),
        Some(Key::Skills) => Some(Key::LoadSkills),
        Some(Key::Extensions) => Some(Key::LoadExtensions),
        Some(Key::Timeout) => Some(Key::TimeoutMins),
        // pi's `ID:LEVEL` holds both.
        Some(Key::Model) if dialect == Dialect::Pi => Some(Key::Thinking),
        Some(Key::Thinking) if dialect == Dialect::Pi => Some(Key::Model),
        _ => None,
    };
    let is_other = |written: &str| {
        written != name && Key::of(written).is_none_or(|it| ![key, rival].contains(&Some(it)))
    };
    let mut old = parse::fields(&before, dialect).expect("it was read");
    [&mut old, &mut new].into_iter().for_each(|it| it.retain(|written, _| is_other(written)));
    assert_eq!(old, new);
    let blocks = Document::split(&before).map(|it| it.blocks(keys::matters)).unwrap_or_default();
    for block in blocks.into_iter().filter(|it| is_other(it.key)) {
        assert!(after.contains(&before[block.span]), "`{}` is rewritten: {after}", block.key);
    }
}

/// What trust keeps of a role.
fn as_trusted(role: &Role) -> Role {
    let stored =
        serde_json::to_value(RoleRow::of(role)).and_then(serde_json::from_value::<RoleRow>);
    stored.expect("its row is read").into_value()
}

/// Given another tool's deny rules as JSON: a path that is closed to the shell is closed to the
/// file tools too, and only a rule that denies the rest has exceptions.
pub fn denials(data: &[u8]) {
    use DenialForm::*;
    let Ok(value) = serde_json::from_slice::<Value>(data) else { return };
    let paths = [UnreadablePaths, UnwritablePaths, IgnoreFile];
    let servers = [ServerNames, ServerMatches, ServerSwitches];
    for form in [[Calls, CallPrefixes, Actions], paths, servers].concat() {
        let mut denials = Denials::default();
        let (file, folder) = (Path::new("f"), Some(Path::new("/p")));
        Reader { denials: &mut denials, file, folder, below: None }.read("k", form, &value);
        for (tool, closed) in [("read", &denials.unreadable), ("write", &denials.unwritable)] {
            let rules = || denials.tool_rules.iter().filter(|it| it.tool == tool);
            assert!(closed.iter().all(|path| rules().any(|it| it.deny.contains(path))));
        }
        let is_denial = |it: &ToolRule| it.otherwise == Permission::Deny || it.allow.is_empty();
        assert!(denials.tool_rules.iter().all(is_denial));
    }
}
