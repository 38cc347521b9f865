//! One module for each page.

pub(crate) mod attempt;
pub(crate) mod attempts;
pub(crate) mod audit;
pub(crate) mod egress;
pub(crate) mod events;
pub(crate) mod fleet;
pub(crate) mod repo;
pub(crate) mod repos;

use axum::response::Response;

use crate::context::Context;
use crate::failure::Failure;
use crate::layout::Page;

const PAGE_SIZE: usize = 50;

pub(crate) async fn not_found(context: Context) -> Response {
    context.answer(|_| Err::<Page, _>(Failure::not_found("There is no such page."))).await
}
