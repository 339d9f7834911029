//! The secrets in a file of settings.

use brood_protocol::link::FileSecret;

use super::recognize::{in_words, is_ordinary_password, is_path, is_telling};

/// A value of any name is a token if it has this many letters and digits in a row.
const TOKEN_RUN_BYTES: usize = 24;

/// A shorter value may stand in other text too.
const DISTINCT_BYTES: usize = 8;

/// In lines of `name = value`, as `.env`, `.npmrc` and git's config have them.
pub fn in_settings(text: &str) -> Vec<FileSecret> {
    let mut found = Vec::new();
    for (left, right) in text.lines().filter_map(|line| line.split_once('=')) {
        let name = left.trim_end().rsplit([' ', '\t', '#', '\u{feff}']).next().unwrap_or_default();
        let value = unquoted(right.trim());
        if name.to_lowercase().contains("public")
            || name.eq_ignore_ascii_case("signingkey")
            || is_path(value)
        {
            continue;
        }
        if is_telling(name) {
            found.extend(secret(name, value));
        } else if name.to_lowercase().contains("hook") || !value.contains(['/', ' ']) {
            let runs = value.split(|it: char| !it.is_ascii_alphanumeric());
            found.extend(runs.filter(|it| is_token(it)).filter_map(|it| secret("", it)));
        }
    }
    found
}

/// In an MCP file, with or without comments.
pub fn in_json(text: &str) -> Vec<FileSecret> {
    let spaced = text
        .replace("\":", ": ")
        .replace(": {", " ")
        .replace("\"}", " ")
        .replace(['"', ',', '[', ']'], " ");
    let words = spaced.split_whitespace();
    let long = in_words(words).into_iter().filter(|it| it.len() >= DISTINCT_BYTES);
    long.filter_map(|it| secret("", it)).collect()
}

fn unquoted(value: &str) -> &str {
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].split(quote).next().unwrap_or_default(),
        _ => value.split(" #").next().unwrap_or_default().trim_end(),
    }
}

fn is_token(run: &str) -> bool {
    run.len() >= TOKEN_RUN_BYTES
        && run.contains(|it: char| it.is_ascii_digit())
        && run.contains(|it: char| it.is_ascii_alphabetic())
}

/// A value that could be an ordinary word is masked only after its name.
fn secret(name: &str, value: &str) -> Option<FileSecret> {
    let is_wordy = value.chars().all(|it| it.is_ascii_lowercase() || "_-. ".contains(it));
    let is_distinct = value.len() >= DISTINCT_BYTES && !is_wordy;
    let is_secret = !is_ordinary_password(value) && !value.starts_with("-----BEGIN");
    (is_secret && (is_distinct || !name.is_empty())).then(|| FileSecret {
        name: if is_distinct { "" } else { name }.into(),
        value: value.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::super::{evident_places, hide};
    use super::*;

    fn masked(text: &str, found: &[FileSecret]) -> String {
        hide(text, evident_places(text, found)).into()
    }

    #[test]
    fn masks_the_secrets_of_a_dotenv_and_none_of_its_settings() {
        let settings = "PORT=8080\nNODE_ENV=development\nMODEL=some-model-4-5-20250929\nUSE_AUTH=true\n\
            DB_PASSWORD=postgres\nNEXT_PUBLIC_KEY=pk_12345678\nALIAS_KEY=${API_KEY}\nEMPTY_KEY=\n";
        let file = |[a, b, c, d]: [&str; 4]| {
            format!(
                "\u{feff}API_KEY={a}\r\nexport PIN_SECRET = \"{b}\" # old\n# TOKEN='{c}'\nDSN={d}\n{settings}"
            )
        };
        let real = file(["x9!Tr0ub4dor", "plums", "a long Pass phrase", &"f00d".repeat(8)]);
        let found = in_settings(&real);
        assert_eq!(masked(&real, &found), file(["[secret]"; 4]));
        assert_eq!(masked("plums, x9!Tr0ub4dor", &found), "plums, [secret]");
    }

    #[test]
    fn masks_the_secrets_of_an_mcp_file() {
        let file = |[a, b]: [&str; 2]| {
            format!(
                r#"{{"auth":{{"command":"npx","args":["--api-key","{a}"],"env":{{"A_KEY":"$A_KEY","DB_PASS":"{b}"}}}}}}"#
            )
        };
        let real = file(["abc123def", "Hunter222"]);
        assert_eq!(masked(&real, &in_json(&real)), file(["[secret]"; 2]));
    }
}
