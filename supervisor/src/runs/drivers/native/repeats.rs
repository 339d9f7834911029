//! Notices a model that makes one failing call again and again.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use brood_protocol::{ToolCall, ToolOutput};

const WARN_AT: u32 = 3;
pub const STOP_AT: u32 = 8;

/// A call and its result, hashed. A call whose result changes is getting somewhere.
type Signature = u64;

#[derive(Default)]
pub struct Repeats {
    /// In how many turns each call has failed since the run last did something new.
    failures: HashMap<Signature, u32>,
    successes: HashSet<Signature>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Repeat<'a> {
    Warn { tool: &'a str, times: u32 },
    Stop { tool: &'a str },
}

impl Repeats {
    /// Takes one turn's calls, each with its result.
    pub fn observe<'a>(
        &mut self,
        turn: impl IntoIterator<Item = (&'a ToolCall, &'a ToolOutput)>,
    ) -> Option<Repeat<'a>> {
        let mut failed = HashMap::new();
        for (call, output) in turn {
            let mut hasher = DefaultHasher::new();
            (&call.name, &call.arguments).hash(&mut hasher);
            output.content.iter().for_each(|part| part.as_text().hash(&mut hasher));
            if output.is_error {
                failed.insert(hasher.finish(), call.name.as_str());
            } else if self.successes.insert(hasher.finish()) {
                // Something new, such as an edit between two runs of a failing test.
                self.failures.clear();
            }
        }
        let counted = failed.into_iter().map(|(signature, tool)| {
            let times = self.failures.entry(signature).or_default();
            *times += 1;
            (*times, tool)
        });
        match counted.max()? {
            (STOP_AT.., tool) => Some(Repeat::Stop { tool }),
            (times @ WARN_AT.., tool) => Some(Repeat::Warn { tool, times }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The turn, from one, at which a run that alternates `between` and a failing call is stopped.
    fn stopped_at(between: impl Fn(u32) -> String) -> Option<u32> {
        let call = |arguments| ToolCall { id: String::new(), name: "edit".into(), arguments };
        let (mut repeats, failing) = (Repeats::default(), call("{}".into()));
        (1..50).find(|&turn| {
            repeats.observe([(&call(between(turn)), &ToolOutput::text("Done."))]);
            repeats.observe([(&failing, &ToolOutput::error("No."))])
                == Some(Repeat::Stop { tool: "edit" })
        })
    }

    #[test]
    fn only_something_new_between_the_failures_excuses_them() {
        assert_eq!(stopped_at(|_| "the same".into()), Some(STOP_AT));
        assert_eq!(stopped_at(|turn| turn.to_string()), None);
    }
}
