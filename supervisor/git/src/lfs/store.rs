//! The objects that have been fetched for one repository.

use std::fs::{self, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use monitor_client::{Found, Part, Place, Want};
use sha2::{Digest, Sha256};

use super::Pointer;
use crate::{Mirror, Result};
use jail::error::Context;
use jail::files::{self, Flush, digest};
use jail::git::Repo;

const REVISION: &str = "revision";

/// A folder of files, each named by its SHA-256.
pub(crate) struct Store(PathBuf);

impl Store {
    /// What one list of `allowed` sources brought in is not for an attempt with another.
    pub(crate) fn new(mirror: &Mirror, allowed: &[String]) -> Self {
        Self(mirror.repo.git_dir.join("lfs").join(digest(allowed)))
    }

    /// Makes the folder, for a jail to read.
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        fs::create_dir_all(&self.0).map(|()| self.0.clone()).context("make the LFS store")
    }

    pub(crate) fn path(&self, pointer: &Pointer) -> PathBuf {
        self.0.join(&pointer.oid)
    }

    pub(crate) fn has(&self, pointer: &Pointer) -> bool {
        pointer.find_in(&self.0).is_some()
    }

    /// Part of the name of each checkout that was made from this store.
    pub(crate) fn revision(&self) -> String {
        fs::read_to_string(self.0.join(REVISION)).unwrap_or_default()
    }

    /// Retires the checkouts that had to do without an object which has now arrived.
    pub(crate) fn revise(&self) -> Result<()> {
        let now = format!("{:?}", SystemTime::now());
        files::replace(&self.0.join(REVISION), now.as_bytes(), Flush::Later)
    }

    /// Copies an object from another user's repository, if that has it whole.
    pub(super) fn take(&self, pointer: &Pointer, from: &Repo) -> Result<()> {
        let path = pointer.path_in_git_dir();
        let look =
            |place: Place| place.look(path.as_os_str().as_encoded_bytes(), Want::Nothing).ok();
        let source = match from.place(Part::CommonDir).and_then(look) {
            Some((Found::File { size }, Some(source))) if size == pointer.size => source,
            _ => return Ok(()),
        };
        let copy = || -> io::Result<()> {
            fs::create_dir_all(&self.0)?;
            let (mut copy, mut hash) = (tempfile::NamedTempFile::new_in(&self.0)?, Sha256::new());
            io::copy(&mut source.take(pointer.size), copy.as_file_mut())?;
            copy.rewind()?;
            io::copy(&mut copy, &mut hash)?;
            if hex::encode(hash.finalize()) == pointer.oid {
                copy.as_file().set_permissions(Permissions::from_mode(0o444))?;
                copy.as_file().sync_all()?;
                copy.persist(self.path(pointer))?;
            }
            Ok(())
        };
        copy().context(format_args!("keep the LFS object {}", pointer.oid))
    }
}
