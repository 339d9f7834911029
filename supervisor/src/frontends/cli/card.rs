//! An approval as a person answers it at a terminal: keys go in, and lines and a decision come out.

use brood_protocol::api::{
    Ancestor, Approval, ApprovalDecide, Decision, ModelOption, ModelPick, PickerSection, Question,
    RenderedCall, ThinkingChoice, WORKFLOW_TOOL,
};
use crossterm::event::KeyCode;
use serde_json::Value;

use super::diff::{self, Colour};
use super::text;
use super::typed::Typed;
use crate::base::render;

const PICKER_ROWS: usize = 8;

pub struct Card {
    pub approval: Approval,
    mode: Mode,
    /// Its row among the choices. The first is the default.
    model: usize,
    thinking: ThinkingChoice,
}

enum Mode {
    Deciding,
    Reason(Typed),
    Model(Picker),
    Thinking(Picker),
    /// These two answer a question.
    Typing(Typed),
    Choosing(Picker),
}

#[derive(Default)]
struct Picker {
    query: Typed,
    cursor: usize,
}

/// A request in full. Only its own lines start at the margin, so no argument can pass for one.
pub fn describe(approval: &Approval) -> String {
    describe_in(approval, Colour::Never)
}

pub fn describe_in(approval: &Approval, colour: Colour) -> String {
    let RenderedCall { diffs, rest } = render::call(&approval.tool, &approval.arguments);
    let ancestry: Vec<_> = approval.ancestry.iter().map(ancestor).collect();
    let need =
        if approval.question.is_some() { "has a question from" } else { "needs approval for" };
    let heading =
        format!("{}: {} {need} {}", approval.approval_id, ancestry.join(" › "), approval.tool);
    let field = |name: &str, value: &Value| {
        let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
        // A tab or a carriage return is spelled out too, since each character may matter.
        let lines: Vec<_> = value.split('\n').map(text::line).collect();
        format!("\n  {}: {}", text::line(name), lines.join("\n    │ "))
    };
    let arguments = match (&approval.question, &approval.arguments) {
        (Some(Question { text, choices }), _) => {
            let choices = choices.iter().map(|choice| field("choice", &choice.as_str().into()));
            [field("question", &text.as_str().into())].into_iter().chain(choices).collect()
        }
        (None, _) if !diffs.is_empty() => {
            let diffs = diffs
                .iter()
                .map(|it| approval.overwrite.as_ref().filter(|_| it.is_whole_file).unwrap_or(it));
            let diffs = diffs.map(|it| format!("\n  {}", diff::draw(it, colour).join("\n    ")));
            diffs.chain(rest.iter().map(|(name, value)| field(name, value))).collect()
        }
        (None, Value::Object(fields)) => {
            fields.iter().map(|(name, value)| field(name, value)).collect()
        }
        (None, other) => field("arguments", other),
    };
    text::line(&heading) + &arguments
}

fn ancestor(Ancestor { role, run_id, runner, cluster, .. }: &Ancestor) -> String {
    match text::runs_on(runner, cluster, "").as_str() {
        "" => format!("{role} {run_id}"),
        place => format!("{role} {run_id} ({place})"),
    }
}

impl Card {
    pub fn new(approval: Approval) -> Self {
        let mode = match &approval.question {
            None => Mode::Deciding,
            Some(question) if question.choices.is_empty() => Mode::Typing(Typed::default()),
            Some(_) => Mode::Choosing(Picker::default()),
        };
        Self { approval, mode, model: 0, thinking: ThinkingChoice::Inherit }
    }

    /// The menu, to show below [`describe`].
    pub fn lines(&self) -> Vec<String> {
        match &self.mode {
            Mode::Deciding => {
                let every = if self.approval.tool == "network" {
                    "connection to this host"
                } else if self.approval.tool == WORKFLOW_TOOL {
                    "run of this workflow"
                } else if self.choices().is_empty() {
                    "call of this tool"
                } else {
                    "use of this role"
                };
                let allow =
                    format!("[y] allow once  Allow every {every}: [s] in this session  [a] always");
                let picks = self.choices().get(self.model).map(|model| {
                    format!(
                        "[m] model: {}  [t] thinking: {}",
                        model_row(model),
                        text::name(self.thinking)
                    )
                });
                [allow, "[n] deny  [r] deny with a reason".into()]
                    .into_iter()
                    .chain(picks)
                    .collect()
            }
            Mode::Reason(reason) => {
                vec![format!("Reason (Enter denies, Esc goes back): {}", reason.draw())]
            }
            Mode::Typing(answer) => {
                vec![format!("Answer (Enter sends, Esc declines): {}", answer.draw())]
            }
            Mode::Model(picker) | Mode::Thinking(picker) | Mode::Choosing(picker) => {
                picker.lines(&self.rows())
            }
        }
    }

    /// Whether one letter would now answer it.
    pub fn is_deciding(&self) -> bool {
        matches!(self.mode, Mode::Deciding)
    }

    /// Whether a reason or an answer is being typed.
    pub fn takes_text(&self) -> bool {
        matches!(self.mode, Mode::Reason(_) | Mode::Typing(_))
    }

    pub fn press(&mut self, key: KeyCode) -> Option<ApprovalDecide> {
        let (rows, has_choices) = (self.rows(), !self.choices().is_empty());
        match (&mut self.mode, key) {
            (Mode::Deciding, KeyCode::Char('y')) => {
                return Some(self.decide(Decision::AllowOnce, None));
            }
            (Mode::Deciding, KeyCode::Char('s')) => {
                return Some(self.decide(Decision::AllowSession, None));
            }
            (Mode::Deciding, KeyCode::Char('a')) => {
                return Some(self.decide(Decision::AllowAlways, None));
            }
            (Mode::Deciding, KeyCode::Char('n')) => return Some(self.decide(Decision::Deny, None)),
            (Mode::Deciding, KeyCode::Char('r')) => self.mode = Mode::Reason(Typed::default()),
            (Mode::Deciding, KeyCode::Char('m')) if has_choices => {
                self.mode = Mode::Model(Picker::default())
            }
            (Mode::Deciding, KeyCode::Char('t')) if has_choices => {
                self.mode = Mode::Thinking(Picker::default())
            }
            (Mode::Deciding, _) => {}
            (Mode::Typing(_) | Mode::Choosing(_), KeyCode::Esc) => {
                return Some(self.decide(Decision::Deny, None));
            }
            (Mode::Typing(answer), KeyCode::Enter) => {
                let answer = answer.to_string();
                return Some(self.answer(answer));
            }
            (Mode::Choosing(picker), KeyCode::Enter) => {
                let place = picker.chosen(&rows)?;
                return Some(self.answer(self.approval.question.as_ref()?.choices[place].clone()));
            }
            (_, KeyCode::Esc) => self.mode = Mode::Deciding,
            (Mode::Reason(reason), KeyCode::Enter) => {
                let reason = reason.take();
                return Some(self.decide(Decision::Deny, Some(reason)));
            }
            (Mode::Reason(typed) | Mode::Typing(typed), key) => typed.press(key),
            (Mode::Model(picker), KeyCode::Enter) => {
                (self.model, self.mode) = (picker.chosen(&rows)?, Mode::Deciding);
                self.thinking = ThinkingChoice::Inherit;
            }
            (Mode::Thinking(picker), KeyCode::Enter) => {
                let level = picker.chosen(&rows)?;
                (self.thinking, self.mode) =
                    (self.choices()[self.model].thinking_levels[level], Mode::Deciding);
            }
            (Mode::Model(picker) | Mode::Thinking(picker) | Mode::Choosing(picker), key) => {
                picker.press(key, &rows)
            }
        }
        None
    }

    fn choices(&self) -> &[ModelOption] {
        self.approval.model_choices.as_deref().unwrap_or_default()
    }

    /// What the open picker lists.
    fn rows(&self) -> Vec<String> {
        match self.mode {
            Mode::Model(_) => self.choices().iter().map(model_row).collect(),
            Mode::Thinking(_) => {
                self.choices()[self.model].thinking_levels.iter().map(text::name).collect()
            }
            Mode::Choosing(_) => self
                .approval
                .question
                .iter()
                .flat_map(|it| &it.choices)
                .map(|it| text::line(it))
                .collect(),
            Mode::Deciding | Mode::Reason(_) | Mode::Typing(_) => Vec::new(),
        }
    }

    fn answer(&self, answer: String) -> ApprovalDecide {
        ApprovalDecide { answer: Some(answer), ..self.decide(Decision::AllowOnce, None) }
    }

    fn decide(&self, decision: Decision, reason: Option<String>) -> ApprovalDecide {
        let picked =
            self.choices().get(self.model).filter(|it| it.section != PickerSection::Default);
        ApprovalDecide {
            approval_id: self.approval.approval_id.clone(),
            decision,
            reason,
            answer: None,
            model_override: picked.map(|it| ModelPick::Name(it.model.clone())),
            thinking_level: Some(self.thinking),
            keep_pending: Vec::new(),
        }
    }
}

impl Picker {
    /// The rows that hold every word of the query, with their places among all.
    fn found<'a>(&self, rows: &'a [String]) -> Vec<(usize, &'a String)> {
        let query = self.query.to_lowercase();
        let is_found = |row: &str| query.split_whitespace().all(|word| row.contains(word));
        rows.iter().enumerate().filter(|(_, row)| is_found(&row.to_lowercase())).collect()
    }

    fn chosen(&self, rows: &[String]) -> Option<usize> {
        self.found(rows).get(self.cursor).map(|&(place, _)| place)
    }

    fn press(&mut self, key: KeyCode, rows: &[String]) {
        self.cursor = match key {
            KeyCode::Up => self.cursor.saturating_sub(1),
            KeyCode::Down => (self.cursor + 1).min(self.found(rows).len().saturating_sub(1)),
            _ => 0,
        };
        self.query.press(key);
    }

    fn lines(&self, rows: &[String]) -> Vec<String> {
        let found = self.found(rows);
        let search =
            format!("Search, {} found (↑ ↓ Enter Esc): {}", found.len(), self.query.draw());
        let shown = found
            .iter()
            .enumerate()
            .skip((self.cursor + 1).saturating_sub(PICKER_ROWS))
            .take(PICKER_ROWS);
        let marked = shown.map(|(place, (_, row))| {
            format!("{} {row}", if place == self.cursor { '>' } else { ' ' })
        });
        [search].into_iter().chain(marked).collect()
    }
}

fn model_row(option: &ModelOption) -> String {
    match option.section {
        PickerSection::Catalog => text::line(&option.model),
        section => format!("{} ({})", text::line(&option.model), text::name(section)),
    }
}
