//! Conversations that outgrow their model's context window.

use crate::harness::wire::*;
use crate::harness::*;

const CHAT: &str = "openai-chat";
const WINDOW: &str = "[models.'real/m']\ncontext_window = 8192";

fn read(api: &str, path: &str) -> Answer {
    calls(api, "read", json!({"path": path}))
}

/// A reply of these events, to a prompt that the server counts as this many tokens.
fn counted(events: Vec<Value>, finish: &str, prompt_tokens: usize) -> Answer {
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 50});
    let last = json!({"choices": [{"finish_reason": finish}], "usage": usage});
    Answer::events(&[events, vec![last]].concat())
}

fn read_at(path: &str, prompt_tokens: usize) -> Answer {
    counted(calling(CHAT, "read", &json!({"path": path})), "stop", prompt_tokens)
}

fn write_fruit(world: &World) {
    world.write("old", "a line of plums\n".repeat(100));
    world.write("new", "a line of pears\n");
    world.write("long", format!("first\n{}last\n", "a longer line, full of figs\n".repeat(1200)));
}

/// Whether the task is there, with notes in place of `old`, and `new` as it was read.
fn is_compacted(body: &str) -> bool {
    ["Count the fruit", "Notes.", "pears"].iter().all(|it| body.contains(it))
        && !body.contains("plums")
}

#[test]
fn the_past_is_summarised_and_the_results_that_are_unread_are_kept() {
    let answers = ["Notes.", "Done.", "Again."].map(|it| answer(CHAT, it));
    let (world, server) =
        served(CHAT, WINDOW, [read(CHAT, "old"), read_at("new", 7000)].into_iter().chain(answers));
    write_fruit(&world);
    let result = world.run(&["Count the fruit"]);
    assert_fields(&result, json!({"text": "Done.", "usage": {"own": {"requests": 4}}}));
    world.brood(&["resume", text(&result["runId"])]).exits(0);

    let bodies = server.bodies();
    assert!(bodies[2].matches("plums").count() == 100 && !bodies[2].contains("pears"));
    assert!(is_compacted(&bodies[3]) && is_compacted(&bodies[4]), "{bodies:?}");
    assert_eq!(server.seen()[3].body["messages"][3]["role"], "tool");
    assert_eq!(
        texts_of(&world.transcript(&result["runId"]), "toolResult")[0].matches("plums").count(),
        100
    );
}

#[test]
fn a_result_is_cut_to_fit_and_stored_whole() {
    for api in APIS {
        let (world, server) = served(api, WINDOW, [read(api, "long"), answer(api, "Done.")]);
        write_fruit(&world);
        let result = world.run(&["go"]);
        let sent = &server.bodies()[1];
        assert!(["first", "The middle is cut here", "last"].iter().all(|it| sent.contains(it)));
        assert!((12_000..8192 * 3).contains(&sent.len()), "{}", sent.len());
        assert_eq!(
            texts_of(&world.transcript(&result["runId"]), "toolResult")[0].matches("figs").count(),
            1200
        );
    }
}

#[test]
fn a_file_whose_text_was_cut_is_not_replaced_until_it_is_read_whole() {
    let write = || calls(CHAT, "write", json!({"path": "./long", "content": "plums"}));
    let shorten =
        calls(CHAT, "bash", json!({"command": "grep -c figs long > count; echo a > long"}));
    let answers = [read(CHAT, "long"), write(), shorten, read(CHAT, "long"), write()];
    let (world, server) = served(CHAT, WINDOW, answers.into_iter().chain([answer(CHAT, "Done.")]));
    write_fruit(&world);
    assert_eq!(world.run(&["go"])["text"], "Done.");
    assert_has(&server.bodies()[2], "what you do not see would be lost");
    assert_eq!(["count", "long"].map(|it| world.read(it).unwrap()), ["1200\n", "plums"]);
}

#[test]
fn the_window_is_looked_up_once_the_conversation_has_grown() {
    let listed = json!({"data": [{"id": "m", "max_model_len": 8192}, {"id": "other"}]});
    let loaded = json!({"models": [{"name": "m:latest", "context_length": 8192}]});
    for (provider, path, list) in [("real", "/v1/models", listed), ("ollama", "/api/ps", loaded)] {
        let world = World::new();
        let looks = [read(CHAT, "old"), read_at("new", 7000), Answer::json(200, &list)];
        let server =
            model_server(looks.into_iter().chain(["Notes.", "Done."].map(|it| answer(CHAT, it))));
        world.config(&server.provider(provider, CHAT));
        write_fruit(&world);
        assert_eq!(
            world.run(&["--model", &format!("{provider}/m"), "Count the fruit"])["text"],
            "Done."
        );
        assert_has(&server.seen()[2].head, &format!("GET {path} "));
        assert!(is_compacted(&server.bodies()[4]));
    }
}

#[test]
fn a_request_that_is_too_long_or_fills_the_window_is_compacted() {
    let full =
        json!({"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}});
    let full = [saying("anthropic", "Half"), vec![full, json!({"type": "message_stop"})]].concat();
    let refusals = APIS.map(|api| (api, Answer::error(400, "Prompt too long")));
    for (api, overflow) in refusals.into_iter().chain([
        ("anthropic", Answer::events(&full)),
        (CHAT, counted(saying(CHAT, "Half"), "length", 8142)),
        (CHAT, Answer::error(429, "Request too large on tokens per min: Limit 30000")),
    ]) {
        let answers = [
            read(api, "old"),
            read(api, "new"),
            overflow,
            answer(api, "Notes."),
            answer(api, "Done."),
        ];
        let (world, server) = served(api, WINDOW, answers);
        write_fruit(&world);
        assert_eq!(world.run(&["Count the fruit"])["text"], "Done.");
        assert!(is_compacted(&server.bodies()[4]));
    }
}

#[test]
fn a_request_that_cannot_be_shortened_fails_the_run() {
    let (world, server) =
        served(CHAT, "", [read(CHAT, "new"), Answer::error(400, "Prompt too long")]);
    write_fruit(&world);
    assert_eq!(world.run(&["go"])["error"]["code"], "context_overflow");
    assert_eq!(server.seen().len(), 2);
}

#[test]
fn the_output_limit_leaves_room_for_the_prompt() {
    let refusal =
        Answer::error(400, "The maximum context length is 8192 tokens, and you asked for 9500");
    let (world, server) = served(
        CHAT,
        "[models.'real/m']\nmax_output_tokens = 8000",
        [refusal, answer(CHAT, "Done.")],
    );
    assert_eq!(world.run(&["go"])["text"], "Done.");
    let request = &server.seen()[1].body;
    assert!(request["max_tokens"].as_u64().unwrap() + request.to_string().len() as u64 / 4 <= 8192);
}

#[test]
fn a_bad_summary_is_asked_for_again_and_then_replaced_by_an_excerpt() {
    for (second, kept, notice_count) in
        [(answer(CHAT, "Notes."), "Notes.", 0), (Answer::error(400, "No"), "plums", 1)]
    {
        let answers = [
            read(CHAT, "old"),
            read_at("new", 7000),
            answer(CHAT, ""),
            second,
            answer(CHAT, "Done."),
        ];
        let (world, server) = served(CHAT, WINDOW, answers);
        write_fruit(&world);
        let events = world.brood(&["run", "--events", "go"]).exits(0).json_lines();
        assert_has(&server.bodies()[4], kept);
        assert_eq!(notices(&events).len(), notice_count);
    }
}

#[test]
fn a_server_that_silently_cuts_the_prompt_is_noticed_and_its_reply_not_used() {
    let (world, server) = served(CHAT, "", []);
    write_fruit(&world);
    server.respond(|request| {
        let body = request.body.to_string();
        match body.len() / 4 {
            4097.. => counted(saying(CHAT, "How can I help?"), "stop", 4096),
            tokens if body.contains("figs") => counted(saying(CHAT, "Figs."), "stop", tokens),
            tokens => read_at("long", tokens),
        }
    });
    let events = world.brood(&["run", "--events", "go"]).exits(0).json_lines();
    assert_eq!(
        (text(&events.last().unwrap()["text"]), &*streamed_text(&events)),
        ("Figs.", "Figs.")
    );
    assert_has(notices(&events)[0], "context window of 4096 tokens");

    let too_long = world.run(&[&"A very long task. ".repeat(3000)]);
    assert_fields(&too_long, json!({"text": "", "error": {"code": "context_overflow"}}));
}

#[test]
fn later_prompts_outlast_every_summary_word_for_word() {
    let say = |text| answer(CHAT, text);
    let overwrite = calls(CHAT, "write", json!({"path": "old", "content": "from memory"}));
    let answers = [
        [say("First."), say(""), read(CHAT, "old"), read_at("new", 7000), say("Notes.")],
        [read(CHAT, "new"), read_at("new", 7000), say("Notes."), overwrite, say("Done.")],
    ];
    let (world, server) = served(CHAT, WINDOW, answers.into_iter().flatten());
    write_fruit(&world);
    let run = world.run(&["Count the fruit"])["runId"].take();
    assert_has(&world.brood(&["resume", text(&run), "Now weigh it"]).exits(0).stdout, "Done.");

    let last = server.bodies().pop().unwrap();
    assert!(is_compacted(&last) && !last.contains("held no answer"), "{last}");
    assert_eq!(last.matches("Now weigh it").count(), 1);
    assert_has(&world.read("old").unwrap(), "plums");
}
