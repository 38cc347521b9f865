//! `read_issue` and `list_issues`.

use super::{BUDGET, described, headline, section};
use crate::model::{Comment, Issue, login};
use crate::{Repository, Result, text};

const MAX_COMMENTS: usize = 50;
const MAX_ISSUES: usize = 100;

impl Repository {
    /// An issue's title, labels, description and first 50 comments.
    pub fn read_issue(&self, number: u64) -> Result<String> {
        self.read(|api| {
            let issue: Issue = api.get(&format!("issues/{number}"))?;
            let comments = api.list(&format!("issues/{number}/comments"), MAX_COMMENTS)?;
            let noun = if issue.pull_request.is_some() { "Pull request" } else { "Issue" };
            let head = described(&format!("{noun} {}", headline(&issue)), &issue, BUDGET / 2);
            Ok(format!("{head}\n{}", section("Comments", &comments, BUDGET - head.len(), comment)))
        })
    }

    /// The 100 newest open issues, one a line.
    pub fn list_issues(&self) -> Result<String> {
        // GitHub lists pull requests among the issues.
        let only_issues = |page: Vec<Issue>| {
            page.into_iter().filter(|issue| issue.pull_request.is_none()).collect()
        };
        let issues = self.read(|api| {
            api.list_with(
                api.url("issues", api.server.forge.open_issues_query()),
                MAX_ISSUES,
                only_issues,
            )
        })?;
        Ok(section("Open issues", &issues, BUDGET, |issue| text::one_line(&headline(issue))))
    }
}

fn comment(comment: &Comment) -> String {
    let heading = format!("{}, {}:", login(&comment.user), comment.created_at);
    text::entry(&heading, comment.body.as_deref().unwrap_or_default())
}
