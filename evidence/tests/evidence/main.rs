//! The crate as its callers see it.

mod attempts;
mod bundles;
mod chain;
mod fixture;
mod floods;
mod inert_text;
mod keys;
mod masking;
mod receipts;
