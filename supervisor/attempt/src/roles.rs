//! The other programs in this binary. Each starts before any thread does.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use monitor_client::Role;

use crate::binary::ATTEMPT_PROGRAM;

/// Connections at once to one service.
const RELAYED: usize = 1024;

/// If the runner started this process for a role, plays it and returns the exit status.
pub fn play_role() -> Option<ExitCode> {
    match &std::env::args_os().collect::<Vec<OsString>>()[..] {
        // The kernel names the script that led here after the program.
        [program, _script, rest @ ..] if program == ATTEMPT_PROGRAM => {
            Some(broker::attempt_main(rest))
        }
        _ => monitor_client::play_role(play_confined),
    }
}

fn play_confined(role: Role, control: UnixStream, mut descriptors: Vec<OwnedFd>) -> Option<()> {
    match role {
        Role::Init => None,
        Role::Checkout => jail::checkout::serve(&control, descriptors).ok(),
        Role::Gate => jail::gate::serve(&control, descriptors).ok(),
        Role::Copy => jail::copy::serve(&control, descriptors).ok(),
        Role::Unpack => images::serve_unpacking(&control, descriptors).ok(),
        Role::Broker => broker::serve(control, broker::Sockets::from_fds(descriptors)?).ok(),
        Role::PublicProxy => proxy::public::serve(control, descriptors.pop()?.into()).ok(),
        // It runs in a service's network namespace, on listeners that were made in the attempt's.
        Role::Relay => {
            let listeners: Vec<TcpListener> = descriptors.into_iter().map(Into::into).collect();
            let port = listeners.first()?.local_addr().ok()?.port();
            relay::serve(control, listeners, (Ipv4Addr::LOCALHOST, port).into(), RELAYED).ok()
        }
    }
}
