//! All that differs between forges. A new one is a file in this folder and an entry in [`Kind`].

mod gitea;
mod github;
mod github_like;
mod gitlab;

use crate::Result;
use crate::api::{Api, Listing};
use crate::model::{ChangedFile, Comment, DiffComment, Issue, Pull, Review, Run, Status};
use crate::wire::{Kind, Pairs, Wire};

impl Kind {
    pub(crate) fn forge(self) -> &'static dyn Forge {
        match self {
            Self::Github => &github::Github,
            Self::Gitea => &gitea::Gitea,
            Self::Gitlab => &gitlab::Gitlab,
        }
    }
}

impl Api<'_> {
    pub(crate) fn forge(&self) -> &'static dyn Forge {
        self.server.kind.forge()
    }
}

/// What runnerd asks of a forge. A list holds at most `limit` items.
pub(crate) trait Forge: Wire {
    fn issue(&self, api: &Api<'_>, number: u64) -> Result<Issue>;
    fn comments(&self, api: &Api<'_>, issue: u64, limit: usize) -> Result<Listing<Comment>>;
    /// Newest first, without pull requests.
    fn open_issues(&self, api: &Api<'_>, limit: usize) -> Result<Listing<Issue>>;

    fn pull(&self, api: &Api<'_>, number: u64) -> Result<Pull>;
    /// Never one from a fork, where anyone can have a branch of the same name.
    fn find_open(&self, api: &Api<'_>, branch: &str) -> Result<Option<Pull>>;
    fn open(&self, api: &Api<'_>, new: &NewPull<'_>) -> Result<Pull>;
    fn set_body(&self, api: &Api<'_>, number: u64, body: &str) -> Result<Pull>;
    fn files(&self, api: &Api<'_>, pull: u64, limit: usize) -> Result<Listing<ChangedFile>>;
    /// The limits are for the reviews and for the comments on the diff.
    fn reviews(&self, api: &Api<'_>, pull: u64, limits: [usize; 2]) -> Result<Reviews>;

    fn statuses(&self, api: &Api<'_>, commit: &str, limit: usize) -> Result<Listing<Status>>;
    /// `None` if the forge has no such thing.
    fn check_runs(&self, api: &Api<'_>, commit: &str, limit: usize)
    -> Option<Result<Listing<Run>>>;
    fn post_success(&self, api: &Api<'_>, status: &Success<'_>) -> Result<()>;
    /// The paths of the lists of jobs for a pull request's head, in which some may not have passed.
    fn job_lists(&self, api: &Api<'_>, pull: &Pull, limit: usize) -> Result<Vec<String>>;
    fn log_path(&self, job: u64) -> String;
}

pub(crate) type Reviews = (Listing<Review>, Listing<DiffComment>);

pub(crate) struct NewPull<'a> {
    pub(crate) branch: &'a str,
    pub(crate) base: &'a str,
    pub(crate) title: &'a str,
    pub(crate) body: &'a str,
}

/// A commit status.
pub(crate) struct Success<'a> {
    pub(crate) commit: &'a str,
    pub(crate) branch: &'a str,
    pub(crate) name: &'a str,
    pub(crate) description: &'a str,
}
