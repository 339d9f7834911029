//! Secrets that can be told by their look alone, wherever they stand.

use std::ops::Range;

use memchr::memmem;

use super::recognize::is_ordinary_password;

#[rustfmt::skip]
const TOKEN_PREFIXES: &[&str] = &[
    "AIza", "AKIA", "ASIA", "dop_v1_", "gho_", "ghp_", "ghr_", "ghs_", "ghu_", "github_pat_",
    "glpat-", "gsk_", "hf_", "npm_", "pypi-", "rk_live_", "shpat_", "sk-", "sk_live_", "sk_test_",
    "whsec_", "xai-", "xapp-", "xoxb-", "xoxp-",
];

/// A token has this many characters after its prefix, and no name has so many that look random.
const TOKEN_BODY_BYTES: usize = 16;

/// Each line of a private key, apart from its last, is at least this long.
const KEY_LINE_BYTES: usize = 40;

/// Room between two lines of a key, for a header or the path that `grep` puts before each.
const KEY_GAP_BYTES: usize = 300;

pub fn places(text: &str) -> Vec<Range<usize>> {
    let mut places: Vec<_> = tokens(text).chain(url_credentials(text)).collect();
    for marker in memmem::find_iter(text.as_bytes(), "PRIVATE KEY") {
        places.extend(key_lines(text, marker));
    }
    places
}

/// The end of `text`, if more could make it a token or a URL's password.
pub fn unfinished(text: &str) -> Option<&str> {
    let word = text.rsplit(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it)).next()?;
    let is_token = TOKEN_PREFIXES.iter().any(|it| word.len() > it.len() && word.starts_with(it));
    let password = || {
        let (_, authority) = text.rsplit(char::is_whitespace).next()?.rsplit_once("://")?;
        let (_, rest) = authority.split_once(':').filter(|_| !authority.contains(['/', '@']))?;
        let is_port = rest.bytes().all(|it| it.is_ascii_digit());
        (!is_port).then_some(rest)
    };
    password().or(is_token.then_some(word))
}

/// The runs of bytes from `from` on that `is_part` accepts. It must accept only ASCII.
fn runs(
    text: &str,
    mut from: usize,
    is_part: fn(&u8) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    std::iter::from_fn(move || {
        let start = from + bytes[from..].iter().position(is_part)?;
        from = start + bytes[start..].iter().take_while(|it| is_part(it)).count();
        Some(start..from)
    })
}

fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let words = runs(text, 0, |it| it.is_ascii_alphanumeric() || b"_-".contains(it));
    words.filter(|word| word.len() >= TOKEN_BODY_BYTES).filter(|place| {
        let (before, word) = (&text[..place.start], &text[place.clone()]);
        let body = TOKEN_PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix));
        body.is_some_and(looks_random) || (looks_random(word) && announces_token(before))
    })
}

fn looks_random(text: &str) -> bool {
    let has = |class: fn(&u8) -> bool| text.as_bytes().iter().any(class);
    let is_unbroken = text.split(['_', '-']).any(|part| part.len() >= TOKEN_BODY_BYTES);
    let is_mixed = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    text.len() >= TOKEN_BODY_BYTES
        && has(u8::is_ascii_digit)
        && (is_mixed || is_unbroken && has(u8::is_ascii_alphabetic))
}

/// Whether what follows `before` is a header's credential or a JWT's signature.
fn announces_token(before: &str) -> bool {
    let end =
        |bytes: usize| &before[before.ceil_char_boundary(before.len().saturating_sub(bytes))..];
    let schemes = ["bearer ", "authorization: basic ", "authorization: token "];
    let mut parts = end(4096).rsplit(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
    schemes.iter().any(|scheme| end(scheme.len()).eq_ignore_ascii_case(scheme))
        || (before.ends_with('.') && parts.by_ref().skip(1).take(2).all(|it| it.starts_with("eyJ")))
}

/// The password of `https://user:password@host`, or a token that stands in place of both.
fn url_credentials(text: &str) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text.as_bytes(), "://").filter_map(|scheme_end| {
        let start = scheme_end + "://".len();
        let ends = |it: char| it.is_whitespace() || "/\"'`".contains(it);
        let (credentials, _) = text[start..].split(ends).next()?.rsplit_once('@')?;
        let end = start + credentials.len();
        match credentials.split_once(':') {
            Some((user, "" | "x-oauth-basic")) => {
                looks_random(user).then(|| start..start + user.len())
            }
            Some((user, password)) => (password != user && !is_ordinary_password(password))
                .then(|| end - password.len()..end),
            None => looks_random(credentials).then_some(start..end),
        }
    })
}

/// The lines of the private key that may begin at `marker`. Each gets its own mask, so that lines
/// keep their numbers.
fn key_lines(text: &str, marker: usize) -> Vec<Range<usize>> {
    let (mut lines, mut last_short, mut reached) = (Vec::new(), None, marker);
    for mut run in runs(text, marker, |it| it.is_ascii_alphanumeric() || b"+/=".contains(it)) {
        // In JSON, a line begins after `\n`.
        run.start += usize::from(text[..run.start].ends_with('\\'));
        if run.start - reached > KEY_GAP_BYTES || &text[run.clone()] == "BEGIN" {
            break;
        }
        if &text[run.clone()] == "END" {
            lines.extend(last_short.filter(|_| !lines.is_empty()));
            break;
        }
        let ends_line = run.end == text.len() || text[run.end..].starts_with(['\r', '\n', '\\']);
        if ends_line && run.len() >= KEY_LINE_BYTES {
            (reached, last_short) = (run.end, None);
            lines.push(run);
        } else if ends_line && !run.is_empty() {
            last_short = Some(run);
        }
    }
    // Text that only follows a key's end is no part of one.
    let line = &text[text.ceil_char_boundary(marker.saturating_sub(24))..marker];
    if line.contains("BEGIN") { lines } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::hide;
    use super::*;

    fn masked(text: &str) -> String {
        hide(text, places(text)).into()
    }

    #[test]
    fn masks_each_shape_and_keeps_what_is_around_it() {
        let random = "a1B2".repeat(9);
        for (text, secret) in [
            ("token: @ (fetch)", format!("ghp_{random}")),
            ("KEY=\"@\"", format!("sk-ant-api03-{random}")),
            ("id = @", format!("AKIA{}", "A7".repeat(8))),
            ("http://me:@@proxy:3128", "p@ss".into()),
            ("url.https://@@host/.insteadof=gh:", random.clone()),
            ("https://@:x-oauth-basic@host/r.git", random.clone()),
            ("extraheader=AUTHORIZATION: basic @", random.clone()),
            ("eyJhbGciOiJI.eyJzdWIiOiIx.@", random.clone()),
        ] {
            assert_eq!(masked(&text.replacen('@', &secret, 1)), text.replacen('@', "[secret]", 1));
        }
    }

    #[test]
    fn masks_a_private_key_however_it_is_shown() {
        let (long, marker) = ("Ab3+".repeat(16), "RSA PRIVATE KEY-----");
        for between in ["\n", "\r\n", "\\n", "\n12\t", "\nkeys/id:3:"] {
            let key = |lines: [&str; 3]| {
                let (begin, end) = (format!("-----BEGIN {marker}"), format!("-----END {marker}"));
                [&begin, lines[0], lines[1], lines[2], &end, &long].join(between)
            };
            assert_eq!(masked(&key([&long, &long, "Qw=="])), key(["[secret]"; 3]));
        }
    }

    #[test]
    fn leaves_ordinary_text() {
        for text in [
            "npm_config_registry_mirror_2024 sk-learn-for-beginners-2024 hf_hub_download_with_retries",
            "commit 49bb45f0c1d2e3a4b5c6d7e8f90123456789abcd in ssh://git@host/r.git",
            "postgres://user:password@localhost redis://:${PASSWORD}@host amqp://guest:guest@host",
            "https://host:8080/@scope/name mailto:me@host Bearer <your token here>",
            "if line == \"-----BEGIN PRIVATE KEY-----\" {\n    start()\n}\n// END",
        ] {
            assert_eq!(masked(text), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn each_place_is_whole_characters_of_one_line(
            text in r"(é|://|@|:|\\|\n|\.|eyJ|ghp_|Bearer |BEGIN PRIVATE KEY|END|(aB3){4,14}){0,30}",
        ) {
            for place in places(&text) {
                prop_assert!(text.get(place).is_some_and(|it| !it.is_empty() && !it.contains('\n')));
            }
        }
    }
}
