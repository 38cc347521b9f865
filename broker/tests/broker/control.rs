//! What the supervisor's orders, and its silence, do to egress.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use evidence::{Ending, Phase, Reason};
use runnerd_broker::protocol::{FromBroker, ToBroker};
use runnerd_broker::{Error, PROXY_ADDRESS};

use crate::client::*;
use crate::world::{A_WHILE, DOCS, OTHER, Outside, until};

#[test]
fn no_byte_goes_upstream_before_the_event_is_recorded() {
    let outside = Outside::new();
    let origin = outside.hello_origin();
    let supervisor = outside.start();
    supervisor.hold(true);
    let mut stream = tunnel(DOCS);
    stream.write_all(&hello(&outside.ca, DOCS)).unwrap();
    until(|| supervisor.egress().len() == 1);
    thread::sleep(A_WHILE);
    assert_eq!(origin.heard(), 0);
    supervisor.writer().send(&ToBroker::Recorded(1)).unwrap();
    until(|| origin.heard() == 1);
}

#[test]
fn a_supervisor_that_records_nothing_ends_all_egress() {
    let mut outside = Outside::new();
    outside.config.record_timeout = Duration::from_secs(2);
    let _origin = outside.hello_origin();
    let mut supervisor = outside.start();
    let open = tunnel(DOCS);
    assert!(gets(&outside.ca, DOCS, &open));
    supervisor.hold(true);
    assert_eq!(status("other.example.test:443"), "");
    assert!(matches!(supervisor.exit(), Err(Error::Unrecorded(_))));
    assert!(is_cut(&open));
}

#[test]
fn a_slow_supervisor_holds_clients_back_and_loses_no_denial() {
    const CLIENTS: usize = 100;
    let mut outside = Outside::new();
    outside.config.egress.max_connections = 1;
    let supervisor = outside.start();
    supervisor.hold(true);
    let ask = |n| {
        let mut stream = dial(PROXY_ADDRESS);
        stream.write_all(&connect_request(&format!("h{n}.example.test:443"))).unwrap();
        stream
    };
    let mut clients: Vec<TcpStream> = (0..CLIENTS).map(ask).collect();
    until(|| supervisor.denials().len() > 60);
    thread::sleep(A_WHILE);
    let unrecorded = supervisor.denials().len();
    assert!(unrecorded <= 65, "{unrecorded}");
    supervisor.hold(false);
    supervisor.writer().send(&ToBroker::Recorded(unrecorded)).unwrap();
    assert!(clients.iter_mut().all(|client| read_head(client).contains("403 not_allowed")));
    assert_eq!(supervisor.denials().len(), CLIENTS);
}

#[test]
fn the_agent_phase_ends_setups_tunnels_and_its_wider_list() {
    let mut outside = Outside::new();
    outside.config.egress.phase = Phase::Setup;
    outside.config.egress.setup_hosts = vec![OTHER.parse().unwrap()];
    let _origin = outside.hello_origin();
    let supervisor = outside.start();
    let (open, not_yet_greeted) = (tunnel(OTHER), tunnel(OTHER));
    assert!(gets(&outside.ca, OTHER, &open));
    supervisor.begin_agent_phase();
    assert_eq!(supervisor.heard().last(), Some(&FromBroker::AgentPhaseBegun));
    assert_eq!(
        supervisor.endings().iter().map(|end| end.ending).collect::<Vec<_>>(),
        [Ending::Cut; 2]
    );
    assert!(supervisor.egress().iter().all(|egress| egress.phase == Phase::Setup));
    assert!(is_cut(&open) && is_cut(&not_yet_greeted));

    assert_eq!(status("other.example.test:443"), "403 not_allowed");
    assert_eq!(supervisor.denials(), [(OTHER.into(), Reason::NotAllowed)]);
    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    assert_eq!(supervisor.egress().last().unwrap().phase, Phase::Agent);
}

#[test]
fn stop_reports_open_tunnels_with_their_bytes() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    let mut supervisor = outside.start();
    let open = tunnel(DOCS);
    assert!(gets(&outside.ca, DOCS, &open));
    supervisor.stop();
    let [end] = &supervisor.endings()[..] else { panic!("{:?}", supervisor.heard()) };
    assert!(end.ending == Ending::Cut && end.bytes_up > 200 && end.bytes_down > 500, "{end:?}");
    assert!(is_cut(&open));
}

#[test]
fn end_of_file_from_the_supervisor_ends_the_broker() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    let mut supervisor = outside.start();
    let open = tunnel(DOCS);
    assert!(gets(&outside.ca, DOCS, &open));
    supervisor.writer().close();
    supervisor.exit().unwrap();
    assert!(is_cut(&open));
    assert!(TcpStream::connect(PROXY_ADDRESS).is_err());
}
