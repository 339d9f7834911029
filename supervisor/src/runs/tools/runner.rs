//! The guard's ruling on a call that another vendor's agent asks about, and carries out itself.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use brood_protocol::ToolCall;
use serde_json::{Value, from_str, json};

use super::{Denial, LOOKING_TOOLS, consent, overwrite, web_fetch};
use crate::policy::rules::{self, Subjects, Tool};
use crate::policy::{denied_reads, snapshot};
use crate::roles::{BUILTIN_TOOLS, Permission, is_writing_tool};
use crate::runs::RunHandle;
use crate::runs::life::slot;

/// An agent's call, with the name of brood's own tool of its kind if there is one.
pub struct Use {
    pub call: ToolCall,
    pub paths: Vec<PathBuf>,
}

impl Use {
    pub async fn rule(&self, run: &Arc<RunHandle>) -> Result<(), Denial> {
        let name = self.call.name.as_str();
        self.check_role(run)?;
        consent::for_call(run, &self.call, Tool::named(name), || self.subjects(run)).await?;
        slot::hold(run).await;
        overwrite::note(run, &self.call).await;
        if !LOOKING_TOOLS.contains(&name) {
            run.lineage().for_each(|run| run.has_acted.store(true, Ordering::Relaxed));
        }
        run.recorder.commit().await.map_err(|error| error.message)
    }

    /// Whether it had to be asked about. A new version of an agent may stop asking.
    pub fn needed_asking(&self, run: &RunHandle) -> bool {
        let (modes, name) = (&run.view_at_start.config.approvals, &self.call.name);
        let judged =
            || rules::judge(modes, &run.spec.tool_rules, Tool::named(name), || self.subjects(run));
        run.spec.runner.as_ref().is_some_and(|runner| runner.asks.contains(name))
            && (self.check_role(run).is_err() || judged() != Permission::Allow)
    }

    fn check_role(&self, run: &RunHandle) -> Result<(), Denial> {
        let (snapshot, name) = (&run.spec.snapshot, self.call.name.as_str());
        if snapshot.confinement.read_only && is_writing_tool(name) {
            return Err("This run is read-only.".into());
        }
        let is_unselected =
            BUILTIN_TOOLS.contains(&name) && !snapshot.builtin_tools.iter().any(|it| it == name);
        if is_unselected || snapshot::any_matches(&snapshot.disallowed_tools, name) {
            return Err(format!("Your role does not allow `{name}`."));
        }
        denied_reads::check(&snapshot.confinement, &self.call)
    }

    fn subjects(&self, run: &RunHandle) -> Subjects {
        let (confinement, call) = (&run.spec.snapshot.confinement, &self.call);
        let of_path = |path: &PathBuf| {
            let arguments = json!({ "path": path.to_string_lossy() }).to_string();
            rules::subjects(confinement, &ToolCall { arguments, ..call.clone() })
        };
        match call.name.as_str() {
            "web_fetch" => {
                web_fetch::subjects(from_str::<Value>(&call.arguments).ok()?["url"].as_str()?)
            }
            name if name == "bash" || self.paths.is_empty() => rules::subjects(confinement, call),
            _ => self.paths.iter().map(of_path).collect::<Option<Vec<_>>>().map(|all| all.concat()),
        }
    }
}
