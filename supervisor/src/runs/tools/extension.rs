//! Tools of extensions: which registrations count, and their calls.

use std::sync::Arc;

use brood_protocol::api::Question;
use brood_protocol::link::CODE;
use brood_protocol::snapshot::{ToolPolicy, ToolPolicyMode};
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use jsonschema::Validator;
use serde_json::{Map, Value};

use super::{AGENT, Guard, Owner, Permit, Refusal, parse};
use crate::approvals::policy::{self, Tool};
use crate::approvals::{Answer, Request};
use crate::roles::BUILTIN_TOOLS;
use crate::runs::snapshot::any_matches;
use crate::schemas;

/// What every model API takes.
const MAX_NAME_BYTES: usize = 64;

/// brood may give these out later in a run, so no extension can get there first.
const RESERVED: [&str; 9] = [
    AGENT,
    "agent_*",
    "role_search",
    CODE,
    "tool_search",
    "mcp__*",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
];

pub struct ExtensionTool {
    extension: String,
    /// `ext:NAME/TOOL`.
    identity: String,
    /// `ext:NAME`.
    group: String,
    validator: Validator,
}

/// Why a registration does not count.
pub enum Rejection {
    Invalid(String),
    NameTaken,
}

impl ExtensionTool {
    fn new(extension: String, spec: &ToolSpec) -> Result<Self, String> {
        let name = &spec.name;
        let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '-');
        if !name.starts_with(|it: char| it.is_ascii_alphabetic())
            || !name.chars().all(is_plain)
            || name.len() > MAX_NAME_BYTES
        {
            return Err(format!(
                "{name:?} is no tool name; use a letter, then letters, digits, `_` and `-`, up to {MAX_NAME_BYTES} in all"
            ));
        }
        let schema =
            serde_json::from_str::<Value>(&spec.schema).ok().filter(|it| it["type"] == "object");
        let validator = schema
            .ok_or_else(|| r#"its `type` must be "object""#.into())
            .and_then(|schema| schemas::compile(&schema))
            .map_err(|problem| format!("`{name}` has bad `parameters`: {problem}"))?;
        let group = format!("ext:{extension}");
        Ok(Self { identity: format!("{group}/{name}"), group, extension, validator })
    }

    fn known_as(&self) -> Tool<'_> {
        Tool { identity: &self.identity, group: Some(&self.group) }
    }

    /// Deny wins. A built-in's name in a list means the built-in, so it selects nothing here.
    fn is_allowed(&self, name: &str, ToolPolicy { mode, selectors, deny }: &ToolPolicy) -> bool {
        let is_meant =
            |patterns| any_matches(patterns, &self.identity) || any_matches(patterns, &self.group);
        let is_builtin = BUILTIN_TOOLS.iter().any(|it| it.eq_ignore_ascii_case(name));
        let is_selected = match mode {
            ToolPolicyMode::ImplicitAll => true,
            ToolPolicyMode::Selectors => {
                is_meant(selectors) || !is_builtin && any_matches(selectors, name)
            }
            ToolPolicyMode::None => false,
        };
        is_selected && !is_meant(deny) && !any_matches(deny, name)
    }
}

impl Guard {
    /// Holds a tool to the frozen policy, however late it comes. One that it refuses takes no name.
    pub fn offer(&self, extension: String, spec: ToolSpec) -> Result<(), Rejection> {
        let tool = ExtensionTool::new(extension, &spec).map_err(Rejection::Invalid)?;
        let snapshot = &self.run.charter.snapshot;
        let is_disallowed = [&spec.name, &tool.identity, &tool.group]
            .into_iter()
            .any(|name| any_matches(&snapshot.disallowed_tools, name));
        if is_disallowed
            || !tool.is_allowed(&spec.name, &snapshot.tool_policy)
            || policy::is_off(&self.run.view.config.approvals, tool.known_as())
        {
            return Ok(());
        }
        let mut table = self.table.lock();
        if table.owner(&spec.name).is_some()
            || RESERVED.iter().any(|it| crate::roles::matches(it, &spec.name))
        {
            return Err(Rejection::NameTaken);
        }
        Arc::make_mut(&mut table).add(spec, Owner::Extension(Arc::new(tool)), false);
        Ok(())
    }

    pub(super) async fn permit_extension(
        &self,
        call: &ToolCall,
        tool: &ExtensionTool,
    ) -> Result<Permit, Refusal> {
        check(&tool.validator, &call.arguments)?;
        self.consent(call, tool.known_as(), || None).await?;
        Ok(Permit {
            extension: Some(tool.extension.clone()),
            ..self.permit_javascript(call).await?
        })
    }

    /// Holds a hook's arguments to the schema that the model was given, before anyone is asked.
    pub fn check_amended(&self, call: &ToolCall) -> Result<(), Refusal> {
        let table = self.table();
        let spec = table.callable().find(|spec| spec.name == call.name);
        // Without a schema that compiles, the tool's owner is the only judge.
        let validator =
            spec.and_then(|spec| schemas::compile(&serde_json::from_str(&spec.schema).ok()?).ok());
        validator.map_or(Ok(()), |validator| check(&validator, &call.arguments)).map_err(
            |refusal| format!("An extension amended this call, and it was not made. {refusal}"),
        )
    }

    /// Puts an extension's question to a person. The output is an error if they give no answer.
    pub async fn ask(
        &self,
        extension: &str,
        call_id: Option<String>,
        question: Question,
    ) -> ToolOutput {
        let request = Request {
            call_id,
            question: Some(question),
            ..Request::about(&format!("ext:{extension}"), Value::Null)
        };
        let asking = self.run.session.supervisor.approvals.ask(&self.run, request);
        match self.idle("an answer", asking).await {
            Answer::Said(answer) => ToolOutput::text(answer),
            Answer::Allowed(_) | Answer::Denied(_) => ToolOutput::error("Nobody answered."),
        }
    }
}

fn check(validator: &Validator, arguments: &str) -> Result<(), Refusal> {
    // A null stands for an argument that was left out, unless the schema takes it.
    if serde_json::from_str(arguments).is_ok_and(|written| validator.is_valid(&written)) {
        return Ok(());
    }
    let arguments = Value::Object(parse::<Map<String, Value>>(arguments)?);
    schemas::check(validator, &arguments).map_err(|problem| format!("Bad arguments: {problem}."))
}
