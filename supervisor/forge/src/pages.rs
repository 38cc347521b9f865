//! Walking through a list that comes in pages.

use serde_json::Value;
use url::Url;

use crate::Kind;
use crate::http::{Response, header, number};

pub(crate) enum Pages {
    /// GitHub links each page to the next.
    Linked(Url),
    /// Gitea leaves the link out of some lists, such as reviews and statuses, but gives a total.
    Numbered { list: Url, page: u64, seen: u64 },
}

impl Pages {
    /// Asks for the largest pages that the forge gives by default.
    pub(crate) fn start(kind: Kind, mut list: Url) -> Self {
        match kind {
            Kind::Github => {
                list.query_pairs_mut().append_pair("per_page", "100");
                Self::Linked(list)
            }
            Kind::Gitea => {
                list.query_pairs_mut().append_pair("limit", "50");
                Self::Numbered { list, page: 1, seen: 0 }
            }
        }
    }

    pub(crate) fn url(&self) -> Url {
        match self {
            Self::Linked(url) => url.clone(),
            Self::Numbered { list, page, .. } => {
                let mut url = list.clone();
                url.query_pairs_mut().append_pair("page", &page.to_string());
                url
            }
        }
    }

    /// Moves past the page that was just read, and says whether there is another.
    pub(crate) fn advance(&mut self, response: &Response, body: &[u8]) -> bool {
        match self {
            Self::Linked(url) => {
                next_query(response, url).map(|query| url.set_query(Some(&query))).is_some()
            }
            Self::Numbered { page, seen, .. } => {
                let body: Value = serde_json::from_slice(body).unwrap_or_default();
                let total = number(response, "x-total-count").or(body["total_count"].as_u64());
                let length = length(&body);
                (*page, *seen) = (*page + 1, *seen + length);
                length > 0 && total.is_some_and(|total| *seen < total)
            }
        }
    }
}

/// Only the query of the next page's link is used, so that no answer can lead the token elsewhere.
fn next_query(response: &Response, current: &Url) -> Option<String> {
    let next = header(response, "link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
    Some(current.join(next.split_once('>')?.0).ok()?.query()?.to_owned())
}

/// A page is an array, or an object that holds one.
fn length(page: &Value) -> u64 {
    let inner = || page.as_object()?.values().find_map(Value::as_array);
    page.as_array().or_else(inner).map_or(0, Vec::len) as u64
}
