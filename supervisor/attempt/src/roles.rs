//! The other programs in this binary. Each starts before any thread does.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::rootfs::ATTEMPT_PROGRAM;

pub(crate) const BROKER: &str = "__broker";
pub(crate) const PUBLIC_PROXY: &str = "__public-proxy";
pub(crate) const RELAY: &str = "__relay";

/// Connections at once to one service.
const RELAYED: usize = 1024;

/// If the runner started this process for a role, plays it and returns the exit status.
pub fn play_role() -> Option<ExitCode> {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let status = |done: Option<()>| done.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    match &arguments[..] {
        // The kernel names the script that led here after the program.
        [program, _script, rest @ ..] if program == ATTEMPT_PROGRAM => {
            Some(broker::attempt_main(rest))
        }
        [_, role] if role == sandbox::INIT_ROLE => Some(sandbox::init_main()),
        [_, role] if role == sandbox::THAW_ROLE => Some(sandbox::thaw_main()),
        [_, role] if role == jail::checkout::ROLE => Some(status(file_jail(jail::checkout::serve))),
        [_, role] if role == jail::gate::ROLE => Some(status(file_jail(jail::gate::serve))),
        [_, role] if role == images::UNPACK_ROLE => {
            Some(status(file_jail(images::serve_unpacking)))
        }
        [_, role] if role == BROKER => Some(status(broker())),
        [_, role] if role == PUBLIC_PROXY => Some(status(public_proxy())),
        [_, role] if role == RELAY => Some(status(relay())),
        _ => None,
    }
}

fn broker() -> Option<()> {
    allow_many_descriptors()?;
    let (control, descriptors) = sandbox::enter_jail()?;
    broker::serve(control, broker::Sockets::from_fds(descriptors)?).ok()
}

fn file_jail(serve: fn(&UnixStream, Vec<OwnedFd>) -> std::io::Result<()>) -> Option<()> {
    allow_many_descriptors()?;
    let (control, descriptors) = sandbox::enter_file_jail()?;
    serve(&control, descriptors).ok()
}

fn public_proxy() -> Option<()> {
    let (control, mut descriptors) = sandbox::enter_jail()?;
    proxy::public::serve(control, descriptors.pop()?.into()).ok()
}

/// Runs in a service's network namespace, on listeners that were made in the attempt's.
fn relay() -> Option<()> {
    allow_many_descriptors()?;
    let (control, descriptors) = sandbox::enter_jail()?;
    let listeners: Vec<TcpListener> = descriptors.into_iter().map(Into::into).collect();
    let port = listeners.first()?.local_addr().ok()?.port();
    relay::serve(control, listeners, (Ipv4Addr::LOCALHOST, port).into(), RELAYED).ok()
}

fn allow_many_descriptors() -> Option<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok()
}
