#![no_main]

use levee_fuzz::models;

libfuzzer_sys::fuzz_target!(init: models::seed_manifests(), |input: &[u8]| models::check_manifest(input));
