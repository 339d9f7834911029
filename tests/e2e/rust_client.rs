//! The Rust client, as a host uses it.

use brood_protocol::ToolOutput;
use brood_protocol::api::{
    ApprovalDecide, Batch, Decision, ErrorCode, EventKind, RunResume, RunSpawn, RunStatus,
    SessionOpen, ToolDefinition, WorkflowStart,
};
use brood_protocol::client::{Client, Events, Session, Sidecar};
use nix::sys::signal::Signal;

use crate::harness::script::{call, echo, hang, say};
use crate::harness::*;

async fn launch(world: &World) -> (Sidecar, Client, Events, Session) {
    let sidecar = Sidecar::launch(world.command(&[]), &[]).await.unwrap();
    let (client, events) = Client::connect(&sidecar.socket).await.unwrap();
    let session = client
        .open(SessionOpen { cwd: world.project.clone(), ..SessionOpen::default() })
        .await
        .unwrap();
    session.subscribe().await.unwrap();
    (sidecar, client, events, session)
}

async fn next<T>(events: &mut Events, pick: impl Fn(EventKind) -> Option<T>) -> T {
    loop {
        if let Some(picked) = pick(events.next().await.unwrap().kind) {
            return picked;
        }
    }
}

fn task(role: &str) -> RunSpawn {
    RunSpawn { prompt: "go".into(), role: Some(role.into()), ..RunSpawn::default() }
}

#[tokio::test]
async fn a_host_delegates_approves_and_carries_out_its_own_tool() {
    let world = World::new();
    world.config("[approvals]\n'host:shout' = 'ask'");
    world.role("crier", "tools: host:shout");
    world.turns([call("shout", json!({"word": "plum"})), echo(), say("Again.")]);
    let (sidecar, client, mut events, session) = launch(&world).await;
    let shout = ToolDefinition {
        name: "shout".into(),
        description: String::new(),
        input_schema: json!({"type": "object"}),
        read_only: true,
    };
    session
        .offer(vec![shout], async |call| {
            ToolOutput::text(text(&call.arguments["word"]).to_uppercase())
        })
        .await
        .unwrap();

    let approve = async {
        let asked = |kind| {
            if let EventKind::ApprovalRequested { approval_id, .. } = kind {
                Some(approval_id)
            } else {
                None
            }
        };
        let approval_id = next(&mut events, asked).await;
        client
            .call(ApprovalDecide {
                approval_id,
                decision: Decision::AllowOnce,
                ..ApprovalDecide::default()
            })
            .await
            .unwrap();
    };
    let result = tokio::join!(session.delegate(task("crier")), approve).0.unwrap();
    assert_eq!(result.text, "PLUM");
    assert_eq!(
        session
            .resume(RunResume { run_id: result.run_id, ..RunResume::default() })
            .await
            .unwrap()
            .text,
        "Again."
    );
    sidecar.stop().await.unwrap();
}

#[tokio::test]
async fn dropping_a_call_cancels_its_run_even_before_its_id_is_known() {
    let world = World::new();
    world.turns([hang("Working")]);
    let (sidecar, _client, mut events, session) = launch(&world).await;
    let ended = |kind| if let EventKind::RunEnded { result } = kind { result.status } else { None };

    assert!(futures_util::FutureExt::now_or_never(session.delegate(task("explore"))).is_none());
    assert_eq!(next(&mut events, ended).await, RunStatus::Cancelled);
    tokio::select! {
        output = session.call_agent_tool("agent", json!({"prompt": "go"})) => panic!("{output:?}"),
        () = next(&mut events, |kind| kind.is_delta().then_some(())) => {}
    }
    assert_eq!(next(&mut events, ended).await, RunStatus::Cancelled);
    sidecar.stop().await.unwrap();
}

#[tokio::test]
async fn pending_calls_fail_clearly_when_the_sidecar_dies() {
    let world = World::new();
    world.turns([hang("Working")]);
    let (sidecar, _client, mut events, session) = launch(&world).await;
    let kill = async {
        next(&mut events, |kind| kind.is_delta().then_some(())).await;
        let pid = world.brood(&["status", "--json"]).json()["supervisors"][0]["pid"]
            .as_u64()
            .unwrap() as u32;
        let processes = Processes::from(pid);
        signal(pid, Signal::SIGKILL);
        processes.assert_ending();
    };
    assert_eq!(
        tokio::join!(session.delegate(task("explore")), kill).0.unwrap_err().code,
        ErrorCode::Disconnected
    );
    sidecar.stop().await.unwrap();
}

#[tokio::test]
async fn a_host_runs_a_batch_as_a_workflow() {
    let world = World::new();
    let (sidecar, _client, _events, session) = launch(&world).await;
    let batch =
        Some(Batch { template: "Count {}".into(), items: vec!["figs".into(), "pears".into()] });
    let result =
        session.workflow(WorkflowStart { batch, ..WorkflowStart::default() }).await.unwrap();
    assert_eq!(result.output, Some(json!({"items": 2, "answered": 2})));
    sidecar.stop().await.unwrap();
}
