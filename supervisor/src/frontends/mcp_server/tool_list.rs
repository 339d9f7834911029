//! The tool list, which follows the user's roles and the project's trust.

use std::convert::Infallible;

use brood_protocol::api::{
    AGENT_TOOL, AgentTools, Error, LibraryWait, ProjectTrust, SessionId, ToolDefinition, TrustGet,
};
use brood_protocol::client::Client;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::Map;
use tokio::sync::{Mutex, MutexGuard, watch};

use crate::frontends::cli::{text, trust};

const NAMED_ENTRIES: usize = 10;

/// Without this mark, Claude Code's model sees only a tool's name until it searches for it.
const ALWAYS_LOAD: &str = "anthropic/alwaysLoad";

pub struct ToolList {
    client: Client,
    session: SessionId,
    listing: watch::Sender<Option<ListedTools>>,
    /// The project's digest when the person was last asked to trust it.
    asked_about: Mutex<String>,
}

#[derive(PartialEq)]
pub struct ListedTools {
    tools: Vec<Tool>,
    has_blocked: bool,
}

impl ToolList {
    pub fn new(client: Client, session: SessionId) -> Self {
        Self { client, session, listing: watch::Sender::default(), asked_about: Mutex::default() }
    }

    pub fn changes(&self) -> watch::Receiver<Option<ListedTools>> {
        self.listing.subscribe()
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, Error> {
        let note = blocked_note(&self.project().await?);
        let wanted = AgentTools { session_id: self.session.clone(), context_window: None };
        let definitions = self.client.call(wanted).await?.tools.into_iter();
        let tools: Vec<_> = definitions.map(|it| tool(it, note.as_deref())).collect();
        let listing = ListedTools { tools: tools.clone(), has_blocked: note.is_some() };
        self.listing.send_if_modified(|known| {
            let differs = known.as_ref().is_some_and(|known| *known != listing);
            *known = Some(listing);
            differs
        });
        Ok(tools)
    }

    /// The project, if something in it is blocked. Otherwise this costs no request.
    pub async fn untrusted(&self) -> Result<Option<ProjectTrust>, Error> {
        if !self.may_have_blocked() {
            return Ok(None);
        }
        Ok(Some(self.project().await?).filter(|it| trust::blocked(it).next().is_some()))
    }

    /// A turn to ask about the project as it is, unless the person has been asked. Calls made
    /// together wait here for the one answer.
    pub async fn turn_to_ask(&self, project: &ProjectTrust) -> Option<MutexGuard<'_, String>> {
        let mut asked_about = self.asked_about.lock().await;
        let last = std::mem::replace(&mut *asked_about, project.digest.clone());
        (last != project.digest).then_some(asked_about)
    }

    /// Lists the tools again after each change to the user's files or trust.
    pub async fn follow(&self) -> Infallible {
        let mut revision = None;
        loop {
            let session_id = Some(self.session.clone());
            match self.client.call(LibraryWait { session_id, cwd: None, revision }).await {
                Ok(changed) => revision = Some(changed.revision),
                Err(error) => {
                    tracing::warn!("the tool list will not follow changes: {error}");
                    return std::future::pending().await;
                }
            }
            self.tools().await.inspect_err(|error| tracing::warn!("{error}")).ok();
        }
    }

    fn may_have_blocked(&self) -> bool {
        self.listing.borrow().as_ref().is_none_or(|it| it.has_blocked)
    }

    async fn project(&self) -> Result<ProjectTrust, Error> {
        self.client.call(TrustGet { session_id: Some(self.session.clone()), cwd: None }).await
    }
}

/// It has only names, since the rest is the word of someone whom the user does not trust.
pub fn blocked_note(project: &ProjectTrust) -> Option<String> {
    let mut names: Vec<_> = trust::blocked(project)
        .map(|it| format!("{} {:?}", text::name(it.kind), text::brief(&it.name, 40)))
        .collect();
    if names.len() > NAMED_ENTRIES {
        let more = names.drain(NAMED_ENTRIES..).len();
        names.push(format!("and {more} more"));
    }
    let (root, names) = (project.root.display(), names.join(", "));
    (!names.is_empty()).then(|| {
        format!("Blocked until the user, and not you, runs `brood trust` in {root}: {names}.")
    })
}

fn tool(definition: ToolDefinition, note: Option<&str>) -> Tool {
    let ToolDefinition { name, mut description, input_schema, read_only } = definition;
    if let Some(note) = note.filter(|_| name == AGENT_TOOL) {
        description = format!("{description}\n\n{note}");
    }
    let is_needed_first = [AGENT_TOOL, "agent_result"].contains(&&*name);
    let tool = Tool::new(name, description, input_schema.as_object().cloned().unwrap_or_default());
    let tool = tool.annotate(ToolAnnotations::new().read_only(read_only));
    if is_needed_first {
        tool.with_meta(Map::from_iter([(ALWAYS_LOAD.into(), true.into())]).into())
    } else {
        tool
    }
}
