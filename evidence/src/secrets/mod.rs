//! Live credentials, which are masked, and the runner's own keys.

mod credentials;
mod encodings;
mod keys;
mod masker;
mod seal;
mod signing;

pub use credentials::{CredentialError, Credentials, MASK};
pub use keys::Keys;
pub use masker::Masker;
pub(crate) use seal::MAX_FRAME_BYTES;
pub use seal::{DataKey, StreamPosition, StreamReader, StreamSealer};
pub use signing::PublicKeys;
pub(crate) use signing::key_id;
