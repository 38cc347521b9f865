//! The job that finds artifacts, and hands over those that the supervisor wants.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ignore::Rules;
use crate::error::Context;
use crate::files::join;
use crate::view::{Kind, View};
use crate::worker::{self, Supervisor};
use crate::{Error, Result, limits};

const ACTION: &str = "read the artifacts";

/// The jail's descriptors are a folder of which every file counts and, if there are `patterns`, the
/// upper directory of a workspace.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// In `.gitignore` syntax.
    pub patterns: Vec<String>,
    /// The checkout's, top first. What they have is tracked.
    pub layers: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub enum Found {
    /// If the answer is yes, its [`Found::Content`] follows.
    File {
        path: Vec<u8>,
        kind: Kind,
        size: u64,
    },
    Content,
}

struct Walk<'a> {
    supervisor: Supervisor<'a>,
    patterns: Rules,
    names_left: usize,
}

/// Does one [`Job`].
pub fn serve(socket: &UnixStream, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    worker::serve(socket, |job: Job, supervisor| {
        let mut walk = Walk {
            supervisor,
            patterns: Rules::of(&job.patterns),
            names_left: limits::SCANNED_NAMES,
        };
        let tracked = [Ok(View::default()), View::of_layers(&job.layers)];
        for ((folder, tracked), whole) in descriptors.iter().zip(tracked).zip([true, false]) {
            walk.folder(&View::of(folder).context(ACTION)?, &tracked.context(ACTION)?, b"", whole)?;
        }
        Ok(())
    })
}

impl Walk<'_> {
    fn folder(&mut self, folder: &View, tracked: &View, path: &[u8], whole: bool) -> Result<()> {
        for name in folder.names().context(ACTION)?.iter().filter(|name| *name != b".git") {
            let too_many =
                || Error::Invalid(format!("there are over {} names", limits::SCANNED_NAMES));
            self.names_left = self.names_left.checked_sub(1).ok_or_else(too_many)?;
            let Some(node) = folder.get(name).context(ACTION)? else { continue };
            let (path, is_dir) = (join(path, name), node.kind == Kind::Dir);
            let matches = whole || self.patterns.ignores(&path, is_dir, &|| true);
            if is_dir && crate::files::components(&path).count() < limits::PATH_DEPTH {
                let [folder, tracked] =
                    [folder, tracked].map(|view| view.enter(name).context(ACTION));
                self.folder(&folder?, &tracked?, &path, matches)?;
                continue;
            }
            let is_tracked =
                tracked.get(name).context(ACTION)?.is_some_and(|node| node.kind != Kind::Dir);
            let file = Found::File { path, kind: node.kind, size: node.size() };
            if matches && !is_tracked && self.supervisor.ask(file, io::empty())? {
                node.open()
                    .and_then(|content| self.supervisor.tell(Found::Content, content))
                    .context(ACTION)?;
            }
        }
        Ok(())
    }
}
