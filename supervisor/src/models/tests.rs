//! The gateway against loopback servers, on all four APIs.

#[path = "../../../tests/e2e/harness/wire.rs"]
#[expect(dead_code, reason = "the end-to-end tests use the rest")]
mod wire;

use brood_protocol::api::{Entry, EntryKind, Error, ErrorCode, Reply};
use brood_protocol::{Content, ToolOutput, ToolSpec};
use serde_json::json;
use wire::{APIS, Answer, Wire, answer, calling, finishing, saying, sse};

use super::{Finish, Gateway, GatewayActor, Model, ModelPreferences, Progress, TurnRequest};
use crate::base::service::Service;
use crate::config::{Config, Settings};

const CHAT: &str = "openai-chat";

async fn start(config: &str) -> (Gateway, Config) {
    let gateway = Gateway(Service::new("ModelGateway"));
    gateway.0.install(
        ractor::Actor::spawn(
            None,
            GatewayActor,
            (
                crate::launcher::Launcher::new(
                    crate::launcher::ProcessTag::of(&Default::default()),
                ),
                crate::base::places::Places::under(&std::env::temp_dir()),
            ),
        )
        .await
        .unwrap()
        .0,
    );
    (gateway, Config::default().with(&Settings::from_toml(config, "config.toml".as_ref()).unwrap()))
}

async fn bind(config: &str) -> Result<Model, Error> {
    let (gateway, config) = start(config).await;
    gateway.bind(&config, &ModelPreferences::default()).await
}

/// The model `p/m` on a server with these answers. `more` continues the provider's table.
async fn serve(api: &str, more: &str, answers: impl IntoIterator<Item = Answer>) -> (Wire, Model) {
    let wire = Wire::start(answers).await;
    let model = bind(&format!("model = 'p/m'\n{}{more}", wire.provider("p", api))).await.unwrap();
    (wire, model)
}

struct Turn {
    finish: Result<Finish, Error>,
    reply: Reply,
    progress: Vec<String>,
}

/// A turn after a prompt and then `history`.
async fn turn(model: &Model, history: &[EntryKind]) -> Turn {
    let prompt = EntryKind::User { content: vec![Content::Text("Look around.".into())] };
    let entry = |kind: &EntryKind| Entry {
        id: 1,
        parent_id: None,
        at: 0,
        child_run_id: None,
        from_brood: false,
        overwrite: None,
        kind: kind.clone(),
    };
    let entries = &[&prompt].into_iter().chain(history).map(entry).collect::<Vec<_>>();
    let tools =
        &[ToolSpec { name: "read".into(), description: "Reads.".into(), schema: "{}".into() }];
    let request = TurnRequest {
        system: "Help.",
        shared_system_bytes: None,
        tools,
        entries,
        metadata: None,
        may_call_tools: true,
    };
    let (mut reply, mut progress) = (Reply::default(), Vec::new());
    let mut note = |step: Progress<'_>| progress.push(format!("{step:?}"));
    let finish = model.turn(&request, &mut reply, &mut note).await.map_err(|it| it.error);
    Turn { finish, reply, progress }
}

#[tokio::test]
async fn calls_and_their_results_cross_each_api_on_one_connection() {
    let fields = [
        "model messages tools stream stream_options",
        "model instructions input tools store stream",
        "model max_tokens system messages tools stream",
        "systemInstruction contents tools",
    ];
    for (api, fields) in APIS.into_iter().zip(fields) {
        let [a, b] = ["a", "b"].map(|path| calling(api, "read", &json!({"path": path})));
        let answers =
            [Answer::events(&[a, b, finishing(api, false)].concat()), answer(api, "Done.")];
        let facts = "[models.'p/m']\ninput = ['text', 'image']\nprice = { input = 1, output = 10, cache_read = 0.5 }";
        let (wire, model) = serve(api, facts, answers).await;

        let Turn { finish, reply, .. } = turn(&model, &[]).await;
        let calls: Vec<_> = reply.calls().collect();
        assert_eq!((finish, calls.len()), (Ok(Finish::Done), 2), "{api}");
        assert_eq!(
            [&calls[0].arguments, &calls[1].arguments],
            [r#"{"path":"a"}"#, r#"{"path":"b"}"#]
        );
        assert_ne!(calls[0].id, calls[1].id);
        assert_eq!((reply.usage.input_tokens, reply.usage.cost), (140, Some(0.00025)), "{api}");

        let image = Content::Image { media_type: "image/png".into(), data: "PIXELS".into() };
        let mut history = vec![EntryKind::Assistant(reply.clone())];
        for (call, content) in calls.iter().zip([image, Content::Text("FOUND".into())]) {
            let output = ToolOutput { content: vec![content], is_error: false };
            history.push(EntryKind::ToolResult {
                call_id: call.id.clone(),
                tool: "read".into(),
                output,
            });
        }
        assert_eq!(turn(&model, &history).await.reply.text(), "Done.");
        let last = &wire.seen()[1];
        let sent: Vec<_> = last.body.as_object().unwrap().keys().map(String::as_str).collect();
        assert_eq!((sent.join(" ").as_str(), last.connection), (fields, 0));
        assert!(["PIXELS", "FOUND"].iter().all(|it| last.body.to_string().contains(it)), "{api}");
    }
}

#[tokio::test]
async fn a_model_without_image_input_gets_a_note() {
    let (wire, model) =
        serve(CHAT, "[models.'p/m']\ninput = ['text']", [answer(CHAT, "Oh.")]).await;
    let image = Content::Image { media_type: "image/png".into(), data: "PIXELS".into() };
    turn(&model, &[EntryKind::User { content: vec![image] }]).await.finish.unwrap();
    let body = wire.seen()[0].body.to_string();
    assert!(body.contains("this model takes only text") && !body.contains("PIXELS"));
}

#[tokio::test]
async fn a_cut_stream_or_a_limit_is_never_done_and_keeps_its_text() {
    for api in APIS {
        let limited = [saying(api, "Half"), finishing(api, true)].concat();
        let (wire, model) = serve(
            api,
            "max_retries = 0",
            [Answer::events(&saying(api, "Half")), Answer::events(&limited)],
        )
        .await;
        let cut = turn(&model, &[]).await;
        assert_eq!(
            (cut.finish.unwrap_err().code, &*cut.reply.text()),
            (ErrorCode::ProviderError, "Half")
        );
        assert!(cut.reply.usage.input_tokens > 0 && cut.reply.usage.output_tokens > 0);
        assert_eq!(wire.seen().len(), 1, "{api} was retried");
        let limited = turn(&model, &[]).await;
        assert_eq!((limited.finish, &*limited.reply.text()), (Ok(Finish::OutputLimit), "Half"));
    }
}

#[tokio::test]
async fn a_completed_response_that_reached_a_limit_is_not_done() {
    let api = "openai-responses";
    let (_, model) =
        serve(api, "[models.'p/m']\nmax_output_tokens = 6", [answer(api, "Half")]).await;
    assert_eq!(turn(&model, &[]).await.finish, Ok(Finish::OutputLimit));

    for (context, finish) in [(256, Finish::WindowFull), (512, Finish::Done)] {
        let usage = json!({"input_tokens": 14, "output_tokens": 242});
        let completed =
            Answer::events(&[json!({"type": "response.completed", "response": {"usage": usage}})]);
        let catalog =
            Answer::json(200, &json!({"data": [{"id": "a.gguf", "meta": {"n_ctx": context}}]}));
        let (_, model) = serve(api, "", [completed, catalog]).await;
        assert_eq!(turn(&model, &[]).await.finish, Ok(finish));
    }
}

#[tokio::test]
async fn passing_failures_are_retried() {
    let api = "anthropic";
    let overloaded =
        Answer::events(&[json!({"type": "error", "error": {"type": "overloaded_error"}})]);
    let busy = |status| Answer::Whole(status, "retry-after: 0\r\n".into(), String::new());
    let (wire, model) = serve(api, "", [overloaded, busy(429), busy(503), answer(api, "Hi")]).await;
    let Turn { finish, reply, .. } = turn(&model, &[]).await;
    assert_eq!((finish, reply.usage.requests, wire.seen().len()), (Ok(Finish::Done), 1, 4));
}

#[tokio::test]
async fn one_refusal_holds_back_the_providers_other_requests() {
    let busy = Answer::Whole(429, "retry-after: 500\r\n".into(), String::new());
    let (wire, model) = serve(CHAT, "max_retries = 0", [busy]).await;
    let refused = turn(&model, &[]).await;
    assert!(refused.finish.unwrap_err().message.contains("a wait of 500s"));
    assert_eq!(refused.progress, ["Sent"]);

    let request = TurnRequest {
        system: "",
        shared_system_bytes: None,
        tools: &[],
        entries: &[],
        metadata: None,
        may_call_tools: true,
    };
    let (mut reply, mut queued) = (Reply::default(), Vec::new());
    let mut note = |step: Progress<'_>| queued.push(step == Progress::Cooling);
    assert!(
        futures_util::FutureExt::now_or_never(model.turn(&request, &mut reply, &mut note))
            .is_none()
    );
    assert_eq!((queued, wire.seen().len()), (vec![true], 1));
}

#[tokio::test]
async fn endless_streams_end() {
    let empty_delta = sse(&saying(CHAT, ""));
    let flood = sse(&saying(CHAT, &"x".repeat(1 << 16)));
    for (again, idle, reason) in [
        (": ping\n\n".into(), "100ms", "timed out"),
        (empty_delta, "100ms", "timed out"),
        (flood, "1h", "past the limit"),
        ("x".repeat(1 << 16), "1h", "in one piece"),
    ] {
        let endless = Answer::Endless(String::new(), again);
        let (_, model) =
            serve(CHAT, &format!("max_retries = 0\nidle_timeout = '{idle}'"), [endless]).await;
        let error = turn(&model, &[]).await.finish.unwrap_err();
        assert!(error.message.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn a_key_reaches_its_provider_and_nothing_else() {
    let (key, elsewhere) = ("sk-only-for-the-provider", Wire::start([]).await);
    for api in APIS {
        let quoting = Answer::json(401, &json!({"error": {"message": format!("{key} is wrong")}}));
        let redirect =
            Answer::Whole(307, format!("location: {}\r\n", elsewhere.url), String::new());
        let (wire, model) = serve(api, &format!("api_key = '{key}'"), [quoting, redirect]).await;
        let error = turn(&model, &[]).await.finish.unwrap_err();
        assert!(
            error.code == ErrorCode::Unauthenticated && error.message.contains("[secret] is wrong")
        );
        assert!(turn(&model, &[]).await.finish.unwrap_err().message.contains("redirects"));
        assert!(wire.seen()[0].head.contains(key) && elsewhere.seen().is_empty());
    }
}

#[tokio::test]
async fn catalogs_are_paged_and_cached_and_fail_alone() {
    let page = |body| Answer::json(200, &body);
    let claude = Wire::start([
        page(json!({"data": [{"id": "claude-sonnet-4"}], "has_more": true, "last_id": "claude-sonnet-4"})),
        page(json!({"data": [{"id": "claude-sonnet-4-5"}], "has_more": false})),
    ]).await;
    let gemini = Wire::start([
        page(json!({"models": [{"name": "models/z"}], "nextPageToken": "next"})),
        page(json!({"models": [{"name": "models/a"}, {"name": "models/e", "supportedGenerationMethods": []}]})),
    ]).await;
    let broken = Wire::start([]).await;
    let providers = [
        claude.provider("anthropic", "anthropic"),
        gemini.provider("g", "gemini"),
        broken.provider("b", CHAT),
    ];
    let (gateway, config) =
        start(&format!("model = 'sonnet'\n{}[models.'g/a']", providers.concat())).await;

    let listed = gateway.list(&config, None, &[], false).await;
    let names: Vec<_> = listed.models.iter().map(|it| &it.model).collect();
    assert_eq!(names, ["anthropic/claude-sonnet-4", "anthropic/claude-sonnet-4-5", "g/a", "g/z"]);
    assert_eq!(listed.problems.iter().map(|it| &it.provider_id).collect::<Vec<_>>(), ["b"]);
    assert!(claude.seen()[1].head.contains("after_id=claude-sonnet-4 "));
    assert!(gemini.seen()[1].head.contains("pageToken=next "));

    let model = gateway.bind(&config, &ModelPreferences::default()).await.unwrap();
    assert_eq!((&*model.choice.model, claude.seen().len()), ("anthropic/claude-sonnet-4-5", 2));
}

#[tokio::test]
async fn a_cost_limit_takes_a_price_from_the_catalog_or_refuses_the_model() {
    let priced = |id, rate| json!({"id": id, "pricing": {"prompt": rate, "completion": rate}});
    let catalog =
        Answer::json(200, &json!({"data": [priced("fixed", "0.000003"), priced("varying", "-1")]}));
    let wire = Wire::start([catalog.clone(), catalog]).await;
    let config =
        |id| format!("model = 'p/{id}'\nlimits.max_cost = 1\n{}", wire.provider("p", CHAT));
    assert_eq!(bind(&config("fixed")).await.unwrap().facts.price.unwrap().input, 3.0);
    let refused = bind(&config("varying")).await.err().unwrap();
    assert!(refused.message.contains(r#"[models."p/varying"]"#), "{refused}");
}

#[tokio::test]
async fn a_script_takes_its_turn_from_the_conversation() {
    let config = "model = 'p/m'
        [providers.p]
        api = 'scripted'
        scripts = [{ match = 'other', turns = [{ hang = true }] }]
        turns = [{ calls = [{ name = 'ls' }] }, { text = 'Saw {{results}}', fail = 'broke' }]";
    let model = bind(config).await.unwrap();
    let first = turn(&model, &[]).await.reply;
    let call = first.calls().next().unwrap().clone();
    assert_eq!((&*call.name, &*call.arguments), ("ls", "{}"));
    let result = EntryKind::ToolResult {
        call_id: call.id,
        tool: call.name,
        output: ToolOutput::text("a.rs"),
    };
    let second = turn(&model, &[EntryKind::Assistant(first), result]).await;
    assert_eq!(
        (&*second.reply.text(), &*second.finish.unwrap_err().message),
        ("Saw a.rs", "p/m: broke")
    );
}
