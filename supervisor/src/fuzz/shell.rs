use std::process::Command;

use crate::policy::command_line::commands;

/// Only these reach bash. No program has such a name, so it reports what it would have run.
const PIECES: [&str; 24] = [
    "qa",
    "qb",
    "qa ",
    " ",
    "\t",
    "\n",
    ";",
    "&&",
    "|",
    "&",
    "'",
    "\"",
    "\\",
    "\\\n",
    "#",
    "$",
    "`",
    "';'",
    "\"\\\"\"",
    " 2>&1",
    ">&2",
    ">/dev/null",
    "(",
    "é",
];
const MAX_PIECES: usize = 12;

/// A report holds no line feed, after which bash would flush and a pipeline's reports would mix.
const PRELUDE: &str = r#"exec 3>&1 >/dev/null; PATH=/none
command_not_found_handle() { all="$*"; printf '%s\0' "${all//$'\n'/$'\r'}" >&3; }"#;

/// Quoted text is no second command, and bash runs no command that was not found.
pub fn command_line(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    commands(&text);
    let quoted = format!("qa '{}'", text.replace('\'', r"'\''"));
    assert_eq!(commands(&quoted), Some(vec![format!("qa {text}")]));

    let pieces = data.iter().take(MAX_PIECES).map(|&byte| PIECES[usize::from(byte) % PIECES.len()]);
    let line: String = pieces.collect();
    let Some(found) = commands(&line) else { return };
    let script = format!("{PRELUDE}\n{line}");
    let ran = Command::new("bash").args(["-c", &script]).output().expect("bash runs").stdout;
    for command in String::from_utf8_lossy(&ran).replace('\r', "\n").split_terminator('\0') {
        assert!(found.iter().any(|it| it == command), "{line:?} runs {command:?}, not {found:?}");
    }
}
