//! The container engine. Unlike another service, it runs in the sandbox of each phase.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use containers::{Offered, Settings};
use images::{ENGINE, Image};
use monitor_client::{Command, Exit, Folder, Layer, Mount, Sandbox};

use super::instance::{PATIENCE, TICK, describe};
use crate::binary::{self, ATTEMPT_COMMAND};
use crate::error::{Context, Result, failed, invalid};
use crate::resources::{Resources, ScratchFolder};
use crate::rootfs::{self, RootFs};
use crate::tail::last_lines;
use crate::{Control, Runner};

/// Each program that it needs of the host, where it is looked for, and its Debian package.
const PROGRAMS: [(&str, &[&str], &str); 5] = [
    ("podman", &["/usr/bin", "/usr/local/bin"], "podman"),
    ("crun", &["/usr/bin", "/usr/local/bin"], "crun"),
    ("netavark", &["/usr/lib/podman", "/usr/libexec/podman"], "netavark"),
    ("aardvark-dns", &["/usr/lib/podman", "/usr/libexec/podman"], "aardvark-dns"),
    ("iptables-restore", &["/usr/sbin"], "iptables"),
];

/// What each phase's engine is given. It must outlive the sandboxes.
pub(crate) struct Engine {
    host: RootFs,
    /// The offered images, each with its names.
    images: Vec<(Image, Vec<String>)>,
    settings: String,
}

impl Engine {
    /// `shared` are the folders that a container may bind.
    pub(crate) fn new(runner: &Runner, shared: Vec<PathBuf>) -> Result<Self> {
        check_programs()?;
        let (config, store) = (runner.config(), runner.state().images()?);
        let mut images: Vec<(Image, Vec<String>)> = Vec::new();
        for stored in store.list()? {
            if !config.images.offer.iter().any(|offer| offer.covers(&stored.name)) {
                continue;
            }
            let (image, name) = (store.open(&stored.name)?, images::whole_reference(&stored.name));
            match images.iter_mut().find(|(known, _)| known.digest == image.digest) {
                Some((_, names)) => names.extend(name),
                None => images.push((image, name.into_iter().collect())),
            }
        }
        let authorities = config.egress.ca_file.as_deref().map(monitor_client::read_to_string);
        let settings = Settings {
            shared,
            images: images.iter().map(offered).collect(),
            architecture: images::architecture().into(),
            name_server: *broker::DNS_ADDRESS.ip(),
            authorities: authorities
                .transpose()
                .context("read egress.ca_file")?
                .unwrap_or_default(),
            hook: vec![ATTEMPT_COMMAND.into(), binary::ENGINE_HOOK.into()],
        };
        let settings = serde_json::to_string(&settings).map_err(failed)?;
        Ok(Self { host: RootFs::new(runner, &Image::host()?, &[], None)?, images, settings })
    }

    /// What setup builds may lie on these.
    pub(crate) fn digests(&self) -> Vec<&str> {
        self.images.iter().filter_map(|(image, _)| image.digest.as_deref()).collect()
    }

    /// Its storage for one phase, and all its mounts.
    pub(crate) fn folders(
        &self,
        resources: &Resources,
        prefix: &str,
    ) -> Result<(ScratchFolder, Vec<Mount>)> {
        let folder = |name| resources.folder(&format!("{prefix}-{name}"), Folder::Agent);
        let (storage, state) = (folder("containers")?, folder("engine")?);
        let mut mounts = self.host.beneath(Path::new(containers::HOST));
        let image = |(index, (image, _)): (usize, &(Image, _))| {
            let (layer, at) = (Layer::Shared(image.folder()?.into()), containers::IMAGES);
            Some(Mount::Layer { layer, at: format!("{at}/{index}").into(), for_engine: true })
        };
        mounts.extend(self.images.iter().enumerate().filter_map(image));
        mounts.extend([
            rootfs::file(containers::SETTINGS, &self.settings),
            storage.at(containers::STORAGE),
            state.at(containers::STATE),
            Mount::Link { at: "/run/docker.sock".into(), to: containers::SOCKET.into() },
        ]);
        Ok((storage, mounts))
    }
}

fn check_programs() -> Result<()> {
    let is_missing = |(name, folders, _): &&(&str, &[&str], &str)| {
        !folders.iter().any(|folder| Path::new(folder).join(name).exists())
    };
    let missing: Vec<_> =
        PROGRAMS.iter().filter(is_missing).map(|(.., package)| *package).collect();
    match missing.join(" ").as_str() {
        "" => Ok(()),
        missing => Err(invalid(format!(
            "service {ENGINE:?} is not available: this host lacks some of its programs; on Debian, \
             run `apt-get install {missing}`"
        ))),
    }
}

fn offered((image, names): &(Image, Vec<String>)) -> Offered {
    let mut runtime = image.runtime.clone();
    let env = image.env.iter().map(|(name, value)| format!("{name}={value}"));
    runtime.insert("Env".into(), env.collect());
    let digest = image.digest.clone().unwrap_or_default();
    Offered { names: names.clone(), digest, runtime: runtime.into() }
}

pub(super) fn variables() -> BTreeMap<String, String> {
    let variables = [
        ("DOCKER_HOST", &*format!("unix://{}", containers::SOCKET)),
        // Podman builds images itself, and has no BuildKit.
        ("DOCKER_BUILDKIT", "0"),
        // That helper is an image to pull, and only removes what ends with the attempt anyway.
        ("TESTCONTAINERS_RYUK_DISABLED", "true"),
    ];
    variables.map(|(name, value)| (name.into(), value.into())).into()
}

/// Returns when it answers, which it may have done before.
pub(super) fn start(sandbox: &Sandbox, control: &Control) -> Result<()> {
    let path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    let (job, output) = sandbox.run_in_engine(Command {
        argv: [ATTEMPT_COMMAND, binary::ENGINE].map(Into::into).into(),
        env: [("PATH".into(), path.into()), ("HOME".into(), "/run".into())].into(),
        directory: "/".into(),
        unlocked: false,
    })?;
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        control.cancel.check()?;
        match sandbox.wait_for_engine(TICK)?.filter(|(ended, _)| *ended == job) {
            None => {}
            Some((_, Exit::Status(0))) => return Ok(()),
            Some((_, exit)) => {
                // The agent could be holding the pipe open.
                rustix::io::ioctl_fionbio(&output, true).map_err(failed)?;
                let mut said = Vec::new();
                let _ = output.take(64 << 10).read_to_end(&mut said);
                let said = last_lines(&String::from_utf8_lossy(&said), 10);
                return Err(failed(format!(
                    "cannot start {ENGINE}: it {}: {said}",
                    describe(&exit)
                )));
            }
        }
    }
    Err(failed(format!("cannot start {ENGINE}: it was not ready within {} s", PATIENCE.as_secs())))
}
