//! Questions for a person as elicitation forms, and what their answers mean.
//!
//! Each form has a field that must be filled in, since some clients accept an empty one unseen.

use brood_protocol::api::{Approval, ApprovalDecide, Decision, ModelPick, ProjectTrust};
use rmcp::model::{ElicitRequest, ElicitRequestParams};
use serde_json::{Value, json};

use crate::frontends::cli::{card, text, trust};

/// A form has no search. `brood approve --model` takes any model.
const OFFERED_MODELS: usize = 30;

pub fn for_approval(approval: &Approval) -> ElicitRequest {
    let message = card::describe(approval);
    if let Some(question) = &approval.question {
        let mut answer = json!({ "type": "string", "title": "Answer" });
        if !question.choices.is_empty() {
            answer["enum"] = json!(question.choices);
        }
        return form(message, "answer", json!({ "answer": answer }));
    }
    let decisions =
        [Decision::AllowOnce, Decision::AllowSession, Decision::AllowAlways, Decision::Deny];
    let mut fields = json!({
        "decision": { "type": "string", "title": "Decision", "enum": decisions },
        "reason": { "type": "string", "title": "Reason, if you deny it" },
    });
    let mut models = Vec::new();
    for choice in approval.model_choices.iter().flatten().take(OFFERED_MODELS) {
        if !models.contains(&&choice.model) {
            models.push(&choice.model);
        }
    }
    if let [default, _, ..] = &models[..] {
        fields["model"] =
            json!({ "type": "string", "title": "Model", "enum": models, "default": default });
    }
    form(message, "decision", fields)
}

/// None if the form was dismissed, which decides nothing.
pub fn decision(approval: &Approval, reply: &Value) -> Option<ApprovalDecide> {
    let field = |name: &str| reply["content"][name].as_str().map(String::from);
    let denial = ApprovalDecide { approval_id: approval.approval_id.clone(), ..Default::default() };
    match reply["action"].as_str()? {
        "decline" => Some(denial),
        "accept" if approval.question.is_some() => Some(ApprovalDecide {
            decision: Decision::AllowOnce,
            answer: Some(field("answer")?),
            ..denial
        }),
        "accept" => Some(match serde_json::from_value(field("decision")?.into()).ok()? {
            Decision::Deny => {
                ApprovalDecide { reason: field("reason").filter(|it| !it.is_empty()), ..denial }
            }
            decision => {
                let default = approval.model_choices.iter().flatten().next();
                let pick =
                    field("model").filter(|it| default.is_some_and(|default| default.model != *it));
                ApprovalDecide { decision, model_override: pick.map(ModelPick::Name), ..denial }
            }
        }),
        _ => None,
    }
}

pub fn for_trust(project: &ProjectTrust) -> ElicitRequest {
    let entries: Vec<_> = trust::blocked(project).map(trust::describe).collect();
    let root = text::line(&project.root.display().to_string());
    let message = format!("Let brood trust {root} with these?\n{}", entries.join("\n"));
    let field = json!({ "type": "boolean", "title": "Trust this project", "default": false });
    form(message, "trust", json!({ "trust": field }))
}

pub fn grants_trust(reply: &Value) -> bool {
    reply["action"] == "accept" && reply["content"]["trust"] == true
}

fn form(message: String, required: &str, fields: Value) -> ElicitRequest {
    let schema = json!({ "type": "object", "properties": fields, "required": [required] });
    let requested_schema = serde_json::from_value(schema).expect("brood's own forms are valid");
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema,
    })
}
