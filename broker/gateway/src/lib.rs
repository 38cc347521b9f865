//! The model gateway: the agent's only way to a model provider.
//!
//! Each call goes: authenticate, route, read, screen, admit under the caps, forward with the
//! provider's key, then meter and mask the reply as it streams back. With a [`Recorder`] both are kept, and
//! in a replay that gives the reply in the provider's place.
//!
//! It trusts its [`Settings`] and the usage that a provider reports. It trusts nothing that the
//! agent sends. It needs no file system and no second thread: names are resolved, and roots of trust
//! found, by the [`Network`] that it is given.

mod call;
mod cloud;
mod decode;
mod headers;
mod json;
mod ledger;
mod mask;
mod meter;
mod network;
mod record;
mod refusal;
mod route;
mod screen;
mod server;
mod settings;
mod sse;
mod upstream;
mod usage;

pub use decode::Decoder;
pub use ledger::{Cap, Report};
pub use meter::meter_for_fuzzing;
pub use network::{Network, REUSE_WITHIN, causes};
pub use record::Recorder;
pub use route::GEMINI;
pub use screen::screen_for_fuzzing;
pub use server::Gateway;
pub use settings::{Caps, Cloud, Feature, Provider, Secret, Settings, SettingsError};
