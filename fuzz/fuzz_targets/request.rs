#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    cu_router::fuzzing::request(input);
});
