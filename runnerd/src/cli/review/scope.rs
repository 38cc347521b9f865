//! The flags that narrow a listing to a period or a repository.

use anyhow::Result;
use git::Origin;
use jiff::Timestamp;
use search::{AttemptFilter, Index};

use crate::cli::bad_input;

#[derive(clap::Args)]
pub(super) struct Period {
    /// From this age (90m, 24h, 7d), date or RFC 3339 time on. A time with no offset is in UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(super) since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(super) until: Option<Timestamp>,
}

fn time(text: &str) -> search::Result<Timestamp> {
    search::parse_time(text, Timestamp::now())
}

/// A repository as it was typed. It may have been deleted since its attempts.
pub(super) struct Repo<'a> {
    text: &'a str,
    id: Option<String>,
    path: Option<String>,
}

fn id(text: &str) -> Option<String> {
    Origin::parse(text).ok().map(|origin| origin.id())
}

impl<'a> Repo<'a> {
    /// It looks at the host, so call it before root is given up.
    pub(super) fn new(text: &'a str) -> Self {
        let path = std::path::absolute(text).ok();
        let path = path.map(|path| path.display().to_string().trim_end_matches('/').to_owned());
        Self { text, id: id(text), path }
    }

    /// What the index knows it by.
    pub(super) fn key(self, index: &Index) -> Result<String> {
        let Self { text, id: own, path } = self;
        for repo in [own.clone(), Some(text.to_owned()), path, id(&format!("https://{text}"))]
            .into_iter()
            .flatten()
        {
            let filter = AttemptFilter { repo: Some(repo.clone()), ..AttemptFilter::default() };
            if !index.attempts(&filter, None, 1)?.items.is_empty() {
                return Ok(repo);
            }
        }
        let unknown = || {
            bad_input(format!("no attempt ran on {text}; `runnerd list` shows the repositories"))
        };
        Ok(own.ok_or_else(unknown)?)
    }
}
