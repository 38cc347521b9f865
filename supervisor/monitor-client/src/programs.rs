//! Programs that run as someone else: git in a user's repository, and the configuration's commands.

use std::ffi::OsString;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use monitor::git::Operation;
use monitor::request::{Connection, RepositoryId, Request};
use monitor::{NamedCommand, Program, Repository, User};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, geteuid};

use crate::link::{Handle, Route, absolute, call, only};

/// A repository outside the state directory.
#[derive(Clone, Debug)]
pub struct RepoName {
    pub(crate) id: RepositoryId,
    pub(crate) route: Route,
    /// Present if this process can find its folders itself.
    pub(crate) in_reach: Option<Repository>,
}

impl RepoName {
    /// The repository that holds `path`. A mistake in that is an error of the kind `InvalidInput`.
    pub fn find(path: &Path) -> io::Result<(Self, Repository)> {
        let path = absolute(path)?;
        let is_own = path.metadata().is_ok_and(|found| found.uid() == geteuid().as_raw());
        let route = if is_own { Route::OwnRights } else { Route::Monitor };
        let (found, _): (Repository, _) = route.call(Request::FindRepository(path.into()), &[])?;
        let id = RepositoryId::At(found.work_tree.as_ref().unwrap_or(&found.git_dir).clone());
        // The supervisor may see an empty folder in the place of a closed one.
        let is_same = |seen: std::fs::Metadata| (seen.dev(), seen.ino()) == found.identity;
        let in_reach =
            Path::new(&found.common_dir).metadata().is_ok_and(is_same).then(|| found.clone());
        Ok((Self { id, route, in_reach }, found))
    }

    /// Copies a file to a path of the repository.
    pub fn put(&self, path: &str, content: BorrowedFd<'_>) -> io::Result<()> {
        let put = Request::Put { repository: self.id.clone(), path: path.into() };
        self.route.call(put, &[content]).map(|((), _)| ())
    }

    /// Starts git there, with these as its standard input, output and error.
    pub fn git(
        &self,
        (operation, operands): (Operation, Vec<OsString>),
        connection: Option<Connection>,
        streams: [BorrowedFd<'_>; 3],
    ) -> io::Result<Child> {
        let git = Request::Git { repository: self.id.clone(), operation, operands, connection };
        Child::of(self.route.make(git, &streams)?)
    }
}

/// An empty repository of a user without privilege. Dropping it deletes it.
pub struct Staging {
    pub name: RepoName,
    pub path: PathBuf,
    _handle: Handle,
}

impl Staging {
    /// Without a `user` other than root, it is the account `runnerd-git`, or else `nobody`.
    pub fn new(sha256: bool, user: Option<User>, anonymous: bool) -> io::Result<Self> {
        let ((id, path), _) = call(Request::Stage { sha256, user, anonymous }, &[])?;
        let name =
            RepoName { id: RepositoryId::Staging(id), route: Route::Monitor, in_reach: None };
        Ok(Self { name, path, _handle: Handle(id, Route::Monitor) })
    }
}

/// A running program. Dropping it kills its process group, unless it has ended.
pub struct Child {
    owner: Owner,
    ended: OwnedFd,
}

enum Owner {
    This(Program),
    Server(Handle),
}

impl Child {
    /// Starts a program with this process's own rights.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Program::spawn(command).map(|(program, ended)| Self { owner: Owner::This(program), ended })
    }

    /// Starts one that the bounds name. `forge` is a host and a repository, for a token command.
    pub fn named(
        command: &NamedCommand,
        forge: Option<(String, String)>,
        output: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        Self::of(Route::Monitor.make(Request::Run { command: command.clone(), forge }, &[output])?)
    }

    fn of((handle, ended): (Handle, Vec<OwnedFd>)) -> io::Result<Self> {
        Ok(Self { owner: Owner::Server(handle), ended: only(ended)? })
    }

    /// Present if this process started it.
    pub fn pid(&self) -> Option<Pid> {
        if let Owner::This(program) = &self.owner { Some(program.pid()) } else { None }
    }

    /// How it ended, if it does within `patience`.
    pub fn wait(&self, patience: Duration) -> io::Result<Option<ExitStatus>> {
        let timeout = Timespec::try_from(patience).ok();
        match (poll(&mut [PollFd::new(&self.ended, PollFlags::IN)], timeout.as_ref()), &self.owner)
        {
            (Ok(0) | Err(Errno::INTR), _) => Ok(None),
            (Err(error), _) => Err(error.into()),
            (Ok(_), Owner::This(program)) => program.status(),
            (Ok(_), Owner::Server(Handle(id, route))) => Ok(route
                .call::<Option<i32>>(Request::Status(*id), &[])?
                .0
                .map(ExitStatus::from_raw)),
        }
    }
}

/// The API's socket, and a value whose drop deletes its file.
pub fn listen_on_socket(
    path: &Path,
    group: Option<String>,
) -> io::Result<(UnixListener, Box<dyn Send + Sync>)> {
    let listen =
        |route: Route, group| route.make(Request::ListenOnSocket { path: path.into(), group }, &[]);
    let (file, socket) = match listen(Route::Monitor, group) {
        // It is in the state directory, which no group can enter.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            listen(Route::OwnRights, None)
        }
        listening => listening,
    }?;
    Ok((only(socket)?.into(), Box::new(file)))
}

pub fn listen_on_port(address: SocketAddr) -> io::Result<TcpListener> {
    only(call::<()>(Request::ListenOnPort(address), &[])?.1).map(Into::into)
}
