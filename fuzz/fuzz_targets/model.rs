#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| levee_fuzz::models::check_file(input));
