//! Tools of extensions: which registrations count, and their calls.

use std::sync::Arc;

use brood_protocol::api::{AGENT_TOOL, Question, WaitReason};
use brood_protocol::link::CODE;
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use jsonschema::Validator;
use serde_json::{Map, Value};

use super::{Denial, Guard, Permit, ToolOwner, consent, parse};
use crate::approvals::{Answer, ApprovalRequest};
use crate::base::json::schemas;
use crate::policy::extension_tools;
use crate::policy::rules::Tool;
use crate::runs::life::approval;

/// What every model API takes.
const MAX_NAME_BYTES: usize = 64;

/// brood may give these out later in a run, so no extension can get there first.
const RESERVED: [&str; 9] = [
    AGENT_TOOL,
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
}

/// Holds a tool to the frozen policy, however late it comes. One that it refuses takes no name.
pub fn offer(guard: &Guard, extension: String, spec: ToolSpec) -> Result<(), Rejection> {
    let tool = ExtensionTool::new(extension, &spec).map_err(Rejection::Invalid)?;
    let approvals = &guard.run.view_at_start.config.approvals;
    if !extension_tools::is_allowed(
        &guard.run.spec.snapshot,
        approvals,
        &spec.name,
        tool.known_as(),
    ) {
        return Ok(());
    }
    let mut table = guard.table.lock();
    if table.owner(&spec.name).is_some()
        || RESERVED.iter().any(|it| crate::roles::matches(it, &spec.name))
    {
        return Err(Rejection::NameTaken);
    }
    Arc::make_mut(&mut table).add(spec, ToolOwner::Extension(Arc::new(tool)), false);
    Ok(())
}

pub async fn permit(
    guard: &Guard,
    call: &ToolCall,
    tool: &ExtensionTool,
) -> Result<Permit, Denial> {
    check(&tool.validator, &call.arguments)?;
    consent::for_call(&guard.run, call, tool.known_as(), || None).await?;
    Ok(Permit { extension: Some(tool.extension.clone()), ..guard.permit_javascript(call).await? })
}

/// Holds a hook's arguments to the schema that the model was given, before anyone is asked.
pub fn check_amended(guard: &Guard, call: &ToolCall) -> Result<(), Denial> {
    let table = guard.table();
    let spec = table.callable().find(|spec| spec.name == call.name);
    // Without a schema that compiles, the tool's owner is the only judge.
    let validator =
        spec.and_then(|spec| schemas::compile(&serde_json::from_str(&spec.schema).ok()?).ok());
    validator.map_or(Ok(()), |validator| check(&validator, &call.arguments)).map_err(|refusal| {
        format!("An extension amended this call, and it was not made. {refusal}")
    })
}

/// Puts an extension's question to a person. The output is an error if they give no answer.
pub async fn ask(
    guard: &Guard,
    extension: &str,
    call_id: Option<String>,
    question: Question,
) -> ToolOutput {
    let request = ApprovalRequest {
        call_id,
        question: Some(question),
        ..ApprovalRequest::about(&format!("ext:{extension}"), Value::Null)
    };
    match approval::ask(&guard.run, request, WaitReason::Answer).await {
        Answer::Said(answer) => ToolOutput::text(answer),
        Answer::Allowed(..) | Answer::Denied(_) => ToolOutput::error("Nobody answered."),
    }
}

fn check(validator: &Validator, arguments: &str) -> Result<(), Denial> {
    // A null stands for an argument that was left out, unless the schema takes it.
    if serde_json::from_str(arguments).is_ok_and(|written| validator.is_valid(&written)) {
        return Ok(());
    }
    let arguments = Value::Object(parse::<Map<String, Value>>(arguments)?);
    schemas::check(validator, &arguments).map_err(|problem| format!("Bad arguments: {problem}."))
}
