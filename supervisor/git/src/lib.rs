//! A repository's way into an attempt, and the change's way out.
//!
//! In the order of an attempt: an [`Origin`] is copied into a [`Mirror`], a [`Checkout`] gives the
//! sandbox its locked layers, the [`Gate`] judges the tree that the agent left, and the mirror
//! stores and pushes a [`VerifiedChange`].
//!
//! It trusts the cache directory, the git program and its caller. It does not trust a repository's
//! content or configuration, a server, a jail's answers, or any tree that a sandbox has had.
//! It blocks, and mounts nothing.

mod cache;
mod change;
mod checkout;
mod credentials;
mod entries;
mod gate;
mod lfs;
mod publish;
mod snapshot;
mod source;

pub use cache::{Cache, CacheEntry, EntryKind};
pub use checkout::{Checkout, CheckoutRequest, OBJECTS_INSIDE, Planted};
pub use gate::{Gate, Judgement, Tree, Verdict, VerifiedChange, read_file};
pub use jail::gate::{CommitText, FileChange, Status};
pub use jail::{Branch, CommitId, Error, FileRead, MEMORY_PATH, Result, Watch, limits};
pub use lfs::Uploads;
pub use monitor_client::{AGENT_ID, User};
pub use publish::Signer;
pub use snapshot::{Saved, SetupResult, Snapshot, SnapshotKey};
pub use source::{
    Access, Fetch, Fetcher, Logged, Mirror, Origin, Preview, Revert, StoredCommit, Token, repo_list,
};
