//! The port relay and its tunnels, over real sockets in the sealed network.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use runnerd_relay::{Traffic, serve, tunnel};

const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// Starts a server and a relay to it, and returns the relay's address.
fn relay_to(limit: usize, server: impl Fn(TcpStream) + Send + Sync + 'static) -> SocketAddr {
    sealed::enter();
    let target = sealed::listen(ANY_PORT, server);
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (control, _open) = std::os::unix::net::UnixStream::pair().unwrap();
        serve(control, vec![listener], target, limit)
    });
    address
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream
}

fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

fn read_all(mut stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

fn echo(stream: TcpStream) {
    let _ = std::io::copy(&mut &stream, &mut &stream);
}

fn echoes(mut stream: &TcpStream) -> bool {
    stream.write_all(b"x").is_ok() && stream.read_exact(&mut [0]).is_ok()
}

#[test]
fn a_slow_reader_gets_all_that_a_server_sent_before_closing() {
    let relay = relay_to(8, |mut stream| stream.write_all(&pattern(5_000_000)).unwrap());
    let (client, mut received) = (connect(relay), Vec::new());
    while (&client).take(100_000).read_to_end(&mut received).unwrap() > 0 {
        thread::sleep(Duration::from_millis(5));
    }
    assert!(received == pattern(5_000_000));
}

#[test]
fn the_answer_still_comes_after_the_client_closes_its_write_side() {
    let relay = relay_to(8, |mut stream| {
        let request = read_all(&stream);
        stream.write_all(&request).unwrap();
    });
    let mut client = connect(relay);
    client.write_all(&pattern(3_000_000)).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert!(read_all(&client) == pattern(3_000_000));
}

#[test]
fn stalled_tunnels_that_hold_every_pipe_do_not_block_another() {
    const LENGTH: usize = 12_000_000;
    let bytes = pattern(LENGTH);
    let relay = relay_to(64, move |mut stream| drop(stream.write_all(&bytes)));
    let mut stalled: Vec<TcpStream> = (0..20).map(|_| connect(relay)).collect();
    thread::sleep(Duration::from_millis(500));
    assert!(read_all(&connect(relay)) == pattern(LENGTH));

    // Bytes left in the pipes of broken tunnels must not turn up in a later one.
    stalled.truncate(1);
    assert!(read_all(&connect(relay)) == pattern(LENGTH));
    assert!(read_all(&stalled[0]) == pattern(LENGTH));
}

#[test]
fn a_connection_over_the_limit_is_closed_until_another_ends() {
    let relay = relay_to(2, echo);
    let [first, second] = [connect(relay), connect(relay)];
    assert!(echoes(&first) && echoes(&second));
    assert!(!echoes(&connect(relay)));
    first.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&first), b"");
    assert!(echoes(&connect(relay)));
}

#[test]
fn a_client_that_vanishes_frees_the_server() {
    let (ended, end) = mpsc::channel();
    let relay = relay_to(1, move |mut stream| {
        let written = (0..1000).try_for_each(|_| stream.write_all(&[0; 1 << 20]));
        ended.send(written.is_err()).unwrap();
    });
    connect(relay).read_exact(&mut [0]).unwrap();
    assert_eq!(end.recv_timeout(Duration::from_secs(30)), Ok(true));
}

#[test]
fn the_counts_outlive_a_cancelled_tunnel() {
    sealed::enter();
    let target = sealed::listen(ANY_PORT, echo);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let traffic = Traffic::default();
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind(ANY_PORT).await.unwrap();
        let mut client = connect(listener.local_addr().unwrap());
        let near = listener.accept().await.unwrap().0;
        let far = tokio::net::TcpStream::connect(target).await.unwrap();
        let talk = tokio::task::spawn_blocking(move || {
            let mut echoed = [0; 9];
            client.write_all(b" tail").unwrap();
            client.read_exact(&mut echoed).unwrap();
            (echoed, client)
        });
        tokio::select! {
            _ = tunnel(&near, &far, b"head".into(), &traffic) => panic!("the tunnel ended"),
            talked = talk => assert_eq!(&talked.unwrap().0, b"head tail"),
        }
    });
    assert_eq!((traffic.up.load(Relaxed), traffic.down.load(Relaxed)), (9, 9));
}
