//! Turns a panic into an error, so that whoever waits for the work is answered.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use brood_protocol::api::{Error, ErrorCode};
use futures_util::FutureExt;

pub fn catch<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, Error>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.map_err(as_error))
}

pub fn catch_now<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(as_error)
}

/// Does blocking work off the runtime's one thread, which `status` and cancel need.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ErrorCode::Internal.with(error))
}

fn as_error(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref().copied()).unwrap_or("a panic");
    ErrorCode::Internal.with(format!("brood has a bug: {text}"))
}

/// In a debug build, panics once if `$BROOD_TEST_PANICS` holds a file named `place`. If it holds a
/// directory of that name, it panics every time.
pub fn inject(place: &str) {
    if cfg!(debug_assertions)
        && let Some(orders) = std::env::var_os("BROOD_TEST_PANICS")
    {
        let order = Path::new(&orders).join(place);
        let is_asked = order.is_dir() || std::fs::remove_file(order).is_ok();
        assert!(!is_asked, "{place} fails, as a test asked");
    }
}
