//! The agent's read-only tools. Each answers in at most [`MAX_TOOL_BYTES`] of plain text.

mod check_log;
mod issues;
mod pulls;

use crate::api::Listing;
use crate::model::{Issue, login};
use crate::{MAX_TOOL_BYTES, text};

/// Leaves room for the titles of the sections.
const BUDGET: usize = MAX_TOOL_BYTES - 1024;

/// `#7 Title (open, by name) [label, label]`.
fn headline(issue: &Issue) -> String {
    let labels: Vec<&str> = issue.labels.iter().flatten().map(|label| &*label.name).collect();
    let labels =
        if labels.is_empty() { String::new() } else { format!(" [{}]", labels.join(", ")) };
    let Issue { number, title, state, user, .. } = issue;
    format!("#{number} {title} ({state}, by {}){labels}", login(user))
}

/// One issue or pull request with its description, under a heading.
fn described(heading: &str, issue: &Issue, budget: usize) -> String {
    text::share(&[text::entry(heading, issue.body.as_deref().unwrap_or_default())], budget)
}

/// A titled list that says whether it is whole.
fn section<T>(
    title: &str,
    list: &Listing<T>,
    budget: usize,
    show: impl Fn(&T) -> String,
) -> String {
    let count = match (list.items.len(), list.has_more) {
        (0, false) => "none".into(),
        (count, false) => count.to_string(),
        (count, true) => format!("the first {count}; there are more"),
    };
    let entries: Vec<String> = list.items.iter().map(show).collect();
    format!("{title} ({count})\n{}", text::share(&entries, budget))
}
