//! The supervisor's half of `web_fetch`: it gets the bytes, and the child host parses them.

use std::sync::Arc;

use brood_child_host::common::arguments::WebFetch;
use brood_protocol::ToolCall;
use brood_protocol::link::WebPage;
use reqwest::Url;

use super::network::RunGate;
use super::{Denial, Guard, Permit, consent, parse};
use crate::network::fetch;
use crate::policy::rules::{self, Subjects, Tool};

/// The URL that was last asked for and what it gave, so that its later pages fit its first.
pub type LastFetch = Option<(String, Arc<WebPage>)>;

pub async fn permit(guard: &Guard, call: &ToolCall) -> Result<Permit, Denial> {
    let WebFetch { url, offset } = parse(&call.arguments)?;
    let run = &guard.run;
    consent::for_call(run, call, Tool::named(&call.name), || subjects(&url)).await?;
    // It takes no running slot, since it may wait for a person.
    let permit = guard.permit_javascript(call).await?;
    let last = guard.last_fetch.lock().clone();
    let page = match last.filter(|(last, _)| *last == url && offset.unwrap_or(0) > 0) {
        Some((_, page)) => page,
        None => {
            let gate = RunGate(Arc::clone(run));
            let check = |url: &Url| consent::for_redirect(run, call, subjects(url.as_str()));
            let fetched = fetch(&gate, &url, check).await;
            run.host_decisions.end_call();
            Arc::new(fetched?)
        }
    };
    *guard.last_fetch.lock() = Some((url, Arc::clone(&page)));
    Ok(Permit { page: Some(page), ..permit })
}

/// Rules are about the host, written as in Claude Code's `WebFetch(domain:example.com)`.
pub fn subjects(url: &str) -> Subjects {
    let url = Url::parse(url.trim()).ok()?;
    rules::exact(format!("domain:{}", url.host_str()?.trim_end_matches('.')))
}
