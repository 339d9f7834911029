#![no_main]
libfuzzer_sys::fuzz_target!(|data: &[u8]| brood_child_host::fuzz::edit(data));
