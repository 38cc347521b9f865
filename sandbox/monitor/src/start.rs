//! Splitting root's process into the monitor and the supervisor.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sandbox::{Error, Ids, Role, TEMPLATES, Unconfined, channel};

use crate::bounds::Bounds;
use crate::server::Server;

const ROLE: &str = "__monitor";

/// What a process that root started is now.
pub enum Started {
    /// The monitor takes new connections on `control`, and ends when that closes.
    Supervisor { monitor: Child, control: UnixStream },
    /// Still root, for this reason: the host has never been able to split, and it confines nothing.
    Unsplit(Error),
}

/// Starts the monitor, and gives up root. Call it while the process has one thread.
pub fn start(mut bounds: Bounds) -> Result<Started, Error> {
    let confines = bounds.cgroups.is_some();
    let state = &bounds.sources.state;
    let state = close_to_others(state).map_err(|cause| {
        io::Error::other(format!(
            "cannot use the state directory {}: {cause}; check state_dir in the configuration",
            state.display()
        ))
    })?;

    let (control, theirs) = UnixStream::pair()?;
    // It keeps standard input and any other descriptor, which a file's name may stand for.
    let mut command = std::process::Command::new("/proc/self/exe");
    command.arg0("runnerd").arg(ROLE).stdout(OwnedFd::from(theirs)).process_group(0);
    // A heap for each of its threads would cost more than they ever allocate.
    let mut monitor = command.env("MALLOC_ARENA_MAX", "1").spawn()?;
    drop(command);
    let ids = Ids::lease(false)?;
    bounds.sources.state = state.clone();
    bounds.fix_paths();
    channel::send(&control, &bounds, &[ids.descriptor()])?;
    match sandbox::become_supervisor(&ids, &state, &bounds.not_state) {
        Ok(()) => Ok(Started::Supervisor { monitor, control }),
        Err(unconfined) => {
            drop(control);
            monitor.wait()?;
            match unconfined {
                Unconfined::Unsupported(why) if !confines => Ok(Started::Unsplit(why)),
                Unconfined::Unsupported(why) | Unconfined::Failed(why) => Err(why),
            }
        }
    }
}

/// Makes the state directory, or makes it root's alone, and returns its real path. The supervisor
/// writes root's files there, which no other user may ever run. Each step is harmless to repeat.
fn close_to_others(state: &Path) -> io::Result<PathBuf> {
    let private = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
    fs::create_dir_all(state.parent().unwrap_or(state)).and_then(|()| private(state))?;
    let (state, found) = (state.canonicalize()?, state.metadata()?);
    if (found.uid(), found.gid()) != (0, 0) {
        chown(&state, Some(0), Some(0))?;
    }
    if found.mode() & 0o7777 != 0o700 {
        fs::set_permissions(&state, Permissions::from_mode(0o700))?;
    }
    private(&state.join(TEMPLATES)).map(|()| state)
}

/// If this process was started as the monitor or to be confined, plays that part to its end. `play`
/// is called for a helper or a jail once it is confined, with its control socket and descriptors.
pub fn play_role(
    play: impl FnOnce(Role, UnixStream, Vec<OwnedFd>) -> Option<()>,
) -> Option<ExitCode> {
    let [_, role] = &std::env::args_os().collect::<Vec<_>>()[..] else { return None };
    let played = match Role::from_argument(role) {
        Some(role) => sandbox::enter(role).and_then(|(control, rest)| play(role, control, rest)),
        None if role == ROLE => monitor().ok(),
        None => return None,
    };
    Some(played.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn monitor() -> io::Result<()> {
    // It ends after the supervisor, which may need it for long while it drains.
    sandbox::ignore_requests_to_stop()?;
    let control = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (bounds, _ids): (Bounds, _) = channel::receive(&control)?;
    let inherited = getrlimit(Resource::Nofile);
    if bounds.socket.is_some() {
        // It holds a dozen descriptors for each of the daemon's attempts.
        setrlimit(Resource::Nofile, Rlimit { current: inherited.maximum, ..inherited })?;
    }
    Server::run(bounds, &control);
    Ok(())
}
