//! A request to the proxy leads to a lookup only for the listed target.
#![no_main]

use broker::PROXY_ADDRESS;
use runnerd_fuzz::broker::{Broker, LISTED, holds};

runnerd_fuzz::target!(accepts);

thread_local!(static BROKER: Broker = Broker::start());

fn accepts(input: &[u8]) -> bool {
    let (reply, allowed) = BROKER.with(|broker| broker.ask(PROXY_ADDRESS, input));
    let status = reply.get(9..12).unwrap_or_default();
    // The listed name has no address, so an allowed request ends in a 502.
    assert_eq!(status == b"502", allowed, "{}", reply.escape_ascii());
    assert!(allowed || reply.is_empty() || status[0] == b'4', "{}", reply.escape_ascii());
    assert!(!allowed || holds(input, LISTED) && holds(input, "443"));
    assert!(BROKER.with(|broker| broker.names.queries()).iter().all(|name| name == LISTED));
    allowed
}
