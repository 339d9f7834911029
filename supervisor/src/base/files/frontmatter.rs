//! Markdown that begins with YAML between two `---` lines.

use std::ops::Range;

use serde_json::{Map, Value};

use super::{Fault, same_word, yaml_cost};

const MAX_YAML_BYTES: usize = 64 << 10;

/// Says whether a key means something to the reader, so that it must never be taken for prose.
pub type Matters = fn(&str) -> bool;

pub struct Document<'a> {
    pub text: &'a str,
    pub yaml: Range<usize>,
    pub body: &'a str,
}

/// A top-level key and the lines of its value.
pub struct Block<'a> {
    pub key: &'a str,
    /// Up to the end of its last line, without the comments and blank lines that follow.
    pub span: Range<usize>,
}

impl<'a> Document<'a> {
    pub fn split(text: &'a str) -> Result<Self, Fault> {
        let mut lines = lines(text, 0..text.len()).skip_while(|(_, line)| line.trim().is_empty());
        let Some((opening, _)) = lines.next().filter(|(_, line)| line.trim() == "---") else {
            return Err(Fault::at(text, 0, "it does not begin with `---` and frontmatter"));
        };
        let fault = |reason: &str| Fault::at(text, opening.start, reason);
        let closing = lines.find(|(_, line)| line.trim_end() == "---");
        let (closing, _) = closing.ok_or_else(|| fault("no `---` line ends the frontmatter"))?;
        if closing.start - opening.end > MAX_YAML_BYTES {
            return Err(fault(&format!("the frontmatter is over {} KiB", MAX_YAML_BYTES >> 10)));
        }
        Ok(Self { text, yaml: opening.end..closing.start, body: &text[closing.end..] })
    }

    /// Other tools take a `description` with `: ` in it, which YAML does not. So when the whole
    /// is not YAML, each key is read alone, and prose is taken as it stands.
    pub fn fields(&self, matters: Matters) -> Result<Map<String, Value>, Fault> {
        if let Ok(fields) = mapping(&self.text[self.yaml.clone()]) {
            return Ok(fields);
        }
        let mut fields = Map::new();
        for Block { key, span } in self.blocks(matters) {
            let fault = |reason: String| Fault::at(self.text, span.start, reason);
            let source = &self.text[span.clone()];
            let value = match mapping(source) {
                Ok(mut alone) if alone.len() == 1 && alone.contains_key(key) => alone[key].take(),
                // To YAML this begins an alias.
                _ if source.split_once(':').is_some_and(|(_, value)| value.trim() == "*") => {
                    "*".into()
                }
                _ if key.is_empty() => return Err(fault("expected `key: value`".into())),
                _ if is_prose(key, matters) => self.prose(span.clone(), matters)?.into(),
                Ok(_) => return Err(fault(format!("expected `{key}: value`"))),
                Err(why) => return Err(fault(format!("`{key}` is not valid YAML: {why}"))),
            };
            if fields.insert(key.into(), value).is_some() && matters(key) {
                return Err(fault(format!("`{key}` is given twice")));
            }
        }
        Ok(fields)
    }

    pub fn blocks(&self, matters: Matters) -> Vec<Block<'a>> {
        let mut blocks: Vec<Block<'_>> = Vec::new();
        for (span, line) in lines(self.text, self.yaml.clone()) {
            if line.trim().is_empty() || line.starts_with('#') {
                continue;
            }
            match (key_of(line), blocks.last_mut()) {
                (None, Some(block)) => block.span.end = span.end,
                (key, _) => blocks.push(Block { key: key.unwrap_or_default(), span }),
            }
        }
        // Unindented prose such as `user: "…"` belongs to a description that is not YAML anyway.
        let mut in_prose = false;
        blocks.dedup_by(|next, block| {
            in_prose = !matters(next.key)
                && same_word(block.key, "description")
                && (in_prose || mapping(&self.text[block.span.clone()]).is_err());
            if in_prose {
                block.span.end = next.span.end;
            }
            in_prose
        });
        blocks
    }

    fn prose(&self, span: Range<usize>, matters: Matters) -> Result<&'a str, Fault> {
        for (span, line) in lines(self.text, span.clone()).skip(1) {
            if let Some(key) = key_of(line.trim_start()).filter(|key| matters(key)) {
                return Err(Fault::at(
                    self.text,
                    span.start,
                    format!("`{key}` must not be indented"),
                ));
            }
        }
        let text = self.text[span].split_once([':', '=']).unwrap_or_default().1.trim();
        Ok(text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text))
    }
}

fn is_prose(key: &str, matters: Matters) -> bool {
    same_word(key, "description") || !matters(key)
}

/// The key that `line` begins with. `=` counts too, so that it is refused and not overlooked.
pub fn key_of(line: &str) -> Option<&str> {
    let key = line.split_once([':', '='])?.0.trim_end().trim_matches(['"', '\'']);
    let is_word = key.starts_with(char::is_alphabetic)
        && key.chars().all(|it| it.is_alphanumeric() || matches!(it, '_' | '-' | '.'));
    is_word.then_some(key)
}

pub fn mapping(yaml: &str) -> Result<Map<String, Value>, String> {
    yaml_cost::check(yaml)?;
    // YAML's own value type, since it refuses a key that is given twice.
    let without_place = |error: yaml_serde::Error| {
        error.to_string().split(" at line ").next().unwrap_or_default().to_owned()
    };
    let mut value: yaml_serde::Value = yaml_serde::from_str(yaml).map_err(without_place)?;
    value.apply_merge().map_err(without_place)?;
    match serde_json::to_value(value).map_err(|error| error.to_string())? {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Map::new()),
        _ => Err("put a colon and a space after the key".into()),
    }
}

fn lines(text: &str, span: Range<usize>) -> impl Iterator<Item = (Range<usize>, &str)> {
    text[span.clone()].split_inclusive('\n').scan(span.start, |start, line| {
        let span = *start..*start + line.len();
        *start = span.end;
        Some((span, line))
    })
}
