//! An agent's output can only draw on a terminal, however it is split.
#![no_main]

use evidence::TerminalFilter;
use runnerd_fuzz::{is_inert, pieces};

runnerd_fuzz::target!(accepts);

fn accepts(input: &[u8]) -> bool {
    for new in [TerminalFilter::for_patch, || TerminalFilter::for_output(false)] {
        let (mut whole, mut split) = (new(), new());
        let shown = whole.push(input) + &whole.finish();
        assert!(is_inert(&shown.replace("\r\n", "\n")), "{shown:?}");
        assert_eq!(
            pieces(input).map(|piece| split.push(piece)).collect::<String>() + &split.finish(),
            shown
        );
    }
    let drawn = terminal::filter_for_fuzzing(input);
    assert_eq!(terminal::filter_for_fuzzing(drawn.as_bytes()), drawn);
    let starts_text = |rest: &str| rest.starts_with([']', 'P', 'X', '^', '_']);
    assert!(!drawn.split('\x1b').skip(1).any(starts_text) && !drawn.contains(['\u{9b}', '\u{9d}']));
    !drawn.is_empty()
}
