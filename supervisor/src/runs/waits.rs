//! What a run is waiting for, in the words that `status` shows.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct Waits(Arc<Mutex<BTreeMap<Arc<str>, u32>>>);

/// One wait, which lasts until this is dropped.
pub struct Wait {
    waits: Waits,
    what: Arc<str>,
}

impl Waits {
    pub fn begin(&self, what: &str) -> Wait {
        let what = Arc::from(what);
        *self.0.lock().entry(Arc::clone(&what)).or_default() += 1;
        Wait { waits: self.clone(), what }
    }

    pub fn describe(&self) -> Option<String> {
        let counted = |(what, count): (&Arc<str>, &u32)| match count {
            1 => what.to_string(),
            _ => format!("{what} ×{count}"),
        };
        self.0.lock().iter().map(counted).reduce(|all, next| format!("{all}, {next}"))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.waits.0.lock().retain(|what, count| {
            *count -= u32::from(*what == self.what);
            *count > 0
        });
    }
}
