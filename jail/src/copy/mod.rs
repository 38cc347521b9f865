//! The jobs on what setup or a service wrote, and on the layers that go above it.

mod paths;
mod relock;
mod tree;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::tree::Copier;
use crate::error::Context;
use crate::view::View;
use crate::worker;

/// Each is answered with the bytes that it wrote. `layers` are those of a checkout.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Gives the lock back what setup replaced in the upper folder that is its descriptor.
    Relock { layers: Vec<PathBuf> },
    /// Copies the folder of each descriptor. A result that is unfit to be kept is `Invalid`.
    Trees {
        trees: Vec<Target>,
        max_bytes: u64,
        /// Whether a [`Copied`] comes with the file's content.
        shows_content: bool,
    },
    /// Makes a layer of these paths, in an empty folder: `into`, or else that of its descriptor.
    Paths { layers: Vec<PathBuf>, paths: Vec<Vec<u8>>, into: Option<PathBuf> },
}

/// Where one tree goes.
#[derive(Default, Serialize, Deserialize)]
pub struct Target {
    pub folder: PathBuf,
    /// A path that is left out.
    pub skip: Option<String>,
    /// Keeps every owner, and the marks of an engine's overlays. Otherwise only the lock is kept.
    pub is_exact: bool,
}

/// The supervisor is told of each name, so that it can look for credentials and overlay marks.
#[derive(Serialize, Deserialize)]
pub struct Copied {
    pub tree: usize,
    pub path: Vec<u8>,
    pub is_folder: bool,
}

/// Does one [`Job`].
pub fn serve(socket: &UnixStream, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    let first = || descriptors.first().ok_or(io::ErrorKind::NotFound).context("find the folder");
    let checkout = |layers: &[PathBuf]| View::of_layers(layers).context("open the checkout");
    worker::serve(socket, |job, supervisor| match job {
        Job::Relock { layers } => relock::restore(first()?.as_fd(), &checkout(&layers)?)
            .map(|()| 0)
            .context("lock the workspace after setup"),
        Job::Trees { trees, max_bytes, shows_content } => {
            let linked = HashMap::new();
            let mut copier =
                Copier { supervisor, shows_content, max_bytes, tree: 0, bytes: 0, linked };
            for (source, target) in descriptors.iter().zip(&trees) {
                copier.entry(source.as_fd(), b".", b"", &target.folder, target)?;
                copier.tree += 1;
            }
            Ok(copier.bytes)
        }
        Job::Paths { layers, paths, into } => {
            let by_descriptor =
                |dir: &OwnedFd| format!("/proc/self/fd/{}/.", dir.as_raw_fd()).into();
            let into = into.map_or_else(|| first().map(by_descriptor), Ok)?;
            paths::copy(&checkout(&layers)?, &paths, &into).context("copy the newer files")
        }
    })
}
