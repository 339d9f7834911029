//! `brood status --watch`: the live tree, a run's recent activity, cancel and approve.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use brood_protocol::api::{
    Actor, ApprovalList, EntryId, Error, Node, RunCancel, RunId, RunTranscript, Status,
};
use brood_protocol::client::Client;
use crossterm::event::KeyCode;
use crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};

use super::card::{self, Card};
use super::keyboard::Keyboard;
use super::remote::Supervisors;
use super::{logs, text, tree};

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
const ACTIVITY_LINES: usize = 200;

#[derive(Default)]
struct Watch {
    rows: Vec<Row>,
    selected: Option<RunId>,
    activity: Activity,
    /// Each pending request, with its supervisor.
    requests: Vec<(Card, Client)>,
    focus: Focus,
    complaint: String,
}

struct Row {
    line: String,
    run: Option<(RunId, Client)>,
}

/// The end of the selected run's transcript.
#[derive(Default)]
struct Activity {
    last: Option<EntryId>,
    lines: VecDeque<String>,
}

#[derive(Default)]
enum Focus {
    #[default]
    Tree,
    Cancelling,
    /// The first request, scrolled by so many lines.
    Request(usize),
}

/// Returns when the user quits.
pub async fn watch(mut supervisors: Supervisors, mut keyboard: Keyboard) -> Result<(), Error> {
    let (_screen, mut watch) = (Screen::enter(), Watch::default());
    loop {
        watch.refresh(supervisors.current().await).await;
        let (rows, columns) = console::Term::stdout().size();
        Screen::draw(&watch.lines(rows.into(), columns.into()), columns.into());
        if let Ok(mut key) = tokio::time::timeout(REFRESH_INTERVAL, keyboard.key()).await {
            if matches!(watch.focus, Focus::Request(_)) && watch.requests[0].0.takes_text() {
                key = keyboard.as_text(key).await;
            }
            if key == KeyCode::Char('q') && matches!(watch.focus, Focus::Tree) {
                return Ok(());
            }
            watch.complaint =
                watch.press(key).await.err().map(|error| error.message).unwrap_or_default();
        }
    }
}

impl Watch {
    async fn refresh(&mut self, supervisors: Vec<Client>) {
        let (mut rows, mut pending) = (Vec::new(), Vec::new());
        for client in supervisors {
            let Ok((root, listed)) = tokio::try_join!(
                client.call(Status {}),
                client.call(ApprovalList { session_id: None, attended: true })
            ) else {
                continue;
            };
            let root = Node {
                children: root
                    .children
                    .into_iter()
                    .filter(|it| matches!(it.actor, Actor::Session { .. }))
                    .collect(),
                ..root
            };
            let lines = tree::draw(&root, tree::in_full).into_iter().zip(runs_by_line(&root));
            rows.extend(
                lines.map(|(line, run)| Row { line, run: run.map(|run| (run, client.clone())) }),
            );
            pending.extend(listed.approvals.into_iter().map(|approval| (approval, client.clone())));
        }
        self.rows = rows;

        // A key that was meant for one request must not answer the next.
        let first = self.requests.first().map(|(card, _)| card.approval.approval_id.clone());
        self.requests.retain(|(card, _)| {
            pending.iter().any(|(it, _)| it.approval_id == card.approval.approval_id)
        });
        pending.retain(|(it, _)| {
            self.requests.iter().all(|(card, _)| card.approval.approval_id != it.approval_id)
        });
        self.requests
            .extend(pending.into_iter().map(|(approval, client)| (Card::new(approval), client)));
        if matches!(self.focus, Focus::Request(_))
            && first.as_ref() != self.requests.first().map(|(card, _)| &card.approval.approval_id)
        {
            self.focus = Focus::Tree;
        }

        if self.selection().is_none() {
            self.select(0);
        }
        self.read_activity().await;
    }

    async fn read_activity(&mut self) {
        let Some((_, (run_id, client))) = self.selection().map(|(place, run)| (place, run.clone()))
        else {
            return;
        };
        let Ok(page) =
            client.call(RunTranscript { run_id, cursor: self.activity.last, limit: None }).await
        else {
            return;
        };
        let Activity { last, lines } = &mut self.activity;
        for entry in &page.entries {
            lines.extend(logs::show(entry, &[]).lines().skip(1).take(4).map(Into::into));
            *last = Some(entry.id);
        }
        lines.drain(..lines.len().saturating_sub(ACTIVITY_LINES));
    }

    fn runs(&self) -> impl Iterator<Item = &(RunId, Client)> {
        self.rows.iter().filter_map(|row| row.run.as_ref())
    }

    fn selection(&self) -> Option<(usize, &(RunId, Client))> {
        self.runs().enumerate().find(|(_, (run, _))| Some(run) == self.selected.as_ref())
    }

    fn select(&mut self, place: usize) {
        let run = self.runs().take(place + 1).last().map(|(run, _)| run.clone());
        if run != self.selected {
            (self.selected, self.activity) = (run, Activity::default());
            if matches!(self.focus, Focus::Cancelling) {
                self.focus = Focus::Tree;
            }
        }
    }

    async fn press(&mut self, key: KeyCode) -> Result<(), Error> {
        let (place, selected) =
            self.selection().map_or((0, None), |(place, run)| (place, Some(run.clone())));
        match (&mut self.focus, key) {
            (Focus::Tree, KeyCode::Up | KeyCode::Char('k')) => self.select(place.saturating_sub(1)),
            (Focus::Tree, KeyCode::Down | KeyCode::Char('j')) => self.select(place + 1),
            (Focus::Tree, KeyCode::Char('c')) if selected.is_some() => {
                self.focus = Focus::Cancelling
            }
            (Focus::Tree, KeyCode::Enter) if !self.requests.is_empty() => {
                self.focus = Focus::Request(0)
            }
            (Focus::Tree, _) => {}
            (Focus::Cancelling, key) => {
                self.focus = Focus::Tree;
                if let Some((run_id, client)) = selected.filter(|_| key == KeyCode::Char('y')) {
                    client.call(RunCancel { run_id }).await?;
                }
            }
            (Focus::Request(_), KeyCode::Tab) => self.focus = Focus::Tree,
            (Focus::Request(scroll), KeyCode::PageDown) => *scroll += 10,
            (Focus::Request(scroll), KeyCode::PageUp) => *scroll = scroll.saturating_sub(10),
            (Focus::Request(_), key) => {
                let (card, client) = &mut self.requests[0];
                if let Some(decision) = card.press(key) {
                    client.call(decision).await?;
                }
            }
        }
        Ok(())
    }

    fn lines(&self, rows: usize, columns: usize) -> Vec<String> {
        let mut footer = match (&self.focus, self.requests.first(), &self.selected) {
            (Focus::Request(_), Some((card, _)), _) => {
                [card.lines(), vec!["[Tab] back  [PgUp] [PgDn] scroll".into()]].concat()
            }
            (Focus::Cancelling, _, Some(run)) => {
                vec![format!("Cancel {run} and all below it? [y/n]")]
            }
            (_, Some(_), _) => vec![format!(
                "[↑ ↓] select  [c] cancel  [q] quit  [Enter] answer: {} waiting",
                self.requests.len()
            )],
            _ => vec!["[↑ ↓] select  [c] cancel  [q] quit".into()],
        };
        footer.extend(Some(text::line(&self.complaint)).filter(|it| !it.is_empty()));
        let room = rows.saturating_sub(footer.len() + 1);
        let mut lines = match (&self.focus, self.requests.first()) {
            (Focus::Request(scroll), Some((card, _))) => {
                page(&card::describe(&card.approval), *scroll, room, columns)
            }
            _ => self.overview(room),
        };
        lines.resize(room + 1, String::new());
        [lines, footer].concat()
    }

    fn overview(&self, room: usize) -> Vec<String> {
        if self.rows.is_empty() {
            return vec!["No supervisor is running.".into()];
        }
        let is_selected = |row: &Row| {
            row.run.as_ref().is_some_and(|(run, _)| Some(run) == self.selected.as_ref())
        };
        let (tree_room, at) =
            ((room * 3 / 5).max(1), self.rows.iter().position(is_selected).unwrap_or(0));
        let shown = self.rows.iter().skip((at + 1).saturating_sub(tree_room)).take(tree_room);
        let mut lines: Vec<_> = shown
            .map(|row| format!("{} {}", if is_selected(row) { '>' } else { ' ' }, row.line))
            .collect();
        lines.push(String::new());
        let recent = self.activity.lines.len().saturating_sub(room.saturating_sub(lines.len()));
        lines.extend(self.activity.lines.iter().skip(recent).cloned());
        lines
    }
}

/// In the order that [`tree::draw`] gives its lines.
fn runs_by_line(node: &Node) -> Vec<Option<RunId>> {
    let own = if let Actor::Run(run) = &node.actor { Some(run.run_id.clone()) } else { None };
    [own].into_iter().chain(node.children.iter().flat_map(runs_by_line)).collect()
}

/// Wraps rather than cuts, and says how much is left, since what is hidden could matter most.
fn page(text: &str, scroll: usize, room: usize, columns: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.lines() {
        lines.push(String::new());
        for character in line.chars() {
            if lines.last().is_some_and(|last| console::measure_text_width(last) + 2 >= columns) {
                lines.push("    ".into());
            }
            lines.last_mut().into_iter().for_each(|last| last.push(character));
        }
    }
    lines.drain(..scroll.min(lines.len().saturating_sub(1)));
    if lines.len() > room {
        let more = lines.drain(room.saturating_sub(1)..).len();
        lines.push(format!("… {more} more lines"));
    }
    lines
}

/// The terminal's alternate screen, which is left on drop.
struct Screen;

impl Screen {
    fn enter() -> Self {
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide).ok();
        Self
    }

    fn draw(lines: &[String], columns: usize) {
        let mut frame = Vec::new();
        for (row, line) in (0..).zip(lines) {
            let line =
                console::truncate_str(&line.replace('\t', " "), columns.saturating_sub(1), "…")
                    .into_owned();
            queue!(
                frame,
                cursor::MoveTo(0, row),
                crossterm::style::Print(line),
                Clear(ClearType::UntilNewLine)
            )
            .ok();
        }
        io::stdout().write_all(&frame).and_then(|()| io::stdout().flush()).ok();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        execute!(io::stdout(), cursor::Show, LeaveAlternateScreen).ok();
    }
}
