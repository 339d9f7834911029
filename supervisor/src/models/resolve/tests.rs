use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::config::Settings;

fn config(text: &str) -> Config {
    Config::default().with(&Settings::from_toml(text, Path::new("config.toml")).unwrap())
}

fn variables(name: &str) -> Option<String> {
    (name == "ANTHROPIC_API_KEY").then(|| "key".into())
}

/// What `name` resolves to, if each catalog that is asked for holds `live`.
fn resolved(name: &str, config: &Config, live: &[&str]) -> Result<String, Error> {
    let catalog = Arc::new(live.iter().map(|id| (id.to_string(), ModelFacts::default())).collect());
    let lookup = Lookup::of(follow(name, config)?.unwrap(), None, config, variables);
    let catalogs = lookup.needs(config).into_iter().map(|it| (it, Ok(Arc::clone(&catalog))));
    let (provider, id) = lookup.finish(config, &catalogs.collect())?;
    Endpoint::of(provider, config, variables)?;
    Ok(format!("{provider} {id}"))
}

const TWO_PROVIDERS: &str = r#"
    providers.a = { api = "scripted", models = ["both", "only-a"] }
    providers.b = { api = "scripted", models = ["both"] }
    aliases = { fast = "quick", quick = "only-a", ping = "pong", pong = "ping" }
"#;

#[test]
fn a_family_stays_at_the_cloud_and_in_the_region_that_is_in_use() {
    let at = |model| config(&format!("model = '{model}'\nproviders.bedrock.region = 'eu-west-1'"));
    let live = ["eu", "us", "global"].map(|it| format!("{it}.anthropic.claude-opus-4-6-v1"));
    let live = [&*live[0], &live[1], &live[2], "us.anthropic.claude-opus-5"];
    let europe = at("bedrock/eu.anthropic.claude-sonnet-4-6");
    assert_eq!(resolved("opus", &europe, &live).unwrap(), format!("bedrock {}", live[0]));
    let unplaced = resolved("opus", &at("bedrock/arn:aws:bedrock:eu-west-1:1:profile/x"), &live);
    assert!(unplaced.unwrap_err().message.contains("[aliases]"));

    let pinning = |name: &str| (name == "ANTHROPIC_DEFAULT_OPUS_MODEL").then(|| "arn:x".into());
    let pinned = Lookup::of("opus", None, &europe, pinning).finish(&europe, &Catalogs::new());
    assert_eq!(pinned.unwrap(), ("bedrock", "arn:x".into()));
}

#[test]
fn resolves_each_way_of_naming_a_model() {
    let config = config(TWO_PROVIDERS);
    for (name, expected) in [
        ("b/both", "b both"),
        (" only-a ", "a only-a"),
        ("Fast", "a only-a"),
        ("ollama/vendor/name:8b", "ollama vendor/name:8b"),
        ("sonnet", "anthropic claude-sonnet-4-5"),
    ] {
        let live = ["claude-sonnet-4", "claude-sonnet-4-5"];
        assert_eq!(resolved(name, &config, &live).unwrap(), expected);
    }
}

#[test]
fn each_error_has_its_fix() {
    let config = config(TWO_PROVIDERS);
    for (name, code, fix) in [
        ("both", ErrorCode::AmbiguousModel, "a/both or b/both"),
        ("b/only-a", ErrorCode::UnknownModel, "`providers.b.models`"),
        ("c/both", ErrorCode::UnknownModel, "use one of a, anthropic, azure, b,"),
        ("ollama/", ErrorCode::UnknownModel, "`ollama/ID`"),
        ("flash", ErrorCode::UnknownModel, "`flash = \"PROVIDER/ID\"`"),
        ("openai/gpt-5", ErrorCode::Unauthenticated, "OPENAI_API_KEY"),
        ("ping", ErrorCode::InvalidConfig, "`[aliases]`"),
    ] {
        let error = resolved(name, &config, &[]).unwrap_err();
        assert!(error.code == code && error.message.contains(fix), "{name}: {error:?}");
    }
}

#[test]
fn a_key_alone_does_not_get_a_provider_contacted() {
    let config = config("model = 'ollama/x'");
    let needs = |name| Lookup::of(name, None, &config, variables).needs(&config);
    assert_eq!(needs("claude-sonnet-4"), ["ollama"]);
    assert_eq!(needs("anthropic/claude-sonnet-4"), [""; 0]);
}

#[test]
fn a_vendors_key_stays_with_its_own_address() {
    let key = |url| {
        let config = config(&format!("providers.anthropic.base_url = '{url}'"));
        Endpoint::of("anthropic", &config, variables).unwrap().config.api_key
    };
    assert_eq!(key("https://api.anthropic.com").as_deref(), Some("$ANTHROPIC_API_KEY"));
    assert_eq!(key("https://proxy.example"), None);
}

#[test]
fn a_check_reports_what_is_sure_to_fail() {
    let config = config(
        "providers.open = { api = 'openai-chat', base_url = 'http://x.example', api_key = '!false' }
         providers.locked = { api = 'openai-chat', base_url = 'http://x.example', api_key = '$BROOD_UNSET' }",
    );
    for name in ["inherit", "open/any", "perhaps-in-a-catalog"] {
        assert_eq!(check(&config, name), Ok(()));
    }
    assert_eq!(check(&config, "locked/any").unwrap_err().code, ErrorCode::Unauthenticated);
    assert_eq!(check(&config, "absent/any").unwrap_err().code, ErrorCode::UnknownModel);
}

#[test]
fn thinking_maps_to_the_nearest_level_offered() {
    use Thinking::*;
    for (wanted, offered, expected) in [
        (Max, Some(&[Low, High][..]), Some(High)),
        (Medium, Some(&[Low, High]), Some(Low)),
        (Minimal, Some(&[Off, High]), Some(High)),
        (Off, Some(&[Off, High]), Some(Off)),
        (Off, Some(&[Low, High]), Some(Low)),
        (High, Some(&[]), None),
        (Max, None, Some(High)),
        (Off, None, None),
    ] {
        assert_eq!(nearest_level(wanted, offered), expected, "{wanted:?} of {offered:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_strongest_wish_that_may_count_wins(given: [Option<bool>; 5], allow: bool) {
        let names = ["pick", "requested", "role", "subagent", "parent"];
        let name = |at: usize| given[at].map(|real| if real { names[at] } else { "Inherit" });
        let wish = |at| ModelPreference { model: name(at), thinking: None };
        let is_protected = given[2] == Some(true) && !allow;
        let mut config = Config { subagent_model: name(3).map(Into::into), ..Config::default() };
        if is_protected {
            // Following this would be an error.
            config.aliases.extend([("requested", "x"), ("x", "requested")].map(|(a, b)| (a.into(), b.into())));
        }
        let preferences = ModelPreferences {
            pick: wish(0),
            requested: wish(1),
            role: wish(2),
            allow_parent_model_override: allow,
            parent: wish(4),
        };
        let winner = (0..5).find(|&at| given[at] == Some(true) && !(at == 1 && is_protected));
        prop_assert_eq!(preferences.model(&config).ok().map(|it| it.0), winner.map(|at| names[at]));
    }
}
