//! What the gateway sends on is JSON, and would pass it again with nothing left out.
#![no_main]

use gateway::screen_for_fuzzing;

runnerd_fuzz::target!(accepts);

fn accepts(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some((target, body)) = text.split_once('\n') else { return false };
    let Some((sent, _)) = screen_for_fuzzing(target, body.as_bytes()) else { return false };
    serde_json::from_slice::<serde_json::Value>(&sent).unwrap();
    assert_eq!(screen_for_fuzzing(target, &sent), Some((sent, Vec::new())));
    true
}
