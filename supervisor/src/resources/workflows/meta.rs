//! A script's first statement, `export const meta = {…}`. It holds only literals, so it is read
//! here without running anything.

use serde_json::{Map, Value};

use crate::base::files::Fault;

const MAX_DEPTH: usize = 32;

const EXPECTED: &str =
    "a workflow begins with `export const meta = { name: '…', description: '…' }`";
const ONLY_LITERALS: &str = "`meta` may hold only literals: no variables, calls, `+` or `${}`";

#[derive(Debug, Clone, PartialEq)]
pub struct Meta {
    pub name: String,
    pub description: String,
    pub when_to_use: Option<String>,
    /// Their titles.
    pub phases: Vec<String>,
}

/// Gives it with the offset of its end.
pub fn read(source: &str) -> Result<(Meta, usize), Fault> {
    let mut reader = Reader { rest: source };
    let meta = reader.statement();
    let offset = source.len() - reader.rest.len();
    Ok((meta.map_err(|reason| Fault::at(source, offset, reason))?, offset))
}

type Read<T> = Result<T, &'static str>;

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn statement(&mut self) -> Read<Meta> {
        if self.rest.starts_with("#!") {
            self.take_while(|it| it != '\n');
        }
        if !["export", "const", "meta", "=", "{"].iter().all(|token| self.eat(token)) {
            return Err(EXPECTED);
        }
        let meta = self.object(MAX_DEPTH)?;
        let text =
            |value: &Value| value.as_str().filter(|it| !it.trim().is_empty()).map(Into::into);
        let phases = meta["phases"].as_array().into_iter().flatten();
        Ok(Meta {
            name: text(&meta["name"]).ok_or("`meta` needs a `name`")?,
            description: text(&meta["description"]).ok_or("`meta` needs a `description`")?,
            when_to_use: text(&meta["whenToUse"]),
            phases: phases.filter_map(|it| text(it.get("title").unwrap_or(it))).collect(),
        })
    }

    fn value(&mut self, depth: usize) -> Read<Value> {
        let depth = depth.checked_sub(1).ok_or("`meta` is nested too deeply")?;
        if self.eat("{") {
            self.object(depth)
        } else if self.eat("[") {
            self.items("]", |reader| reader.value(depth)).map(Value::Array)
        } else if let Some(text) = self.string()? {
            Ok(text.into())
        } else {
            match self.word() {
                // No field that brood reads is one of these.
                "true" | "false" | "null" | "undefined" => Ok(Value::Null),
                number if number.replace('_', "").parse::<f64>().is_ok() => Ok(Value::Null),
                _ => Err(ONLY_LITERALS),
            }
        }
    }

    /// After its `{`.
    fn object(&mut self, depth: usize) -> Read<Value> {
        let fields = self.items("}", |reader| {
            let key = reader.string()?.unwrap_or_else(|| reader.word().into());
            if key.is_empty() || !reader.eat(":") {
                return Err(ONLY_LITERALS);
            }
            Ok((key, reader.value(depth)?))
        });
        Ok(Map::from_iter(fields?).into())
    }

    fn items<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") && !self.rest.starts_with(end) {
                return Err(ONLY_LITERALS);
            }
        }
        Ok(items)
    }

    fn string(&mut self) -> Read<Option<String>> {
        let Some(quote) = ["'", "\"", "`"].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(None);
        };
        // Two escapes may make one character.
        let mut units = Vec::new();
        loop {
            let character = match self.next() {
                Some('$') if quote == "`" && self.rest.starts_with('{') => Err(ONLY_LITERALS)?,
                Some('\n') if quote == "`" => '\n',
                None | Some('\n') => return Err("a string in `meta` is not closed"),
                Some('\\') => {
                    self.escape(&mut units).ok_or("a string in `meta` has a bad escape")?;
                    continue;
                }
                Some(end) if quote.starts_with(end) => break,
                Some(character) => character,
            };
            units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
        }
        Ok(Some(String::from_utf16_lossy(&units)))
    }

    /// After its backslash.
    fn escape(&mut self, units: &mut Vec<u16>) -> Option<()> {
        let code = match self.next()? {
            '\n' => return Some(()),
            'n' => '\n'.into(),
            't' => '\t'.into(),
            'r' => '\r'.into(),
            kind @ ('u' | 'x') => {
                let digits;
                (digits, self.rest) = match self.rest.strip_prefix('{') {
                    Some(braced) => braced.split_once('}')?,
                    None => self.rest.split_at_checked(if kind == 'u' { 4 } else { 2 })?,
                };
                u32::from_str_radix(digits, 16).ok()?
            }
            other => other.into(),
        };
        match u16::try_from(code) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend_from_slice(char::from_u32(code)?.encode_utf16(&mut [0; 2])),
        }
        Some(())
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|it| it.is_alphanumeric() || "_$.-".contains(it))
    }

    /// Passes over space and comments, and then `token` if that is next.
    fn eat(&mut self, token: &str) -> bool {
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.starts_with("//") {
                self.take_while(|it| it != '\n');
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").map_or("", |(_, after)| after);
            } else {
                return self.rest.strip_prefix(token).map(|after| self.rest = after).is_some();
            }
        }
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|first| self.rest = &self.rest[first.len_utf8()..])
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|it| !belongs(it)).unwrap_or(self.rest.len()));
        taken
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn it_reads_literals_as_javascript_spells_them() {
        let source = "#!/bin/x\n/* a } */ export const meta = { // b\n name: 'it\\'s', \"description\": `two\nlines \\u{1F41D}\\ud83d\\udc1d`,\n phases: [{ title: \"A\", n: -1.5 }, 'B',], on: true,\n}\nreturn 1";
        let (meta, end) = read(source).expect("it is valid");
        assert_eq!((&*meta.name, &*meta.description), ("it's", "two\nlines 🐝🐝"));
        assert_eq!((meta.phases, &source[end..]), (vec!["A".into(), "B".into()], "\nreturn 1"));
    }

    #[test]
    fn it_names_the_line_of_what_is_no_literal() {
        for value in ["'a' + 'b'", "`${a}`", "a", "f()", "[...a]"] {
            let fault = read(&format!("export const meta = {{\n name: {value} }}"));
            assert_eq!(fault, Err(Fault { line: 2, reason: ONLY_LITERALS.into() }), "{value}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(19),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_name_in_json_is_read_back_and_no_cut_panics(name in "x\\PC*", cut in 0..200_usize) {
            let meta = serde_json::json!({ "name": name, "description": "d" });
            let source = format!("export const meta = {meta}");
            prop_assert_eq!(read(&source).map(|it| it.0.name), Ok(name));
            let start = &source[..source.floor_char_boundary(cut)];
            prop_assert_eq!(read(start).is_ok(), start == source);
        }
    }
}
