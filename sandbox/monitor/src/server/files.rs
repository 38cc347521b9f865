//! Files that the supervisor cannot reach because an agent or a user owns them. The monitor only
//! opens, makes and deletes them. It reads none, follows no link and crosses no mount.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, XattrFlags};
use rustix::fs::{fgetxattr, fsetxattr, fstat, linkat, mkdirat, openat2, statat, unlinkat};
use rustix::io::Errno;
use sandbox::{AGENT_ID, Ids};

use super::{Answer, Server, answer, exactly};
use crate::bounds::refuse;
use crate::request::{Found, NewFile, Part, Place, RepositoryId, Want};

const OPAQUE: &str = "trusted.overlay.opaque";
const REDIRECT: &str = "trusted.overlay.redirect";
/// Twice as deep as any image or checkout can be.
const MAX_DEPTH: usize = 256;

pub(super) fn open_at(dir: impl AsFd, name: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    if name == b".." || name.contains(&b'/') {
        return refuse("a path that leads out of its folder");
    }
    let mode =
        if flags.contains(OFlags::CREATE) { Mode::from_raw_mode(0o644) } else { Mode::empty() };
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    Ok(openat2(dir, name, flags | OFlags::CLOEXEC, mode, resolve)?)
}

pub(super) fn create_at(dir: impl AsFd, name: &[u8]) -> io::Result<File> {
    open_at(dir, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL).map(File::from)
}

pub(super) fn open_folder(dir: impl AsFd, path: &[u8]) -> io::Result<OwnedFd> {
    let (parent, name) = parent_of(dir, path)?;
    open_at(parent, name, OFlags::DIRECTORY)
}

/// The folder that holds a path, and its last name. The empty path is the folder itself.
fn parent_of(dir: impl AsFd, path: &[u8]) -> io::Result<(OwnedFd, &[u8])> {
    let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
    let last = names.next_back().unwrap_or(b".");
    if last == b".." {
        return refuse("a path that leads out of its folder");
    }
    let enter = |dir, name| open_at(dir, name, OFlags::PATH | OFlags::DIRECTORY);
    Ok((names.try_fold(dir.as_fd().try_clone_to_owned()?, enter)?, last))
}

/// Opens an absolute path that has no link in it.
pub(super) fn open_real(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn name_of(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

fn look(dir: OwnedFd, path: &[u8], want: Want) -> Answer {
    let found = parent_of(dir, path).and_then(|(parent, name)| {
        Ok((statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode, parent, name))
    });
    let (mode, parent, name) = match found.as_ref().map_err(Errno::from_io_error) {
        Err(Some(Errno::NOENT | Errno::NOTDIR)) => return answer(Found::Absent, []),
        Err(Some(Errno::LOOP)) => return answer(Found::Other, []),
        _ => found?,
    };
    match FileType::from_raw_mode(mode) {
        FileType::RegularFile => {
            let file = File::from(open_at(parent, name, OFlags::NONBLOCK | OFlags::NOCTTY)?);
            match file.metadata()? {
                // A descriptor can be executed, and the supervisor's files are root's.
                opened
                    if opened.is_file() && (is_nosuid(&file)? || opened.mode() & 0o6000 == 0) =>
                {
                    answer(Found::File { size: opened.len() }, [file.into()])
                }
                _ => answer(Found::Other, []),
            }
        }
        FileType::Symlink if matches!(want, Want::Target) => {
            answer(Found::Link(rustix::fs::readlinkat(parent, name, [])?.into_bytes()), [])
        }
        FileType::Directory => {
            answer(describe(open_at(parent, name, OFlags::DIRECTORY)?, want)?, [])
        }
        _ => answer(Found::Other, []),
    }
}

fn is_nosuid(file: &File) -> io::Result<bool> {
    Ok(rustix::fs::fstatvfs(file)?.f_flag.contains(rustix::fs::StatVfsMountFlags::NOSUID))
}

fn describe(folder: OwnedFd, want: Want) -> io::Result<Found> {
    let has =
        |mark| match matches!(want, Want::Marks).then(|| fgetxattr(&folder, mark, &mut [0u8; 0])) {
            None | Some(Err(Errno::NODATA)) => Ok(false),
            Some(read) => read.map(|_| true),
        };
    let (opaque, redirected) = (has(OPAQUE)?, has(REDIRECT)?);
    let most = if let Want::Names(most) = want { most.into() } else { 0 };
    let names = names(&folder)?.take(most).collect::<io::Result<_>>()?;
    Ok(Found::Folder { names, opaque, redirected })
}

impl Server {
    fn in_state(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let what = format_args!("{path:?}, which is not in the state directory");
        self.check(|bounds| bounds.sources.is_in_state(path), what)?;
        open_real(path, flags)
    }

    /// A place whose files are the supervisor's to change.
    fn own_place(&self, place: &Place, descriptors: Vec<OwnedFd>) -> io::Result<OwnedFd> {
        match place {
            Place::State(path) => self.in_state(path, OFlags::PATH | OFlags::DIRECTORY),
            Place::Workspace => {
                let [dir] = exactly(descriptors)?;
                let (device, what) =
                    (fstat(&dir)?.st_dev, format_args!("a folder of no workspace"));
                self.check(|_| self.is_workspace(device), what).map(|()| dir)
            }
            Place::Repository(..) => refuse("to write that in a repository"),
        }
    }

    pub(super) fn look(
        &self,
        place: &Place,
        descriptors: Vec<OwnedFd>,
        path: &[u8],
        want: Want,
    ) -> Answer {
        let Place::Repository(id, part) = place else {
            return look(self.own_place(place, descriptors)?, path, want);
        };
        let (repository, owner) = self.repository(id)?;
        let is_open = self.bounds.as_ref().is_some_and(|bounds| bounds.reads_work_trees);
        let folder = repository
            .folder(*part)
            .filter(|_| *part != Part::WorkTree || is_open || path.starts_with(b".jern/"));
        let Some(folder) = folder else { return refuse("to read that file of a work tree") };
        let dir = open_real(folder.as_ref(), OFlags::PATH)?;
        owner.act(|| look(dir, path, want))
    }

    pub(super) fn write(
        &self,
        place: &Place,
        descriptors: Vec<OwnedFd>,
        files: &[NewFile],
    ) -> io::Result<()> {
        let dir = self.own_place(place, descriptors)?;
        // A layer in the state directory has its owners as a sandbox sees them.
        let base = if let Place::Workspace = place { Ids::base_of(fstat(&dir)?.st_gid) } else { 0 };
        for NewFile { path, content, locked, mode } in files {
            let (parent, name) = parent_of(&dir, path)?;
            let mut file = match content {
                Some(_) => create_at(parent, name)?,
                None => {
                    mkdirat(&parent, name, Mode::RWXU)?;
                    open_at(parent, name, OFlags::DIRECTORY)?.into()
                }
            };
            content.iter().try_for_each(|content| file.write_all(content))?;
            fchown(&file, Some(base + if *locked { 0 } else { AGENT_ID }), Some(base + AGENT_ID))?;
            file.set_permissions(Permissions::from_mode(mode & 0o1777))?;
        }
        Ok(())
    }

    pub(super) fn link(&self, place: &Place, folder: &[u8], files: &[PathBuf]) -> io::Result<()> {
        let dir = match place {
            Place::Repository(id @ RepositoryId::Staging(_), _) if folder == b"objects/pack" => {
                open_real(self.repository(id)?.0.git_dir.as_ref(), OFlags::PATH)?
            }
            place => self.own_place(place, Vec::new())?,
        };
        let dir = open_folder(dir, folder)?;
        for path in files {
            let source = File::from(self.in_state(path, OFlags::PATH)?);
            // It is root's on disk, and a staging repository is in a user's reach.
            if source.metadata()?.mode() != FileType::RegularFile.as_raw_mode() | 0o444 {
                return refuse(format_args!("{path:?}, which is no read-only file"));
            }
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            match linkat(CWD, name_of(&source), &dir, name, AtFlags::SYMLINK_FOLLOW) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(_) => {
                    let mut copy = create_at(&dir, name)?;
                    io::copy(&mut File::open(name_of(&source))?, &mut copy)?;
                    copy.set_permissions(Permissions::from_mode(0o444))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn mark_opaque(&self, layer: &Path, folders: &[Vec<u8>]) -> io::Result<()> {
        let layer = self.in_state(layer, OFlags::PATH)?;
        folders.iter().try_for_each(|path| {
            Ok(fsetxattr(open_folder(&layer, path)?, OPAQUE, b"y", XattrFlags::empty())?)
        })
    }

    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        self.in_state(path, OFlags::PATH).and_then(|_| remove(path))
    }
}

/// Unlike `remove_dir_all`, it stops at a mount.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    remove_at(&open_real(parent, OFlags::PATH)?, name.as_encoded_bytes(), MAX_DEPTH)
}

fn remove_at(dir: &OwnedFd, name: &[u8], depth_left: usize) -> io::Result<()> {
    match unlinkat(dir, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        Err(Errno::ISDIR) => {}
        Err(error) => return Err(error.into()),
    }
    let depth_left = depth_left.checked_sub(1).ok_or(Errno::NAMETOOLONG)?;
    let folder = open_at(dir, name, OFlags::DIRECTORY)?;
    names(&folder)?.try_for_each(|inner| remove_at(&folder, &inner?, depth_left))?;
    Ok(unlinkat(dir, name, AtFlags::REMOVEDIR)?)
}

pub(super) fn names(folder: &OwnedFd) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    let all =
        Dir::new(folder.try_clone()?)?.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    Ok(all.filter(|name| !matches!(name.as_deref(), Ok(b"." | b".."))))
}
