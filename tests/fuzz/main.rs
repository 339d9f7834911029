//! Gives libFuzzer's inputs to the target that `BROOD_FUZZ` names. `tests/fuzz/run` starts it.

#![no_main]

use std::sync::LazyLock;

use brood_supervisor::fuzz::{Check, TARGETS};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let name = std::env::var("BROOD_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|it| it.0 == name).expect("BROOD_FUZZ names a target").1
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| CHECK(data));
