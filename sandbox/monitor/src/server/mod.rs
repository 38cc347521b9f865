//! The monitor's side: taking requests, and holding what they make.

mod confine;
mod files;
mod named;
mod objects;
mod repositories;

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::RwLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use sandbox::channel;
use serde::Serialize;
use serde_json::Value;

use self::objects::Objects;
use crate::bounds::{Bounds, refuse};
use crate::program::Program;
use crate::request::{Failure, Request};

/// A value, and the descriptors that go with it.
type Answer = io::Result<(Value, Vec<OwnedFd>)>;

fn answer(value: impl Serialize, descriptors: impl IntoIterator<Item = OwnedFd>) -> Answer {
    Ok((serde_json::to_value(value)?, descriptors.into_iter().collect()))
}

fn exactly<const N: usize>(descriptors: Vec<OwnedFd>) -> io::Result<[OwnedFd; N]> {
    descriptors.try_into().or_else(|_| refuse(format_args!("any but {N} descriptors here")))
}

/// The default one is for a process that serves itself.
#[derive(Default)]
pub struct Server {
    /// A process that serves itself has none, since it gains no right by asking.
    bounds: Option<Bounds>,
    /// What each later version of the configuration named, which running attempts may still need.
    reloaded: RwLock<BTreeMap<Vec<u8>, Bounds>>,
    objects: Objects,
    has_listened: AtomicBool,
    /// Each request holds it to read.
    busy: RwLock<()>,
}

impl Server {
    /// Serves each connection that arrives on `control`, until the supervisor is gone.
    pub fn run(bounds: Bounds, control: &UnixStream) {
        let server: &Self = Box::leak(Box::new(Self { bounds: Some(bounds), ..Self::default() }));
        while let Ok(((), sockets)) = channel::receive(control) {
            for socket in sockets {
                // If no thread starts, the socket closes and the request fails.
                let _ = std::thread::Builder::new().spawn(|| server.serve(&socket.into()));
            }
        }
        server.clear();
        // A request under way may yet add something. One that hangs is not waited for.
        for _ in 0..5000 {
            if let Ok(idle) = server.busy.try_write() {
                std::mem::forget(idle);
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        server.clear();
    }

    /// A frozen process cannot be killed on cgroup v1, so thawing comes first.
    fn clear(&self) {
        self.objects.release_all::<confine::Frozen>();
        self.objects.forget_all::<named::SocketFile>();
        self.objects.clear();
    }

    fn serve(&self, socket: &UnixStream) -> io::Result<()> {
        loop {
            let (request, descriptors) = channel::receive(socket)?;
            let handled = self.busy.read().map(|_busy| self.handle(request, descriptors));
            let (result, descriptors) = match handled.map_err(|_| io::ErrorKind::Other)? {
                Ok((value, descriptors)) => (Ok(value), descriptors),
                Err(error) => (Err(Failure::from(error)), Vec::new()),
            };
            channel::send(
                socket,
                &result,
                &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
            )?;
        }
    }

    pub fn handle(&self, request: Request, descriptors: Vec<OwnedFd>) -> Answer {
        let done = |result: io::Result<()>| answer(result?, []);
        match request {
            Request::Group { limits, roles, has_wide_ids } => {
                self.group(limits, &roles, has_wide_ids)
            }
            Request::Usage(group) => self.usage(group),
            Request::Freeze(group) => self.freeze(group),
            Request::Network(engine) => self.network(engine),
            Request::Sockets { network, endpoints } => self.sockets(network, &endpoints),
            Request::Redirect { network, from } => {
                self.redirect(network, from, exactly(descriptors)?)
            }
            Request::Disk { bytes } => self.disk(bytes),
            Request::Folder { disk, group, name, kind } => self.folder(disk, group, &name, kind),
            Request::Start { role, group, network, disk, reads_for, mounts, access } => {
                self.start((role, access), group, [network, disk, reads_for], mounts, &descriptors)
            }
            Request::Kill(process) => done(self.kill(process)),
            Request::Release(id) => done(self.objects.release(id)),
            Request::Sweep => done(self.sweep_cgroups().and(repositories::sweep())),
            Request::Reload => done(self.reload()),

            Request::Look { place, path, want } => self.look(&place, descriptors, &path, want),
            Request::Write { place, files } => done(self.write(&place, descriptors, &files)),
            Request::Link { place, folder, files } => done(self.link(&place, &folder, &files)),
            Request::MarkOpaque { layer, folders } => done(self.mark_opaque(&layer, &folders)),
            Request::Remove(path) => done(self.remove(&path)),

            Request::Open { path, beneath } => self.open(path.as_ref(), beneath),
            Request::Inspect(path) => answer(self.inspect(path.as_ref())?, []),
            Request::Run { command, forge } => {
                self.run_named(&command, forge, exactly(descriptors)?)
            }
            Request::Status(id) => {
                answer(self.objects.get::<Program>(id)?.status()?.map(ExitStatusExt::into_raw), [])
            }
            Request::ListenOnSocket { path, group } => self.listen_on_socket((path, group)),
            Request::ListenOnPort(address) => self.listen_on_port(address),
            Request::Output(folder) => self.output(folder.as_ref()),
            Request::Create { output, name } => self.create(output, &name),

            Request::FindRepository(path) => answer(self.find_repository(path.as_ref())?, []),
            Request::Stage { sha256, user, anonymous } => self.stage(sha256, user, anonymous),
            Request::Put { repository, path } => {
                done(self.put(&repository, &path, exactly(descriptors)?))
            }
            Request::Git { repository, operation, operands, connection } => {
                self.git(&repository, (&operation, &operands), connection, exactly(descriptors)?)
            }
        }
    }

    /// Refuses `what` unless the bounds allow it.
    fn check(&self, allows: impl Fn(&Bounds) -> bool, what: Arguments<'_>) -> io::Result<()> {
        let is_added = || self.reloaded.read().is_ok_and(|it| it.values().any(&allows));
        if self.bounds.as_ref().is_none_or(&allows) || is_added() { Ok(()) } else { refuse(what) }
    }

    /// Another process parses the file, so that no parser stays in this one.
    fn reload(&self) -> io::Result<()> {
        let Some(Bounds { reload: Some((_, arguments)), sources, .. }) = &self.bounds else {
            return refuse(
                "to read the configuration again, since the supervisor could replace it",
            );
        };
        let printed = std::process::Command::new("/proc/self/exe").args(arguments).output()?;
        let failed = |_| io::Error::other(String::from_utf8_lossy(&printed.stderr).trim());
        let mut bounds: Bounds = serde_json::from_slice(&printed.stdout).map_err(failed)?;
        (bounds.sources.state, bounds.socket, bounds.port) = (sources.state.clone(), None, None);
        bounds.fix_paths();
        self.reloaded.write().map_err(|_| io::ErrorKind::Other)?.insert(printed.stdout, bounds);
        Ok(())
    }

    fn spawned(&self, (program, ended): (Program, OwnedFd)) -> Answer {
        answer(self.objects.add(program), [ended])
    }
}
