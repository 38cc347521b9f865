//! A repository's way into an attempt, and the change's way out.
//!
//! In the order of an attempt: an [`Origin`] is copied into a [`Mirror`], a [`Checkout`] gives the
//! sandbox its locked layers, the [`Gate`] judges the tree that the agent left, and the mirror
//! stores and pushes a [`VerifiedChange`].
//!
//! It trusts the cache directory, the git program and its caller. It does not trust a repository's
//! content or configuration, a server, or any tree that a sandbox has had. It blocks, and mounts nothing.

mod cache;
mod change;
mod checkout;
mod error;
mod files;
mod git;
mod lfs;
pub mod limits;
mod setup;
mod source;
mod view;
mod watch;

pub use cache::{Cache, CacheEntry, EntryKind};
pub use change::{
    CommitText, FileChange, Gate, Judgement, Status, Tree, Verdict, VerifiedChange, read_file,
};
pub use checkout::{AGENT_ID, Checkout, CheckoutRequest, MEMORY_PATH, OBJECTS_INSIDE, Planted};
pub use error::{Error, Result};
pub use git::{Branch, CommitId, User};
pub use lfs::Uploads;
pub use setup::{Saved, SetupResult, Snapshot, SnapshotKey};
pub use source::{
    Access, Fetch, Fetcher, Mirror, Origin, Preview, Revert, StoredCommit, Token, repo_list,
};
pub use view::FileRead;
pub use watch::Watch;
