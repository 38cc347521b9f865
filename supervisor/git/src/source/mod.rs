//! Where commits come from and go to.

mod address;
mod clone_refs;
mod linked;
mod local;
mod mirror;
mod origin;
mod preview;
mod remote;
pub mod repo_list;
mod reverts;
mod stored;
mod submodules;
mod uncommitted;

pub(crate) use clone_refs::{CloneRefs, Listing};
pub use linked::{Fetch, Fetcher};
pub(crate) use linked::{Linked, Links, Route};
pub use mirror::Mirror;
pub use origin::Origin;
pub(crate) use origin::Place;
pub use preview::Preview;
pub(crate) use remote::Remote;
pub use remote::{Access, Token};
pub use reverts::{Logged, Revert};
pub use stored::StoredCommit;
pub(crate) use submodules::{Submodule, Submodules};
