//! Clients on the attempt's side.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::process::Command;

use runnerd_broker::PROXY_ADDRESS;
use sealed::Ca;

use crate::world::{Outside, PATIENCE};

pub(crate) const ESTABLISHED: &str = "HTTP/1.1 200 OK\r\n\r\n";

pub(crate) fn dial(address: impl ToSocketAddrs) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

pub(crate) fn connect_request(target: &str) -> Vec<u8> {
    format!("CONNECT {target} HTTP/1.1\r\n\r\n").into()
}

/// Sends `request` to the proxy, and returns the head of the response.
pub(crate) fn ask_proxy(request: &[u8]) -> (String, TcpStream) {
    let mut stream = dial(PROXY_ADDRESS);
    stream.write_all(request).unwrap();
    (read_head(&mut stream), stream)
}

pub(crate) fn read_head(stream: &mut impl Read) -> String {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
        head.push(byte[0].into());
    }
    head
}

/// The status and reason for a CONNECT to `target`.
pub(crate) fn status(target: &str) -> String {
    let head = ask_proxy(&connect_request(target)).0;
    head.lines().next().unwrap_or_default().replace("HTTP/1.1 ", "")
}

pub(crate) fn tunnel(host: &str) -> TcpStream {
    let (head, stream) = ask_proxy(&connect_request(&format!("{host}:443")));
    assert_eq!(head, ESTABLISHED);
    stream
}

/// Whether a GET over TLS gets a 200. The stream stays open.
pub(crate) fn gets(ca: &Ca, name: &str, stream: &TcpStream) -> bool {
    let mut tls = ca.client(name, stream.try_clone().unwrap());
    let sent = tls.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    sent.is_ok() && read_head(&mut tls).starts_with("HTTP/1.1 200")
}

pub(crate) fn hello(ca: &Ca, name: &str) -> Vec<u8> {
    let name = name.to_owned().try_into().unwrap();
    let mut bytes = Vec::new();
    rustls::ClientConnection::new(ca.client_config(), name).unwrap().write_tls(&mut bytes).unwrap();
    bytes
}

pub(crate) fn is_cut(mut stream: &TcpStream) -> bool {
    stream.read_to_end(&mut Vec::new()).is_ok()
}

/// Reads to the end, and says whether that came without a byte and without a timeout.
pub(crate) fn closes_in_silence(mut stream: &TcpStream) -> bool {
    match stream.read(&mut [0]) {
        Ok(length) => length == 0,
        Err(error) => error.kind() == std::io::ErrorKind::ConnectionReset,
    }
}

/// The exit status, standard output and standard error of a program with no environment.
pub(crate) fn run(command: &mut Command) -> (i32, String, String) {
    let output =
        command.env_clear().output().unwrap_or_else(|error| panic!("run {command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub(crate) fn curl(outside: &Outside, url: &str) -> (i32, String, String) {
    let mut curl = Command::new("/usr/bin/curl");
    curl.args(["-q", "-sSL", "-m30", "--proxy", &format!("http://{PROXY_ADDRESS}"), "--cacert"]);
    run(curl.arg(outside.ca_file.path()).arg(url))
}

/// Cargo builds examples for `cargo test`, beside the folder of the test binaries.
pub(crate) fn attempt_program() -> std::path::PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/attempt")
}

pub(crate) fn attempt(args: &[&str]) -> (i32, String, String) {
    run(Command::new(attempt_program()).args(args))
}
