//! One question to the person at the terminal.

use std::io::{self, IsTerminal, Write};

use tokio::io::{AsyncBufReadExt, BufReader};

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// `None` if the input has ended.
pub async fn ask(question: &str) -> Option<String> {
    write!(io::stderr(), "{question} ").ok();
    let mut answer = String::new();
    let read = BufReader::new(tokio::io::stdin()).read_line(&mut answer).await;
    read.is_ok_and(|bytes| bytes > 0).then(|| answer.trim().into())
}

/// An empty answer means `default`.
pub async fn confirm(question: &str, default: bool) -> bool {
    let answer = ask(&format!("{question} {}", if default { "[Y/n]" } else { "[y/N]" })).await;
    answer.is_some_and(|it| matches!(&*it.to_lowercase(), "y" | "yes") || default && it.is_empty())
}
