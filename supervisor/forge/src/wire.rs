//! How a kind of forge forms its URLs and pages.

use serde::Deserialize;
use url::Url;

use crate::http::{Response, header};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Github,
    Gitea,
    Gitlab,
}

pub(crate) type Pairs = &'static [(&'static str, &'static str)];

/// The defaults are GitHub's ways.
pub(crate) trait Wire: Sync {
    /// The API's root, as a URL or a path on `host`.
    fn default_api(&self, host: &str) -> &'static str;

    fn headers(&self) -> Pairs {
        &[("accept", "application/json")]
    }

    /// The segments that lead from the API's root to a repository.
    fn repository_path<'a>(&self, full_name: &'a str) -> Vec<&'a str> {
        ["repos"].into_iter().chain(full_name.split('/')).collect()
    }

    /// Asks for the largest pages that the forge gives by default.
    fn first_page(&self, paging: &Paging) -> Url {
        let mut url = paging.list.clone();
        url.query_pairs_mut().append_pair("per_page", "100");
        url
    }

    /// It may differ from the list's URL only in its query: no answer may lead the token elsewhere.
    fn next_page(&self, paging: &mut Paging, response: &Response, _body: &[u8]) -> Option<Url> {
        let next = header(response, "link")?.split('<').find(|to| to.contains("rel=\"next\""))?;
        let mut url = paging.list.clone();
        url.set_query(Some(paging.list.join(next.split_once('>')?.0).ok()?.query()?));
        Some(url)
    }
}

/// A list, and how much of it has been read.
pub(crate) struct Paging {
    pub(crate) list: Url,
    pub(crate) pages: u64,
    pub(crate) items: u64,
}
