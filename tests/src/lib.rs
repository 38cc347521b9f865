//! The sealed network of the tests: a namespace with no route out.
//!
//! Every test that opens a socket calls [`enter`] first.

mod network;

pub use network::{RANGE, address, enter};
