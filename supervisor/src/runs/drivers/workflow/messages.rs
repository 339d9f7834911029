//! What a script posts, as `prelude.js` in the child host spells it.

use std::path::PathBuf;

use brood_protocol::api::Question;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::json::present;
use crate::resources::Workflow;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Posted {
    Request {
        number: u32,
        request: Request,
    },
    /// The error that answered this request was not caught, and became a null.
    Dropped(u32),
    Phase(String),
    Log(String),
    Returned {
        #[serde(default, deserialize_with = "present")]
        value: Option<Value>,
    },
    Failed(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    Agent {
        task: Box<Task>,
        label: Option<String>,
        phase: String,
    },
    Ask {
        question: Question,
        is_optional: bool,
    },
    /// Milliseconds.
    Sleep(u64),
    /// These two have an agent's label.
    Diff(String),
    Apply(String),
    Load(Which),
}

/// All that decides what an agent does. A step's id is made from its JSON, so a new field must be
/// left out of that when it is not set.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub prompt: String,
    pub schema: Option<Value>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub role: Option<String>,
    pub has_worktree: bool,
    pub disallowed_tools: Option<Value>,
    /// An agent's label, or a commit.
    pub base: Option<String>,
    /// An agent's label.
    pub resume: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Which {
    Name(String),
    Path(PathBuf),
}

/// A script, as its process takes it.
#[derive(Serialize)]
pub struct Loaded<'a> {
    file: &'a str,
    body: &'a str,
}

impl<'a> From<&'a Workflow> for Loaded<'a> {
    fn from(Workflow { file, body, .. }: &'a Workflow) -> Self {
        Self { file, body }
    }
}
