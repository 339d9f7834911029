//! Markdown and diffs as plain data. The terminal and the console both draw from these.

mod calls;
mod diff;
mod markdown;

pub use self::calls::call;
pub use self::diff::{between, patch};
pub use self::markdown::markdown;
