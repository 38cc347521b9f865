//! The other programs in this binary. Each starts before any thread does.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use monitor_client::Role;

use crate::binary::{AGENT, APPLY, ATTEMPT_COMMAND, ATTEMPT_PROGRAM, LOGIN, TERMINAL};
use crate::binary::{ENGINE, ENGINE_HOOK, IMAGE_ROOT};

/// Connections at once to one service.
const RELAYED: usize = 1024;

/// If a recipe started this process as the built-in agent, the arguments for `runnerd agent`.
pub fn agent_arguments() -> Option<Vec<OsString>> {
    let mut arguments = std::env::args_os();
    let is_agent = arguments.next()? == ATTEMPT_PROGRAM && arguments.nth(1)? == AGENT;
    is_agent.then(|| arguments.collect())
}

/// If the runner started this process for a role, plays it and returns the exit status.
pub fn play_role() -> Option<ExitCode> {
    match &std::env::args_os().collect::<Vec<OsString>>()[..] {
        // The kernel names the script that led here after the program.
        [program, _script, rest @ ..] if program == ATTEMPT_PROGRAM => Some(play_in_sandbox(rest)),
        _ => monitor_client::play_role(play_confined),
    }
}

/// The supervisor starts these through the `attempt` command, which works in any image.
fn play_in_sandbox(arguments: &[OsString]) -> ExitCode {
    let played = match arguments {
        [role] if role == APPLY => jail::change::apply().map(|()| 0),
        [role, command @ ..] if role == TERMINAL => {
            let mut login = std::process::Command::new(ATTEMPT_COMMAND);
            login.arg(LOGIN).args(command);
            terminal::serve(login)
        }
        [role, command @ ..] if role == LOGIN => terminal::log_in(command),
        [role] if role == ENGINE => containers::start_engine(),
        [role] if role == ENGINE_HOOK => containers::run_hook(),
        [role, script, shared @ ..] if role == IMAGE_ROOT => containers::run_as_image_root(
            script,
            &shared.iter().map(Into::into).collect::<Vec<_>>(),
        ),
        _ => return broker::attempt_main(arguments),
    };
    played.inspect_err(|cause| eprintln!("{cause}")).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn play_confined(role: Role, control: UnixStream, mut descriptors: Vec<OwnedFd>) -> Option<()> {
    match role {
        Role::Init => None,
        Role::Checkout => jail::checkout::serve(&control, descriptors).ok(),
        Role::Gate => jail::gate::serve(&control, descriptors).ok(),
        Role::Change => jail::change::serve(&control, descriptors).ok(),
        Role::Artifacts => jail::gate::artifacts::serve(&control, descriptors).ok(),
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
