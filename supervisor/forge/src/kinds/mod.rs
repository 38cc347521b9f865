//! All that differs between forges. A new one is a file in this folder and an entry in [`Kind`].

mod gitea;
mod github;

use serde::Deserialize;
use url::Url;

use crate::http::Response;
use crate::model::{DiffComment, Review};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Github,
    Gitea,
}

impl Kind {
    pub(crate) fn forge(self) -> &'static dyn Forge {
        match self {
            Self::Github => &github::Github,
            Self::Gitea => &gitea::Gitea,
        }
    }
}

type Pairs = &'static [(&'static str, &'static str)];

/// A forge's dialect of the REST API. It sends nothing itself and sees no token.
pub(crate) trait Forge: Sync {
    /// The API's root, as a URL or a path on `host`.
    fn default_api(&self, host: &str) -> &'static str;
    fn headers(&self) -> Pairs;
    /// Whether `app` can give its tokens.
    fn has_apps(&self) -> bool;
    fn has_check_runs(&self) -> bool;
    /// Asks for the largest pages that the forge gives by default.
    fn first_page(&self, paging: &Paging) -> Url;
    /// It may differ from the list's URL only in its query: no answer may lead the token elsewhere.
    fn next_page(&self, paging: &mut Paging, response: &Response, body: &[u8]) -> Option<Url>;
    /// A query parameter that brings a branch's pull request to the first pages.
    fn pulls_filter(&self, owner: &str, branch: &str) -> (&'static str, String);
    fn open_issues_query(&self) -> Pairs;
    fn diff_comments(&self, pull_path: &str, reviews: &[Review]) -> DiffComments;
    /// The line now, and the line in the version that was commented on.
    fn comment_lines(&self, comment: &DiffComment) -> [Option<u64>; 2];
}

/// A list, and how much of it has been read.
pub(crate) struct Paging {
    pub(crate) list: Url,
    pub(crate) pages: u64,
    pub(crate) items: u64,
}

/// The paths that hold a pull request's comments on its diff.
pub(crate) enum DiffComments {
    Paged(String),
    ByReview(Vec<String>),
}
