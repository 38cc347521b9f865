//! Where commits come from and go to.

mod address;
mod local;
mod mirror;
mod origin;
mod preview;
mod publish;
mod refs;
mod remote;
mod transfer;

pub use mirror::{Mirror, Revert};
pub use origin::Origin;
pub use preview::Preview;
pub use publish::StoredCommit;
pub(crate) use remote::STAGING_PARENT;
pub use remote::{Access, Token};
