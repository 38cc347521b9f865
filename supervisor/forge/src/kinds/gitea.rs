//! Gitea.

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::github_like::Dialect;
use crate::Result;
use crate::api::{Api, Listing};
use crate::http::{Response, number};
use crate::model::{DiffComment, Review};
use crate::wire::{Paging, Pairs, Wire};

pub(super) struct Gitea;

/// Its positions are line numbers, and 0 is none.
#[derive(Deserialize)]
struct ReviewComment {
    #[serde(flatten)]
    comment: DiffComment,
    position: Option<u64>,
    original_position: Option<u64>,
}

impl Wire for Gitea {
    fn default_api(&self, _: &str) -> &'static str {
        "/api/v1"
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
}

impl Dialect for Gitea {
    const HAS_CHECK_RUNS: bool = false;
    const OPEN_ISSUES: Pairs = &[("state", "open"), ("type", "issues")];

    fn pulls_filter(_: &str, _: &str) -> (&'static str, String) {
        ("sort", "recentupdate".into())
    }

    fn diff_comments(
        api: &Api<'_>,
        pull: u64,
        reviews: &Listing<Review>,
        limit: usize,
    ) -> Result<Listing<DiffComment>> {
        let mut comments = Vec::new();
        for review in reviews.items.iter().filter(|review| review.comments_count != Some(0)) {
            if comments.len() <= limit {
                let found: Vec<ReviewComment> =
                    api.get(&format!("pulls/{pull}/reviews/{}/comments", review.id))?;
                comments.extend(found.into_iter().map(|it| DiffComment {
                    line: it.position,
                    original_line: it.original_position,
                    ..it.comment
                }));
            }
        }
        let comments = Listing::first(limit, comments);
        Ok(Listing { has_more: comments.has_more || reviews.has_more, ..comments })
    }
}

fn unread_page(paging: &Paging) -> Url {
    let (mut url, page) = (paging.list.clone(), (paging.pages + 1).to_string());
    url.query_pairs_mut().append_pair("limit", "50").append_pair("page", &page);
    url
}
