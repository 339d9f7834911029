//! One QuickJS runtime, on a thread of its own so that no script can hold up the link.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;

use rquickjs::convert::List;
use rquickjs::{Context, Ctx, Function, Module, Object, Promise, Runtime};
use tokio::sync::oneshot;

const MEMORY_BYTES: usize = 128 << 20;

/// The engine's own check comes well before the thread's stack ends.
const STACK_BYTES: usize = 4 << 20;

/// The messages that JavaScript posted before it had nothing more to do.
type Posted = Result<Vec<String>, String>;

type Step = (String, oneshot::Sender<Posted>);

/// Its thread ends when it is dropped.
pub struct Engine(mpsc::Sender<Step>);

impl Engine {
    pub fn start() -> Result<Self, String> {
        let (sender, steps) = mpsc::channel();
        new_thread()
            .spawn(|| serve(steps))
            .map_err(|error| format!("cannot start JavaScript: {error}"))?;
        Ok(Self(sender))
    }

    /// Gives the prelude one message. Dropping the future interrupts the code that it set off.
    pub async fn step(&self, message: String) -> Posted {
        let (reply, posted) = oneshot::channel();
        self.0.send((message, reply)).ok();
        posted.await.map_err(|_| "the JavaScript engine failed")?
    }
}

pub(super) fn new_thread() -> thread::Builder {
    thread::Builder::new().name("brood-js".into()).stack_size(2 * STACK_BYTES)
}

/// For a thread from [`new_thread`].
pub(super) fn new_runtime(memory_bytes: usize) -> rquickjs::Result<Runtime> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(memory_bytes);
    runtime.set_max_stack_size(STACK_BYTES);
    Ok(runtime)
}

fn serve(steps: mpsc::Receiver<Step>) -> rquickjs::Result<()> {
    let runtime = new_runtime(MEMORY_BYTES)?;
    let waiting = Rc::new(RefCell::new(None::<oneshot::Sender<Posted>>));
    let watched = Rc::clone(&waiting);
    let is_abandoned = move || watched.borrow().as_ref().is_some_and(oneshot::Sender::is_closed);
    runtime.set_interrupt_handler(Some(Box::new(is_abandoned)));

    Context::full(&runtime)?.with(|ctx| {
        let (prelude, _) =
            Module::declare(ctx.clone(), "brood", include_str!("prelude.js"))?.eval()?;
        let (receive, drain): (Function, Function) =
            (prelude.get("receive")?, prelude.get("drain")?);
        let evaluate = Function::new(ctx.clone(), evaluate)?;
        let step = |message: String| {
            receive.call::<_, ()>((ctx.json_parse(message).ok()?, evaluate.clone())).ok()?;
            ctx.drain_jobs().ok()?;
            drain.call(()).ok()
        };
        for (message, reply) in steps {
            waiting.replace(Some(reply));
            // The prelude catches all else, and nobody waits for a step that was interrupted.
            let posted = step(message).ok_or_else(|| {
                ctx.catch();
                // The interrupt is still raised, and ends each loop that would spoil the next step.
                while waiting.borrow().as_ref().is_some_and(oneshot::Sender::is_closed)
                    && ctx.drain_jobs().is_err()
                {
                    ctx.catch();
                }
                format!("out of memory; JavaScript may use {} MiB", MEMORY_BYTES >> 20)
            });
            waiting.take().map(|reply| reply.send(posted));
        }
        Ok(())
    })
}

/// There is no loader, so a module can import nothing.
fn evaluate(
    ctx: Ctx<'_>,
    path: String,
    source: String,
) -> rquickjs::Result<List<(Promise<'_>, Object<'_>)>> {
    let (module, evaluated) = Module::declare(ctx, path, source)?.eval()?;
    Ok(List((evaluated, module.namespace()?)))
}
