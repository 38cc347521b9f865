//! The stub resolver answers only the listed name, and forwards nothing.
#![no_main]

use broker::DNS_ADDRESS;
use runnerd_fuzz::broker::{Broker, holds};

runnerd_fuzz::target!(accepts);

thread_local!(static BROKER: Broker = Broker::start());

fn accepts(input: &[u8]) -> bool {
    let framed = [&(input.len() as u16).to_be_bytes(), input].concat();
    let (reply, allowed) = BROKER.with(|broker| broker.ask(DNS_ADDRESS, &framed));
    if input.len() >= 2 {
        let (id, answers) = (&reply[2..4], &reply[8..10]);
        assert_eq!(id, &input[..2]);
        assert!(answers == [0, 0] || allowed || holds(input, "localhost"));
    }
    assert!(!allowed || ["docs", "example", "test"].iter().all(|label| holds(input, label)));
    assert_eq!(BROKER.with(|broker| broker.names.queries()), [""; 0]);
    allowed
}
