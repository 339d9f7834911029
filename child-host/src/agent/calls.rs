//! The one way that a call goes, whoever makes it: hooks, the supervisor's verdict, the tool, hooks.

use std::cell::Cell;
use std::rc::Rc;

use brood_protocol::link::{CODE, Call, CallNumber, FromChild, Hooked, MAX_NESTED_CALLS, Verdict};
use brood_protocol::{Content, ToolCall, ToolOutput};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::agent::link::Link;
use crate::common::images::MAX_MESSAGE_IMAGE_BYTES;
use crate::js::{Extensions, script};
use crate::tools::{Done, Reader, Toolbox, show_web_page};

/// How deep extensions may call into each other.
const MAX_DEPTH: usize = 8;

pub struct Calls<'a> {
    pub link: &'a Link,
    pub tools: &'a Toolbox,
    pub extensions: &'a Extensions,
}

/// Where a call comes from.
#[derive(Clone)]
pub struct Caller {
    /// The call that it belongs to. There is none while the run starts.
    pub within: Option<CallNumber>,
    /// The extensions that led here, and whether by a hook on a call.
    visits: Vec<(String, bool)>,
    /// Shared by all that one call of the model sets off.
    calls_left: Rc<Cell<usize>>,
}

impl Caller {
    pub fn new(within: Option<CallNumber>) -> Self {
        Self { within, visits: Vec::new(), calls_left: Rc::new(Cell::new(MAX_NESTED_CALLS)) }
    }

    pub fn inside(&self, extension: &str, is_hook: bool) -> Self {
        let mut inner = self.clone();
        inner.visits.push((extension.into(), is_hook));
        inner
    }

    pub fn is_in_hook_of(&self, extension: &str) -> bool {
        self.visits.iter().any(|(name, is_hook)| name == extension && *is_hook)
    }

    pub fn visits_to(&self, extension: &str) -> usize {
        self.visits.iter().filter(|(name, _)| name == extension).count()
    }

    /// Counts one more call, if any is left.
    pub fn spend(&self) -> bool {
        self.calls_left.replace(self.calls_left.get().saturating_sub(1)) > 0
    }
}

impl Calls<'_> {
    /// A call of the model, in a turn whose other calls have given `image_bytes` so far.
    pub async fn direct(&self, number: CallNumber, call: &ToolCall, image_bytes: &Cell<usize>) {
        let caller = Caller::new(Some(number));
        let mut output = self.make(number, &caller, &call.name, call.arguments.clone()).await;
        for part in &mut output.content {
            let Content::Image { data, .. } = part else { continue };
            image_bytes.update(|bytes| bytes + data.len());
            if image_bytes.get() > MAX_MESSAGE_IMAGE_BYTES {
                let limit = MAX_MESSAGE_IMAGE_BYTES >> 20;
                *part = Content::Text(format!(
                    "[An image is left out, since this turn's are over {limit} MiB. Ask for fewer at once.]"
                ));
            }
        }
        self.link.send(FromChild::Output(number, self.tools.fit(output)));
    }

    /// A call of an extension or a script, which gets the output uncut.
    pub fn nested<'a>(
        &'a self,
        number: CallNumber,
        caller: &'a Caller,
        tool: &'a str,
        arguments: String,
    ) -> LocalBoxFuture<'a, ToolOutput> {
        let call = async move {
            if caller.visits.len() > MAX_DEPTH {
                return ToolOutput::error(format!("Calls may nest only {MAX_DEPTH} deep."));
            }
            let output = self.make(number, caller, tool, arguments).await;
            self.link.send(FromChild::Output(number, output.clone()));
            output
        };
        call.boxed_local()
    }

    fn report_secrets(&self, text: &str) {
        let secrets = self.tools.new_secrets(text);
        if !secrets.is_empty() {
            self.link.send(FromChild::Secrets(secrets));
        }
    }

    /// The futures of JavaScript are boxed, so that a run without any does not carry their size.
    async fn make(
        &self,
        number: CallNumber,
        caller: &Caller,
        tool: &str,
        mut arguments: String,
    ) -> ToolOutput {
        let extensions = Some(self.extensions).filter(|it| !it.is_empty());
        let hooked = match extensions {
            Some(hooks) => Box::pin(hooks.before(self, caller, tool, &mut arguments)).await,
            None => Hooked::Unchanged,
        };
        self.tools.begin_call(tool);
        self.report_secrets(&arguments);
        let is_blocked = matches!(hooked, Hooked::Blocked(_));
        let call = Call {
            number,
            within: caller.within,
            tool: tool.into(),
            arguments: arguments.clone(),
            hooked,
        };
        let inner = Caller { within: Some(number), ..caller.clone() };
        let output = match self.link.ask(number, FromChild::Call(call)).await {
            Verdict::Proceed if tool == CODE => {
                Box::pin(script::run(self, &inner, &arguments)).await
            }
            Verdict::Proceed => {
                let reader =
                    if caller.within == Some(number) { Reader::Model } else { Reader::Code };
                // A hook may take things out of an output, so it must see that first.
                let report = |printed: String| {
                    if !self.extensions.has_result_hook(caller) {
                        self.report_secrets(&printed);
                        self.link.send(FromChild::Printed(number, printed));
                    }
                };
                let Done { output, refusals } =
                    self.tools.run(reader, tool, &arguments, report).await;
                for refusal in refusals {
                    self.link.send(FromChild::Refused(refusal));
                }
                output
            }
            Verdict::ProceedIn(extension) => {
                Box::pin(self.extensions.run_tool(self, &inner, &extension, tool, &arguments)).await
            }
            Verdict::Settled(output) => output,
            Verdict::Fetched(page) => {
                Done::from(Box::pin(show_web_page(*page, &arguments)).await).output
            }
        };
        output.content.iter().filter_map(Content::as_text).for_each(|it| self.report_secrets(it));
        match extensions.filter(|_| !is_blocked) {
            Some(hooks) => Box::pin(hooks.after(self, caller, tool, &arguments, output)).await,
            None => output,
        }
    }
}
