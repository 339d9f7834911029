//! Splits a shell line into its commands, if it is plain enough to be sure of them.

use std::mem;
use std::str::Chars;

use crate::roles::matches;

/// Redirections that reach no file. Longer ones come first.
const HARMLESS: [&str; 6] = ["2>/dev/null", "&>/dev/null", ">/dev/null", "2>&1", "1>&2", ">&2"];

/// Words after which the next one is the program.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "!", "{", "bash", "command", "do", "elif", "else", "env", "eval", "exec", "if", "nice", "nohup",
    "sh", "sudo", "then", "time", "until", "while", "xargs",
];

const MAX_LOOSE_WORDS: usize = 32;

/// Each command as its unquoted words, a space apart. `None` means that the line has something
/// whose effect its words do not show: an expansion, a redirection, a subshell or a comment.
pub fn commands(line: &str) -> Option<Vec<String>> {
    let (mut commands, mut words, mut rest) = (Vec::new(), Vec::new(), line);
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let harmless = HARMLESS.iter().find_map(|it| rest.strip_prefix(it));
        if let Some(after) = harmless.filter(|after| after.chars().next().is_none_or(ends_word)) {
            rest = after;
        } else if rest.starts_with(|first| !ends_word(first)) {
            let (start, word) = (rest, word(&mut rest)?);
            // A line's continuation is no word, though `''` is one.
            let is_word = start[..start.len() - rest.len()].split("\\\n").any(|it| !it.is_empty());
            words.extend(is_word.then_some(word));
        } else {
            commands.extend((!words.is_empty()).then(|| mem::take(&mut words).join(" ")));
            let Some(after) = rest.get(1..) else { return Some(commands) };
            rest = after;
        }
    }
}

/// The words of any line, however it is quoted, that may be programs or paths.
pub fn loose_words(line: &str) -> impl Iterator<Item = &str> {
    let is_between = |it: char| it.is_whitespace() || ";&|<>()'\"=".contains(it);
    line.split(is_between).filter(|it| !it.is_empty() && !it.starts_with('-')).take(MAX_LOOSE_WORDS)
}

/// Whether a line that [`commands`] gives up on may run a command that one of `patterns` covers:
/// it has all of a pattern's words, or an expansion where a program or one of those words could be.
pub fn may_run<'a>(line: &str, mut patterns: impl Iterator<Item = &'a str>) -> bool {
    let plain = line.replace("\\\n", "").replace(['\'', '"', '\\'], "").replace('`', "$(");
    let plain = plain.to_lowercase();
    let has_unknown_program = plain.split([';', '&', '|', '\n', '(', ')']).any(|command| {
        let is_program =
            |it: &&str| !it.contains('=') && !it.starts_with('-') && !RUNNERS.contains(it);
        command.split_whitespace().find(is_program).is_some_and(|it| {
            it.contains('$') || it.len() > 1 && it.starts_with('{') && it.contains(',')
        })
    });
    let is_between = |it: char| it.is_whitespace() || ";&|<>(){}=,/".contains(it);
    let words: Vec<_> = plain.split(is_between).filter(|it| !it.is_empty()).collect();
    has_unknown_program
        || patterns.any(|pattern| {
            let pattern = pattern.to_lowercase();
            let mut wanted = pattern.split(is_between).filter(|it| !it.is_empty());
            let Some(program) = wanted.next() else { return true };
            let is_expanded = |pair: &[&str]| matches(program, pair[0]) && pair[1].contains('$');
            words.windows(2).any(is_expanded)
                || wanted.chain([program]).all(|it| words.iter().any(|word| matches(it, word)))
        })
}

fn ends_word(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | ';' | '&' | '|')
}

/// Takes one word off the front of `rest`.
fn word(rest: &mut &str) -> Option<String> {
    let (mut word, mut characters) = (String::new(), rest.chars());
    while let Some(character) = characters.as_str().chars().next().filter(|&it| !ends_word(it)) {
        characters.next();
        match character {
            '$' | '`' | '(' | ')' | '<' | '>' | '{' | '}' | '#' => return None,
            '\\' => word.extend(Some(characters.next()?).filter(|&it| it != '\n')),
            '\'' => {
                let (quoted, after) = characters.as_str().split_once('\'')?;
                word += quoted;
                characters = after.chars();
            }
            '"' => double_quoted(&mut characters, &mut word)?,
            _ => word.push(character),
        }
    }
    *rest = characters.as_str();
    Some(word)
}

fn double_quoted(characters: &mut Chars<'_>, word: &mut String) -> Option<()> {
    loop {
        match characters.next()? {
            '"' => return Some(()),
            '$' | '`' => return None,
            '\\' => match characters.next()? {
                '\n' => {}
                escaped @ ('"' | '\\' | '$' | '`') => word.push(escaped),
                other => word.extend(['\\', other]),
            },
            character => word.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_suspect_only_if_it_names_or_hides_a_restricted_command() {
        let is_suspect = |line: &str| may_run(line, ["rm *", "git push *"].into_iter());
        for line in [
            "echo $(/bin/r''m x)",
            "git push origin $(git branch --show-current)",
            "git $VERB",
            "X=1; env $X y",
            "`echo a` x",
            "eval \"$X\"",
            "{r,}m x",
        ] {
            assert!(is_suspect(line), "{line}");
        }
        for line in ["echo a > b", "git commit -m \"$(cat note)\"", "for f in *; do wc $f; done"] {
            assert!(!is_suspect(line), "{line}");
        }
    }

    #[test]
    fn finds_every_command_and_gives_up_on_what_it_cannot_see() {
        let found = |line| commands(line).map(|commands| commands.join("|"));
        assert_eq!(found("git status; rm x").unwrap(), "git status|rm x");
        assert_eq!(found("git \\\n  push ''").unwrap(), "git push ");
        assert_eq!(found("a&&b ||c\n d 2>&1 | e &").unwrap(), "a|b|c|d|e");
        assert_eq!(
            found(r#"g'i't  commit -m "a; \"b\" \$c" '$(d)' \;"#).unwrap(),
            r#"git commit -m a; "b" $c $(d) ;"#
        );
        for line in [
            "a $(b)",
            "a `b`",
            "a \"$(b)\"",
            "a > b",
            "a >/dev/nullx",
            "a <(b)",
            "(a)",
            "a # '\nb #'",
            "a 'b",
            "a $B",
        ] {
            assert_eq!(found(line), None, "{line}");
        }
    }
}
