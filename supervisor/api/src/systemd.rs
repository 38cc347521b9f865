//! Telling systemd of the daemon's state. A library would connect for each message, when the
//! supervisor may no longer be allowed to.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::OnceLock;

static SOCKET: OnceLock<UnixDatagram> = OnceLock::new();

/// Connects to `$NOTIFY_SOCKET`, if that is set. Call it before root is given up.
pub fn connect_to_systemd() -> std::io::Result<()> {
    let Some(name) = std::env::var_os("NOTIFY_SOCKET") else { return Ok(()) };
    let abstract_name = name.as_encoded_bytes().strip_prefix(b"@");
    let address =
        abstract_name.map_or(SocketAddr::from_pathname(&name), SocketAddr::from_abstract_name);
    let socket = UnixDatagram::unbound()?;
    socket.connect_addr(&address?).map(|()| drop(SOCKET.set(socket)))
}

pub(crate) fn notify(line: &str) {
    // A unit that waits in vain says so itself.
    let _ = SOCKET.get().map(|socket| socket.send(line.as_bytes()));
}
