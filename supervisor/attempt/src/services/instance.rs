//! One service in a sandbox of its own, and the relay to it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use evidence::Credentials;
use images::{Password, Service};
use monitor_client::{
    Access, Endpoint, Exit, Folder, Jail, Job, Layer, Mount, Network, Overlay, Role, Sandbox,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::{Context, Result, failed};
use crate::resources::{Extent, Resources, ScratchFolder};
use crate::rootfs::RootFs;
use crate::tail::{Tail, last_lines};
use crate::{Control, Runner};

/// For a version check, an initialisation or a start.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
pub(super) const TICK: Duration = Duration::from_millis(50);
pub(super) const DATA: &str = "data";

/// A sandbox on a service's image, with `/data` and no way out.
pub(super) struct ServiceSandbox<'a> {
    sandbox: Sandbox,
    pub(super) data: ScratchFolder,
    pub(super) resources: Resources,
    root: RootFs,
    deadline: Instant,
    control: &'a Control,
}

/// A command that was started, and the end of its output once it has closed that.
struct Running {
    job: Job,
    output: JoinHandle<Tail>,
}

impl<'a> ServiceSandbox<'a> {
    pub(super) fn new(
        runner: &Runner,
        service: &Service,
        template: Option<&Path>,
        control: &'a Control,
    ) -> Result<Self> {
        let ((), resources) = Resources::new(runner, &[Role::Init], Extent::Usual, |_, _| Ok(()))?;
        let data = resources.folder(DATA, Folder::Agent)?;
        let mount = template.map_or(data.at("/data"), |template| {
            let (lower, upper) = (vec![Layer::Shared(template.into())], Some(data.name.clone()));
            Mount::Overlay { overlay: Overlay { lower, upper }, at: Some("/data".into()) }
        });
        let root = RootFs::new(runner, service.image(), service.bind().as_slice(), None)?;
        let own = resources.temporary_folders("service")?.into_iter().chain([mount]);
        let sandbox = resources.start(root.with(None, own), Access::Usual)?;
        Ok(Self { sandbox, data, resources, root, deadline: Instant::now() + PATIENCE, control })
    }

    fn spawn(&self, command: images::Command, secrets: Credentials) -> Result<Running> {
        let (job, mut pipe) = self.sandbox.run(
            monitor_client::Command {
                argv: command.argv.into_iter().map(Into::into).collect(),
                env: command.env,
                directory: "/data".into(),
                unlocked: false,
            },
            None,
        )?;
        let drain = move || {
            let mut tail = Tail::new(4096, secrets);
            let _ = io::copy(&mut pipe, &mut tail);
            tail
        };
        Ok(Running {
            job,
            output: std::thread::Builder::new().spawn(drain).context("start a thread")?,
        })
    }

    /// The next command to end within `patience`.
    fn wait(&self, patience: Duration) -> Result<Option<(Job, Exit)>> {
        self.control.cancel.check()?;
        if Instant::now() > self.deadline {
            return Err(failed(format!("it was not ready within {} s", PATIENCE.as_secs())));
        }
        Ok(self.sandbox.wait(patience)?)
    }

    fn wait_for_any(&self) -> Result<(Job, Exit)> {
        loop {
            if let Some(ended) = self.wait(TICK)? {
                return Ok(ended);
            }
        }
    }

    /// Runs one command and then ends the sandbox. Returns the end of what it printed.
    pub(super) fn run_once(&self, command: images::Command) -> Result<String> {
        let (program, running) =
            (command.argv[0].clone(), self.spawn(command, Credentials::default())?);
        let (_, exit) = self.wait_for_any()?;
        let said = self.last_words(running);
        match exit {
            Exit::Status(0) => Ok(said),
            exit => Err(failed(format!("{program} {}: {said}", describe(&exit)))),
        }
    }

    fn last_words(&self, running: Running) -> String {
        self.sandbox.kill();
        running.output.join().map(|tail| last_lines(&tail.into_text(), 10)).unwrap_or_default()
    }

    /// A server may accept connections before it accepts logins, so only `ready` counts.
    fn serve(&self, service: &Service, password: &Password) -> Result<()> {
        let mut secrets = Credentials::default();
        secrets.add("the password", password.expose())?;
        let server = self.spawn(service.start(password), secrets)?;
        let exit = loop {
            if let Some((_, exit)) = self.wait(Duration::from_millis(2))? {
                break exit;
            }
            if self.resources.network.sockets(vec![Endpoint::Connect(service.port())]).is_err() {
                continue;
            }
            self.spawn(service.ready(password), Credentials::default())?;
            match self.wait_for_any()? {
                (job, exit) if job == server.job => break exit,
                (_, Exit::Status(0)) => return Ok(()),
                (_, Exit::Status(_)) => {}
                (_, exit) => {
                    return Err(failed(format!("its `ready` command {}", describe(&exit))));
                }
            }
        };
        Err(failed(format!("the server {}: {}", describe(&exit), self.last_words(server))))
    }
}

pub(super) fn describe(exit: &Exit) -> String {
    match exit {
        Exit::Status(status) => format!("exited with status {status}"),
        Exit::NotFound => "was not found".into(),
        Exit::NotStarted(cause) => format!("could not start ({cause})"),
    }
}

pub(super) struct Instance {
    relay: Jail,
    sandbox: Sandbox,
    _resources: Resources,
    _root: RootFs,
}

impl Instance {
    /// `network` is the attempt's.
    pub(super) fn start(
        runner: &Runner,
        service: &Service,
        password: &Password,
        template: &Path,
        network: &Network,
        control: &Control,
    ) -> Result<Self> {
        let start = || -> Result<Self> {
            let service_sandbox = ServiceSandbox::new(runner, service, Some(template), control)?;
            service_sandbox.serve(service, password)?;
            let listeners = listen(network, service.port()).context("listen inside the sandbox")?;
            let listeners: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
            let Resources { group, network: inside, .. } = &service_sandbox.resources;
            let relay =
                Jail::start(Role::Relay, group, (Some(inside), None), Vec::new(), &listeners)?;
            Jail::wait_until_confined(relay.control())?;
            Ok(Self {
                relay,
                sandbox: service_sandbox.sandbox,
                _resources: service_sandbox.resources,
                _root: service_sandbox.root,
            })
        };
        start().map_err(|cause| failed(format!("cannot start {}: {cause}", service.name())))
    }

    pub(super) fn is_alive(&self) -> bool {
        // The relay never writes, so its socket is readable only at its end.
        let mut relay = [PollFd::new(self.relay.control(), PollFlags::IN)];
        matches!(self.sandbox.wait(Duration::ZERO), Ok(None))
            && poll(&mut relay, Some(&Timespec::default())) == Ok(0)
    }
}

fn listen(network: &Network, port: u16) -> io::Result<Vec<OwnedFd>> {
    let mut listeners = network.sockets(vec![Endpoint::Tcp((Ipv4Addr::LOCALHOST, port).into())])?;
    match network.sockets(vec![Endpoint::Tcp((Ipv6Addr::LOCALHOST, port).into())]) {
        Ok(listener) => listeners.extend(listener),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
        // The host has no IPv6.
        Err(_) => {}
    }
    Ok(listeners)
}
