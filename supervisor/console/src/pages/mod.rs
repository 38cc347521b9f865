//! One module for each page.

pub(crate) mod attempt;
pub(crate) mod attempts;
pub(crate) mod audit;
pub(crate) mod dispatched;
pub(crate) mod egress;
pub(crate) mod events;
pub(crate) mod fleet;
pub(crate) mod repo;
pub(crate) mod repos;

const PAGE_SIZE: usize = 50;
