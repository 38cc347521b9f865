//! A broker's message is refused, or reaches the receipt as plain text.
#![no_main]

use std::io::Write;
use std::os::unix::net::UnixStream;

use broker::protocol::{FromBroker, supervisor_end};
use evidence::{Event, Receipt};

use runnerd_fuzz::is_inert;

runnerd_fuzz::target!(accepts);

fn receive(stream: &[u8]) -> Vec<FromBroker> {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.write_all(stream).unwrap();
    drop(theirs);
    let mut reader = supervisor_end(ours).unwrap().0;
    std::iter::from_fn(|| reader.receive().ok().flatten()).flatten().collect()
}

fn accepts(input: &[u8]) -> bool {
    runnerd_fuzz::seal();
    // Without its frame, the input's first bytes stand for a length.
    receive(input);
    let framed = [&(input.len() as u32).to_be_bytes(), input].concat();
    // Twice, so that counts add up.
    let (messages, mut receipt) = (receive(&framed.repeat(2)), Receipt::new("att_1"));
    for message in &messages {
        let written = serde_json::to_vec(message).unwrap();
        assert_eq!(&serde_json::from_slice::<FromBroker>(&written).unwrap(), message);
        if let FromBroker::Report(report) = message {
            let event = Event::from(report.clone());
            assert!(is_inert(&event.summary()) && !event.summary().contains('\n'));
            receipt.apply(&event);
        }
    }
    assert!(is_inert(&receipt.to_terminal(false)) && is_inert(&receipt.to_markdown()));
    assert!(matches!(messages.len(), 0 | 2));
    !messages.is_empty()
}
