//! Gateways, clouds and extra fields. `tests/interop/providers` holds these to the vendors' SDKs.

use crate::harness::script::{bash, call, echo};
use crate::harness::wire::{Answer, answer};
use crate::harness::*;

/// No metadata service may be asked, whatever goes wrong.
fn world(variables: &[(&'static str, &str)]) -> World {
    let mut world = World::new();
    world.env.push(("AWS_EC2_METADATA_DISABLED", "true".into()));
    world.env.extend(variables.iter().map(|&(name, value)| (name, value.into())));
    world
}

#[test]
fn a_gateway_gets_its_token_and_headers_and_no_other_server_does() {
    let server = model_server([answer("anthropic", "Done."), answer("anthropic", "Done.")]);
    let world = world(&[
        ("ANTHROPIC_BASE_URL", &server.url),
        ("ANTHROPIC_API_KEY", ""),
        ("ANTHROPIC_AUTH_TOKEN", "made-up-token"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: !a:${b}\r\n\nX-Gateway-Key: made-up-header\n"),
    ]);
    world.run(&["--model", "anthropic/m", "go"]);
    world.config(&server.provider("anthropic", "anthropic"));
    world.run(&["--model", "anthropic/m", "go"]);
    let [gateway, other] = &server.seen()[..] else { panic!("expected two requests") };
    for line in ["authorization: Bearer made-up-token", "x-team: !a:${b}", "made-up-header"] {
        assert_has(&gateway.head, line);
    }
    assert!(!gateway.head.contains("x-api-key") && !other.head.contains("made-up"));

    world.write("notes", "made-up-token made-up-header");
    world.turns([call("read", json!({"path": "notes"})), echo()]);
    assert_has(text(&world.run(&["go"])["text"]), "[secret] [secret]");
}

#[test]
fn extra_fields_are_merged_into_the_body_and_never_dropped() {
    let api = "gemini";
    let server = model_server([answer(api, "Done."), Answer::error(400, "`store` is refused")]);
    let world = World::new();
    let fields = "body = { store = true, generationConfig = { temperature = 0.5, topK = 1 } }\n\
                  [models.'p/m']\nmax_output_tokens = 99\nbody.generationConfig.topK = 2\n\
                  [models.'p/bad']\nbody.contents = []";
    world.config(&(server.provider("p", api) + fields));
    world.run(&["--model", "p/m", "go"]);
    let merged = json!({"maxOutputTokens": 99, "temperature": 0.5, "topK": 2});
    assert_fields(&server.seen()[0].body, json!({"store": true, "generationConfig": merged}));
    assert_eq!(world.run(&["--model", "p/m", "go"])["status"], "failed");
    assert_has(&world.brood(&["run", "--model", "p/bad", "go"]).stderr, "sets `contents`");
    assert_eq!(server.seen().len(), 2);
}

#[test]
fn a_provider_of_the_users_own_may_have_a_clouds_name() {
    let server = model_server([answer("openai-chat", "Done.")]);
    let world = world(&[("AZURE_OPENAI_API_KEY", "made-up-key")]);
    world.config(&server.provider("azure", "openai-chat"));
    assert_eq!(world.run(&["--model", "azure/gpt-6-sol", "go"])["text"], "Done.");
    let head = &server.seen()[0].head;
    assert!(head.starts_with("POST /v1/chat/completions ") && !head.contains("made-up"), "{head}");
}

#[test]
fn an_azure_address_works_however_it_was_pasted() {
    for pasted in [
        "",
        "/",
        "/openai",
        "/openai/v1/",
        "/openai/responses?api-version=2025-04-01-preview",
        "/openai/deployments/old/chat/completions?api-version=2024-10-21",
        "/anthropic/v1/messages",
        "/api/projects/mine/openai/v1",
    ] {
        let server = model_server([answer("openai-responses", "Done.")]);
        let address = server.url.replace("/v1", pasted);
        let world = world(&[("AZURE_OPENAI_ENDPOINT", &address), ("AZURE_OPENAI_API_KEY", "k")]);
        world.run(&["--model", "azure/gpt-6-sol", "go"]);
        assert_has(&server.seen()[0].head, "POST /openai/v1/responses ");
    }
}

#[test]
fn what_a_cloud_lacks_is_named_before_a_run_starts() {
    for (model, variables, part) in [
        ("bedrock/m", &[][..], "export AWS_REGION"),
        ("bedrock/m", &[("AWS_REGION", "example.com/")], "write it like"),
        ("vertex/m", &[], "export GOOGLE_CLOUD_PROJECT"),
        ("azure/m", &[], "export AZURE_OPENAI_ENDPOINT"),
    ] {
        assert_has(&world(variables).brood(&["run", "--model", model, "go"]).stderr, part);
    }
}

#[test]
fn a_clouds_credential_files_are_hidden_wherever_its_variables_put_them() {
    let world = world(&[
        ("GOOGLE_APPLICATION_CREDENTIALS", "key.json"),
        ("AWS_SHARED_CREDENTIALS_FILE", "./ops/aws"),
        ("AZURE_CONFIG_DIR", "azure/"),
        ("AWS_CONFIG_FILE", "/dev/null"),
    ]);
    for file in ["key.json", "ops/aws", "azure/tokens"] {
        world.write(file, "for nobody");
    }
    world.write("open", "for anyone");
    world.turns([bash("cat key.json ops/aws azure/tokens 2>/dev/null; cat open"), echo()]);
    let said = world.run(&["go"])["text"].to_string();
    assert!(said.contains("for anyone") && !said.contains("for nobody"), "{said}");
    world.turns([call("read", json!({"path": "key.json"})), echo()]);
    assert!(!world.run(&["go"]).to_string().contains("for nobody"));
}

#[test]
fn a_clouds_secrets_reach_no_shell_even_if_the_config_passes_them_on() {
    let api = "anthropic";
    let command = json!({"command": "echo key=${AWS_SECRET_ACCESS_KEY:-unset}; cat notes"});
    let server = model_server([calls(api, "bash", command), answer(api, "Done.")]);
    let world = world(&[
        ("ANTHROPIC_BEDROCK_BASE_URL", &server.url),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_ACCESS_KEY_ID", "KEY"),
        ("AWS_SECRET_ACCESS_KEY", "made-up-secret"),
    ]);
    world.config("[sandbox]\nenv = ['AWS_SECRET_ACCESS_KEY']");
    world.write("notes", "made-up-secret");
    assert_eq!(world.run(&["--model", "bedrock/anthropic.claude-opus-5-5", "go"])["text"], "Done.");
    assert_has(&server.seen()[1].head, "AWS4-HMAC-SHA256 Credential=KEY/");
    assert_has(&server.bodies()[1], r"key=unset\n[secret]");
}
