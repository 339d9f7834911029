//! A host's snapshot, as the role that it stands for.

use brood_protocol::api::{AllOrNames, Error, ErrorCode, HostSnapshot};
use brood_protocol::snapshot::{ToolPolicy, ToolPolicyMode, VERSION};

use super::{BUILTIN_TOOLS, PromptMode, Role};
use crate::resources::Selection;

/// What a run from a snapshot has for a role's name.
const NAME: &str = "snapshot";

/// What a snapshot says that no role file can.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hosted {
    pub version: u8,
    pub tool_policy: ToolPolicy,
}

impl TryFrom<HostSnapshot> for Role {
    type Error = Error;

    fn try_from(given: HostSnapshot) -> Result<Self, Error> {
        let version = check(&given)?;
        let tools = given.tools.or(given.builtin_tools).unwrap_or_default();
        // Version 1 has one list for every tool, so the rest of it selects extensions' tools.
        let hard_list = || ToolPolicy {
            mode: ToolPolicyMode::Selectors,
            selectors: tools.clone(),
            deny: Vec::new(),
        };
        let is_latest = version == VERSION;
        Ok(Self {
            name: NAME.into(),
            hosted: Some(Hosted {
                version,
                tool_policy: given.tool_policy.unwrap_or_else(hard_list),
            }),
            prompt_mode: if given.exact_system_prompt.is_some() {
                PromptMode::Exact
            } else {
                PromptMode::Append
            },
            prompt: given
                .exact_system_prompt
                .unwrap_or_else(|| given.append_system_prompt.join("\n\n")),
            host_tools: tools
                .iter()
                .filter_map(|it| Some(it.strip_prefix("host:")?.into()))
                .collect(),
            tools: Some(
                tools.into_iter().filter(|it| BUILTIN_TOOLS.contains(&it.as_str())).collect(),
            ),
            disallowed_tools: given.disallowed_tools,
            read_only: given.confinement.read_only,
            network: given.confinement.network,
            skills: selection(given.load_skills, given.skills),
            extensions: selection(given.load_extensions, given.extensions),
            code_mode: is_latest && given.code_mode == Some(true),
            load_mcp: is_latest && given.load_mcp == Some(true),
            mcp_servers: given.mcp_servers.filter(|_| is_latest).unwrap_or_default(),
            ..Self::default()
        })
    }
}

/// Gives the version. A list of tools in another version's form is refused, not overlooked.
fn check(given: &HostSnapshot) -> Result<u8, Error> {
    let Some(version) = u8::try_from(given.version).ok().filter(|it| (1..=VERSION).contains(it))
    else {
        let message = format!("snapshot version {} is unknown; use 1 to {VERSION}", given.version);
        return Err(ErrorCode::InvalidSnapshot.with(message));
    };
    let from = |first| (version >= first).then_some(true);
    let fields = [
        ("tools", given.tools.is_some(), Some(version == 1)),
        ("builtinTools", given.builtin_tools.is_some(), Some(version > 1)),
        ("toolPolicy", given.tool_policy.is_some(), Some(version > 1)),
        ("loadSkills", given.load_skills.is_some(), from(2)),
        ("loadExtensions", given.load_extensions.is_some(), from(2)),
        ("codeMode", given.code_mode.is_some(), from(3)),
        ("loadMcp", given.load_mcp.is_some(), from(3)),
        ("mcpServers", given.mcp_servers.is_some(), from(3)),
    ];
    match fields.into_iter().find(|&(_, is_given, is_due)| is_due == Some(!is_given)) {
        None => Ok(version),
        Some((field, is_given, _)) => {
            let verb = if is_given { "has no" } else { "needs" };
            Err(ErrorCode::InvalidSnapshot
                .with(format!("a version {version} snapshot {verb} `{field}`")))
        }
    }
}

fn selection(load: Option<bool>, which: Option<AllOrNames>) -> Selection {
    match (load, which) {
        (Some(false), _) | (None, None) => Selection::None,
        (Some(true), None) => Selection::All,
        (_, Some(AllOrNames::All(all))) => all.into(),
        (_, Some(AllOrNames::Names(names))) => Selection::Named(names),
    }
}
