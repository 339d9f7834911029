//! Freezes a role into the snapshot that a child is built from.

use std::fmt::Write;
use std::sync::Arc;

use brood_protocol::snapshot::{self, Confinement, Snapshot, ToolPolicy, ToolPolicyMode, VERSION};

use super::Inherited;
use super::confinement::worktree::PlannedWorktree;
use super::instructions::{self, InstructionFile, Reader};
use crate::base::places::{Places, Project};
use crate::base::secrets;
use crate::library::LibraryView;
use crate::resources::{Selection, Skill};
use crate::roles::{self, Dialect, PromptMode, Role};

/// A role's resources are its own. Only restrictions are inherited.
pub fn freeze(
    role: &Role,
    view: &LibraryView,
    inherited: &Inherited,
    places: &Places,
    mut confinement: Confinement,
    worktree: Option<PlannedWorktree>,
) -> Snapshot {
    let disallowed_tools =
        [inherited.disallowed_tools(), &role.disallowed_tools, &view.denials.disallowed_tools]
            .concat();
    let tool_policy = tool_policy(role, &disallowed_tools);
    let is_allowed = |tool: &&str| {
        !(confinement.read_only && roles::is_writing_tool(tool)
            || any_matches(&tool_policy.deny, tool))
    };
    let skills = role.skills.choose("skill", &view.skills).items;
    let extensions = role.choose_extensions(&view.extensions).items;
    let system_prompt = system_prompt(role, &skills, &confinement, || {
        // A new worktree does not exist yet, and none has the files that git ignores.
        let Project { cwd, root } = inherited.project.clone();
        let in_checkout = Confinement { cwd, workspace: root, ..confinement.clone() };
        let mut reader = Reader::new(&in_checkout, places, view);
        reader.read_start(&in_checkout.workspace);
        reader.files
    });
    let builtin_tools = role.builtin_tools().filter(is_allowed).map(Into::into).collect();
    if let Some(PlannedWorktree { workspace, cwd, git, .. }) = worktree {
        confinement = Confinement { workspace, cwd, git: Some(git), ..confinement };
    }
    Snapshot {
        version: role.hosted.as_ref().map_or(VERSION, |it| it.version),
        system_prompt,
        is_prompt_exact: role.prompt_mode == PromptMode::Exact,
        skills: skills.iter().map(frozen).collect(),
        extensions: extensions.into_iter().map(|it| (**it).clone()).collect(),
        builtin_tools,
        tool_policy,
        disallowed_tools,
        code_mode: role.code_mode,
        load_mcp: role.load_mcp,
        mcp_servers: role.mcp_servers.clone(),
        confinement,
    }
}

/// Whether any of these patterns matches a tool's name, in any letter case.
pub fn any_matches(patterns: &[String], tool: &str) -> bool {
    patterns.iter().any(|pattern| roles::matches(pattern, tool))
}

/// A section for a system prompt.
pub fn list_skills(skills: &[snapshot::Skill]) -> String {
    let mut text = String::from(
        "\n\n# Skills\n\nWhen one of these fits the task, read its file and follow it.\n",
    );
    for snapshot::Skill { name, description, path } in skills {
        write!(text, "\n- {name} ({}): {description}", path.display()).ok();
    }
    text
}

fn frozen(skill: &&Arc<Skill>) -> snapshot::Skill {
    snapshot::Skill {
        name: skill.name.clone(),
        description: skill.description.clone(),
        path: skill.path.clone(),
    }
}

fn tool_policy(role: &Role, disallowed_tools: &[String]) -> ToolPolicy {
    let mode = match (&role.hosted, role.extensions.is_empty()) {
        (Some(hosted), _) => hosted.tool_policy.mode,
        (None, false) if role.takes_all_extension_tools() => ToolPolicyMode::ImplicitAll,
        (None, false) if !role.extension_tools.is_empty() => ToolPolicyMode::Selectors,
        (None, _) => ToolPolicyMode::None,
    };
    let given = role.hosted.as_ref().map(|it| &it.tool_policy);
    ToolPolicy {
        mode,
        selectors: given.map_or(&role.extension_tools, |it| &it.selectors).clone(),
        deny: given.iter().flat_map(|it| &it.deny).chain(disallowed_tools).cloned().collect(),
    }
}

fn system_prompt(
    role: &Role,
    skills: &[&Arc<Skill>],
    confinement: &Confinement,
    files: impl FnOnce() -> Vec<InstructionFile>,
) -> String {
    let mut prompt = role.prompt.clone();
    if !skills.is_empty() && role.prompt_mode != PromptMode::Exact {
        prompt += &list_skills(&skills.iter().map(frozen).collect::<Vec<_>>());
        // In Claude Code, naming a skill loads it.
        if role.dialect == Dialect::Claude && matches!(role.skills, Selection::Named(_)) {
            for skill in skills {
                write!(prompt, "\n\n# The skill {}\n\n{}", skill.name, skill.body).ok();
            }
        }
    }
    match role.prompt_mode {
        PromptMode::Append => instructions::system_prompt(&prompt, confinement, &files()),
        PromptMode::Replace | PromptMode::Exact => secrets::mask(&prompt).into_owned(),
    }
}
