//! The hosts that share this runner's queue.

use axum::response::Response;
use maud::html;

use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::parts::*;
use crate::visit::Visit;

pub(crate) async fn show(visit: Visit) -> Response {
    visit.answer(page).await
}

fn page(visit: &Visit) -> Result<Page> {
    let depth = visit.runner().store()?.depth()?;
    let body = html! {
        (heading("Fleet", "The hosts that take attempts from the queue.", live_mark()))
        #fleet data-live {
            .stats {
                (stat("Queued", number(depth.queued), Tone::Plain, None))
                (stat("Running", number(depth.running), Tone::Plain, None))
            }
        }
    };
    Ok(Page::new(Section::Fleet, "Fleet", body))
}
