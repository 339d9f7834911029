//! A workflow's script. It gets one answer at a time and computes until it can do no more, so the
//! same answers in the same order always make it ask for the same things.

mod scripts;

use std::cell::{Cell, RefCell};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::rc::Rc;
use std::time::Instant;

use brood_protocol::link::{
    FromChild, MAX_FRAME_BYTES, SCRIPT_COMPUTING_TIME, ToChild, read_frame, write_frame,
};

use rquickjs::{Context, Ctx, Exception, Function, Module, Object, Value};
use serde_json::json;

use self::scripts::{Scripts, explain};
use super::engine::{new_runtime, new_thread};

/// Past this, a script is interrupted. The engine's own limit is twice as much, since an engine
/// that is full has no room to say at which line.
const MEMORY_BYTES: usize = 256 << 20;

/// The result holds a returned value twice, and must fit in a line of the socket.
const MAX_MESSAGE_BYTES: usize = MAX_FRAME_BYTES / 8;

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
    let (posted, scripts) = (Rc::new(RefCell::new(Vec::new())), Rc::new(Scripts::default()));
    Context::full(&runtime).map_err(io::Error::other)?.with(|ctx| {
        let receive = load_prelude(&ctx, Rc::clone(&posted), Rc::clone(&scripts))
            .map_err(io::Error::other)?;
        let mut message = start;
        loop {
            began.set(Instant::now());
            // The prelude catches all else.
            if let Err(thrown) = step(&ctx, &receive, message) {
                let cause = match excess() {
                    Some(excess) => scripts.explain_interrupt(&thrown, excess),
                    None => explain(thrown),
                };
                posted.borrow_mut().push(json!({ "failed": cause }).to_string());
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
    (began.elapsed() > SCRIPT_COMPUTING_TIME)
        .then(|| format!("it computed for over {SCRIPT_COMPUTING_TIME:?}, as in an endless loop"))
}

/// Gives the function that takes each message.
fn load_prelude<'js>(
    ctx: &Ctx<'js>,
    posted: Rc<RefCell<Vec<String>>>,
    scripts: Rc<Scripts>,
) -> rquickjs::Result<Function<'js>> {
    let post = move |ctx: Ctx<'js>, message: String| {
        if message.len() > MAX_MESSAGE_BYTES {
            let problem = format!("this value is over {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(Exception::throw_range(&ctx, &problem));
        }
        posted.borrow_mut().push(message);
        Ok(())
    };
    let evaluate = move |ctx: Ctx<'js>, file: String, source| scripts.evaluate(&ctx, &file, source);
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
