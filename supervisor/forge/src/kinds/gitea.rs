//! Gitea.

use serde_json::Value;
use url::Url;

use super::{DiffComments, Forge, Paging, Pairs};
use crate::http::{Response, number};
use crate::model::{DiffComment, Review};

pub(super) struct Gitea;

impl Forge for Gitea {
    fn default_api(&self, _: &str) -> &'static str {
        "/api/v1"
    }

    fn headers(&self) -> Pairs {
        &[("accept", "application/json")]
    }

    fn has_apps(&self) -> bool {
        false
    }

    fn has_check_runs(&self) -> bool {
        false
    }

    fn first_page(&self, paging: &Paging) -> Url {
        unread_page(paging)
    }

    /// Some lists, such as reviews and statuses, have no link to the next page, but give a total.
    fn next_page(&self, paging: &mut Paging, response: &Response, body: &[u8]) -> Option<Url> {
        let page: Value = serde_json::from_slice(body).ok()?;
        let total = number(response, "x-total-count").or(page["total_count"].as_u64())?;
        // A page is an array, or an object that holds one.
        let inner = || page.as_object()?.values().find_map(Value::as_array);
        let length = page.as_array().or_else(inner)?.len() as u64;
        (paging.pages, paging.items) = (paging.pages + 1, paging.items + length);
        (length > 0 && paging.items < total).then(|| unread_page(paging))
    }

    fn pulls_filter(&self, _: &str, _: &str) -> (&'static str, String) {
        ("sort", "recentupdate".into())
    }

    fn open_issues_query(&self) -> Pairs {
        &[("state", "open"), ("type", "issues")]
    }

    fn diff_comments(&self, pull_path: &str, reviews: &[Review]) -> DiffComments {
        let commented = reviews.iter().filter(|review| review.comments_count != Some(0));
        let path = |review: &Review| format!("{pull_path}/reviews/{}/comments", review.id);
        DiffComments::ByReview(commented.map(path).collect())
    }

    fn comment_lines(&self, comment: &DiffComment) -> [Option<u64>; 2] {
        [comment.position, comment.original_position]
    }
}

fn unread_page(paging: &Paging) -> Url {
    let (mut url, page) = (paging.list.clone(), (paging.pages + 1).to_string());
    url.query_pairs_mut().append_pair("limit", "50").append_pair("page", &page);
    url
}
