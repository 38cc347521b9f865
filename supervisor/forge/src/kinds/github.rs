//! GitHub, and GitHub Enterprise Server.

use super::github_like::Dialect;
use super::{Pairs, Wire};
use crate::Result;
use crate::api::{Api, Listing};
use crate::model::{DiffComment, Review};

pub(super) struct Github;

impl Wire for Github {
    fn default_api(&self, host: &str) -> &'static str {
        if host == "github.com" { "https://api.github.com" } else { "/api/v3" }
    }

    fn headers(&self) -> Pairs {
        &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")]
    }
}

impl Dialect for Github {
    const HAS_CHECK_RUNS: bool = true;
    const OPEN_ISSUES: Pairs = &[("state", "open")];

    fn pulls_filter(owner: &str, branch: &str) -> (&'static str, String) {
        ("head", format!("{owner}:{branch}"))
    }

    fn diff_comments(
        api: &Api<'_>,
        pull: u64,
        _: &Listing<Review>,
        limit: usize,
    ) -> Result<Listing<DiffComment>> {
        api.list(&format!("pulls/{pull}/comments"), limit)
    }
}
