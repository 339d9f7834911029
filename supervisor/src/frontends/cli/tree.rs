//! Draws an actor tree.

use std::time::Duration;

use brood_protocol::api::{
    Actor, LiveRun, LiveServer, ModelChoice, ModelSource, Node, Phase, Source,
};
use bytesize::ByteSize;

use super::text;

/// A line for each node, as `label` words it.
pub fn draw(node: &Node, label: fn(&Actor) -> String) -> Vec<String> {
    let mut lines = vec![label(&node.actor)];
    for (index, child) in node.children.iter().enumerate() {
        let is_last = index + 1 == node.children.len();
        let (branch, rail) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let prefixes = std::iter::once(branch).chain(std::iter::repeat(rail));
        lines.extend(
            prefixes.zip(draw(child, label)).map(|(prefix, line)| format!("{prefix}{line}")),
        );
    }
    lines
}

/// All that is known of an actor.
pub fn in_full(actor: &Actor) -> String {
    text::line(&match actor {
        Actor::Supervisor { supervisor_id, pid, version, socket, age_ms } => {
            let socket = socket.as_ref().map(|it| it.display().to_string()).unwrap_or_default();
            format!("brood {version}  {supervisor_id}  pid {pid}  up {}  {socket}", age(*age_ms))
        }
        Actor::Service { name, detail } => format!("{name}  {detail}"),
        Actor::Session { session_id, cwd, detached } => {
            format!(
                "Session {session_id}  {}{}",
                cwd.display(),
                if *detached { "  detached" } else { "" }
            )
        }
        Actor::McpServer(LiveServer { scope, name, state, pid, session_id, holders }) => {
            let pid = pid.map(|pid| format!("  pid {pid}")).unwrap_or_default();
            let sharing =
                session_id.as_ref().map_or("per-run".into(), |it| format!("shared in {it}"));
            let holders: Vec<_> = holders.iter().map(|run| run.as_str()).collect();
            let holders = if holders.is_empty() { "nobody".into() } else { holders.join(", ") };
            let (scope, state) = (Source::from(*scope), text::brief(state, 80));
            format!("McpServer {name} ({scope}){pid}  {state}  {sharing}  held by {holders}")
        }
        Actor::Run(run) => {
            let LiveRun {
                run_id,
                role,
                state,
                pid,
                choice,
                usage,
                memory_bytes,
                age_ms,
                waiting_for,
                ..
            } = &**run;
            let facts = [
                Some(format!("{run_id} {role} \"{}\"", text::brief(&run.description, 40))),
                pid.map(|pid| format!("pid {pid}")),
                Some(text::name(state)),
                Some(text::runs_on(&run.runner, &run.cluster, &model(choice))),
                Some(text::spend(&usage.tree)),
                memory_bytes.map(|bytes| ByteSize(bytes).to_string()),
                Some(age(*age_ms)),
                (!run.phases.is_empty()).then(|| format!("agents: {}", Phase::total(&run.phases))),
                Some(format!("waiting for {waiting_for}")),
            ];
            facts.into_iter().flatten().collect::<Vec<_>>().join("  ")
        }
    })
}

/// What a person watching a run's progress wants of it.
pub fn in_brief(actor: &Actor) -> String {
    let Actor::Run(run) = actor else { return in_full(actor) };
    let LiveRun { role, description, usage, age_ms, waiting_for, .. } = &**run;
    let (description, spend) = (text::brief(description, 32), text::spend(&usage.tree));
    text::line(&format!(
        "{role}: {description} · waiting for {waiting_for} · {spend} · {}",
        age(*age_ms)
    ))
}

/// A bar for each phase of a workflow.
pub fn phases(phases: &[Phase]) -> Vec<String> {
    const BAR_COLUMNS: u32 = 24;
    let title =
        |it: &Phase| text::brief(if it.title.is_empty() { "Agents" } else { &it.title }, 24);
    let row = |phase: &Phase| {
        let full =
            ((phase.done + phase.failed) * BAR_COLUMNS).checked_div(phase.agents).unwrap_or(0);
        let bar = (0..BAR_COLUMNS).map(|column| if column < full { '█' } else { '░' }).collect();
        [title(phase), bar, if phase.agents == 0 { String::new() } else { phase.to_string() }]
    };
    text::table(&phases.iter().map(row).collect::<Vec<_>>()).lines().map(Into::into).collect()
}

/// A model, and why it is the one.
pub fn model(ModelChoice { model, model_source, thinking }: &ModelChoice) -> String {
    let why = match model_source {
        ModelSource::Override => "picked",
        ModelSource::Requested => "parent's wish",
        ModelSource::Role => "role's",
        ModelSource::SubagentModel => "subagent_model",
        ModelSource::Inherited => "inherited",
    };
    let thinking =
        thinking.map(|level| format!(", thinking {}", text::name(level))).unwrap_or_default();
    format!("{model} ({why}{thinking})")
}

fn age(milliseconds: u64) -> String {
    text::age(Duration::from_millis(milliseconds))
}
