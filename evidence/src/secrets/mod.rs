//! Live credentials, which are masked, and the runner's own keys.

mod commit_key;
mod credentials;
mod encodings;
mod keys;
mod masker;
mod seal;
mod signing;

pub use commit_key::CommitKey;
pub use credentials::{CredentialError, Credentials, MASK};
pub use keys::Keys;
pub use masker::Masker;
pub(crate) use seal::MAX_FRAME_BYTES;
pub use seal::{DataKey, StreamPosition, StreamReader, StreamSealer};
pub use signing::PublicKeys;
pub(crate) use signing::key_id;
