//! The files, commands and listeners that the command line or the configuration names.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use nix::unistd::Group;
use rustix::fs::{Mode, OFlags, ResolveFlags, fcntl_getfl, mkdirat, openat2};
use rustix::io::Errno;
use rustix::process::{getpgid, getppid};

use super::files::{create_at, names, open_at, open_real};
use super::{Answer, Server, answer};
use crate::bounds::{Bounds, NamedCommand, refuse, without_links};
use crate::endpoint::Endpoint;
use crate::program::Program;
use crate::request::{Id, Stat};

/// The kernel gives up on `..` in a link whenever anything on the host is renamed or mounted.
const TRIES: usize = 1000;

/// Releasing it deletes the socket. After a crash the socket stays, since it may be the next daemon's.
pub(super) struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

struct Output(OwnedFd);

fn invalid<T>(why: String) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::InvalidInput, why))
}

impl Server {
    pub(super) fn open(&self, path: &Path, beneath: Option<OsString>) -> Answer {
        let is_named = |bounds: &Bounds| bounds.files.iter().any(|file| path == Path::new(file));
        self.check(is_named, format_args!("to open {path:?}"))?;
        let mut file = File::open(path)?;
        if let Some(inner) = beneath {
            let flags = OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
            let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
            let open = |_| openat2(&file, &inner, flags, Mode::empty(), resolve);
            let opened = (0..TRIES).map(open).find(|result| !matches!(result, Err(Errno::AGAIN)));
            file = opened.unwrap_or(Err(Errno::AGAIN))?.into();
        }
        // Through a folder, `..` would lead past the closed ones above it.
        if file.metadata()?.is_dir() { Err(Errno::ISDIR.into()) } else { answer((), [file.into()]) }
    }

    pub(super) fn inspect(&self, path: &Path) -> io::Result<Stat> {
        let real = path.canonicalize();
        let is_named = |bounds: &Bounds| {
            (bounds.is_named(path) && !bounds.leads_through_state(path))
                || real.as_ref().is_ok_and(|real| bounds.is_named(real))
        };
        self.check(is_named, format_args!("to look at {path:?}"))?;
        let (found, path) = (path.metadata()?, real?.into());
        let modified = (found.mtime(), found.mtime_nsec());
        Ok(Stat { path, mode: found.mode(), inode: found.ino(), size: found.len(), modified })
    }

    pub(super) fn run_named(
        &self,
        named: &NamedCommand,
        forge: Option<(String, String)>,
        [output]: [OwnedFd; 1],
    ) -> Answer {
        let NamedCommand { program, arguments, folder, interactive } = named;
        self.check(|bounds| bounds.commands.contains(named), format_args!("to run {program:?}"))?;
        // Through /dev/stdout, root could open the file again, and for writing.
        if !fcntl_getfl(&output)?.intersects(OFlags::WRONLY | OFlags::RDWR) {
            return refuse("an output that is not open for writing");
        }
        let mut command = Command::new(program);
        command.args(arguments).stdout(check_stream(output)?);
        command.current_dir(folder.as_deref().unwrap_or(Path::new(".")));
        if let Some((host, repository)) = forge {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:[]".contains(c);
            if !host.chars().chain(repository.chars()).all(is_plain) {
                return refuse(format_args!("the repository {repository:?} of {host:?}"));
            }
            command.env("RUNNERD_FORGE_HOST", host).env("RUNNERD_REPOSITORY", repository);
        }
        match interactive {
            // Only the terminal's foreground group may use it, and that is the supervisor's.
            true if self.bounds.is_some() => {
                command.process_group(getpgid(getppid())?.as_raw_pid())
            }
            true => &mut command,
            false => command.stdin(Stdio::null()).process_group(0),
        };
        self.spawned(Program::spawn(&mut command)?)
    }

    pub(super) fn listen_on_port(&self, address: SocketAddr) -> Answer {
        self.check(|bounds| bounds.port == Some(address), format_args!("to listen on {address}"))?;
        answer((), [Endpoint::Tcp(address).open()?])
    }

    pub(super) fn listen_on_socket(&self, socket: (PathBuf, Option<String>)) -> Answer {
        let (path, group) = &socket;
        let is_named = |bounds: &Bounds| {
            // Only once, before any caller's bytes have reached the supervisor.
            bounds.socket.as_ref() == Some(&socket)
                && !self.has_listened.swap(true, Ordering::SeqCst)
        };
        self.check(is_named, format_args!("to listen on {path:?}"))?;
        let taken =
            |by| invalid(format!("api.socket {} is {by}; name another path", path.display()));
        match path.symlink_metadata() {
            Ok(file) if !file.file_type().is_socket() => {
                return taken("a file that is not a socket");
            }
            Ok(_) => match UnixStream::connect(path) {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    fs::remove_file(path)?
                }
                _ => return taken("in use by another program"),
            },
            Err(_) => fs::create_dir_all(path.parent().unwrap_or(path))?,
        }
        let group = group.as_ref().map(|name| {
            let known =
                name.parse().ok().or_else(|| Some(Group::from_name(name).ok()??.gid.as_raw()));
            known.map_or_else(
                || invalid(format!("api.socket_group: there is no group {name:?}")),
                Ok,
            )
        });
        let group = group.transpose()?;
        // Whoever connects before the mode is set still has to have a role.
        let (listener, file) = (UnixListener::bind(path)?, SocketFile(path.clone()));
        chown(path, None, group)?;
        let mode = if group.is_some() { 0o660 } else { 0o600 };
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        answer(self.objects.add(file), [listener.into()])
    }

    /// `asked` counts only for a process that serves itself.
    pub(super) fn output(&self, asked: &Path) -> Answer {
        let named = self.bounds.as_ref().map(|bounds| bounds.output.clone().map(PathBuf::from));
        let Some(path) = named.unwrap_or_else(|| Some(without_links(asked))) else {
            return refuse(format_args!("to write in {asked:?}"));
        };
        let mut folder = open_real("/".as_ref(), OFlags::DIRECTORY)?;
        for (above, name) in
            path.ancestors().collect::<Vec<_>>().into_iter().rev().skip(1).zip(path.iter().skip(1))
        {
            let made = mkdirat(&folder, name, Mode::from_raw_mode(0o777));
            folder = open_real(above, OFlags::DIRECTORY).map_err(|error| {
                made.err().filter(|&cause| cause != Errno::EXIST).map_or(error, Into::into)
            })?;
        }
        let first = names(&folder)?.next();
        match first {
            Some(_) => Err(io::Error::other("it is not empty; name a new folder")),
            None => answer(self.objects.add(Output(folder)), []),
        }
    }

    pub(super) fn create(&self, output: Id, name: &str) -> Answer {
        let (mut dir, mut names) =
            (self.objects.get::<Output>(output)?.0.try_clone()?, name.split('/'));
        let last = names.next_back().unwrap_or_default();
        for folder in names {
            if ["", ".."].contains(&folder) {
                return refuse("a path that leads out of its folder");
            }
            // If it exists already or cannot be made, opening it tells.
            let _ = mkdirat(&dir, folder, Mode::from_raw_mode(0o777));
            dir = open_at(dir, folder.as_bytes(), OFlags::DIRECTORY)?;
        }
        answer((), [create_at(dir, last.as_bytes())?.into()])
    }
}

/// Some of the kernel's own files judge a write by the writer, whoever opened them.
pub(super) fn check_stream(stream: OwnedFd) -> io::Result<OwnedFd> {
    const PROC_SYSFS_AND_CGROUPS: [u64; 4] = [0x9fa0, 0x6265_6572, 0x27_e0eb, 0x6367_7270];
    let kind = rustix::fs::fstatfs(&stream)?.f_type as u64;
    match PROC_SYSFS_AND_CGROUPS.contains(&kind) {
        true => refuse("a file of the kernel as a program's input or output"),
        false => Ok(stream),
    }
}
