//! MCP's requests, on the revisions that begin with `initialize` and on those that do not.

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brood_protocol::api::{
    AGENT_TOOL, ApprovalList, DELEGATION_TOOLS, Error, ErrorCode, ProjectTrust, RunId, starts_run,
};
use brood_protocol::{Content, ToolOutput};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, CreateTaskResult,
    ElicitRequest, GetTaskParams, GetTaskResult, Implementation, InputRequest, InputRequiredResult,
    InputResponses, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig, SubscriptionFilter, UpdateTaskParams,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::task_manager::{TaskContext, TaskExit, TaskOptions};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::person::Person;
use super::wait::{Wait, Waited, requests_note};
use super::{Server, forms, serial_clients, tool_list};
use crate::base::mcp::tool_result;
use crate::frontends::cli::trust;

/// A run that ends sooner is spared the client's polling.
const TIME_BEFORE_TASK: Duration = Duration::from_secs(1);
const TASK_LIFETIME_MS: u64 = 24 * 60 * 60 * 1000;

/// Clients give a call up after about ten rounds of forms.
const MAX_ROUNDS: u8 = 7;

/// A client may show its model this alone, and the tools only when the model searches for them.
const INSTRUCTIONS: &str = "brood runs subagents, each in a confined process with the model and tools \
    of its role. Use `agent` to hand off searches, reviews, checks and changes that need none of this \
    conversation; its description lists the user's roles. Start independent tasks in one turn, and \
    they run in parallel. Give each of several writers `isolation: worktree`, and bring its work in \
    with `agent_apply`.";

type Context = RequestContext<RoleServer>;

pub struct Handler(pub(super) Arc<Server>);

/// The `requestState` with which a repeated call finds its run. It grants nothing.
#[derive(Serialize, Deserialize)]
struct Round {
    run: RunId,
    number: u8,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.enable_tasks().build())
            .with_server_info(Implementation::new("brood", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.0.tool_list.tools().await;
        let mut tools = tools.map_err(|error| ErrorData::internal_error(error.message, None))?;
        let agent = tools.iter_mut().find(|it| it.name == AGENT_TOOL);
        if let Some(agent) = agent.filter(|_| serial_clients::is_behind(&context)) {
            // First, since a client may cut a long description.
            let rest = agent.description.take().unwrap_or_default();
            agent.description = Some(format!("{} {rest}", serial_clients::NOTE).into());
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        if !DELEGATION_TOOLS.contains(&&*call.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", call.name),
                None,
            ));
        }
        let response = self.carry_out(call, &context).await;
        Ok(response.unwrap_or_else(|error| tool_result(ToolOutput::error(error.message)).into()))
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.0.tool_list.changes();
        loop {
            tokio::select! {
                Ok(()) = changes.changed() => drop(subscription.sink().notify_tool_list_changed().await),
                () = subscription.cancelled() => return Ok(()),
                () = self.0.hung_up.cancelled() => return Ok(()),
            }
        }
    }

    async fn get_task(&self, task: GetTaskParams, _: Context) -> Result<GetTaskResult, ErrorData> {
        self.0.tasks.get_task(&task.task_id).map(GetTaskResult::new)
    }

    async fn update_task(&self, task: UpdateTaskParams, _: Context) -> Result<(), ErrorData> {
        self.0.tasks.update_task(&task.task_id, task.input_responses)
    }

    async fn cancel_task(&self, task: CancelTaskParams, _: Context) -> Result<(), ErrorData> {
        self.0.tasks.cancel_task(&task.task_id)
    }
}

impl Handler {
    async fn carry_out(
        &self,
        call: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, Error> {
        let Self(server) = self;
        let (name, arguments) = (&*call.name, Value::from(call.arguments.unwrap_or_default()));
        let replies = call.input_responses.unwrap_or_default();
        let wait_for = |run: RunId| Wait {
            server: Arc::clone(server),
            tree: server.activity.tree(&run),
            person: Person::behind(context),
            run,
        };
        if !matches!(Person::behind(context), Person::Unreachable) {
            let session_id = Some(server.session.clone());
            server.client.call(ApprovalList { session_id, attended: true }).await?;
        }
        let deadline = Instant::now() + server.max_wait;
        if let Some(state) = call.request_state {
            let Round { run, number } = serde_json::from_str(&state)
                .map_err(|_| ErrorCode::InvalidParams.with("`requestState` is not brood's"))?;
            let wait = wait_for(run);
            for (id, reply) in replies {
                let approval = wait.tree.borrow().request(&id.into()).cloned();
                if let Some(approval) = approval {
                    server.decide(&wait.tree, &approval, &reply).await;
                }
            }
            return attend(wait, number, deadline, context).await;
        }
        if let Some(run) = awaited(name, &arguments) {
            return attend(wait_for(run), 0, deadline, context).await;
        }

        let mut untrusted =
            if starts_run(name) { server.tool_list.untrusted().await? } else { None };
        if let Some(project) = &untrusted {
            if let Some(question) = self.seek_trust(project, &replies, context).await? {
                return Ok(question);
            }
            untrusted = server.tool_list.untrusted().await?;
            untrusted.iter().try_for_each(trust::require_config)?;
        }
        let brief = serial_clients::patience(context, &arguments).filter(|_| starts_run(name));
        let called = server.call(name, arguments, Some(&context.meta)).await?;
        let deadline = brief.map_or(deadline, |it| deadline.min(Instant::now() + it));
        if let Some(run) = called.run_id.as_ref().filter(|_| starts_run(name)) {
            server.activity.tree(run).send_modify(|it| it.is_foreground = called.output.is_none());
        }
        let note = match (called.run_id, &called.output) {
            (Some(run), None) => return attend(wait_for(run), 0, deadline, context).await,
            (Some(run), Some(_)) if name != "agent_stop" => {
                requests_note(&server.activity.tree(&run))
            }
            (Some(_), Some(_)) => None,
            (None, _) => untrusted.as_ref().and_then(tool_list::blocked_note),
        };
        let mut output = called.output.unwrap_or_default();
        output.content.extend(note.map(Content::Text));
        Ok(tool_result(output).into())
    }

    /// Asks once about each state of the project. Gives a response if the client is to call again.
    async fn seek_trust(
        &self,
        project: &ProjectTrust,
        replies: &InputResponses,
        context: &Context,
    ) -> Result<Option<CallToolResponse>, Error> {
        let Self(server) = self;
        // A reply is filed under the digest, so it covers only what the person saw.
        let (key, form) = (&project.digest, || forms::for_trust(project));
        let mut turn = server.tool_list.turn_to_ask(project).await;
        let reply = match (replies.get(key), Person::behind(context), &mut turn) {
            (Some(reply), ..) => reply.clone(),
            // Until a reply comes the person has not been asked, and the next call asks again.
            (None, Person::ByRetry, Some(asked_about)) => {
                asked_about.clear();
                return Ok(Some(questions([(key.clone(), form())], None)));
            }
            (None, Person::Directly(line), Some(asked_about)) => {
                let mut is_withdrawn = false;
                let moot = async {
                    timeout(server.max_wait, context.ct.cancelled()).await.ok();
                    is_withdrawn = true;
                };
                let reply = line.ask(key, form(), moot).await;
                if is_withdrawn {
                    asked_about.clear();
                    let text = "The user has not said whether to trust this project. Call again.";
                    return Ok(Some(tool_result(ToolOutput::error(text)).into()));
                }
                reply
            }
            (None, ..) => Value::Null,
        };
        if forms::grants_trust(&reply) {
            trust::grant(&server.client, project.clone()).await?;
        }
        Ok(context.ct.is_cancelled().then(|| cancelled().into()))
    }
}

/// The run that a well-formed call only waits for.
fn awaited(name: &str, arguments: &Value) -> Option<RunId> {
    let run = arguments["run_id"].as_str().filter(|_| name == "agent_result")?;
    matches!(arguments["wait"], Value::Null | Value::Bool(true)).then(|| run.to_owned().into())
}

async fn attend(
    wait: Wait,
    round: u8,
    deadline: Instant,
    context: &Context,
) -> Result<CallToolResponse, Error> {
    let has_tasks = context.client_capabilities().is_some_and(|it| it.supports_tasks())
        && context.protocol_version().is_some_and(|it| !it.has_initialize());
    let left = deadline.saturating_duration_since(Instant::now());
    let patience = if has_tasks { left.min(TIME_BEFORE_TASK) } else { left };
    let (token, mut count) = (context.meta.get_progress_token(), 0.0);
    let tell = |message: String| {
        count += 1.0;
        let progress =
            token.clone().map(|it| ProgressNotificationParam::new(it, count).with_message(message));
        async move {
            if let Some(progress) = progress {
                context.peer.notify_progress(progress).await.ok();
            }
        }
    };
    Ok(match wait.until(patience, context.ct.cancelled(), tell).await? {
        Waited::Output(output) => tool_result(output).into(),
        Waited::Cancelled => cancelled().into(),
        Waited::Questions(approvals) if round < MAX_ROUNDS => {
            approvals.iter().for_each(|it| wait.clone().cancel_if_abandoned(it));
            let forms =
                approvals.iter().map(|it| (it.approval_id.to_string(), forms::for_approval(it)));
            questions(forms, Some(Round { run: wait.run, number: round + 1 }))
        }
        Waited::TooLong | Waited::Questions(_) if has_tasks => {
            let (tasks, options) =
                (wait.server.tasks.clone(), TaskOptions::new().with_ttl_ms(TASK_LIFETIME_MS));
            CreateTaskResult::new(tasks.spawn(options, |task| Box::pin(attend_in(task, wait))))
                .into()
        }
        Waited::Questions(_) => {
            let next = format!("Call agent_result with run_id {} to go on waiting.", wait.run);
            tool_result(ToolOutput::text(format!("It has not ended. {next}"))).into()
        }
        Waited::TooLong => tool_result(wait.unfinished()).into(),
    })
}

async fn attend_in(task: TaskContext, wait: Wait) -> Result<CallToolResult, TaskExit> {
    let wait = Wait { person: wait.person.in_task(task.clone()), ..wait };
    let tell = |message: String| {
        task.set_status_message(message);
        ready(())
    };
    match wait.until(Duration::MAX, task.cancelled(), tell).await {
        Ok(Waited::Output(output)) => Ok(tool_result(output)),
        Ok(Waited::TooLong | Waited::Questions(_)) => Ok(tool_result(wait.unfinished())),
        Ok(Waited::Cancelled) => Err(TaskExit::Cancelled),
        Err(error) => Ok(tool_result(ToolOutput::error(error.message))),
    }
}

fn questions(
    forms: impl IntoIterator<Item = (String, ElicitRequest)>,
    round: Option<Round>,
) -> CallToolResponse {
    let requests = forms.into_iter().map(|(key, form)| (key, InputRequest::Elicitation(form)));
    InputRequiredResult::new(Some(requests.collect()), round.map(|it| json!(it).to_string())).into()
}

fn cancelled() -> CallToolResult {
    tool_result(ToolOutput::error("The call was cancelled."))
}
