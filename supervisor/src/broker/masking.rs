//! Finds the secrets that are written out in an entry, and shows entries without them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use brood_protocol::api::{Availability, McpEntry, McpOverview, McpTransport};

use crate::base::secrets::{self, MASK, is_path, is_reference, is_telling, is_token};
use crate::library::LibraryView;
use crate::policy::mcp_access::{self, ServerIdentity};
use crate::resources::servers::Transport;
use crate::resources::{Found, Server};

pub fn overview(view: &LibraryView) -> McpOverview {
    let entry = |found: &Found<Server>| {
        let (mut listing, server) = (found.listing.clone(), found.item.as_deref());
        if let (Some(scope), Some(_)) = (listing.source.scope(), found.usable())
            && let Err(why) =
                mcp_access::entry(view, &ServerIdentity { scope, name: listing.name.clone() })
        {
            (listing.status, listing.reason) = (Availability::Disabled, Some(why));
        }
        McpEntry { listing, transport: server.map(shown) }
    };
    McpOverview {
        servers: view.servers.iter().map(entry).collect(),
        skipped: view.unread_mcp_files().cloned().collect(),
    }
}

pub fn shown(server: &Server) -> McpTransport {
    let hidden: BTreeSet<_> = written_secrets(server).collect();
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
        Transport::Http { url, headers, .. } => {
            McpTransport::Http { url: mask(url, query_values(url)), headers: table(headers) }
        }
    }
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
        Transport::Http { url, headers, oauth } => {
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

fn in_words<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let (mut found, mut before) = (Vec::new(), "");
    for word in words {
        let is_label = before.starts_with('-') && !before.contains('=') || before.ends_with(':');
        if ends_with_scheme(before) || is_label && is_telling(before) && !word.starts_with('-') {
            found.push(word);
        }
        let pairs = word.split(['?', '&', ';', ',']).filter_map(|it| it.split_once(['=', ':']));
        let pairs = pairs.filter(|(name, _)| is_telling(name) && !name.contains('/'));
        found.extend(pairs.map(|(_, value)| value).filter(|_| !is_reference(word)));
        let authority = word.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        found.extend(authority.map(|(user, _)| user.split_once(':').map_or(user, |it| it.1)));
        let is_part = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        let is_file = word.starts_with(['/', '~', '.']);
        found.extend(word.split(|it| !is_part(it)).filter(|it| !is_file && is_token(it)));
        before = word;
    }
    found.retain(|it| !ends_with_scheme(it));
    found
}

fn ends_with_scheme(word: &str) -> bool {
    matches!(
        word.rsplit([':', '=']).next(),
        Some("Bearer" | "bearer" | "Basic" | "Token" | "token")
    )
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
