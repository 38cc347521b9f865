//! The repository that a caller names.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use bstr::ByteSlice;
use url::Url;

use super::address::{Address, invalid};
use super::local::Local;
use super::remote::{Remote, parse_refs};
use crate::{Access, Branch, CommitId, Error, FileRead, Result, Watch};
use jail::files::digest;
use jail::git::RefFiles;
use jail::view;
use monitor_client::Part;
use monitor_client::git::Operation;

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Local(Local),
    Remote(Address),
}

/// A repository, by path or URL. It displays as its [name](Self::name).
#[derive(Clone, Debug)]
pub struct Origin(pub(crate) Place);

impl Origin {
    /// Reads a path or a URL as git would tell them apart. It runs nothing and dials nothing.
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) {
            return Err(Error::Invalid(
                "the repository is empty, starts with `-` or has a control character".into(),
            ));
        }
        // The colons of a bracketed IPv6 address do not count.
        let host_end =
            text.split('/').next().and_then(|head| head.find("]:")).map_or(0, |at| at + 1);
        let colon = text[host_end..].find(':').map(|at| host_end + at);
        let Some(colon) = colon.filter(|&at| !text[..at].contains('/')) else {
            return Self::from_path(Path::new(text));
        };
        let (head, rest) = (&text[..colon], &text[colon + 1..]);
        if rest.starts_with(':') {
            return Err(invalid("transport helpers such as ext:: are not supported"));
        }
        if !rest.starts_with("//") {
            return Ok(Self(Place::Remote(Address::from_scp(head, rest)?)));
        }
        let url = Url::parse(text).map_err(invalid)?;
        if url.scheme() == "file" {
            return Self::from_path(
                &url.to_file_path().map_err(|()| invalid("a file:// URL takes no host"))?,
            );
        }
        Ok(Self(Place::Remote(Address::from_url(url)?)))
    }

    /// The repository that holds a folder.
    pub fn from_path(path: &Path) -> Result<Self> {
        Ok(Self(Place::Local(Local::discover(path)?)))
    }

    /// 32 hex digits, the same for every spelling of one repository.
    pub fn id(&self) -> String {
        match &self.0 {
            Place::Local(local) => {
                digest([b"path", local.repo.common_dir.as_os_str().as_encoded_bytes()])
            }
            Place::Remote(address) => digest(["url", &address.canonical()]),
        }
    }

    /// `/srv/git/app` or `git.example.com/acme/app`.
    pub fn name(&self) -> String {
        match &self.0 {
            Place::Local(local) => local.root().display().to_string(),
            Place::Remote(address) => address.canonical(),
        }
    }

    /// An absolute path, or a URL without credentials, that parses to this origin again.
    pub fn location(&self) -> String {
        match &self.0 {
            Place::Local(local) => {
                local.work_tree.as_ref().unwrap_or(&local.repo.git_dir).display().to_string()
            }
            Place::Remote(address) => address.location.clone(),
        }
    }

    /// The main work tree or bare folder that is really read and written, with every link resolved.
    pub fn local_path(&self) -> Option<&Path> {
        self.local().map(Local::root)
    }

    /// The folders that must be within the monitor's bounds, for a local repository to be used.
    pub fn folders(&self) -> Vec<OsString> {
        let folders = |Local { repo, work_tree, .. }: &Local| {
            [&repo.git_dir, &repo.common_dir].into_iter().chain(work_tree).map(Into::into).collect()
        };
        self.local().map(folders).unwrap_or_default()
    }

    /// The top of the work tree that the caller named, if they named one.
    pub fn work_tree(&self) -> Option<&Path> {
        self.local()?.work_tree.as_deref()
    }

    /// A URL's host in lowercase, and its path as `acme/app`.
    pub fn host_and_path(&self) -> Option<(String, String)> {
        match &self.0 {
            Place::Local(_) => None,
            Place::Remote(address) => Some((address.host(), address.path())),
        }
    }

    /// Whether the caller's work tree has another version of a file of `.jern`, line ends aside.
    pub fn work_tree_differs(&self, path: &str, committed: &FileRead) -> bool {
        let tree = self.local().and_then(|local| local.repo.place(Part::WorkTree));
        match (tree.map(|tree| view::read(tree, path.as_bytes(), 16 << 20)), committed) {
            (Some(Ok(FileRead::Bytes(here))), FileRead::Bytes(there)) => {
                here.lines().ne(there.lines())
            }
            (Some(Ok(here)), there) => here != *there,
            (Some(Err(_)) | None, _) => false,
        }
    }

    /// The commit that a branch is at now.
    pub fn branch_value(
        &self,
        branch: &Branch,
        access: &Access,
        watch: &Watch,
    ) -> Result<Option<CommitId>> {
        let name = branch.full_name();
        Ok(self
            .branches_near(branch, access, watch)?
            .into_iter()
            .find(|(other, _)| *other == name)
            .map(|(_, id)| id))
    }

    /// Refuses a branch that exists, or that git could not make beside those that do.
    pub fn check_branch_absent(
        &self,
        branch: &Branch,
        access: &Access,
        watch: &Watch,
    ) -> Result<()> {
        let below = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
        };
        for (name, _) in self.branches_near(branch, access, watch)? {
            let other = name.strip_prefix("refs/heads/").unwrap_or(&name);
            if other == branch.as_str() {
                return Err(Error::Conflict(format!(
                    "branch {branch} already exists in {self}: choose a new name"
                )));
            }
            if below(other, branch.as_str()) || below(branch.as_str(), other) {
                return Err(Error::Conflict(format!(
                    "branch {branch} cannot exist beside {other:?} in {self}: choose another name"
                )));
            }
        }
        Ok(())
    }

    fn branches_near(
        &self,
        branch: &Branch,
        access: &Access,
        watch: &Watch,
    ) -> Result<Vec<(String, CommitId)>> {
        match &self.0 {
            Place::Local(local)
                if RefFiles::open(&local.repo).is_some_and(|refs| refs.is_free(branch)) =>
            {
                Ok(Vec::new())
            }
            Place::Local(local) => Ok(parse_refs(&local.branches_near(branch, watch)?)),
            Place::Remote(address) => {
                let remote = Remote::new(address, access, watch)?;
                Ok(parse_refs(&remote.advertise(Operation::AdvertiseBranches, &[])?))
            }
        }
    }

    pub(crate) fn local(&self) -> Option<&Local> {
        match &self.0 {
            Place::Local(local) => Some(local),
            Place::Remote(_) => None,
        }
    }

    pub(super) fn unknown(&self, rev: &str) -> Error {
        Error::Invalid(format!(
            "{rev:?} names no commit in {self}: give a branch, tag or commit (a new repository needs a first commit)"
        ))
    }
}

/// Refuses what git could take for an option, a second revision or a pattern.
pub(super) fn check_rev(rev: &str) -> Result<()> {
    let odd = |c: char| c.is_control() || c.is_whitespace() || ":*?[\\".contains(c);
    if rev.is_empty() || rev.len() > 1024 || rev.starts_with(['-', '+', '^']) || rev.contains(odd) {
        return Err(Error::Invalid(format!(
            "{rev:?} is not a revision: give a branch, tag or commit"
        )));
    }
    Ok(())
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}
