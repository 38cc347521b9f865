//! What is done once for a service's programs: the version check, and the files it starts from.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::PathBuf;

use images::Service;
use jail::copy::{Copied, Job, Target};
use jail::{Needs, Session};
use monitor_client::Role;

use super::instance::{DATA, ServiceSandbox};
use crate::error::{Context, Result, invalid};
use crate::{Control, Error, Runner};

/// The folder that `/data` starts as. That it exists says that the version was right.
pub(super) fn provide(runner: &Runner, service: &Service, control: &Control) -> Result<PathBuf> {
    let templates = runner.state().path().join("services");
    let folder = templates.join(format!("v2-{}", service.fingerprint()));
    let template = folder.join(DATA);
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
    let action = format!("keep the template of {}", service.name());
    monitor_client::remove(&draft).and_then(|()| fs::create_dir(&draft)).context(&action)?;
    let ServiceSandbox { resources, data, .. } = &service_sandbox;
    let copy = Job::Trees {
        trees: vec![Target { folder: draft.join(DATA), ..Target::default() }],
        max_bytes: u64::MAX,
        shows_content: false,
    };
    let (write, descriptors) = (vec![draft.clone()], vec![data.dir.as_fd()]);
    let needs = Needs { role: Role::Copy, read: Vec::new(), write, descriptors };
    let _: u64 = Session::start(&runner.copy_jails(&resources.group), &needs, &action, &|| Ok(()))?
        .run(&copy, |_: Copied, _| Ok(true))?;
    rustix::fs::syncfs(&lock)
        .map_err(Into::into)
        .and_then(|()| fs::rename(&draft, &folder))
        .context(action)?;
    Ok(template)
}
