//! GitHub, and GitHub Enterprise Server.

use url::Url;

use super::{DiffComments, Forge, Paging, Pairs};
use crate::http::{Response, header};
use crate::model::{DiffComment, Review};

pub(super) struct Github;

impl Forge for Github {
    fn default_api(&self, host: &str) -> &'static str {
        if host == "github.com" { "https://api.github.com" } else { "/api/v3" }
    }

    fn headers(&self) -> Pairs {
        &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")]
    }

    fn has_apps(&self) -> bool {
        true
    }

    fn has_check_runs(&self) -> bool {
        true
    }

    fn first_page(&self, paging: &Paging) -> Url {
        let mut url = paging.list.clone();
        url.query_pairs_mut().append_pair("per_page", "100");
        url
    }

    fn next_page(&self, paging: &mut Paging, response: &Response, _: &[u8]) -> Option<Url> {
        let next = header(response, "link")?.split('<').find(|to| to.contains("rel=\"next\""))?;
        let mut url = paging.list.clone();
        url.set_query(Some(paging.list.join(next.split_once('>')?.0).ok()?.query()?));
        Some(url)
    }

    fn pulls_filter(&self, owner: &str, branch: &str) -> (&'static str, String) {
        ("head", format!("{owner}:{branch}"))
    }

    fn open_issues_query(&self) -> Pairs {
        &[("state", "open")]
    }

    fn diff_comments(&self, pull_path: &str, _: &[Review]) -> DiffComments {
        DiffComments::Paged(format!("{pull_path}/comments"))
    }

    fn comment_lines(&self, comment: &DiffComment) -> [Option<u64>; 2] {
        [comment.line, comment.original_line]
    }
}
