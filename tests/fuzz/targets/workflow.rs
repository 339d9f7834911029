#![no_main]
libfuzzer_sys::fuzz_target!(|data: &[u8]| brood_supervisor::fuzz::workflow(data));
