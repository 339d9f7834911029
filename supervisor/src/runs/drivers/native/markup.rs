//! Finds a tool call that a model wrote as text, and that its server did not turn into a call.

use brood_protocol::ToolSpec;
use brood_protocol::link::CODE;
use serde_json::Value;

/// These are followed by a tool's name.
const NAMING: &[&str] = &[
    "<function=",
    "<invoke name=",
    ":invoke name=",
    "<tool name=",
    "｜invoke name=",
    "to=functions.",
    "<parameter name=",
];

/// These open a call. Prose can mention them too, so what follows them decides.
const OPENING: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<tool_code>",
    "<function_call>",
    "<function_calls>",
    "<|tool_call>",
    "<|tool_call|>",
    "<|tool_call_begin|>",
    "<|tool_call_start|>",
    "<|python_tag|>",
    "<｜tool▁call▁begin｜>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
];

/// Markup in a code span or block is an example, and not a call.
pub fn has_call(text: &str, tools: &[ToolSpec]) -> bool {
    let is_indented =
        |it: &&str| it.lines().all(|line| line.starts_with("    ") || line.starts_with('\t'));
    let unindented: Vec<_> = text.split("\n\n").filter(|it| !is_indented(it)).collect();
    let text = unindented.join("\n\n");
    let outside_blocks = text.split("```").step_by(2);
    let mut prose = outside_blocks.flat_map(|part| part.split('`').step_by(2));
    text.trim_start().starts_with("```tool_code")
        || prose.any(|prose| {
            let follows =
                |marker: &str, is_call: fn(&str) -> bool| prose.split(marker).skip(1).any(is_call);
            NAMING.iter().any(|it| follows(it, begins_name))
                || OPENING.iter().any(|it| follows(it, begins_call))
                || prose.lines().any(|line| opens_with_tool(line, tools))
        })
}

/// Whether `line` is a tag such as `<bash>`, or a call such as `[bash(command="ls")]`.
fn opens_with_tool(line: &str, tools: &[ToolSpec]) -> bool {
    let line = line.trim();
    let tag = line.strip_prefix('<').and_then(|it| it.strip_suffix('>'));
    let called =
        line.strip_prefix('[').filter(|it| it.ends_with(")]")).and_then(|it| it.split_once('('));
    let name = tag.or(called.map(|(name, _)| name));
    // `<code>` is HTML far more often than a call.
    name.is_some_and(|name| name != CODE && tools.iter().any(|tool| tool.name == name))
}

/// Whether `text` shows nothing, apart from a template's tokens such as `<|im_end|>`.
pub fn is_blank(text: &str) -> bool {
    let is_invisible =
        |it: char| it.is_whitespace() || matches!(it, '\u{200b}'..='\u{200d}' | '\u{feff}');
    text.split_inclusive("|>").all(|piece| {
        let piece = piece.trim_matches(is_invisible);
        piece.is_empty()
            || (piece.starts_with("<|") && piece.ends_with("|>") && !piece.contains(' '))
    })
}

fn begins_name(rest: &str) -> bool {
    rest.trim_start_matches(['"', '\'']).starts_with(char::is_alphabetic)
}

/// Whether `rest` starts with arguments or more markup, perhaps after a name.
fn begins_call(rest: &str) -> bool {
    let is_of_name = |it: char| it.is_ascii_alphanumeric() || "_-.:".contains(it);
    let after_name = rest.trim_start().trim_start_matches(is_of_name);
    after_name.starts_with('(') || after_name.trim_start().starts_with(['{', '[', '<'])
}

/// Whether `text` is a call in JSON, or ends with one that is outside any code block.
pub fn ends_with_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    let last = text.rfind("\n{").map(|at| &text[at..]).filter(|it| !it.contains("```"));
    is_json_call(text, tools) || last.is_some_and(|it| is_json_call(it, tools))
}

/// Whether all of `text` is a JSON object that names one of `tools` and gives it arguments.
fn is_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    let json = text.trim().trim_start_matches("```json").trim_matches('`').trim();
    let is_small = crate::base::json::shape::check_values(json.as_bytes()).is_ok();
    is_small
        && serde_json::from_str::<Value>(json).is_ok_and(|value| {
            let call = value.get(0).unwrap_or(&value);
            tools.iter().any(|tool| call["name"] == *tool.name)
                && ["arguments", "parameters"].iter().any(|key| call.get(key).is_some())
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tools() -> [ToolSpec; 1] {
        [ToolSpec { name: "ls".into(), description: "".into(), schema: "".into() }]
    }

    #[test]
    fn a_templates_token_is_no_answer() {
        assert!(["", " \u{200b}", "<|im_end|>\n<|eot_id|>"].into_iter().all(is_blank));
        assert!(!["0", "<|im_end|> ends a turn", "x |> f"].into_iter().any(is_blank));
    }

    #[test]
    fn tells_a_call_from_talk_of_one() {
        for call in [
            "I will look.\n<tool_call>\n{\"name\": \"ls\"}\n</tool_call>\nAll done.",
            "<tool_call>ls\n<arg_key>path</arg_key>",
            "<function=ls><parameter=path>`a`</parameter></function>",
            "<invoke name=\"ls\"></invoke>",
            "<｜DSML｜invoke name=\"ls\">",
            "[TOOL_CALLS]ls[ARGS]{}",
            "[ls(path=\".\")]",
            "Next:\n<ls>\n<path>.</path>\n</ls>",
            "```tool_code\nprint(default_api.ls())\n```",
            "<call_record tool=\"ls\">\n<parameter name=\"path\">.</parameter>",
            "<|tool_call_begin|>functions.ls:0<|tool_call_argument_begin|>{}",
        ] {
            assert!(has_call(call, &tools()), "{call}");
        }
        for talk in [
            "The <tool_call> tag wraps a call.",
            "It ends with <tool_call>.",
            "It has:\n\n    <tool_call>{}</tool_call>\n\nand passes.",
            "<table>\n[see (this)]",
            "It writes `<function=ls>` first.",
            "So:\n```xml\n<tool_call>{}</tool_call>\n```",
        ] {
            assert!(!has_call(talk, &tools()), "{talk}");
        }
    }

    #[test]
    fn json_is_a_call_only_if_it_names_a_tool() {
        let tools = tools();
        assert!(ends_with_json_call(
            "I will look.\n{\"name\": \"ls\", \"parameters\": {}}",
            &tools
        ));
        assert!(!ends_with_json_call(
            "So:\n```\n{\"name\": \"ls\", \"parameters\": {}}\n```",
            &tools
        ));
        assert!(is_json_call("```json\n{\"name\": \"ls\", \"arguments\": {}}\n```", &tools));
        assert!(!is_json_call(r#"{"name": "other", "arguments": {}}"#, &tools));
        assert!(!is_json_call(r#"{"name": "ls"}"#, &tools));
    }
}
