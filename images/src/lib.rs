//! Root file systems for sandboxes, and the catalog of services that run on them.
//!
//! The crate describes and stores; it mounts nothing and runs nothing. Every call blocks, and
//! several processes may share one [`Store`].
//!
//! It trusts the host's own files, the store's folder and the operator's service tables. It
//! trusts nothing in an image, an archive or a registry's answer.

mod digest;
mod error;
mod host;
mod image;
mod oci;
mod offer;
mod root;
mod services;
mod store;
mod unpack;

pub use error::{Error, Result};
pub use host::HOST_SETTINGS;
pub use host::etc::EtcOptions;
pub use image::{Entry, Image};
pub use oci::{Credentials, Progress, PullOptions, Step, registry_of, serve_unpacking};
pub use oci::{architecture, whole_reference};
pub use offer::Offer;
pub use services::ENGINE;
pub use services::{Catalog, Command, Password, Service, ServiceTable};
pub use store::{HostEtc, Store, Stored};
pub use store::{SHARED_FOLDERS, is_entry};
pub use unpack::{Limits, unpack_for_fuzzing};
