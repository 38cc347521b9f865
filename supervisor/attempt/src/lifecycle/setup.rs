//! The setup phase, or the snapshot that stands in for it.

use std::os::fd::AsFd;

use evidence::{Phase, Setup};
use git::{Checkout, Saved, SetupResult, Snapshot, SnapshotKey};
use monitor_client::{Command, Exit, Folder, Layer, Mount, Overlay, Place};
use policy::Workdir;

use super::live::{Live, Stop};
use super::variables::exported;
use super::workspace::{Folders, Layers, shared};
use crate::error::{Error, Result, failed};
use crate::places::HOME;
use crate::resources::ScratchFolder;
use crate::rootfs::Changes;
use crate::services::Engine;
use crate::tail::{Tail, last_lines};

impl Live<'_> {
    pub(super) fn set_up(&mut self) -> Result<Layers> {
        let (attempt, plan) = (self.attempt, self.plan);
        let Some(command) = &plan.pinned.environment.setup else { return Ok(Layers::default()) };
        let (pinned, watch) = (&plan.pinned, attempt.control.watch());
        // Code that an agent wrote must never run with setup's wider list of hosts.
        let first = (pinned.first != pinned.base)
            .then(|| attempt.check_out(pinned, &pinned.first))
            .transpose()?;
        let checkout = first.as_ref().unwrap_or(&plan.checkout);

        let (key, jails) = (self.snapshot_key(checkout, command)?, self.copy_jails());
        let snapshot =
            key.as_ref().map(|key| Snapshot::restore(checkout, key, &jails, &watch)).transpose()?;
        let mut event = Setup {
            command: command.clone(),
            root_command: pinned.policy.declared().root_setup.clone(),
            ..Setup::default()
        };
        let layers = match snapshot.flatten() {
            Some(snapshot) => {
                event.restored = true;
                restore(snapshot)
            }
            None => self.run_setup(checkout, key.as_ref(), &mut event),
        };
        // Also after a failure, so that the log has the end of each of setup's connections.
        let begun = self.begin_agent_phase();
        attempt.journal.append(event)?;
        let mut layers = layers?;
        begun?;

        if first.is_some() {
            let newer = self.resources.folder("newer", Folder::Locked)?;
            plan.checkout.write_changes_since(&pinned.first, newer.dir.as_fd(), &jails, &watch)?;
            layers.repo.insert(0, Layer::Scratch(newer.name));
        }
        Ok(layers)
    }

    fn copy_jails(&self) -> impl jail::Launcher + use<> {
        self.attempt.runner.copy_jails(&self.resources.group)
    }

    fn snapshot_key(&self, checkout: &Checkout, command: &str) -> Result<Option<SnapshotKey>> {
        let (request, image) = (&self.attempt.job.request, &self.plan.image);
        let (environment, declared) =
            (&self.plan.pinned.environment, self.plan.pinned.policy.declared());
        if environment.cache_keys.is_empty() {
            return Ok(None);
        }
        // Variables such as PATH decide what the command means, and a secret what it may fetch.
        let sandbox = &self.attempt.runner.config().sandbox;
        let mut shaping =
            format!("{:?}", (&sandbox.env, &request.env, &request.secrets, &request.read_only));
        // A snapshot without these keeps the name that it has always had.
        if !declared.env.is_empty() || environment.workdir != Workdir::default() {
            shaping += &format!("{:?}", (&declared.env, environment.workdir.as_str()));
        }
        if declared.root_setup.is_some() || self.plan.engine.is_some() {
            let offered = self.plan.engine.as_ref().map(Engine::digests);
            shaping += &format!("{:?}", (&declared.root_setup, offered));
        }
        shaping.extend(self.plan.upstreams.shaping());
        shaping.extend(self.plan.others.iter().map(super::other_repos::Shown::shaping));
        let inputs = [image.digest.as_deref().unwrap_or(&image.name), command, &shaping];
        let paths: Vec<_> =
            environment.cache_keys.iter().map(|path| path.trim_start_matches("./")).collect();
        Ok(Some(SnapshotKey::new(checkout, &inputs, &paths, &self.attempt.control.watch())?))
    }

    fn run_setup(
        &mut self,
        checkout: &Checkout,
        key: Option<&SnapshotKey>,
        event: &mut Setup,
    ) -> Result<Layers> {
        let (attempt, plan, resources) = (self.attempt, self.plan, self.resources);
        let system = self.run_root_setup(checkout, event)?;
        let changes = system.as_ref().map(|layer| Changes::of(Place::Workspace(layer.dir.as_fd())));
        let changes = changes.transpose()?.unwrap_or_default();
        let scratch = |folder: &ScratchFolder| Layer::Scratch(folder.name.clone());
        let Folders { repo: upper, home, artifacts, image, containers, mounts } =
            Folders::new(plan, resources, Phase::Setup)?;
        let workdir = plan.pinned.environment.workdir.as_str();
        let overlay = Overlay { lower: shared(checkout.layers()), upper: Some(upper.name.clone()) };
        let own = [Mount::Overlay { overlay, at: Some(workdir.into()) }, home.at(HOME)];
        let own = own.into_iter().chain(mounts).chain(plan.fixtures.clone());
        let image_writes = image.as_ref().map(|upper| Overlay {
            lower: system.iter().map(scratch).collect(),
            upper: Some(upper.name.clone()),
        });
        let sandbox = resources
            .start(plan.root.with(image_writes.zip(Some(&changes)), own), plan.access())?;
        let command = Command {
            argv: ["/bin/sh", "-c", "--", &event.command].map(Into::into).into(),
            env: attempt.setup_variables(plan),
            directory: workdir.into(),
            unlocked: true,
        };
        let mut tail = Tail::new(64 << 10, attempt.journal.credentials());
        let stop = self.run_phase(Phase::Setup, &sandbox, command, None, &mut tail)?;
        // What a successful setup installs in the repository is no artifact, whatever its name.
        let written = (!matches!(stop, Stop::Exited(Exit::Status(0)))).then_some(&upper.dir);
        attempt.keep_artifacts(plan, &resources.group, Phase::Setup, &artifacts.dir, written)?;
        // Its overlays go with it, so that their upper folders can become layers.
        drop(sandbox);
        self.check_setup("setup", stop, tail, event)?;

        let exported = exported(Place::Workspace(home.dir.as_fd()))?;
        checkout.relock(upper.dir.as_fd(), &self.copy_jails(), &attempt.control.watch())?;
        let rest = [&image, &system, &containers].map(Option::as_ref);
        match key.map(|key| self.save(checkout, key, [&upper, &home], rest)) {
            None => {}
            Some(Ok(Saved::Kept)) => event.snapshot_kept = true,
            Some(Ok(Saved::NotKept { reason })) => event.not_kept_because = Some(reason),
            Some(Err(error)) => event.not_kept_because = Some(error.to_string()),
        }
        Ok(Layers {
            repo: vec![Layer::Scratch(upper.name)],
            home: vec![Layer::Scratch(home.name)],
            image: image.iter().chain(&system).map(scratch).collect(),
            changes,
            containers: containers.as_ref().map(scratch),
            exported,
            _snapshot: None,
        })
    }

    /// Notes how one of setup's commands ended. It is an error unless it went well.
    pub(super) fn check_setup(
        &self,
        what: &str,
        stop: Stop,
        tail: Tail,
        event: &mut Setup,
    ) -> Result<()> {
        if let Stop::Exited(Exit::Status(status)) = stop {
            event.exit_code = Some(status);
        }
        let Some(error) = self.setup_error(what, stop) else { return Ok(()) };
        event.output_tail = Some(last_lines(&tail.into_text(), 20));
        self.attempt.note_limits(self.resources)?;
        Err(error)
    }

    fn setup_error(&self, what: &str, stop: Stop) -> Option<Error> {
        Some(match stop {
            Stop::Exited(Exit::Status(0)) => return None,
            Stop::Cancelled => Error::Cancelled,
            Stop::Fault(fault) if self.resources.group.usage().memory_kills > 0 => {
                failed(format!("{fault}; setup had reached limits.memory"))
            }
            _ if self.resources.group.usage().memory_kills > 0 => {
                failed("setup ran out of memory; see limits.memory")
            }
            Stop::Exited(Exit::Status(status)) => {
                failed(format!("{what} exited with status {status}"))
            }
            Stop::Exited(exit) => super::not_started::explain("/bin/sh", &exit, None),
            Stop::OutOfTime | Stop::Asked => failed("setup ran out of time; see --timeout"),
            Stop::Fault(error) => error,
        })
    }

    fn save(
        &self,
        checkout: &Checkout,
        key: &SnapshotKey,
        [upper, home]: [&ScratchFolder; 2],
        [image, system, containers]: [Option<&ScratchFolder>; 3],
    ) -> Result<Saved> {
        let (attempt, source) = (self.attempt, &self.plan.pinned.source);
        let watch = attempt.control.watch();
        let result = SetupResult {
            upper: upper.dir.as_fd(),
            home: home.dir.as_fd(),
            image: image.map(|image| image.dir.as_fd()),
            system: system.map(|layer| layer.dir.as_fd()),
            containers: containers.map(|storage| storage.dir.as_fd()),
            credentials: &attempt.journal.patterns(),
            on_default_branch: source.mirror.is_on_default_branch(
                checkout.commit(),
                &source.access,
                &watch,
            )?,
            max_bytes: attempt.runner.config().limits.disk.as_u64(),
        };
        Ok(Snapshot::save(checkout, key, &result, &self.copy_jails(), &watch)?)
    }
}

fn restore(snapshot: Snapshot) -> Result<Layers> {
    Ok(Layers {
        repo: shared(snapshot.layers()),
        home: shared(vec![snapshot.home()]),
        image: shared(snapshot.image().into_iter().chain(snapshot.system()).collect()),
        changes: snapshot
            .system()
            .map(|layer| Changes::of(Place::State(&layer)))
            .transpose()?
            .unwrap_or_default(),
        containers: snapshot.containers().map(Layer::Shared),
        exported: exported(Place::State(&snapshot.home()))?,
        _snapshot: Some(snapshot),
    })
}
