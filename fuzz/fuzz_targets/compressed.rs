#![no_main]

use levee_fuzz::compressed;

libfuzzer_sys::fuzz_target!(init: compressed::seed(), |input: &[u8]| compressed::check(input));
