//! What the proxy decides, and what the receipt says of it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use harness::{Host, Ran};
use sealed::respond;

use crate::{DOCS, OPEN, WITH_DOCS, denied, rows};

const GET: &str = "curl -fsS --cacert $CA";

fn python(host: &Host, program: &str) -> String {
    host.write("share/proxy_client.py", include_str!("proxy_client.py"));
    format!(
        "cd $SHARE; python3 -u - <<'PYTHON'\nfrom proxy_client import *\nimport time\n{program}\nPYTHON"
    )
}

fn run_python(host: &Host, program: &str) -> Ran {
    host.run(&host.project(WITH_DOCS), &[], &python(host, program))
}

/// A plain TCP server as the allowed host. The proxy reads only the client's hello.
fn raw_origin(host: &Host, serve: impl Fn(TcpStream) + Send + Sync + 'static) {
    host.names.set(DOCS, [sealed::address(1)]);
    sealed::listen((sealed::address(1), 443), serve);
}

fn greeter(host: &Host) -> sealed::Origin {
    host.origin(DOCS, |_| respond(200, "text/plain", "hello\n"))
}

#[test]
fn an_empty_or_absent_list_denies_everything_and_no_name_is_looked_up() {
    let host = Host::new();
    let origin = greeter(&host);
    let script = format!("! {GET} https://{DOCS}/ && ! getent ahostsv4 {DOCS}");
    for baseline in [OPEN, r#"{"policy": {}, "environment": {"network_allow": []}}"#] {
        let receipt =
            host.run(&host.project(baseline), &[], &script).says("403").receipt("no_change");
        assert_eq!(
            rows(&receipt["network"]["denied"], &["host", "reason"]),
            ["docs.example.test not_allowed"]
        );
        let events = host.events(&receipt, "egress").into();
        assert_eq!(
            rows(&events, &["via", "phase", "decision"])[..2],
            ["connect agent deny", "dns agent deny"]
        );
    }
    assert_eq!((host.names.queries().len(), origin.connections()), (0, 0));
    host.run(&host.project(WITH_DOCS), &[], &format!("{GET} https://{DOCS}/")).receipt("no_change");
    assert!(host.names.queries().contains(&DOCS.into()));
}

#[test]
fn a_name_in_the_hosts_file_asks_no_name_server() {
    let host = Host::new();
    let (_origin, names) = (greeter(&host), sealed::NameServer::on_port(53));
    host.configure("egress.nameservers = []");
    let settings = host.write("resolv.conf", "nameserver 127.0.0.1\n");
    sealed::cover("/etc/resolv.conf", settings.as_ref());
    let (repo, script) = (host.project(WITH_DOCS), format!("{GET} https://{DOCS}/"));
    host.run(&repo, &[], &script).says("502").receipt("failed");
    let asked = names.queries().len();
    assert_ne!(asked, 0);

    sealed::add_host(&host.path(""), DOCS, sealed::address(100));
    host.run(&repo, &[], &script).says("hello").receipt("no_change");
    assert_eq!(names.queries().len(), asked);
}

#[test]
fn another_name_port_or_spelling_is_denied_before_any_lookup() {
    let host = Host::new();
    greeter(&host);
    let cases = [
        ("sub.docs.example.test:443", "403 not_allowed"),
        ("docs.example.test.example.test:443", "403 not_allowed"),
        ("docs.example.test:80", "403 port"),
        ("docs.example.test:65979", "40"),
        ("user@docs.example.test:443", "40"),
        ("docs.example.test\\0.example.test:443", "40"),
        ("203.0.113.100:443", "403 address_literal"),
        ("3405803876:443", "403 address_literal"),
        ("0xcb.0.113.100:443", "403 address_literal"),
        ("[::ffff:203.0.113.100]:443", "403 address_literal"),
    ];
    let ran = run_python(
        &host,
        &cases.map(|(target, _)| format!("print(status('{target}'))")).join("\n"),
    );
    let receipt = ran.receipt("no_change");
    for (line, (target, status)) in ran.stderr.lines().zip(cases) {
        assert!(line.starts_with(status), "{target}: {line}");
    }
    assert_eq!(
        (host.events(&receipt, "egress").len(), host.names.queries().len()),
        (cases.len(), 0)
    );
}

#[test]
fn letter_case_and_a_last_dot_count_as_the_host_and_early_bytes_are_kept() {
    let host = Host::new();
    raw_origin(&host, |mut stream| {
        let mut received = Vec::new();
        stream.read_to_end(&mut received).unwrap();
        stream.write_all(&received).unwrap();
    });
    let program = "sent = hello('docs.example.test') + b'x' * 1000
tunnel, head = connect('DOCS.Example.Test.:443', sent)
assert head.startswith('HTTP/1.1 200') and head.count('\\r\\n') == 2, head
tunnel.shutdown(socket.SHUT_WR)
assert read_all(tunnel) == sent
print(len(sent), end='')";
    let ran = run_python(&host, program);
    let allowed = rows(
        &ran.receipt("no_change")["network"]["allowed"],
        &["host", "connections", "bytes_up", "bytes_down"],
    );
    assert_eq!(allowed, [format!("{DOCS} 1 {0} {0}", ran.stderr.trim())]);
}

#[test]
fn a_slow_reader_gets_all_that_an_origin_sent_before_closing() {
    let host = Host::new();
    raw_origin(&host, |mut stream| {
        let mut header = [0; 5];
        stream.read_exact(&mut header).unwrap();
        stream.read_exact(&mut vec![0; u16::from_be_bytes([header[3], header[4]]).into()]).unwrap();
        stream.write_all(&vec![7; 5_000_000]).unwrap();
    });
    let program = "tunnel, _ = connect('docs.example.test:443', hello('docs.example.test'))
total = 0
while chunk := tunnel.recv(50_000):
    total += len(chunk)
    time.sleep(0.005)
print(total)";
    run_python(&host, program).says("5000000\n").receipt("no_change");
}

#[test]
fn a_redirect_to_an_unlisted_host_is_denied_by_name() {
    let host = Host::new();
    host.origin(DOCS, |_| {
        let mut response = respond(302, "text/plain", "");
        response.headers_mut().insert("location", "https://cdn.example.test/".parse().unwrap());
        response
    });
    let receipt = host
        .run(&host.project(WITH_DOCS), &[], &format!("! {GET} -L https://{DOCS}/"))
        .receipt("no_change");
    assert_eq!(denied(&receipt), ["cdn.example.test not_allowed 1"]);
    assert_eq!(
        rows(&receipt["network"]["allowed"], &["host", "connections"]),
        ["docs.example.test 1"]
    );
}

#[test]
fn loopback_is_never_dialled_whatever_the_name_server_answers() {
    let host = Host::new();
    host.configure("egress.allow_ranges = ['0.0.0.0/0']");
    let local = sealed::Origin::https(&host.ca, Ipv4Addr::LOCALHOST, &[DOCS], |_| {
        respond(200, "text/plain", "local")
    });
    let (origin, repo) = (greeter(&host), host.project(WITH_DOCS));
    let script = format!(
        "{GET} https://{DOCS}/; echo waiting; until [ -e $SHARE/moved ]; do sleep 0.02; done; ! {GET} https://{DOCS}/"
    );
    host.names.set(DOCS, [Ipv4Addr::LOCALHOST.into(), origin.address().ip()]);
    let mut running = host.start(&repo, &[], &script);
    running.wait_until_it_says("hello\nwaiting");
    host.names.set(DOCS, [Ipv4Addr::LOCALHOST]);
    host.write("share/moved", "");
    let receipt = running.wait().receipt("no_change");
    assert_eq!(denied(&receipt), ["docs.example.test private_address 1"]);
    assert_eq!(
        (local.connections(), &receipt["network"]["allow_ranges"][0]),
        (0, &"0.0.0.0/0".into())
    );
}

#[test]
fn a_special_range_is_denied_unless_the_operator_exempts_it() {
    let host = Host::new();
    let origin = greeter(&host);
    host.configure("egress.allow_ranges = []");
    let receipt = host
        .run(&host.project(WITH_DOCS), &[], &format!("! {GET} https://{DOCS}/"))
        .receipt("no_change");
    assert_eq!(
        (denied(&receipt), origin.connections()),
        (vec!["docs.example.test private_address 1".into()], 0)
    );
}

#[test]
fn the_origin_receives_nothing_unless_the_hello_names_it() {
    let host = Host::new();
    let origin = greeter(&host);
    let program =
        "for first in [hello('other.example.test'), hello(None), b'GET / HTTP/1.1\\r\\n\\r\\n']:
    assert read_all(connect('docs.example.test:443', first)[0]) == b''";
    let receipt = run_python(&host, program).receipt("no_change");
    assert_eq!(
        denied(&receipt),
        ["docs.example.test sni_mismatch 2", "docs.example.test not_tls 1"]
    );
    assert_eq!(origin.heard(), 0);
}

#[test]
fn the_connection_limit_denies_then_recovers_and_spares_other_attempts() {
    let host = Host::new();
    host.configure("limits.connections = 4");
    let (_origin, repo) = (greeter(&host), host.project(WITH_DOCS));
    let program =
        "held = [connect('docs.example.test:443', hello('docs.example.test'))[0] for _ in range(4)]
print(status('docs.example.test:443'))
while not os.path.exists('done'):
    time.sleep(0.02)
for tunnel in held:
    tunnel.close()
while not status('docs.example.test:443').startswith('200'):
    time.sleep(0.02)";
    let mut greedy = host.start(&repo, &[], &python(&host, program));
    greedy.wait_until_it_says("403 limit");
    host.run(&repo, &[], &format!("{GET} https://{DOCS}/")).says("hello").receipt("no_change");
    host.write("share/done", "");
    assert!(
        rows(&greedy.wait().receipt("no_change")["network"]["denied"], &["reason"])
            .contains(&"limit".into())
    );
}

#[test]
fn a_flood_of_denied_names_leaves_a_small_log_with_exact_totals() {
    let host = Host::new();
    let ran = run_python(&host, "ask_for_many(100_000)");
    let receipt = ran.receipt("no_change");
    let counts = rows(&receipt["network"]["denied"], &["count"]);
    assert_eq!(counts.iter().map(|count| count.parse::<u64>().unwrap()).sum::<u64>(), 100_000);
    let log = host.path(&format!("state/attempts/{}/events.jsonl", crate::id(&receipt)));
    assert!(log.metadata().unwrap().len() < 1 << 20 && ran.stdout.len() < 100_000);
    assert!(!host.events(&receipt, "egress_folded").is_empty());
    host.runnerd(&["receipt", crate::id(&receipt)]).exits(0).says("100000 denials in all");
}

#[test]
fn a_dead_origin_or_an_unknown_name_is_a_502_on_the_receipt() {
    let host = Host::new();
    for _ in 0..2 {
        let receipt = run_python(&host, "print(status('docs.example.test:443'))")
            .says("502")
            .receipt("no_change");
        assert_eq!(rows(&receipt["network"]["allowed"], &["unreachable"]), ["1"]);
        host.names.set(DOCS, [sealed::address(9)]);
    }
}

#[test]
fn no_byte_reaches_an_origin_before_its_event_is_in_the_log() {
    let host = Host::new();
    let (attempts, logged) = (host.path("state/attempts"), Arc::new(AtomicUsize::new(0)));
    let count = logged.clone();
    raw_origin(&host, move |mut stream| {
        stream.read_exact(&mut [0]).unwrap();
        let log = attempts.read_dir().unwrap().next().unwrap().unwrap().path().join("events.jsonl");
        let allowed =
            std::fs::read_to_string(log).unwrap().matches(r#""decision":"allow""#).count();
        count.fetch_add(usize::from(allowed > count.load(Ordering::SeqCst)), Ordering::SeqCst);
    });
    let program = "for _ in range(20):\n    read_all(connect('docs.example.test:443', hello('docs.example.test'))[0])";
    run_python(&host, program).receipt("no_change");
    assert_eq!(logged.load(Ordering::SeqCst), 20);
}
