//! The user's scripts, and the line of them at which something went wrong.

use std::cell::RefCell;
use std::collections::HashMap;

use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Ctx, Value};

/// Marks the user's files in a stack.
const SCHEME: &str = "workflow://";

/// The source of each file.
#[derive(Default)]
pub struct Scripts(RefCell<HashMap<String, String>>);

impl Scripts {
    pub fn evaluate<'js>(
        &self,
        ctx: &Ctx<'js>,
        file: &str,
        source: String,
    ) -> rquickjs::Result<Value<'js>> {
        let file = file.replace(char::is_control, " ");
        let mut options = EvalOptions::default();
        options.filename = Some(format!("{SCHEME}{file}"));
        self.0.borrow_mut().insert(file, source.clone());
        ctx.eval_with_options(source, options)
    }

    /// `cause`, after the line at which the script was interrupted.
    pub fn explain_interrupt(&self, thrown: &Value<'_>, cause: String) -> String {
        let Some((file, line)) = place(thrown) else { return cause };
        let line = self.0.borrow().get(&file).and_then(|it| loop_after(it, line)).unwrap_or(line);
        format!("{file}:{line}: {cause}")
    }
}

/// What a script threw, after its line.
pub fn explain(thrown: Value<'_>) -> String {
    let text = if thrown.is_null() {
        // The engine throws null when it has no room even for an error.
        Some("out of memory, or it threw null".into())
    } else if thrown.is_object() && !thrown.is_error() {
        let json = thrown.ctx().json_stringify(thrown.clone()).ok().flatten();
        json.and_then(|it| it.to_string().ok())
    } else {
        thrown.get::<Coerced<String>>().ok().map(|it| it.0)
    };
    let text = text.unwrap_or_else(|| "it threw a value that cannot be shown".into());
    match place(&thrown) {
        Some((file, line)) => format!("{file}:{line}: {text}"),
        None => text,
    }
}

/// The innermost line of the user's code that led to an error.
fn place(thrown: &Value<'_>) -> Option<(String, usize)> {
    let stack: String = thrown.as_object()?.get("stack").ok()?;
    let (file_and_line, _column) = stack.split_once(SCHEME)?.1.lines().next()?.rsplit_once(':')?;
    let (file, line) = file_and_line.rsplit_once(':')?;
    Some((file.into(), line.parse().ok()?))
}

/// The engine notices an interrupt as a loop jumps back, and then names the last expression before
/// that loop. This gives the loop's own line, if one is the next thing to do after `line`.
fn loop_after(source: &str, line: usize) -> Option<usize> {
    let mut lines = (1..).zip(source.lines()).skip(line.checked_sub(1)?);
    let indent = |text: &str| text.len() - text.trim_start().len();
    let is_loop = |text: &str| {
        text.split([';', '{']).any(|it| matches!(first_word(it), "for" | "while" | "do"))
    };
    let (_, named) = lines.next().filter(|(_, text)| !is_loop(text))?;
    // The rest of that expression, comments, and variables that are only given a literal.
    let is_passed_over = |text: &str| match first_word(text) {
        "const" | "let" | "var" => !text.contains('('),
        "" => text.trim() != "}",
        _ => indent(text) > indent(named),
    };
    lines
        .find(|(_, text)| is_loop(text) || !is_passed_over(text))
        .filter(|(_, text)| is_loop(text))
        .map(|it| it.0)
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|it: char| !it.is_alphanumeric()).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupt_is_moved_only_to_a_loop_that_comes_next() {
        let source =
            "log('a', {\n  b: 1,\n})\n// c\nlet n = 0\nwhile (true) {\n  f(n)\n}\nfor (;;) {}";
        assert_eq!([1, 6, 7].map(|line| loop_after(source, line)), [Some(6), None, None]);
        assert_eq!(loop_after("f()\ng()\nwhile (true) {}", 1), None);
    }
}
