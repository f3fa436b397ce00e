#![no_main]

use levee_agent::payload::Format::{self, *};
use levee_fuzz::messages;

const FORMATS: &[Format] = &[Bare];

libfuzzer_sys::fuzz_target!(init: messages::seed(FORMATS), |input: &[u8]| messages::check(FORMATS, input));
