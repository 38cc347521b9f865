//! What the supervisor reads from a broker, which may be the agent's by then.

use std::io::Write;
use std::os::unix::net::UnixStream;

use broker::protocol::{FromBroker, supervisor_end};
use evidence::{Event, ModelCall, Receipt};

use crate::engine::fuzz;

const SAMPLES: [&str; 8] = [
    r#"{"Report":{"Egress":{"connection":1,"phase":"agent","via":"connect","host":"a.test","port":443,"decision":"allow","address":"203.0.113.7"}}}"#,
    r#"{"Report":{"Egress":{"phase":"setup","via":"dns","host":"b.test","port":null,"decision":"deny","reason":"not_allowed"}}}"#,
    r#"{"Report":{"ConnectionEnded":{"connection":1,"host":"a.test","bytes_up":5,"bytes_down":9,"ending":"closed"}}}"#,
    r#"{"Report":{"Notice":"left out"}}"#,
    r#"{"Call":{"id":7,"call":{"Tool":{"name":"read_issue","arguments":{"number":12}}}}}"#,
    r#"{"Call":{"id":8,"call":{"Tool":{"name":"record_claim","arguments":{"kind":"fact","statement":"so","anchors":["a/b"],"quote":null}}}}}"#,
    r#"{"Call":{"id":9,"call":{"Tool":{"name":"ask_human","arguments":{"question":"why"}}}}}"#,
    r#"{"Call":{"id":1,"call":{"Invalid":{"tool":"x","problem":"unknown"}}}}"#,
];

fn receive(stream: &[u8]) -> Vec<FromBroker> {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.write_all(stream).unwrap();
    drop(theirs);
    let mut reader = supervisor_end(ours).unwrap().0;
    std::iter::from_fn(|| reader.receive().ok().flatten()).flatten().collect()
}

fn is_inert(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}')
}

#[test]
fn a_brokers_message_is_refused_or_reaches_the_receipt_as_plain_text() {
    sealed::enter();
    let call = ModelCall { model: Some("m".into()), input_tokens: 3, ..ModelCall::default() };
    let call = serde_json::json!({ "Report": { "ModelCall": call } }).to_string();
    let samples: Vec<_> = SAMPLES.into_iter().chain([&*call]).map(Into::into).collect();
    fuzz("broker requests", &samples, |input| {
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
    });
}
