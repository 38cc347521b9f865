//! The confined side: from a fresh root process to an init or a jailed helper, in kernel order.

mod cgroupfs;
mod devices;
mod identity;
mod init;
mod root;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use nix::sched::{CloneFlags, setns, unshare};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::error::{Result, Step};
use crate::protocol::{Build, Built};
use crate::{affinity, channel, seccomp, sys};

/// What every sandbox calls itself.
pub const HOSTNAME: &str = "sandbox";

/// The whole life of a sandbox's init.
pub fn init_main() -> ExitCode {
    let confined = confine(|build| {
        nix::unistd::sethostname(HOSTNAME).step("set the host name")?;
        let cgroups = cgroupfs::detach(&build.cgroup_views)?;
        let stage = root::Stage::new()?;
        let users = identity::user_namespace(&stage.mount_proc()?, build.host_id, None)?;
        let trees = stage.gather(build, Some(users.as_fd()))?;
        stage.pivot()?;
        devices::populate()?;
        cgroupfs::attach(&build.cgroup_views, cgroups)?;
        let overlays = root::populate(build, trees)?;
        identity::become_init(users)?;
        seccomp::confine_sandbox()?;
        affinity::apply(&build.cpus)?;
        Ok(overlays)
    });
    match confined.map(|(control, _)| init::serve(&control)) {
        Some(Ok(())) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// Confines a helper that [`Jail::start`](crate::Jail::start) started, and returns its control
/// socket and descriptors. With `None`, root has been told why and the process must exit.
pub fn enter_jail() -> Option<(UnixStream, Vec<OwnedFd>)> {
    confine(|build| {
        let stage = root::Stage::new()?;
        let trees = stage.gather(build, None)?;
        stage.pivot()?;
        root::populate(build, trees)?;
        identity::become_helper(build.host_id)?;
        seccomp::confine_helper()?;
        Ok(Vec::new())
    })
}

/// As [`enter_jail`], for a process that [`Jail::for_files`](crate::Jail::for_files) started.
///
/// It may be busy for long, so a thread ends it as soon as root's end of the socket closes.
pub fn enter_file_jail() -> Option<(UnixStream, Vec<OwnedFd>)> {
    let (control, descriptors) = confine(|build| {
        unshare(CloneFlags::CLONE_NEWNET).step("make a network namespace")?;
        let stage = root::Stage::new()?;
        let users = identity::user_namespace(&stage.mount_proc()?, build.host_id, build.reads_for)?;
        let trees = stage.gather(build, Some(users.as_fd()))?;
        stage.pivot()?;
        devices::populate()?;
        root::populate(build, trees)?;
        identity::become_file_jail(users, build.reads_for.is_some())?;
        seccomp::confine_sandbox()?;
        Ok(Vec::new())
    })?;
    let watched = control.try_clone().ok()?;
    let end_with_root = move || {
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&watched, PollFlags::RDHUP)], None));
        std::process::exit(1)
    };
    std::thread::Builder::new().spawn(end_with_root).ok()?;
    Some((control, descriptors))
}

/// The whole life of the process that thaws a sandbox if root dies while that is frozen.
pub fn thaw_main() -> ExitCode {
    let thaw = || {
        let (control, mut descriptors) = enter_jail()?;
        let word = std::io::read_to_string(control).ok()?;
        rustix::io::write(descriptors.pop()?, word.as_bytes()).ok()
    };
    thaw().map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}

/// Takes root's orders, does what every role needs and then `role`, and reports how it went.
fn confine(
    role: impl FnOnce(&Build) -> Result<Vec<OwnedFd>>,
) -> Option<(UnixStream, Vec<OwnedFd>)> {
    sys::close_inherited().ok()?;
    let control = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
    let (build, mut descriptors) = channel::receive::<Build>(&control).ok()?;
    let network = build.joins_network.then(|| descriptors.remove(0));
    let (built, overlays): (Built, _) = match isolate(&build, network).and_then(|()| role(&build)) {
        Ok(overlays) => (Ok(()), overlays),
        Err(error) => (Err(error), Vec::new()),
    };
    channel::send(&control, &built, &overlays.iter().map(AsFd::as_fd).collect::<Vec<_>>()).ok()?;
    built.ok().map(|()| (control, descriptors))
}

fn isolate(build: &Build, network: Option<OwnedFd>) -> Result<()> {
    // Before the cgroup namespace, whose root is the group that the process is in by then.
    for file in &build.cgroups {
        std::fs::write(file, "0").step(format_args!("join {}", file.display()))?;
    }
    if let Some(network) = network {
        setns(network, CloneFlags::CLONE_NEWNET).step("join the network namespace")?;
    }
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWCGROUP;
    unshare(namespaces).step("make mount, IPC, UTS and cgroup namespaces")?;
    // Before any is copied: a mount on the copy of a shared one would show on the host too.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("make the mounts private")?;
    nix::unistd::setsid().step("leave the caller's terminal")?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })
        .step("turn off core dumps")?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    sys::restore_default_signals();
    Ok(())
}
