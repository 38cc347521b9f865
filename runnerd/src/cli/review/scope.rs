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

/// What the index knows a repository by. It may have been deleted since its attempts.
pub(super) fn repo(index: &Index, text: Option<&str>) -> Result<Option<String>> {
    let Some(text) = text else { return Ok(None) };
    let id = |text: &str| Origin::parse(text).ok().map(|origin| origin.id());
    let path = std::path::absolute(text).ok();
    let path = path.map(|path| path.display().to_string().trim_end_matches('/').to_owned());
    for repo in [id(text), Some(text.to_owned()), path, id(&format!("https://{text}"))] {
        let filter = AttemptFilter { repo, ..AttemptFilter::default() };
        if filter.repo.is_some() && !index.attempts(&filter, None, 1)?.items.is_empty() {
            return Ok(filter.repo);
        }
    }
    let unknown =
        || bad_input(format!("no attempt ran on {text}; `runnerd list` shows the repositories"));
    Ok(Some(id(text).ok_or_else(unknown)?))
}
