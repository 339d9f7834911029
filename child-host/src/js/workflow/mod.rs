//! A workflow's script. It gets one answer at a time and computes until it can do no more, so the
//! same answers in the same order always make it ask for the same things.

use std::cell::{Cell, RefCell};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::rc::Rc;
use std::time::Instant;

use brood_protocol::link::{
    FromChild, MAX_FRAME_BYTES, SCRIPT_COMPUTING_TIME, ToChild, read_frame, write_frame,
};
use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Context, Ctx, Exception, Function, Module, Object, Value};
use serde_json::json;

use super::engine::{new_runtime, new_thread};

/// Past this, a script is interrupted. The engine's own limit is twice as much, since an engine
/// that is full has no room to say at which line.
const MEMORY_BYTES: usize = 256 << 20;

/// The result holds a returned value twice, and must fit in a line of the socket.
const MAX_MESSAGE_BYTES: usize = MAX_FRAME_BYTES / 8;

/// Marks the user's files in a stack.
const SCHEME: &str = "workflow://";

/// Serves the link until it closes. `start` is its first message.
pub fn run<S>(link: S, start: String, peak_memory: fn() -> usize) -> io::Result<()>
where
    S: Send + Sync + 'static,
    for<'a> &'a S: Read + Write,
{
    let thread = new_thread().spawn(move || serve(link, start, peak_memory))?;
    thread.join().map_err(|_| io::Error::other("the JavaScript engine failed"))?
}

fn serve<S: 'static>(link: S, start: String, peak_memory: fn() -> usize) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let runtime = new_runtime(2 * MEMORY_BYTES).map_err(io::Error::other)?;
    let began = Rc::new(Cell::new(Instant::now()));
    let excess = {
        let began = Rc::clone(&began);
        move || excess(began.get(), peak_memory())
    };
    let is_over = excess.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || is_over().is_some())));

    let (mut reader, mut writer) = (BufReader::new(&link), BufWriter::new(&link));
    let posted = Rc::new(RefCell::new(Vec::new()));
    Context::full(&runtime).map_err(io::Error::other)?.with(|ctx| {
        let receive = load_prelude(&ctx, Rc::clone(&posted)).map_err(io::Error::other)?;
        let mut message = start;
        loop {
            began.set(Instant::now());
            // The prelude catches all else.
            if let Err(thrown) = step(&ctx, &receive, message) {
                let cause = excess().unwrap_or_else(|| describe(thrown.clone()));
                let failed = json!({ "failed": with_place(&thrown, cause) });
                posted.replace(vec![failed.to_string()]);
            }
            for frame in posted.take().into_iter().map(FromChild::Posted).chain([FromChild::Idle]) {
                write_frame(&mut writer, &frame).map_err(io::Error::other)?;
            }
            writer.flush()?;
            match read_frame(&mut reader).map_err(io::Error::other)? {
                ToChild::Script(next) => message = next,
                _ => return Err(io::Error::other("the link's frame is not for a script")),
            }
        }
    })
}

/// The limit that a script has passed, in words.
fn excess(began: Instant, memory_bytes: usize) -> Option<String> {
    if memory_bytes > MEMORY_BYTES {
        return Some(format!("out of memory; a script may use {} MiB", MEMORY_BYTES >> 20));
    }
    (began.elapsed() > SCRIPT_COMPUTING_TIME).then(|| {
        format!(
            "it computed for over {SCRIPT_COMPUTING_TIME:?} and was stopped; is a loop endless?"
        )
    })
}

/// Gives the function that takes each message.
fn load_prelude<'js>(
    ctx: &Ctx<'js>,
    posted: Rc<RefCell<Vec<String>>>,
) -> rquickjs::Result<Function<'js>> {
    let post = move |ctx: Ctx<'js>, message: String| {
        if message.len() > MAX_MESSAGE_BYTES {
            let problem = format!("this value is over {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(Exception::throw_range(&ctx, &problem));
        }
        posted.borrow_mut().push(message);
        Ok(())
    };
    let explain = |thrown: Value<'js>| with_place(&thrown, describe(thrown.clone()));
    let host = Object::new(ctx.clone())?;
    host.set("post", Function::new(ctx.clone(), post)?)?;
    host.set("evaluate", Function::new(ctx.clone(), evaluate)?)?;
    host.set("explain", Function::new(ctx.clone(), explain)?)?;
    let (prelude, _) = Module::declare(ctx.clone(), "brood", include_str!("prelude.js"))?.eval()?;
    prelude.get::<_, Function>("install")?.call((host,))
}

fn step<'js>(ctx: &Ctx<'js>, receive: &Function<'js>, message: String) -> Result<(), Value<'js>> {
    let received = ctx.json_parse(message).and_then(|message| receive.call::<_, ()>((message,)));
    received.map_err(|_| ctx.catch())?;
    ctx.drain_jobs().map_err(|error| error.into_value(ctx).unwrap_or_else(|_| ctx.catch()))
}

fn evaluate(ctx: Ctx<'_>, file: String, source: String) -> rquickjs::Result<Value<'_>> {
    let mut options = EvalOptions::default();
    options.filename = Some(format!("{SCHEME}{}", file.replace(char::is_control, " ")));
    ctx.eval_with_options(source, options)
}

fn describe(thrown: Value<'_>) -> String {
    // The engine throws null when it has no room even for an error.
    if thrown.is_null() {
        return "out of memory, or it threw null".into();
    }
    let text = if thrown.is_object() && !thrown.is_error() {
        let json = thrown.ctx().json_stringify(thrown.clone()).ok().flatten();
        json.and_then(|it| it.to_string().ok())
    } else {
        thrown.get::<Coerced<String>>().ok().map(|it| it.0)
    };
    text.unwrap_or_else(|| "it threw a value that cannot be shown".into())
}

/// `cause`, after the innermost line of the user's code that led to an error.
fn with_place(thrown: &Value<'_>, cause: String) -> String {
    let stack = thrown.as_object().and_then(|error| error.get::<_, String>("stack").ok());
    let frame = stack.as_deref().and_then(|stack| stack.split_once(SCHEME)?.1.lines().next());
    match frame.and_then(|frame| frame.rsplit_once(':')) {
        Some((file_and_line, _column)) => format!("{file_and_line}: {cause}"),
        None => cause,
    }
}
