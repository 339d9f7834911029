use brood_protocol::api::{McpTransport, Source};
use serde_json::{Map, Value, json};

use super::parts;
use crate::base::secrets::{self, Known, MASK};
use crate::broker::ToolCatalog;
use crate::models::schema;
use crate::resources::masking;
use crate::resources::servers;

/// An entry of `mcp.json` is shown without any secret that is written in it.
pub fn servers(data: &[u8]) {
    let Some([text]) = parts(data) else { return };
    let entries = servers::entries(&text).unwrap_or_default();
    for server in servers::define(&entries, Source::Project, None).iter().flat_map(|it| &it.item) {
        let shown = match masking::shown(server) {
            McpTransport::Stdio { command, args, .. } => [vec![command], args].concat(),
            McpTransport::Http { url, .. } => vec![url],
        };
        for shown in shown {
            assert!(shown.len() <= text.len() * MASK.len(), "it grew to {} bytes", shown.len());
            for secret in masking::written_secrets(server) {
                assert!(!shown.split(MASK).any(|it| it.contains(secret)), "{secret} in {shown}");
            }
        }
    }
}

/// Given a text and two secrets: no byte of either is left in the masked text. And as a template,
/// the text takes each variable's value as it stands.
pub fn secrets(data: &[u8]) {
    let Some([text, one, other]) = parts(data) else { return };
    let (mut known, mut is_public) = (Known::default(), vec![true; text.len()]);
    for secret in [&one, other.trim_end()] {
        known.remember(secret);
        for (at, _) in text.match_indices(secret).filter(|_| secret.len() >= 8) {
            is_public[at..at + secret.len()].fill(false);
        }
    }
    let masked = secrets::hide(&text, secrets::places(&text, known.texts()).collect());
    let left: usize = masked.split(MASK).map(str::len).sum();
    assert!(left <= is_public.iter().filter(|it| **it).count(), "too much is left: {masked}");

    let plain = secrets::expand(&text, |_| Some("\0".into())).expect("each variable is set");
    let tricky = secrets::expand(&text, |_| Some("${A}$B".into())).expect("each variable is set");
    assert_eq!(tricky.replace('\0', "${A}$B"), plain.replace('\0', "${A}$B"));
    assert!(text.contains('$') || plain == text);
}

/// Any schema becomes a plain object's, whose arguments have names that fit and lead back.
pub fn tools(data: &[u8]) {
    let Ok(written) = serde_json::from_slice::<Value>(data) else { return };
    let adapted = Value::from(schema::adapted(&written.to_string()));
    assert_eq!(Value::from(schema::adapted(&adapted.to_string())), adapted);
    assert!(adapted["type"] == "object");
    assert!(["allOf", "anyOf", "oneOf", "not"].iter().all(|it| adapted.get(it).is_none()));
    let properties = |schema: &Value| -> Map<_, _> {
        schema["properties"].as_object().cloned().unwrap_or_default()
    };
    let own = properties(&adapted);
    assert!(properties(&written).keys().all(|name| own.contains_key(name)));

    for tool in ToolCatalog::new(vec![json!({"name": "it", "inputSchema": written})]).tools.values()
    {
        let shown = properties(&serde_json::from_str(&tool.schema).expect("it is JSON"));
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        assert!(shown.keys().all(|it| (1..=64).contains(&it.len()) && it.chars().all(is_allowed)));
        assert!(tool.restore(shown).keys().eq(own.keys()));
    }
}
