//! Questions for a git directory on this host.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use monitor_client::git::Operation;
use monitor_client::{Found, Part, Place, RepoName, Want};
use policy::RepoPath;

use super::process::file_of;
use super::{CommitId, Git, records};
use crate::error::Context;
use crate::files::{self, ancestors, as_path};
use crate::{Error, FileRead, Result, Watch, limits, view};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryMode {
    File,
    Link,
    Submodule,
    Tree,
}

/// A line of `git ls-tree`.
pub struct TreeEntry {
    pub mode: EntryMode,
    pub path: Vec<u8>,
    /// The mode as git writes it.
    octal: String,
    pub id: String,
    /// Of a file or link, if the listing has sizes.
    pub size: u64,
}

impl TreeEntry {
    pub(crate) fn parse(record: &[u8]) -> Option<Self> {
        let (head, path) = record.split_once_str("\t")?;
        let mut fields = head.to_str().ok()?.split_ascii_whitespace();
        let octal = fields.next()?;
        let mode = match octal {
            "040000" => EntryMode::Tree,
            "120000" => EntryMode::Link,
            "160000" => EntryMode::Submodule,
            _ => EntryMode::File,
        };
        let id = fields.nth(1)?.to_owned();
        let size = fields.next().and_then(|size| size.parse().ok()).unwrap_or(0);
        Some(Self { mode, path: path.to_vec(), octal: octal.into(), id, size })
    }

    /// Its record for `git update-index -z --index-info`.
    pub fn index_line(&self) -> Vec<u8> {
        [format!("{} {}\t", self.octal, self.id).as_bytes(), &self.path, b"\0"].concat()
    }
}

/// A git directory.
#[derive(Clone, Debug)]
pub struct Repo {
    pub git_dir: PathBuf,
    /// Where objects and branches are; a linked work tree shares it.
    pub common_dir: PathBuf,
    /// Present if it is not the runner's own, and so is read and written as its owner.
    pub foreign: Option<RepoName>,
}

impl Repo {
    pub fn at(dir: &Path) -> Self {
        Self { git_dir: dir.into(), common_dir: dir.into(), foreign: None }
    }

    /// Writes an empty bare repository.
    pub fn create(dir: &Path, sha256: bool) -> Result<Self> {
        monitor_client::git::init(dir, sha256)
            .context(format_args!("make a repository in {}", dir.display()))?;
        Ok(Self::at(dir))
    }

    /// One of the folders of a repository that is not the runner's own.
    pub fn place(&self, part: Part) -> Option<Place<'_>> {
        self.foreign.as_ref().map(|name| Place::Repository(name, part))
    }

    /// Writes an LFS object into such a repository or, into a staging one, what git needs to fetch.
    pub fn put(&self, path: &str, content: &[u8]) -> Result<()> {
        let name = self.foreign.as_ref().ok_or(io::ErrorKind::Unsupported.into());
        let written = name.and_then(|name| name.put(path, file_of(content)?.as_fd()));
        written.context(format_args!("write {path} in {}", self.common_dir.display()))
    }

    /// An empty repository that reads the objects of this one and cannot add to them.
    pub fn borrower(&self, dir: &Path, sha256: bool) -> Result<Self> {
        let repo = Self::create(dir, sha256)?;
        fs::write(dir.join("objects/info/alternates"), self.objects().as_os_str().as_bytes())
            .context("borrow the mirror's objects")?;
        Ok(repo)
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// The commits at which history is cut off, one a line.
    pub fn shallow(&self) -> Result<Vec<u8>> {
        let read = match self.place(Part::CommonDir) {
            Some(place) => view::read(place, b"shallow", 64 << 20),
            None => files::optional(fs::read(self.common_dir.join("shallow")))
                .map(|lines| FileRead::Bytes(lines.unwrap_or_default())),
        };
        match read.context(format_args!("read {}/shallow", self.common_dir.display()))? {
            FileRead::Bytes(lines) => Ok(lines),
            _ => Ok(Vec::new()),
        }
    }

    /// Whether it was cloned with `--filter`, and so lacks objects of its history.
    pub fn is_partial(&self) -> Result<bool> {
        let Some(place) = self.place(Part::CommonDir) else { return Ok(false) };
        let packs = place.look(b"objects/pack", Want::Names(u16::MAX));
        match packs.context(format_args!("list the packs of {}", self.common_dir.display()))?.0 {
            Found::Folder { names, .. } => {
                Ok(names.iter().any(|name| name.ends_with(b".promisor")))
            }
            _ => Ok(false),
        }
    }

    /// Any git command, in a repository of the runner's own.
    pub fn git<'a>(&self, action: impl Display, watch: &'a Watch) -> Git<'a> {
        Git::new(&self.git_dir, action.to_string(), watch)
    }

    /// One of the git commands that can be run in any repository.
    pub fn run<'a>(&self, operation: Operation, action: impl Display, watch: &'a Watch) -> Git<'a> {
        self.git(action, watch).operation(operation, self.foreign.clone())
    }

    /// The commit that each revision names, if any.
    pub fn resolve_all(&self, revs: &[&str], watch: &Watch) -> Result<Vec<Option<CommitId>>> {
        let input: String = revs.iter().map(|rev| format!("{rev}^{{commit}}\n")).collect();
        let git =
            self.run(Operation::Resolve, format_args!("read {}", self.git_dir.display()), watch);
        let output = git.run_with(input.as_bytes())?;
        Ok(output.lines().map(|line| line.to_str_lossy().parse().ok()).collect())
    }

    pub fn resolve(&self, rev: &str, watch: &Watch) -> Result<Option<CommitId>> {
        Ok(self.resolve_all(&[rev], watch)?.pop().flatten())
    }

    /// Every file, link and submodule of a commit.
    pub fn entries(&self, commit: &CommitId, watch: &Watch) -> Result<Vec<TreeEntry>> {
        let git = self.run(Operation::ListTree, format_args!("list commit {commit}"), watch);
        let output = git.args([commit.as_str()]).run()?;
        Ok(records(&output).filter_map(TreeEntry::parse).collect())
    }

    /// What is directly in the root and in each of these folders, which include those above them.
    pub fn entries_in(
        &self,
        commit: &CommitId,
        folders: &BTreeSet<&[u8]>,
        watch: &Watch,
    ) -> Result<Vec<TreeEntry>> {
        let inside: Vec<_> = folders.iter().map(|folder| [folder, &b"/"[..]].concat()).collect();
        let git = self.run(Operation::ListPaths, format_args!("list commit {commit}"), watch);
        let output =
            git.args([commit.as_str(), "."]).args(inside.iter().map(|path| as_path(path))).run()?;
        Ok(records(&output).filter_map(TreeEntry::parse).collect())
    }

    /// The files, links and submodules that a commit has at these paths.
    pub fn entries_at(
        &self,
        commit: &CommitId,
        paths: &BTreeSet<Vec<u8>>,
        watch: &Watch,
    ) -> Result<Vec<TreeEntry>> {
        let mut found = Vec::new();
        // So many of the longest paths fit in the arguments of one process.
        for some in paths.iter().collect::<Vec<_>>().chunks(256) {
            let git = self.git(format_args!("list commit {commit}"), watch);
            let output = git
                .args(["ls-tree", "-z", "--full-tree", commit.as_str(), "--"])
                .args(some.iter().map(|path| as_path(path)))
                .run()?;
            found.extend(
                records(&output)
                    .filter_map(TreeEntry::parse)
                    .filter(|entry| entry.mode != EntryMode::Tree && paths.contains(&entry.path)),
            );
        }
        Ok(found)
    }

    pub fn tracked_paths(&self, commit: &CommitId, watch: &Watch) -> Result<Vec<RepoPath>> {
        Ok(self
            .entries(commit, watch)?
            .into_iter()
            .map(|entry| RepoPath::new(entry.path))
            .collect())
    }

    /// The paths whose content, mode or presence differs between two commits.
    pub fn changed_paths(
        &self,
        old: &CommitId,
        new: &CommitId,
        watch: &Watch,
    ) -> Result<Vec<Vec<u8>>> {
        let git = self.git(format_args!("compare {old} with {new}"), watch);
        let output =
            git.args(["diff-tree", "-r", "-z", "--name-only", old.as_str(), new.as_str()]).run()?;
        Ok(records(&output).map(<[u8]>::to_vec).collect())
    }

    pub fn read_files(
        &self,
        commit: &CommitId,
        paths: &[&str],
        max_bytes: u64,
        watch: &Watch,
    ) -> Result<Vec<FileRead>> {
        let paths = paths.iter().map(|path| inside_repository(path)).collect::<Result<Vec<_>>>()?;
        let wanted = paths.iter().flat_map(|path| ancestors(path).chain([&path[..]])).map(as_path);
        let git =
            self.run(Operation::ListPaths, format_args!("read files of commit {commit}"), watch);
        let listing = git.args([commit.as_str()]).args(wanted).run()?;
        let entries: Vec<_> = records(&listing).filter_map(TreeEntry::parse).collect();
        let find = |path: &[u8]| entries.iter().find(|entry| entry.path == path);
        let is_link = |path| find(path).is_some_and(|entry| entry.mode == EntryMode::Link);
        let mut reads = Vec::new();
        for path in &paths {
            reads.push(match find(path) {
                None if ancestors(path).any(is_link) => FileRead::NotRegular,
                None => FileRead::Absent,
                Some(entry) if entry.mode != EntryMode::File => FileRead::NotRegular,
                Some(entry) if entry.size > max_bytes => FileRead::TooLarge { size: entry.size },
                Some(entry) => {
                    let action = format_args!("read {}", RepoPath::new(path.clone()));
                    FileRead::Bytes(
                        self.run(Operation::ReadBlob, action, watch).args([&entry.id]).run()?,
                    )
                }
            });
        }
        Ok(reads)
    }

    /// The settings in a commit's file of git's configuration format, such as `.gitmodules`.
    pub fn settings(
        &self,
        commit: &CommitId,
        path: &str,
        watch: &Watch,
    ) -> Result<BTreeMap<String, String>> {
        let read = self.read_files(commit, &[path], limits::RULE_FILE_BYTES, watch)?.pop();
        let text = match read {
            Some(FileRead::Bytes(text)) => text,
            Some(FileRead::Absent) => return Ok(BTreeMap::new()),
            _ => return Err(Error::Invalid(format!("{path} is not a file of at most 1 MiB"))),
        };
        let git = self.git(format_args!("read {path}"), watch);
        let output =
            git.args(["config", "--file", "-", "--no-includes", "--list", "-z"]).run_with(&text)?;
        let setting = |record: &[u8]| {
            let (key, value) = record.to_str().ok()?.split_once('\n')?;
            Some((key.into(), value.into()))
        };
        Ok(records(&output).filter_map(setting).collect())
    }

    /// Writes into `file` a pack of what the `wanted` commits or tags have and the `known` commits lack.
    pub fn pack(
        &self,
        wanted: &[CommitId],
        known: &[CommitId],
        shallow: &[u8],
        file: File,
        watch: &Watch,
    ) -> Result<File> {
        // The receiver has nothing behind its own shallow commits, whatever this repository has.
        let mut input: String =
            shallow.lines().map(|id| format!("--shallow {}\n", id.as_bstr())).collect();
        input.extend(wanted.iter().map(|id| format!("{id}\n")));
        input.extend(known.iter().map(|id| format!("^{id}\n")));
        let git =
            self.run(Operation::Pack, format_args!("copy from {}", self.git_dir.display()), watch);
        git.input(input.as_bytes())?.run_into(file)
    }
}

/// A path as git spells it, from one as a person types it.
pub fn inside_repository(path: &str) -> Result<Vec<u8>> {
    let names: Vec<_> = files::components(path.as_bytes()).filter(|name| name != b".").collect();
    if path.starts_with('/')
        || path.contains('\0')
        || names.is_empty()
        || names.contains(&&b".."[..])
    {
        return Err(Error::Invalid(format!(
            "{path:?} is not a file in the repository: give a path from its root"
        )));
    }
    Ok(names.join(&b'/'))
}
