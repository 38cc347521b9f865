//! `read_issue` and `list_issues`.

use super::{BUDGET, described, headline, section};
use crate::model::{Comment, login};
use crate::{Repository, Result, text};

const MAX_COMMENTS: usize = 50;
const MAX_ISSUES: usize = 100;

impl Repository {
    /// An issue's title, labels, description and first 50 comments.
    pub fn read_issue(&self, number: u64) -> Result<String> {
        self.read(|api| {
            let issue = api.forge().issue(api, number)?;
            let comments = api.forge().comments(api, number, MAX_COMMENTS)?;
            let noun = if issue.pull_request.is_some() { "Pull request" } else { "Issue" };
            let head = described(&format!("{noun} {}", headline(&issue)), &issue, BUDGET / 2);
            Ok(format!("{head}\n{}", section("Comments", &comments, BUDGET - head.len(), comment)))
        })
    }

    /// The 100 newest open issues, one a line.
    pub fn list_issues(&self) -> Result<String> {
        let issues = self.read(|api| api.forge().open_issues(api, MAX_ISSUES))?;
        Ok(section("Open issues", &issues, BUDGET, |issue| text::one_line(&headline(issue))))
    }
}

fn comment(comment: &Comment) -> String {
    let heading = format!("{}, {}:", login(&comment.user), comment.created_at);
    text::entry(&heading, comment.body.as_deref().unwrap_or_default())
}
