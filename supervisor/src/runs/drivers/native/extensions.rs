//! What a child's extensions add to its run: tools, skills and notices, each within a limit.

use std::sync::Arc;

use brood_protocol::ToolSpec;
use brood_protocol::api::{ErrorCode, NoticeCode};
use brood_protocol::snapshot::Skill;

use crate::base::secrets;
use crate::policy::snapshot;
use crate::runs::RunHandle;
use crate::runs::drivers::Ending;
use crate::runs::life::outcome::Outcome;
use crate::runs::tools::{Guard, Rejection, extension};

/// Tools and skills together.
const MAX_ADDITIONS: usize = 1000;
const MAX_NOTICES: usize = 100;
const NOTICE_BYTES: usize = 2000;

/// It lasts as long as one process, since a new one loads its extensions again.
pub struct Additions {
    run: Arc<RunHandle>,
    count: usize,
    notices: usize,
    skills: Vec<Skill>,
}

impl Additions {
    pub fn new(run: Arc<RunHandle>) -> Self {
        Self { run, count: 0, notices: 0, skills: Vec::new() }
    }

    pub fn check_selected(&self, extension: &str) -> Result<(), Ending> {
        let is_selected = self.run.spec.snapshot.extensions.iter().any(|it| it.name == extension);
        is_selected
            .then_some(())
            .ok_or_else(|| Ending::breach("it spoke for an extension that it was not given"))
    }

    /// A bad tool fails a run that has yet to begin, and costs one that has begun nothing.
    pub fn tool(
        &mut self,
        guard: &Guard,
        extension: String,
        place: &str,
        spec: ToolSpec,
        is_ready: bool,
    ) -> Result<(), Ending> {
        self.check_selected(&extension)?;
        self.count_one()?;
        let name = spec.name.clone();
        match extension::offer(guard, extension.clone(), spec) {
            Ok(()) => {}
            Err(Rejection::Invalid(why)) if !is_ready => {
                return Err(failure(format!(
                    "the extension `{extension}` did not load: {place}: {why}"
                )));
            }
            Err(Rejection::Invalid(why)) => self.notice(&format!("{place}: {why}")),
            Err(Rejection::NameTaken) => self
                .notice(&format!("{place}: the name `{name}` is taken, so this tool is left out")),
        }
        Ok(())
    }

    /// The first skill of a name keeps it.
    pub fn skill(&mut self, skill: Skill) -> Result<(), Ending> {
        self.count_one()?;
        let mut known = self.run.spec.snapshot.skills.iter().chain(&self.skills);
        if known.all(|it| it.name != skill.name) {
            self.skills.push(skill);
        }
        Ok(())
    }

    /// The frozen prompt with the added skills, if it differs.
    pub fn system_prompt(&self) -> Option<String> {
        let frozen = &self.run.spec.snapshot;
        (!self.skills.is_empty() && !frozen.is_prompt_exact).then(|| {
            frozen.system_prompt.clone() + &secrets::mask(&snapshot::list_skills(&self.skills))
        })
    }

    pub fn notice(&mut self, text: &str) {
        self.notices += 1;
        let text = match self.notices {
            ..=MAX_NOTICES => secrets::mask(text),
            count if count == MAX_NOTICES + 1 => "further notices of extensions are dropped".into(),
            _ => return,
        };
        let text = text[..text.floor_char_boundary(NOTICE_BYTES)].into();
        self.run.notice(NoticeCode::Extension, text);
    }

    fn count_one(&mut self) -> Result<(), Ending> {
        self.count += 1;
        (self.count <= MAX_ADDITIONS).then_some(()).ok_or_else(|| {
            failure(format!("its extensions add over {MAX_ADDITIONS} tools and skills"))
        })
    }
}

fn failure(message: String) -> Ending {
    Outcome::from(ErrorCode::ChildFailed.with(message)).into()
}
