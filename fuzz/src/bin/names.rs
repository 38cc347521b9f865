//! Short texts from a repository or a caller. Each that is accepted can be written and read again.
#![no_main]

use jail::pointer::Pointer;
use jail::{Branch, CommitId};
use policy::Hostname;

runnerd_fuzz::target!(accepts);

fn round_trip<T: std::str::FromStr + ToString + PartialEq>(text: &str) -> bool {
    let Ok(parsed) = text.parse::<T>() else { return false };
    let written = parsed.to_string();
    assert!(!written.starts_with('-') && !written.contains(|c: char| c.is_ascii_control()));
    assert!(written.parse::<T>().is_ok_and(|again| again == parsed));
    true
}

fn accepts(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let pointer = Pointer::parse(input);
    assert_eq!(
        pointer.as_ref().and_then(|pointer| Pointer::parse(pointer.text().as_bytes())),
        pointer
    );
    pointer.is_some()
        | round_trip::<Hostname>(&text)
        | round_trip::<Branch>(&text)
        | round_trip::<CommitId>(&text)
}
