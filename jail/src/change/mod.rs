//! The job that turns a patch or a commit into the files that it gives a work tree.

mod files;
mod patch;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use policy::RepoPath;
use serde::{Deserialize, Serialize};

pub use self::files::{ChangedFiles, apply};
use self::patch::Patch;
use crate::checkout::is_attributes;
use crate::error::Context;
use crate::files::as_path;
use crate::git::{Repo, records};
use crate::pointer::{FILTER, Pointer};
use crate::stage::{Stage, attribute_files};
use crate::view::{Node, View};
use crate::{CommitId, Error, Result, Watch, limits, worker};

const ACTION: &str = "turn the change into files";
/// Line ends may double a file.
const MAX_BYTES: u64 = 2 * limits::CHANGED_BYTES;

/// The jail's descriptors are the [`ChangedFiles`] to fill, and then the patch if there is one.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// A git directory that has the commits, of which the jail sees only `objects`.
    pub git_dir: PathBuf,
    pub base: CommitId,
    pub change: Change,
    /// Folders whose files are LFS objects, named by their SHA-256.
    pub lfs_stores: Vec<PathBuf>,
    /// An empty folder for the job's own files.
    pub work: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Commit(CommitId),
    /// `mask` is what stands for a credential in it.
    Patch {
        mask: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// Those that are written or deleted.
    pub files: Vec<RepoPath>,
    /// Of those, the ones with a mask in them, or with a pointer in place of their content.
    pub incomplete: Vec<RepoPath>,
}

/// Does one [`Job`], and answers with a [`Report`].
pub fn serve(socket: &UnixStream, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    let mut files = descriptors.into_iter().map(File::from);
    let (output, mut patch) = (files.next().ok_or(io::ErrorKind::NotFound)?, Vec::new());
    files.try_for_each(|mut file| file.read_to_end(&mut patch).map(drop))?;
    worker::serve(socket, |job, _| expand(&job, &patch, &ChangedFiles(output)))
}

fn expand(job: &Job, patch: &[u8], output: &ChangedFiles) -> Result<Report> {
    let watch = &Watch::default();
    let stage = Stage::new(&job.git_dir, &job.work, &job.base, &BTreeSet::new(), watch)?;
    let with_attributes = |paths: &BTreeSet<Vec<u8>>| {
        paths | &attribute_files(&paths.iter().map(Vec::as_slice).collect::<Vec<_>>())
    };
    let (paths, mut incomplete) = match &job.change {
        Change::Commit(commit) => {
            let repo =
                Repo::at(&job.git_dir).borrower(&job.work.join("git"), commit.is_sha256())?;
            let paths = repo.changed_paths(&job.base, commit, watch)?.into_iter().collect();
            stage.add(commit, &with_attributes(&paths))?;
            (paths, Vec::new())
        }
        Change::Patch { mask } => {
            let mut patch = Patch::read(patch, mask, &stage)?;
            stage.add(&job.base, &with_attributes(&patch.paths))?;
            let altered = patch.apply(&stage)?;
            (patch.paths, altered)
        }
    };
    let index = stage.git().args(["ls-files", "-z"]).run()?;
    let index: BTreeSet<_> = records(&index).collect();
    let (written, deleted): (Vec<_>, Vec<_>) =
        paths.iter().map(Vec::as_slice).partition(|path| index.contains(path));
    let filters = stage.git().filters(&["--cached"], &written)?;
    let tree = check_out(job, &stage, &written, &deleted)?;

    deleted.iter().try_for_each(|path| output.delete(path)).context(ACTION)?;
    for (path, filter) in written.into_iter().zip(filters) {
        let put = |node: Node| {
            let may_point =
                filter == FILTER && node.kind.is_regular() && node.size() <= Pointer::MAX_BYTES;
            let pointer =
                may_point.then(|| node.read()).transpose()?.and_then(|text| Pointer::parse(&text));
            let find =
                |pointer: Pointer| job.lfs_stores.iter().find_map(|store| pointer.find_in(store));
            match pointer.map(find) {
                Some(Some(content)) => return output.put(path, node.kind, File::open(content)?),
                Some(None) => incomplete.push(path.into()),
                None => {}
            }
            output.put(path, node.kind, node.open()?)
        };
        let missing = || Error::Failed(format!("git did not write {}", RepoPath::new(path)));
        tree.at(path, put).context(ACTION)?.ok_or_else(missing)?;
    }
    let named = |paths: Vec<Vec<u8>>| paths.into_iter().map(RepoPath::new).collect();
    Ok(Report { files: named(paths.into_iter().collect()), incomplete: named(incomplete) })
}

/// Writes files of the index as a checkout would have them.
fn check_out(job: &Job, stage: &Stage, written: &[&[u8]], deleted: &[&[u8]]) -> Result<View> {
    let folder = job.work.join("files");
    std::fs::create_dir(&folder).context(ACTION)?;
    // Attributes such as `ident` make a file many times its blob's size.
    let check_size = || {
        let files = written.iter().flat_map(|path| folder.join(as_path(path)).symlink_metadata());
        match files.map(|file| file.len()).sum() {
            ..=MAX_BYTES => Ok(()),
            _ => Err(Error::Invalid(format!(
                "the change's files are over {} MiB once their attributes are applied",
                MAX_BYTES >> 20
            ))),
        }
    };
    let write = |paths: &[&[u8]]| {
        let git = stage.git().args(["checkout-index", "-z", "--stdin", "--prefix"]);
        git.args([folder.join("")]).guarded_by(&check_size).run_with(&paths.join(&0))?;
        check_size()
    };
    let (mut rules, rest): (Vec<&[u8]>, Vec<_>) =
        written.iter().partition(|path| is_attributes(path));
    write(&rules)?;
    // The gate will read a patch's files under the attributes of the base again.
    rules.extend(deleted.iter().filter(|path| is_attributes(path)));
    if matches!(job.change, Change::Patch { .. }) && !rules.is_empty() {
        stage
            .git()
            .args(["update-index", "--force-remove", "-z", "--stdin"])
            .run_with(&rules.join(&0))?;
        stage.add(&job.base, &rules.into_iter().map(Into::into).collect())?;
    }
    write(&rest)?;
    View::of_layers(&[folder]).context(ACTION)
}
