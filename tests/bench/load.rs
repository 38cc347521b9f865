//! This program as the two ends of a connection. The client sends a TLS hello and a number, and the
//! server answers with that many bytes. Neither encrypts, so only what lies between them is measured.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Instant;

use harness::Host;

pub(crate) const ORIGIN: &str = "docs.example.test";
const BUFFER: usize = 1 << 20;
const SERVER_THREADS: usize = 8;

/// Copies this program to where sandboxes see it, with a hello beside it. Returns its path.
pub(crate) fn install(host: &Host) -> String {
    let mut hello = Vec::new();
    let mut client =
        rustls::ClientConnection::new(host.ca.client_config(), ORIGIN.try_into().unwrap()).unwrap();
    client.write_tls(&mut hello).unwrap();
    let program = host.write("share/bin/load", "");
    host.write("share/bin/load.hello", hello);
    std::fs::copy(std::env::current_exe().unwrap(), &program).unwrap();
    program
}

/// `serve ADDRESS`, or `pull direct|proxy ADDRESS BYTES CONNECTIONS CLIENTS`, which prints seconds.
pub(crate) fn play_role(arguments: &[String]) -> bool {
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", address] => serve(
            &monitor::Endpoint::Tcp(address.parse::<SocketAddr>().unwrap()).open().unwrap().into(),
        ),
        ["pull", way, address, numbers @ ..] => {
            let [bytes, connections, clients] =
                std::array::from_fn(|index| numbers[index].parse::<u64>().unwrap());
            let hello =
                std::fs::read(std::env::current_exe().unwrap().with_extension("hello")).unwrap();
            let request = [&hello[..], &bytes.to_be_bytes()].concat();
            let client = || {
                // Many clients share the room, or their buffers would be the largest thing measured.
                let mut buffer = vec![0; (BUFFER / clients as usize).max(16 << 10)];
                for _ in 0..connections / clients {
                    assert_eq!(pull(address, *way == "proxy", &request, &mut buffer), bytes);
                }
            };
            let start = Instant::now();
            std::thread::scope(|scope| (0..clients).for_each(|_| drop(scope.spawn(client))));
            println!("{}", start.elapsed().as_secs_f64());
        }
        _ => return false,
    }
    true
}

fn serve(listener: &TcpListener) {
    let answer = |mut stream: TcpStream, buffer: &[u8]| {
        let (mut header, mut count) = ([0; 5], [0; 8]);
        stream.read_exact(&mut header)?;
        stream.read_exact(&mut vec![0; u16::from_be_bytes([header[3], header[4]]).into()])?;
        stream.read_exact(&mut count)?;
        let mut left = u64::from_be_bytes(count) as usize;
        while left > 0 {
            left -= stream.write(&buffer[..left.min(BUFFER)])?;
        }
        std::io::Result::Ok(())
    };
    let buffer = vec![7; BUFFER];
    let accept = || listener.incoming().flatten().for_each(|stream| drop(answer(stream, &buffer)));
    std::thread::scope(|scope| (0..SERVER_THREADS).for_each(|_| drop(scope.spawn(accept))));
}

fn pull(address: &str, by_proxy: bool, request: &[u8], buffer: &mut [u8]) -> u64 {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    if by_proxy {
        stream
            .write_all(
                format!("CONNECT {ORIGIN}:443 HTTP/1.1\r\nHost: {ORIGIN}:443\r\n\r\n").as_bytes(),
            )
            .unwrap();
        let length = stream.read(buffer).unwrap();
        assert!(buffer.starts_with(b"HTTP/1.1 200") && buffer[..length].ends_with(b"\r\n\r\n"));
    }
    stream.write_all(request).unwrap();
    std::iter::from_fn(|| Some(stream.read(buffer).unwrap() as u64).filter(|length| *length > 0))
        .sum()
}

/// Starts a server, and returns once it listens.
pub(crate) fn start(command: &mut std::process::Command, address: &str) -> harness::Running {
    let running = harness::Running::start(command);
    harness::wait_for(address, || TcpStream::connect(address).ok());
    running
}

/// Seconds that this program takes to `pull` on the host.
pub(crate) fn on_host(program: &str, arguments: &str) -> f64 {
    crate::turns::figures(
        &harness::finish(harness::clean(program).arg("pull").args(arguments.split(' ')))
            .exits(0)
            .stdout,
    )[0]
}
