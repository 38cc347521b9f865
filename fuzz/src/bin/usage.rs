//! No reply of a model is free but a rate limit, and its charge does not depend on how it arrives.
#![no_main]

use gateway::meter_for_fuzzing;

runnerd_fuzz::target!(accepts);

fn accepts(input: &[u8]) -> bool {
    let whole = meter_for_fuzzing(input, usize::MAX);
    assert_eq!(meter_for_fuzzing(input, 1 + input.len() % 7), whole);
    assert!(
        whole
            .iter()
            .all(|(input, output, _, is_limited)| *is_limited || (*input, *output) != (0, 0))
    );
    whole.iter().any(|(_, _, estimated, _)| !estimated)
}
