#![no_main]

use levee_fuzz::packets;

libfuzzer_sys::fuzz_target!(init: packets::seed(), |input: &[u8]| packets::check(input));
