//! Floods leave the log and the receipt bounded, and the totals exact.

use std::fs;

use runnerd_evidence::*;

use crate::fixture::*;

/// The verified receipt, and the log.
fn flood(events: impl IntoIterator<Item = Event>) -> (Receipt, String) {
    let runner = Runner::new();
    let mut recorder = runner.start();
    for event in events {
        recorder.append(event).unwrap();
    }
    recorder.finish(Outcome::NoChange, None).unwrap();
    (runner.verified().receipt, fs::read_to_string(runner.dir.path().join("events.jsonl")).unwrap())
}

fn denials(receipt: &Receipt) -> u64 {
    receipt.network.denied.iter().map(|host| host.count).sum()
}

fn junk(count: usize) -> impl Iterator<Item = Event> {
    (0..count).map(|number| denied(&format!("h{number}.example.test"), Reason::NotAllowed))
}

#[test]
fn a_hundred_thousand_names_are_folded_and_hide_no_rarer_denial() {
    let (receipt, log) =
        flood(junk(100_000).chain([denied("docs.example.test", Reason::PrivateAddress)]));
    assert!(log.lines().count() < 400);
    assert_says(&log, r#""event":"egress_folded""#);
    assert_eq!((receipt.network.denied.len(), denials(&receipt)), (258, 100_001));
    assert_eq!(receipt.network.denied.last().unwrap().host, "docs.example.test");
    assert_eq!(
        receipt.network.folded,
        100_001 - log.matches(r#""event":"egress","#).count() as u64
    );
    let text = receipt.to_terminal(false);
    assert_says(&text, "other hosts: not in network_allow, 99744 times");
    assert_says(&text, "100001 denials in all, 99644 of them folded");
    assert_says(&text, "and 238 more");
}

#[test]
fn one_name_repeated_keeps_its_exact_count() {
    let (receipt, log) = flood((0..100_000).map(|_| denied("x.example.test", Reason::Port)));
    assert!(log.lines().count() < 130);
    let counted =
        DeniedHost { host: "x.example.test".into(), reason: Reason::Port, count: 100_000 };
    assert_eq!(receipt.network.denied, [counted]);
}

#[test]
fn many_names_repeated_stay_bounded() {
    let mut folder = FloodFolder::default();
    let mut written: Vec<_> =
        (0..300).flat_map(|_| junk(300)).flat_map(|event| folder.push(event)).collect();
    written.extend(folder.flush());
    assert!(written.len() < 6000, "{}", written.len());
    assert_eq!(denials(&receipt_of(written)), 90_000);
}

#[test]
fn a_log_cut_short_in_a_flood_says_that_it_was_folding() {
    let mut folder = FloodFolder::default();
    let receipt = receipt_of(junk(5000).flat_map(|event| folder.push(event)));
    assert!(receipt.partial && receipt.network.folded > 2500);
}

#[test]
fn tool_calls_are_folded_with_exact_totals() {
    let call = |tool: String, ok| Event::from(ToolCall { tool, ok, refusal: None });
    let (receipt, log) = flood(
        (0..20_000).flat_map(|n| [call("check_change".into(), true), call(format!("t{n}"), false)]),
    );
    assert!(log.lines().count() < 600 && receipt.tools.len() <= 257);
    assert_eq!(receipt.tools.iter().map(|tool| tool.refused).sum::<u64>(), 20_000);
    assert_says(receipt.to_terminal(false), "check_change: 20000 calls, 19900 folded");
}

#[test]
fn dns_answers_are_folded_and_connections_never() {
    let (receipt, log) =
        flood((1..=500).flat_map(|n| [allowed(Via::Dns, None), allowed(Via::Direct, Some(n))]));
    assert_eq!(log.matches(r#""via":"direct""#).count(), 500);
    assert!(log.matches(r#""via":"dns""#).count() < 120);
    assert_eq!((receipt.network.allowed[0].connections, receipt.network.folded), (500, 0));
}
