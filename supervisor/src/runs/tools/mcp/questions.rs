//! Puts a server's question to a person, through the approval queue and one field at a time.

use std::sync::Arc;

use brood_protocol::ToolCall;
use brood_protocol::api::{NoticeCode, Question, Resolution, WaitReason};
use futures_util::FutureExt;
use reqwest::Url;
use rmcp::model::{ElicitResult, ElicitationAction};
use serde_json::{Map, Value};

use super::form::Field;
use crate::approvals::{Answer, ApprovalRequest};
use crate::base::secrets;
use crate::broker::Ask;
use crate::policy::mcp_access::ServerIdentity;
use crate::runs::RunHandle;
use crate::runs::life::approval;

const MAX_QUESTION_BYTES: usize = 256 << 10;
const MAX_FIELDS: usize = 100;
/// A program that answers for a person may give the same wrong answer for ever.
const MAX_TRIES: usize = 5;

/// How the server of `call` reaches a person.
pub fn asker(run: &Arc<RunHandle>, server: &ServerIdentity, call: &ToolCall) -> Ask {
    let asker =
        Arc::new(Asker { run: Arc::clone(run), server: server.group(), call_id: call.id.clone() });
    Arc::new(move |params| {
        let asker = Arc::clone(&asker);
        async move { asker.elicit(&params).await.unwrap_or_else(ElicitResult::new) }.boxed()
    })
}

struct Asker {
    run: Arc<RunHandle>,
    server: String,
    call_id: String,
}

impl Asker {
    async fn elicit(&self, params: &Value) -> Result<ElicitResult, ElicitationAction> {
        let message = params["message"].as_str().unwrap_or_default();
        let fields = Field::all(&params["requestedSchema"]);
        if fields.len() > MAX_FIELDS || params.to_string().len() > MAX_QUESTION_BYTES {
            let size = MAX_QUESTION_BYTES >> 10;
            return Err(self.pass_over(&format!("is over {MAX_FIELDS} fields or {size} KiB")));
        }
        let accepted = ElicitResult::new(ElicitationAction::Accept);
        if params["mode"] == "url" {
            // Parsing spells out a host name that only looks familiar.
            let url = params["url"].as_str().and_then(|it| Url::parse(it).ok());
            let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or_else(|| self.pass_over("names no web address"))?;
            let text = format!("{message}\nIf you trust it, open {url} and finish there.");
            self.ask(Question { text, choices: vec!["done".into()] }).await?;
            return Ok(accepted);
        }
        if fields.is_empty() {
            let choices = vec!["no".into(), "yes".into()];
            if self.ask(Question { text: message.into(), choices }).await? == "no" {
                return Err(ElicitationAction::Decline);
            }
        }
        let mut content = Map::new();
        for (place, field) in (1..).zip(&fields) {
            let count =
                if fields.len() > 1 { format!("{place}/{} ", fields.len()) } else { String::new() };
            let value = self.fill(field, &format!("{message}\n{count}")).await?;
            content.extend(value.map(|value| (field.name.to_owned(), value)));
        }
        Ok(accepted.with_content(content.into()))
    }

    async fn fill(
        &self,
        field: &Field<'_>,
        heading: &str,
    ) -> Result<Option<Value>, ElicitationAction> {
        let (Question { text, choices }, mut problem) = (field.question(), String::new());
        for _ in 0..MAX_TRIES {
            let question =
                Question { text: format!("{heading}{text}{problem}"), choices: choices.clone() };
            match field.value(&self.ask(question).await?) {
                Ok(value) => return Ok(value),
                Err(why) => problem = format!("\nThe last answer did not fit: {why}"),
            }
        }
        Err(self.pass_over(&format!("got no answer that fits in {MAX_TRIES} tries")))
    }

    async fn ask(&self, Question { text, choices }: Question) -> Result<String, ElicitationAction> {
        let request = ApprovalRequest {
            call_id: Some(self.call_id.clone()),
            question: Some(Question { text: secrets::mask(&text).into(), choices }),
            ..ApprovalRequest::about(&self.server, Value::Null)
        };
        match approval::resolve(&self.run, request, WaitReason::Answer).await {
            (Answer::Said(answer), _) => Ok(answer),
            (_, Resolution::Denied) => Err(ElicitationAction::Decline),
            _ => Err(ElicitationAction::Cancel),
        }
    }

    fn pass_over(&self, why: &str) -> ElicitationAction {
        self.run.notice(
            NoticeCode::McpQuestion,
            format!("a question from `{}` {why}, and is cancelled", self.server),
        );
        ElicitationAction::Cancel
    }
}
