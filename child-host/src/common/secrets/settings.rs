//! The secrets in a file of settings.

use brood_protocol::link::FileSecret;

use super::recognize::{in_words, is_ordinary_password, is_path, is_telling};

/// A value of any name is a token if it has this many letters and digits in a row.
const TOKEN_RUN_BYTES: usize = 24;

/// A shorter value may stand in other text too.
const DISTINCT_BYTES: usize = 8;

/// How the name of a setting ends that only has to do with a secret, as `SECRET_NAME` does.
const ABOUT_A_SECRET: [&str; 9] =
    ["_days", "_dir", "_file", "_length", "_name", "_path", "_route", "_ttl", "_url"];

/// In lines of `name = value`, as `.env`, `.npmrc` and git's config have them.
pub fn in_settings(text: &str) -> Vec<FileSecret> {
    let mut found = Vec::new();
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let Some((left, right)) = line.split_once('=') else { continue };
        let name = left.trim_end().rsplit([' ', '\t', '#', '\u{feff}']).next().unwrap_or_default();
        let (lower, value) = (name.to_lowercase(), unquoted(right.trim()));
        if lower.contains("public") || lower == "signingkey" || is_path(value) {
            continue;
        }
        if is_telling(name) && !ABOUT_A_SECRET.iter().any(|it| lower.ends_with(it)) {
            found.extend(secret(name, value));
            if let Some(quote) = open_quote(right.trim()) {
                let end = lines.clone().position(|it| it.trim_end().ends_with(quote));
                let rest = lines.by_ref().take(end.map_or(0, |it| it + 1));
                found.extend(rest.filter_map(|it| secret("", it.trim().trim_end_matches(quote))));
            }
            continue;
        }
        // A connection string, a URL or JSON has names of its own.
        let is_named = |it: &FileSecret| {
            value.split_once(&it.value).is_some_and(|(before, _)| before.ends_with(['=', ':', '"']))
        };
        found.extend(in_json(value).into_iter().filter(is_named));
        if lower.contains("hook") || !value.contains(['/', ' ']) {
            let runs = value.split(|it: char| !it.is_ascii_alphanumeric());
            found.extend(runs.filter(|it| is_random_run(it)).filter_map(|it| secret("", it)));
        }
    }
    found
}

/// Those that their shape gives away, so that they are known without the text around them.
pub fn by_shape(text: &str) -> impl Iterator<Item = FileSecret> {
    super::shapes::places(text).into_iter().filter_map(|place| secret("", &text[place]))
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

/// The quote of a value that goes on in the next line.
fn open_quote(value: &str) -> Option<char> {
    value.chars().next().filter(|&it| "\"'".contains(it) && !value[1..].contains(it))
}

fn is_random_run(run: &str) -> bool {
    run.len() >= TOKEN_RUN_BYTES
        && run.contains(|it: char| it.is_ascii_digit())
        && run.contains(|it: char| it.is_ascii_alphabetic())
}

/// A value that could be an ordinary word is masked only after its name.
fn secret(name: &str, value: &str) -> Option<FileSecret> {
    let is_wordy = value.chars().all(|it| it.is_ascii_lowercase() || "_-. ".contains(it));
    let is_distinct = value.len() >= DISTINCT_BYTES && !is_wordy;
    let is_secret = !is_ordinary_password(value) && !value.starts_with("-----");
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
    fn masks_a_secret_inside_a_value_or_over_several_lines() {
        let file = "SQL=Server=db;Password=@;\nJDBC=jdbc:x://db?user=a&password=@\nURL=x://me:@\0db/app\n\
            SA='{\"client_secret\":\"@\"}'\nA_SECRET=\"@\n@\"\nSECRET_NAME=My-Vault-1\n";
        let real =
            file.split('@').zip(0..).map(|(it, n)| format!("{it}Hush/word{n}")).collect::<String>();
        let real = real.replace('\0', "@").replace("Hush/word6", "");
        assert_eq!(
            masked(&real, &in_settings(&real)),
            file.replace('@', "[secret]").replace('\0', "@")
        );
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
