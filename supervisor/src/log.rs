//! brood's own log. It goes to stderr, and so never into a protocol stream.

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// `BROOD_LOG` is a level, or `target=level` pairs with commas between.
pub fn to_stderr() {
    let asked = std::env::var("BROOD_LOG").ok().and_then(|filter| filter.parse().ok());
    let filter =
        asked.unwrap_or_else(|| Targets::new().with_target("brood_supervisor", LevelFilter::WARN));
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(filter).with(format).init();
}
