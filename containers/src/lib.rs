//! Starts Podman, or a command as an image's root, inside a sandbox.
//!
//! All of it runs in the sandbox, as the root of a user namespace, and has no right that the agent
//! could not get through the engine. So nothing here is part of the confinement.

mod engine;
mod hooks;
mod image_root;
mod mounts;
mod offered;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::engine::start_engine;
pub use self::hooks::run_hook;
pub use self::image_root::run_as_image_root;

/// The engine's [`Settings`], in JSON.
pub const SETTINGS: &str = "/run/runnerd/engine/settings.json";
/// The host image, which has Podman, whichever image the attempt runs on.
pub const HOST: &str = "/run/runnerd/engine/host";
/// A writable folder of the scratch disk, for images and containers.
pub const STORAGE: &str = "/run/runnerd/engine/storage";
/// What setup left in its [`STORAGE`], if there was a setup.
pub const KEPT: &str = "/run/runnerd/engine/kept";
/// Holds the files of each of [`Settings::images`], under its index.
pub const IMAGES: &str = "/run/runnerd/engine/images";
/// A writable folder for the socket, the log and volumes.
pub const STATE: &str = "/run/runnerd/docker";
pub const SOCKET: &str = "/run/runnerd/docker/docker.sock";
/// The whole of the image that [`run_as_image_root`] changes.
pub const WHOLE_IMAGE: &str = "/run/runnerd/image";

/// Where a container finds what the agent has on 127.0.0.1. It is an address of loopback's.
const AGENT_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 255, 254);

#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The agent's folders, which a container may bind. The engine has each at the same place.
    pub shared: Vec<PathBuf>,
    pub images: Vec<Offered>,
    /// As images name it.
    pub architecture: String,
    pub name_server: Ipv4Addr,
    /// Further certificate authorities for pulls, in PEM.
    pub authorities: String,
    /// The command that leads to [`run_hook`].
    pub hook: Vec<String>,
}

/// A stored image.
#[derive(Serialize, Deserialize)]
pub struct Offered {
    /// Whole references, with a registry and a tag.
    pub names: Vec<String>,
    pub digest: String,
    /// The `config` of its configuration.
    pub runtime: serde_json::Value,
}

impl Settings {
    fn read() -> std::io::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(SETTINGS)?)?)
    }
}
