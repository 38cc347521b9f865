//! What `/etc` says of the sandbox itself.

use std::path::{Path, PathBuf};

use images::{Entry, EtcOptions, HostEtc, Image};
use monitor_client::{AGENT_ID, Mount};

use super::{GIT_CONFIG, HOSTNAME, file, real, shell};
use crate::Runner;
use crate::error::Result;
use crate::places::HOME;
use crate::request::random_hex;

const MACHINE_ID: &str = "/etc/machine-id";
/// The copy of the host's `/etc` serves every attempt, so its machine id is a link to here.
const OWN_MACHINE_ID: &str = "/run/machine-id";

/// The parts of a root file system that give it its `/etc`.
pub(super) struct Etc {
    pub(super) files: Vec<Mount>,
    /// For the host image. It must outlive the sandbox.
    pub(super) copy: Option<HostEtc>,
}

impl Etc {
    pub(super) fn new(runner: &Runner, image: &Image, shown: &[&Path]) -> Result<Self> {
        let machine_id = format!("{}\n", random_hex::<16>());
        if image.digest.is_some() {
            let files = own_files(image).into_iter().chain([(MACHINE_ID.into(), machine_id)]);
            return Ok(Self {
                files: files.map(|(at, text)| file(at, text)).collect(),
                copy: None,
            });
        }
        let secrets = runner.config().secret_files().flat_map(|file| real(file));
        let hidden = secrets.chain([runner.state().path().to_owned()]);
        let copy = runner.state().images()?.host_etc(&EtcOptions {
            files: own_files(image).into(),
            links: vec![
                (MACHINE_ID.into(), OWN_MACHINE_ID.into()),
                ("/etc/mtab".into(), "/proc/self/mounts".into()),
            ],
            hidden: hidden.filter(|path| path.starts_with("/etc")).collect(),
            shown: shown.iter().map(Into::into).collect(),
        })?;
        Ok(Self { files: vec![file(OWN_MACHINE_ID, machine_id)], copy: Some(copy) })
    }

    pub(super) fn entry(&self) -> Option<Entry> {
        let host = self.copy.as_ref()?.path();
        Some(Entry::Bind { host, inside: "/etc".into(), is_dir: true })
    }
}

fn own_files(image: &Image) -> [(PathBuf, String); 7] {
    let passwd = format!(
        "root:x:0:0:root:/:/bin/false\nagent:x:{AGENT_ID}:{AGENT_ID}:agent:{HOME}:{}\n\
         nobody:x:65534:65534:nobody:/:/bin/false\n",
        shell(image)
    );
    // Under the lock another uid owns the top of the repository and of each submodule.
    let git = "[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n[safe]\n\tdirectory = *\n\
               [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";
    [
        ("/etc/passwd", passwd),
        ("/etc/group", format!("root:x:0:\nagent:x:{AGENT_ID}:\nnogroup:x:65534:\n")),
        ("/etc/hostname", format!("{HOSTNAME}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost\n")),
        ("/etc/resolv.conf", format!("nameserver {}\n", broker::DNS_ADDRESS.ip())),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
        (GIT_CONFIG, git.into()),
    ]
    .map(|(at, text)| (at.into(), text))
}
