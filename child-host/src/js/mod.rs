//! Extensions, scripts and workflows. Each has an engine of its own, and reaches the world only by
//! messages.

mod engine;
mod extension;
mod realm;
pub mod script;
pub mod workflow;

use brood_protocol::ToolOutput;
use brood_protocol::link::{FromChild, MAX_NESTED_CALLS, Verdict};
pub use extension::Extensions;
use realm::Request;

use crate::agent::calls::{Caller, Calls};

/// Serves a request of `extension`, or of a script.
async fn serve(
    calls: &Calls<'_>,
    caller: &Caller,
    extension: Option<&str>,
    request: Request,
) -> Result<ToolOutput, String> {
    if !caller.spend() {
        return Err(format!("it made over {MAX_NESTED_CALLS} calls, and was stopped"));
    }
    let (link, number, within) = (calls.link, calls.link.nested_number(), caller.within);
    let frame = match (request, extension) {
        (Request::Call { tool, args }, _) => {
            return Ok(calls.nested(number, caller, &tool, args.to_string()).await);
        }
        (Request::Search(query), _) => FromChild::Search { number, query },
        (Request::Ask { text, choices }, Some(extension)) => {
            FromChild::Question { number, within, extension: extension.into(), text, choices }
        }
        (Request::Ask { .. }, None) => return Err("a script cannot ask questions".into()),
    };
    match link.ask(number, frame).await {
        Verdict::Settled(output) => Ok(output),
        Verdict::Proceed | Verdict::ProceedIn(_) | Verdict::Fetched(_) => {
            Err("the supervisor gave no answer".into())
        }
    }
}
