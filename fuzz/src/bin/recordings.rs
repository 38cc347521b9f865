//! A recording, a transcript or a built-in agent's trace, which may come from a stranger's bundle.
#![no_main]

use recording::{Player, Started, Transcript, first_difference};
use runnerd_fuzz::{is_inert, pieces};

runnerd_fuzz::target!(accepts);

fn accepts(input: &[u8]) -> bool {
    let lines = input.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    let is_recording = Player::new(lines.map(Vec::from)).is_ok() & Started::read(input).is_ok();

    let (entries, mut split) = (Transcript::default().push(input), Transcript::default());
    let again: Vec<_> = pieces(input).flat_map(|piece| split.push(piece)).collect();
    assert!(first_difference(&entries, &again).is_none());
    assert!(
        entries
            .iter()
            .all(|entry| is_inert(&entry.to_terminal(Some(3))) && is_inert(&entry.to_markdown()))
    );

    let is_trace = agent_runtime::Receipt::of_trace(input, "input").is_ok();
    is_recording || is_trace || !entries.is_empty()
}
