//! Files that the supervisor cannot reach by its own rights.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use monitor::request::{self, Found, NewFile, Part, Request, Stat, Want};
use serde::de::DeserializeOwned;

use crate::link::{Handle, Reply, Route, absolute, ask, call, only};
use crate::programs::RepoName;

/// A folder whose files have other owners. No link is followed beneath it.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// One beneath the state directory.
    State(&'a Path),
    /// One on a scratch disk or a sandbox's overlay.
    Workspace(BorrowedFd<'a>),
    Repository(&'a RepoName, Part),
}

impl Place<'_> {
    /// What is at a path. A file comes opened.
    pub fn look(self, path: &[u8], want: Want) -> io::Result<(Found, Option<File>)> {
        let look = |place| Request::Look { place, path: path.into(), want };
        let own =
            self.in_reach().map(|dir| Route::OwnRights.call(look(request::Place::State(dir)), &[]));
        let (found, mut file) = own.and_then(Result::ok).map_or_else(|| self.call(look), Ok)?;
        Ok((found, file.pop().map(File::from)))
    }

    /// Makes files and folders, in order, for the agent or under the lock.
    pub fn write(self, files: Vec<NewFile>) -> io::Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        self.call(|place| Request::Write { place, files }).map(|((), _)| ())
    }

    /// Gives read-only files of the state directory a second name in a folder or, across file
    /// systems, a copy.
    pub fn link(self, folder: &[u8], files: Vec<PathBuf>) -> io::Result<()> {
        self.call(|place| Request::Link { place, folder: folder.into(), files }).map(|((), _)| ())
    }

    /// Has folders of a layer hide those below them.
    pub fn mark_opaque(layer: &Path, folders: Vec<Vec<u8>>) -> io::Result<()> {
        ask(Request::MarkOpaque { layer: layer.into(), folders })
    }

    /// Most repositories can be read by anyone, which saves a dozen requests for each attempt.
    fn in_reach(self) -> Option<PathBuf> {
        let Self::Repository(RepoName { in_reach: Some(found), .. }, part) = self else {
            return None;
        };
        found.folder(part).map(Into::into)
    }

    fn call<T: DeserializeOwned>(
        self,
        request: impl FnOnce(request::Place) -> Request,
    ) -> Reply<T> {
        match self {
            Self::State(path) => call(request(request::Place::State(path.into())), &[]),
            Self::Workspace(dir) => call(request(request::Place::Workspace), &[dir]),
            Self::Repository(name, part) => {
                name.route.call(request(request::Place::Repository(name.id.clone(), part)), &[])
            }
        }
    }
}

/// Asks the monitor only if this process's own rights do not do. If that refuses, the first error stands.
fn own_rights_first<T: DeserializeOwned>(request: impl Fn() -> Request) -> Reply<T> {
    Route::OwnRights.call(request(), &[]).or_else(|own| match call(request(), &[]) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(own),
        asked => asked,
    })
}

fn open_with(path: &Path, beneath: Option<&Path>) -> io::Result<File> {
    let path = absolute(path)?;
    let open = || Request::Open { path: path.clone().into(), beneath: beneath.map(Into::into) };
    only(own_rights_first::<()>(open)?.1).map(File::from)
}

/// Opens a file that the command line or the configuration names.
pub fn open(path: &Path) -> io::Result<File> {
    open_with(path, None)
}

/// Opens a file of such a folder, as if that were `/`.
pub fn open_beneath(folder: &Path, path: &Path) -> io::Result<File> {
    open_with(folder, Some(path))
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

pub fn read_to_string(path: &Path) -> io::Result<String> {
    io::read_to_string(open(path)?)
}

/// What a path leads to, if it is in reach or lies in what the command line or configuration names.
pub fn inspect(path: &Path) -> io::Result<Stat> {
    let path = absolute(path)?;
    own_rights_first(|| Request::Inspect(path.clone().into())).map(|(stat, _)| stat)
}

/// Deletes a tree of the state directory, whoever owns its files.
pub fn remove(path: &Path) -> io::Result<()> {
    match own_rights_first(|| Request::Remove(path.into())).map(|((), _)| ()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// The folder that the command was told to write to.
pub struct Output(Handle);

impl Output {
    /// Makes the folder, or takes one that is empty.
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self(Route::Monitor.make(Request::Output(absolute(folder)?.into()), &[])?.0))
    }

    pub fn create(&self, name: &str) -> io::Result<File> {
        only(call::<()>(Request::Create { output: self.0.0, name: name.into() }, &[])?.1)
            .map(File::from)
    }
}
