//! What an instruction file says of itself: the files that it imports, and the paths that it is for.

use serde_json::Value;

use crate::base::files::frontmatter::Document;
use crate::base::files::same_word;
use crate::resources::other_tools::RuleFolder;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Applies {
    Always,
    To(Vec<String>),
    /// Only when a person or a model asks for it.
    OnRequest,
    /// Its tool's settings exclude it.
    Never,
}

/// The path after each `@` that begins a word outside code and comments.
pub fn imports(text: &str) -> Vec<String> {
    let (mut found, mut fence, mut in_comment) = (Vec::new(), None, false);
    for line in text.lines() {
        let mark = ["```", "~~~"].into_iter().find(|it| line.trim_start().starts_with(it));
        if fence.is_some() || mark.is_some() {
            fence = if fence == mark { None } else { fence.or(mark) };
            continue;
        }
        let prose = line.split('`').step_by(2).collect::<Vec<_>>().join("`").replace("\\ ", "\0");
        for word in prose.split_whitespace() {
            in_comment = (in_comment || word.contains("<!--")) && !word.contains("-->");
            let path = word.trim_start_matches(['(', '*']).strip_prefix('@');
            let path = path.filter(|_| !in_comment).and_then(|it| it.split('#').next());
            let path = path.map(|it| it.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']));
            found.extend(path.filter(|it| !it.is_empty()).map(|it| it.replace('\0', " ")));
        }
    }
    found
}

/// When a file of a rules folder applies, and its text without the frontmatter.
pub fn rule(text: &str, folder: RuleFolder) -> (Applies, &str) {
    let otherwise = if folder.applies_by_default { Applies::Always } else { Applies::OnRequest };
    let Ok(document) = Document::split(text) else { return (otherwise, text) };
    // `globs: *.ts` is usual and is not YAML, so each key is read alone and may be taken as it stands.
    let blocks = document.blocks(|key| !same_word(key, "description"));
    let field = |key| {
        let block = blocks.iter().find(|it| same_word(it.key, key))?;
        let alone = format!("---\n{}\n---", text[block.span.clone()].trim_end());
        Document::split(&alone).ok()?.fields(|_| false).ok()?.remove(block.key)
    };
    let paths = field(folder.paths_key)
        .or_else(|| field("globs"))
        .as_ref()
        .map(patterns)
        .unwrap_or_default();
    let is_everywhere = field("alwaysApply").is_some_and(|it| it == true || it == "true")
        || paths.iter().any(|it| matches!(it.as_str(), "*" | "**" | "**/*"));
    let applies = match (is_everywhere, paths.is_empty()) {
        (true, _) => Applies::Always,
        (false, false) => Applies::To(paths),
        (false, true) => otherwise,
    };
    (applies, document.body)
}

fn patterns(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let mut patterns = Vec::new();
    for item in items.iter().filter_map(Value::as_str) {
        let item = item.trim();
        let item = item.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(item);
        let mut braces = 0;
        let parts = item.split(|it: char| {
            braces += i32::from(it == '{') - i32::from(it == '}');
            (it == ',' || it.is_whitespace()) && braces == 0
        });
        let parts = parts.map(|it| it.trim_matches(['"', '\'']));
        patterns.extend(parts.filter(|it| !it.is_empty() && *it != "-").map(String::from));
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_begins_a_word_outside_code_and_comments() {
        let text = "See @a.md, (@b.md) and @my\\ notes.md#top.\nme@example.com `x @no` <!-- @no -->\n\
                    ```\n@no\n~~~\n@no\n```\n- @~/c.md";
        assert_eq!(imports(text), ["a.md", "b.md", "my notes.md", "~/c.md"]);
    }

    #[test]
    fn paths_are_read_however_they_are_listed() {
        let folder = RuleFolder { suffix: "", paths_key: "globs", applies_by_default: false };
        let applies = |yaml| rule(&format!("---\n{yaml}\n---\nText"), folder).0;
        for yaml in [
            "globs: *.{ts,tsx}, src/**",
            "description: a: b\nglobs: *.{ts,tsx},src/**\nalwaysApply: false",
            "globs: ['*.{ts,tsx}', 'src/**']",
            "globs:\n  - '*.{ts,tsx}'\n  - src/**",
        ] {
            assert_eq!(
                applies(yaml),
                Applies::To(vec!["*.{ts,tsx}".into(), "src/**".into()]),
                "{yaml}"
            );
        }
        assert_eq!(applies("globs: *.ts\nalwaysApply: true"), Applies::Always);
        assert_eq!(applies("globs:"), Applies::OnRequest);
    }
}
