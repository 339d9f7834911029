//! From a file, an overlay or a host's settings to a role.

use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Isolation, Thinking};
use brood_protocol::hosts::NetworkSetting;
use serde_json::Value;

use super::keys::{self, Key};
use super::values::{self, Parsed, flag, number, text, word};
use super::{Dialect, Fields, PromptMode, Role, permissions, selections, tools};
use crate::base::files::Fault;
use crate::base::files::frontmatter::{Document, key_of};
use crate::resources::Selection;

const MAX_NAME_BYTES: usize = 128;

/// What is wrong with one key.
#[derive(Debug, thiserror::Error)]
#[error("`{key}`: {reason}")]
pub struct BadKey {
    pub key: String,
    pub reason: String,
}

impl From<BadKey> for Error {
    fn from(bad: BadKey) -> Self {
        ErrorCode::InvalidRole.with(&bad).at(Key::of(&bad.key).map_or(bad.key, Key::field))
    }
}

/// A file's keys. A Markdown file's body is its `prompt`.
pub fn fields(source: &str, dialect: Dialect) -> Result<Fields, Fault> {
    if dialect == Dialect::Codex {
        return toml::from_str(source).map_err(|error| {
            Fault::at(source, error.span().unwrap_or_default().start, error.message())
        });
    }
    let document = Document::split(source)?;
    let mut fields = document.fields(keys::matters)?;
    if !document.body.trim().is_empty() {
        fields.retain(|key, _| Key::of(key) != Some(Key::Prompt));
        fields.insert(Key::Prompt.name().into(), document.body.trim().into());
    }
    Ok(fields)
}

/// The role in a file, given the file's [`fields`].
pub fn file(stem: &str, source: &str, fields: &Fields, dialect: Dialect) -> Result<Role, Fault> {
    define(&name(stem, fields, dialect), fields, dialect).map_err(|bad| {
        let line = source.lines().position(|line| key_of(line) == Some(&bad.key));
        Fault { line: line.unwrap_or(0) + 1, reason: bad.to_string() }
    })
}

pub fn name(stem: &str, fields: &Fields, dialect: Dialect) -> String {
    let given =
        get(fields, Key::Name).filter(|_| dialect.names_by_key()).and_then(|it| text(it).ok());
    given.filter(|name| !name.is_empty()).unwrap_or_else(|| stem.into())
}

/// Why a file that is in order is still no role, if so.
pub fn not_a_subagent(fields: &Fields) -> Option<&'static str> {
    let kinds = [
        ("primary", "`mode: primary` is not a subagent"),
        ("remote", "a remote agent runs elsewhere, not in brood"),
    ];
    word(get(fields, Key::Mode)?, &kinds).ok()
}

pub fn get(fields: &Fields, key: Key) -> Option<&Value> {
    fields.iter().find(|(written, _)| Key::of(written) == Some(key)).map(|(_, value)| value)
}

pub fn define(name: &str, fields: &Fields, dialect: Dialect) -> Result<Role, BadKey> {
    let bad =
        |key: Key, reason: &str| Err(BadKey { key: key.name().into(), reason: reason.into() });
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return bad(Key::Name, &format!("expected one line of at most {MAX_NAME_BYTES} bytes"));
    }
    let mut role = Role { name: name.into(), dialect, ..Role::default() };
    apply(&mut role, fields, dialect)?;
    // VS Code does without a description, and shows the name.
    if role.description.is_empty() && dialect == Dialect::Copilot {
        role.description = get(fields, Key::Name).and_then(|it| text(it).ok()).unwrap_or_default();
    }
    if role.description.is_empty() {
        return bad(Key::Description, "it is required, since a parent chooses by it");
    }
    // There, a list of tools that leaves a server's out denies them.
    if dialect == Dialect::Claude && role.tools.is_some() && !role.unscoped_servers.is_empty() {
        role.unscoped_servers.clear();
        role.problems.push("of its `mcpServers`, it gets only what `tools` lists".into());
    }
    Ok(role)
}

/// Checks an overlay, a host's role or an edit. Unlike a file, these have no other reader, so a
/// key that brood does not know is a mistake.
pub fn check(fields: &Fields) -> Result<(), BadKey> {
    apply(&mut Role::default(), fields, Dialect::Brood)?;
    match fields.keys().find(|key| Key::of(key).is_none()) {
        Some(key) => Err(BadKey { key: key.clone(), reason: "a role has no such key".into() }),
        None => Ok(()),
    }
}

/// Lays `fields` over `role`. Nothing here lifts `read_only`, `disallowed_tools` or a tool's rules.
pub fn apply(role: &mut Role, fields: &Fields, dialect: Dialect) -> Result<(), BadKey> {
    let bad = |key: &str, reason| BadKey { key: key.into(), reason };
    let mut known = Vec::new();
    for (written, value) in fields {
        if let Some(key) = Key::of(written) {
            known.push((key, written, value));
        } else if let Some(meant) = keys::misspelt(written) {
            return Err(bad(written, format!("there is no such key; did you mean `{meant}`?")));
        } else if dialect == Dialect::Brood {
            role.problems.push(format!("the key `{written}` means nothing to brood"));
        }
    }
    known.sort_by_key(|&(key, ..)| key);
    for pair in known.windows(2) {
        if let [(key, first, one), (same, second, other)] = pair
            && key == same
            && one != other
            && !matches!(key, Key::DisallowedTools | Key::Permission)
        {
            return Err(bad(second, format!("it disagrees with `{first}`; keep one of them")));
        }
    }
    for (key, written, value) in known {
        // Nothing after `tools:` is no tools. Nothing after any other key says nothing.
        if !value.is_null() || key == Key::Tools {
            set(role, key, value, dialect).map_err(|reason| bad(written, reason))?;
        }
    }
    Ok(())
}

fn set(role: &mut Role, key: Key, value: &Value, dialect: Dialect) -> Parsed {
    match key {
        Key::Name | Key::Mode => {}
        Key::Description => role.description = text(value)?,
        Key::Prompt => role.prompt = text(value)?,
        Key::PromptMode => {
            let modes = [("append", PromptMode::Append), ("replace", PromptMode::Replace)];
            role.prompt_mode = word(value, &modes)?;
        }
        Key::Runner => role.runner = Some(text(value)?.trim().into()),
        Key::Cluster => role.cluster = Some(text(value)?.trim().into()),
        Key::Model => set_model(role, value, dialect)?,
        Key::AllowParentModelOverride => role.allow_parent_model_override = flag(value)?,
        Key::Thinking if dialect == Dialect::Claude && value.is_number() => {
            role.problems.push("an `effort` that is a number is ignored; name a level".into());
        }
        Key::Thinking => role.thinking = values::thinking(value)?,

        Key::Tools => tools::select(role, value, dialect)?,
        Key::DisallowedTools => tools::disallow(role, value, dialect)?,
        Key::Permission => permissions::restrict(role, value)?,
        Key::Features if value["shell_tool"] == false => permissions::remove(role, "bash"),
        Key::Features => {}
        Key::Hooks => permissions::hooks(role, value),
        Key::ApprovalPolicy if value == "untrusted" => permissions::must_ask(role, "bash"),
        Key::ApprovalPolicy => {}

        Key::DiscardWrites => {
            role.discard_writes = flag(value)?;
            role.read_only |= role.discard_writes;
        }
        Key::ReadOnly => {
            let read_only = flag(value)?;
            if role.read_only && !read_only {
                role.problems.push("an overlay cannot make a read-only role writable".into());
            }
            role.read_only |= read_only;
        }
        Key::PermissionMode if value == "manual" => {}
        Key::PermissionMode => set_mode(
            role,
            value,
            "plan",
            "default",
            &["acceptEdits", "auto", "dontAsk", "bypassPermissions"],
        )?,
        Key::SandboxMode => {
            set_mode(role, value, "read-only", "workspace-write", &["danger-full-access"])?
        }
        Key::Network => role.network = Some(values::network(value)?),
        Key::WorkspaceSandbox if value["network_access"] == false => {
            role.network = Some(NetworkSetting::OFF)
        }
        Key::WorkspaceSandbox => {}

        // Codex's table of this name only switches single skills off.
        Key::Skills if dialect == Dialect::Codex && value.is_object() => {}
        Key::Skills => role.skills = values::selection(value)?,
        Key::LoadSkills => load(&mut role.skills, flag(value)?),
        Key::Extensions => role.extensions = values::selection(value)?,
        Key::LoadExtensions => load(&mut role.extensions, flag(value)?),
        Key::ExcludeExtensions => role.excluded_extensions.extend(values::names(value, &[','])?),
        Key::CodeMode => role.code_mode = flag(value)?,
        Key::McpServers => selections::read_servers(role, value)?,
        Key::LoadMcp => {
            role.load_mcp = flag(value)?;
            if !role.load_mcp {
                (role.unscoped_servers, role.server_tools) = Default::default();
            }
        }

        Key::MaxDepth => role.max_depth = Some(number(value, 0, 5)?),
        Key::MaxTurns if dialect == Dialect::Pi && value == 0 => role.max_turns = None,
        Key::MaxTurns => role.max_turns = Some(number(value, 1, 1_000_000)?),
        Key::Timeout => role.timeout = Some(values::duration(value)?),
        Key::TimeoutMins => role.timeout = Some(Duration::from_mins(number(value, 1, 1_000_000)?)),
        Key::Isolation if flag(value) == Ok(false) => role.isolation = Isolation::None,
        Key::Isolation => {
            role.isolation =
                word(value, &[("worktree", Isolation::Worktree), ("none", Isolation::None)])?;
        }
        Key::Restart => role.restart = number(value, 0, 100)?,
        Key::Enabled => role.disabled = !flag(value)?,
        Key::Disable => role.disabled |= flag(value)?,
    }
    Ok(())
}

fn set_model(role: &mut Role, value: &Value, dialect: Dialect) -> Parsed {
    let first = value.as_array().and_then(|models| models.first());
    if first.is_some() {
        role.problems.push("only its first `model` is used, since brood never falls back".into());
    }
    let mut model = text(first.unwrap_or(value))?;
    if let Some((id, level)) = split_level(&model, dialect) {
        role.thinking = level;
        model.truncate(id.len());
    }
    // These leave the choice to Cursor.
    if dialect == Dialect::Cursor && matches!(model.as_str(), "fast" | "auto") {
        model.clear();
    }
    role.model = Some(model).filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("inherit"));
    Ok(())
}

/// The two parts of pi's `model: ID:LEVEL`.
pub fn split_level(model: &str, dialect: Dialect) -> Option<(&str, Option<Thinking>)> {
    let (id, level) = model.rsplit_once(':').filter(|_| dialect == Dialect::Pi)?;
    Some((id, values::thinking(&level.into()).ok()?))
}

/// A key whose value either makes a role read-only, changes nothing, or would lift restrictions.
fn set_mode(role: &mut Role, value: &Value, read_only: &str, usual: &str, lax: &[&str]) -> Parsed {
    let modes: Vec<_> = [read_only, usual].iter().chain(lax).map(|&it| (it, it)).collect();
    let mode = word(value, &modes)?;
    role.read_only |= mode == read_only;
    if lax.contains(&mode) {
        role.problems.push(format!("`{mode}` is ignored: a role cannot bypass permissions"));
    }
    Ok(())
}

/// pi's switch beside a list: false beats the list, and true alone means all.
fn load(selection: &mut Selection, is_on: bool) {
    if !is_on || *selection == Selection::None {
        *selection = is_on.into();
    }
}
