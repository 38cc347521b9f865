//! The gateway's place in the broker. Its own crate tests what it does with a call.

use std::io::Write;
use std::net::TcpStream;

use evidence::{ModelCall, Phase};
use gateway::{Cap, Caps, Provider, Settings};
use runnerd_broker::GATEWAY_ADDRESS;
use runnerd_broker::protocol::{FromBroker, Report};
use sealed::respond;

use crate::client::{dial, read_head};
use crate::world::{OTHER, Outside, PATIENCE, Supervisor, until};

/// The provider is on a host and at an address that the agent may not reach.
fn with_gateway(caps: Caps) -> Outside {
    let mut outside = Outside::new();
    let provider = Provider {
        base_url: format!("https://{OTHER}"),
        key: Some("dummy-key".into()),
        ..Provider::default()
    };
    outside.config.gateway = Some(Settings {
        token: "token".into(),
        anthropic: Some(provider),
        openai: None,
        providers: [].into(),
        caps,
    });
    outside.config.egress.allow_ranges.clear();
    outside
}

fn send_call() -> TcpStream {
    let body =
        r#"{"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}"#;
    let head =
        format!("POST /v1/messages HTTP/1.1\r\nx-api-key: token\r\ncontent-length: {}", body.len());
    let mut stream = dial(GATEWAY_ADDRESS);
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    stream
}

fn model_calls(supervisor: &Supervisor) -> Vec<ModelCall> {
    let call = |report| if let Report::ModelCall(call) = report { Some(call) } else { None };
    supervisor.reports().filter_map(call).collect()
}

#[test]
fn the_gateway_opens_with_the_agent_phase_and_reports_calls_and_the_cap() {
    let mut outside = with_gateway(Caps { token_cap: Some(10), ..Caps::default() });
    outside.config.egress.phase = Phase::Setup;
    let reply = r#"{"type": "message", "usage": {"input_tokens": 8, "output_tokens": 5}}"#;
    let provider = outside.origin(move |_| respond(200, "application/json", reply));
    let supervisor = outside.start();
    assert_eq!(read_head(&mut send_call()), "");
    supervisor.begin_agent_phase();
    let mut first = send_call();
    assert!(read_head(&mut first).starts_with("HTTP/1.1 200"));
    until(|| model_calls(&supervisor).len() == 1);
    assert_eq!(
        (model_calls(&supervisor)[0].input_tokens, model_calls(&supervisor)[0].output_tokens),
        (8, 5)
    );
    assert!(read_head(&mut send_call()).starts_with("HTTP/1.1 402"));
    until(|| supervisor.heard().contains(&FromBroker::CapReached(Cap::TokenCap)));
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn stop_settles_a_call_that_is_still_in_flight() {
    let outside = with_gateway(Caps { token_cap: Some(1000), ..Caps::default() });
    let provider = outside.origin(|_| {
        std::thread::sleep(PATIENCE);
        respond(500, "text/plain", "")
    });
    let mut supervisor = outside.start();
    let _call = send_call();
    until(|| provider.requests().len() == 1);
    supervisor.stop();
    assert!(
        matches!(&model_calls(&supervisor)[..], [call] if call.estimated),
        "{:?}",
        supervisor.heard()
    );
}
