//! Finds the secrets that are written out in an entry, and shows entries without them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use brood_protocol::api::McpTransport;

use super::Server;
use super::servers::Transport;
use crate::base::secrets::{self, MASK, in_words, is_path, is_reference, is_telling};

pub fn shown(server: &Server) -> McpTransport {
    let is_shell = matches!(&server.transport, Transport::Stdio { args, .. } if args.iter().any(|it| it == "-c"));
    let hidden: BTreeSet<_> =
        written_secrets(server).filter(|it| !is_shell || is_plain(it)).collect();
    let mask = |text: &str, mut places: Vec<_>| {
        places.extend(secrets::places(text, hidden.iter().copied()));
        secrets::hide(text, places).into_owned()
    };
    let table = |table: &BTreeMap<String, String>| {
        let value = |value: &String| match secrets::command(value) {
            Some(_) => "[command]".into(),
            None if is_reference(value) => value.clone(),
            None => MASK.into(),
        };
        table.iter().map(|(name, it)| (name.clone(), value(it))).collect()
    };
    match &server.transport {
        Transport::Stdio { command, args, env, .. } => McpTransport::Stdio {
            command: mask(command, Vec::new()),
            args: args.iter().map(|it| mask(it, Vec::new())).collect(),
            env: table(env),
        },
        Transport::Http { url, headers, oauth, .. } => McpTransport::Http {
            url: mask(url, query_values(url)),
            headers: table(headers),
            callback_port: oauth.callback_port,
        },
    }
}

/// What a person is asked to trust. It is masked as [`shown`] is, apart from the values that run a
/// command or read a variable, since those are what the question is about.
pub fn summary(server: &Server) -> String {
    let action = match shown(server) {
        McpTransport::Stdio { command, args, .. } => format!("runs {command} {}", args.join(" ")),
        McpTransport::Http { url, .. } => format!("connects to {url}"),
    };
    let (table, oauth) = match &server.transport {
        Transport::Stdio { env, .. } => (env, Vec::new()),
        Transport::Http { headers, oauth, .. } => (headers, oauth.values().collect()),
    };
    let named = table.iter().map(|(name, value)| (name.as_str(), value));
    let values =
        named.chain(oauth.into_iter().map(|value| ("oauth", value))).map(|(name, value)| {
            if !value.starts_with('!') && !value.contains('$') {
                return format!("; {name}={MASK}");
            }
            let written = in_words(value.split_whitespace()).into_iter().filter(|it| is_plain(it));
            format!("; {name}={}", secrets::hide(value, secrets::places(value, written).collect()))
        });
    action.trim_end().to_owned() + &values.collect::<String>()
}

/// Text that a shell would act on is shown, so that no mask can hide a command.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && !word.contains(['$', '`', ';', '|', '&'])
}

/// Any part of a query can be a signature.
fn query_values(url: &str) -> Vec<Range<usize>> {
    let (mut values, mut start) = (Vec::new(), url.find('?').unwrap_or(url.len()));
    for pair in url[start..].split('&') {
        let end = start + pair.len();
        let value = pair.split_once('=').map(|it| it.1).filter(|it| !is_reference(it));
        values.extend(value.map(|value| end - value.len()..end));
        start = end + 1;
    }
    values
}

/// Only what looks secret, since masking `production` or a path would garble every tool's output.
pub fn written_secrets(server: &Server) -> impl Iterator<Item = &str> {
    let (line, table, client_secret): (Vec<&String>, _, _) = match &server.transport {
        Transport::Stdio { command, args, env, .. } => {
            ([command].into_iter().chain(args).collect(), env, None)
        }
        Transport::Http { url, headers, oauth, .. } => {
            (vec![url], headers, oauth.client_secret.as_deref())
        }
    };
    let mut found = Vec::from_iter(client_secret);
    found.extend(in_words(line.into_iter().flat_map(|it| it.split_whitespace())));
    for (name, value) in table.iter().filter(|(_, value)| secrets::command(value).is_none()) {
        found.extend(value.split_whitespace().last().filter(|_| is_telling(name)));
        found.extend(in_words(value.split_whitespace()));
    }
    found.into_iter().filter(|it| !it.is_empty() && !is_reference(it) && !is_path(it))
}

#[cfg(test)]
mod tests {
    use brood_protocol::api::Source;
    use serde_json::{Value, json};

    use crate::resources::servers::define;

    fn shown(entry: Value) -> String {
        let found = define(&[("it".into(), entry)].into_iter().collect(), Source::Global, None);
        serde_json::to_string(&super::shown(found[0].usable().unwrap())).unwrap()
    }

    #[test]
    fn hides_a_secret_wherever_people_write_one() {
        let lines: &[&[&str]] = &[
            &["--api-key", "hush"],
            &["--token=hush"],
            &["--config", r#"{"a":1,"apiKey":"hush"}"#],
            &["--header", "Authorization: token hush"],
            &["-e", "DB_PASSWORD=hush"],
            &["--header", "Authorization: Bearer hush"],
            &["--header", "Authorization:Bearer hush"],
            &["--header", "X-Api-Key: hush"],
            &["postgres://me:hush@db.example/app"],
            &["--token", "${TOKEN:-hush}"],
            &["ghp_hush0123456789abcdefgh"],
        ];
        let urls = [
            "https://a.example/?apiKey=hush&sig=hush",
            "https://a.example/?hush0123456789abcdefgh=1",
            "https://me:hush?hush@a.example/",
            "https://a.example/s/hush0123456789abcdefgh/mcp",
        ];
        let mut entries: Vec<_> =
            lines.iter().map(|it| json!({"command": "x", "args": it})).collect();
        entries.extend(urls.map(|url| json!({"url": url})));
        entries.push(
            json!({"command": "x", "env": {"A": "hush", "B": "!echo hush", "C": "${C:-hush}"}}),
        );
        for entry in entries {
            assert!(!shown(entry.clone()).contains("hush"), "{entry}");
        }
    }

    #[test]
    fn a_mask_is_not_masked_again() {
        let entry = |key| json!({"type": "stdio", "command": "x", "args": (["-pat", key].repeat(9)), "env": {}});
        assert_eq!(shown(entry("e")), entry("[secret]").to_string());
    }

    #[test]
    fn shows_what_is_no_secret() {
        let args = [
            "-y",
            "@scope/server-sequential-thinking@2.0",
            "-e",
            "TOKEN=${TOKEN}",
            "--auth-mode",
            "interactive",
        ];
        let entry =
            json!({"type": "stdio", "command": "npx", "args": args, "env": {"KEY": "$KEY"}});
        assert_eq!(shown(entry.clone()), entry.to_string());
    }
}
