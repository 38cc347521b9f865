//! What is done once for a service's programs: the version check, and the files it starts from.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{lchown, symlink};
use std::path::{Path, PathBuf};

use images::Service;
use sandbox::AGENT_ID;

use super::instance::{DATA, ServiceSandbox};
use crate::error::{Context, Result, invalid};
use crate::{Control, Error, Runner};

/// The folder that `/data` starts as. That it exists says that the version was right.
pub(super) fn provide(runner: &Runner, service: &Service, control: &Control) -> Result<PathBuf> {
    let templates = runner.state().path().join("services");
    let template = templates.join(format!("v1-{}", service.fingerprint()));
    if template.exists() {
        return Ok(template);
    }
    control.report(&format!("Preparing {} for its first use", service.name()));
    let lock = File::open(&templates).and_then(|lock| lock.lock().map(|()| lock));
    let lock = lock.context("lock the services' folder")?;
    if template.exists() {
        return Ok(template);
    }
    let unavailable = |cause| match cause {
        Error::Cancelled => cause,
        _ => invalid(format!("service {:?} is not available: {cause}", service.name())),
    };
    let version = ServiceSandbox::new(runner, service, None, control)?.run_once(service.version());
    service.check_version(&version.map_err(unavailable)?)?;
    let service_sandbox = ServiceSandbox::new(runner, service, None, control)?;
    if let Some(init) = service.init() {
        service_sandbox.run_once(init).map_err(unavailable)?;
    }
    // Whoever holds the lock owns this name, and clears what a crash left under it.
    let draft = templates.join("draft");
    let _ = fs::remove_dir_all(&draft);
    copy(&service_sandbox.resources.disk.path(DATA), &draft)
        .and_then(|()| Ok(rustix::fs::syncfs(&lock)?))
        .and_then(|()| fs::rename(&draft, &template))
        .context(format_args!("keep the template of {}", service.name()))?;
    Ok(template)
}

/// The copy belongs to the agent's id as seen inside, so that every sandbox can share it.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => {
                fs::create_dir(&target)?;
                fs::set_permissions(&target, entry.metadata()?.permissions())?;
            }
            kind if kind.is_file() => drop(fs::copy(entry.path(), &target)?),
            kind if kind.is_symlink() => symlink(entry.path().read_link()?, &target)?,
            _ => continue,
        }
        lchown(&target, Some(AGENT_ID), Some(AGENT_ID))?;
    }
    Ok(())
}
