//! What a caller's work tree has that its commit does not.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use bstr::ByteSlice;
use jail::change::ChangedFiles;
use jail::error::Context;
use jail::git::records;
use jail::view::Kind;
use monitor_client::git::Operation;
use monitor_client::{Found, Part, Want};
use policy::RepoPath;

use crate::{Error, Origin, Result, Watch, limits};

/// The index of some 2,500 files.
const SMALL_INDEX_BYTES: u64 = 256 << 10;

impl Origin {
    /// Whether listing the uncommitted paths takes about as long as starting git does.
    pub fn has_small_work_tree(&self) -> bool {
        let place = self.local().and_then(|local| local.repo.place(Part::GitDir));
        let index = place.and_then(|place| place.look(b"index", Want::Nothing).ok());
        matches!(index, Some((Found::File { size: ..SMALL_INDEX_BYTES }, _)))
    }

    /// The changed, deleted and untracked paths, and the submodules at another commit. A nested repository ends in `/`.
    ///
    /// Git runs as the owner, with every filter off, since a filter is a program of the repository's.
    pub fn uncommitted_paths(&self, watch: &Watch) -> Result<BTreeSet<RepoPath>> {
        let local = self.local().filter(|local| local.work_tree.is_some()).ok_or_else(|| {
            Error::Invalid(format!("{self} has no work tree here, and so no uncommitted work"))
        })?;
        let git = |operation| local.repo.run(operation, "list the uncommitted work", watch).run();
        let keys = git(Operation::ListFilters)?;
        let keys = keys
            .to_str()
            .map_err(|_| Error::Invalid("the name of a git filter is not UTF-8".into()))?;
        let filters = keys
            .split('\0')
            .filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0.into()));
        let status =
            git(Operation::Status(filters.collect::<BTreeSet<_>>().into_iter().collect()))?;
        Ok(records(&status).filter_map(|record| record.get(3..)).map(RepoPath::new).collect())
    }

    /// Those files as they are now, and the paths that were left out.
    pub fn uncommitted_files(
        &self,
        paths: &BTreeSet<RepoPath>,
    ) -> Result<(ChangedFiles, Vec<RepoPath>)> {
        const ACTION: &str = "read the uncommitted work";
        let too_much = |what: String| {
            Error::Invalid(format!(
                "the uncommitted work is over the limit of {what}; add generated files to .gitignore"
            ))
        };
        if paths.len() > limits::CHANGED_FILES {
            return Err(too_much(format!("{} files", limits::CHANGED_FILES)));
        }
        let tree = self.local().and_then(|local| local.repo.place(Part::WorkTree));
        let tree = tree.ok_or(std::io::ErrorKind::NotFound).context(ACTION)?;
        let look = |path: &RepoPath| {
            tree.look(path.as_bytes(), Want::Target).context(format_args!("read {path}"))
        };
        let is_repository = |path: &RepoPath| {
            let git = RepoPath::new([path.as_bytes(), b"/.git"].concat());
            look(&git).map(|(found, _)| matches!(found, Found::File { .. } | Found::Folder { .. }))
        };
        let (files, mut present, mut left_out, mut bytes) =
            (ChangedFiles::new().context(ACTION)?, Vec::new(), Vec::new(), 0);
        for path in paths {
            match look(path)?.0 {
                _ if path.as_bytes().ends_with(b"/") => left_out.push(path.clone()),
                Found::Folder { .. } if is_repository(path)? => left_out.push(path.clone()),
                Found::File { .. } | Found::Link(_) => present.push(path),
                _ => files.delete(path.as_bytes()).context(ACTION)?,
            }
        }
        for path in present {
            match look(path)? {
                (Found::Link(target), _) => files.put(path.as_bytes(), Kind::Link, &target[..]),
                (Found::File { size }, Some(file)) => {
                    bytes += size;
                    if bytes > limits::CHANGED_BYTES {
                        return Err(too_much(format!("{} MiB", limits::CHANGED_BYTES >> 20)));
                    }
                    let mode = file.metadata().context(ACTION)?.permissions().mode();
                    let kind = if mode & 0o100 == 0 { Kind::File } else { Kind::Executable };
                    files.put(path.as_bytes(), kind, file.take(size))
                }
                _ => {
                    return Err(Error::Failed(format!(
                        "{path} changed while it was read; try again"
                    )));
                }
            }
            .context(ACTION)?;
        }
        Ok((files, left_out))
    }
}
