//! The first part of setup, which runs as the image's root and can change only the image.

use evidence::{Phase, Setup};
use git::Checkout;
use monitor_client::{Access, Command, Exit, Folder, Layer, Mount, Overlay};

use super::live::{Live, Stop};
use super::workspace::shared;
use crate::binary::{ATTEMPT_COMMAND, IMAGE_ROOT};
use crate::error::Result;
use crate::places::HOME;
use crate::resources::ScratchFolder;
use crate::tail::Tail;

impl Live<'_> {
    /// Returns the layer that it wrote, if the baseline has such a command.
    pub(super) fn run_root_setup(
        &mut self,
        checkout: &Checkout,
        event: &mut Setup,
    ) -> Result<Option<ScratchFolder>> {
        let (attempt, plan, resources) = (self.attempt, self.plan, self.resources);
        let Some((script, base)) = event.root_command.clone().zip(plan.image.overlay_base.clone())
        else {
            return Ok(None);
        };
        let folder = |name, kind| resources.folder(&format!("root-{name}"), kind);
        let (system, workdir) =
            (folder("image", Folder::Locked)?, plan.pinned.environment.workdir.as_str());
        let overlay = |lower, upper: &ScratchFolder, at: &str| Mount::Overlay {
            overlay: Overlay { lower, upper: Some(upper.name.clone()) },
            at: Some(at.into()),
        };
        let own = [
            overlay(shared(checkout.layers()), &folder("repo", Folder::Agent)?, workdir),
            overlay(vec![Layer::Shared(base)], &system, containers::WHOLE_IMAGE),
            folder("home", Folder::Agent)?.at(HOME),
        ];
        let own = own
            .into_iter()
            .chain(resources.temporary_folders("root")?)
            .chain(plan.fixtures.clone());
        let sandbox = resources.start(plan.root.with(None, own), Access::Root)?;

        let mut env = attempt.variables(plan, Phase::Setup, &[]);
        let identity = [("HOME", "/root"), ("USER", "root"), ("LOGNAME", "root")];
        env.extend(identity.map(|(name, value)| (name.into(), value.into())));
        let argv = [ATTEMPT_COMMAND, IMAGE_ROOT, &script].map(Into::into).into_iter();
        let argv = argv.chain(plan.shared.iter().map(Into::into)).collect();
        let command = Command { argv, env, directory: workdir.into(), unlocked: false };
        let mut tail = Tail::new(64 << 10, attempt.journal.credentials());
        let stop = self.run_phase(Phase::Setup, &sandbox, command, None, &mut tail)?;
        if !matches!(stop, Stop::Exited(Exit::Status(0))) {
            self.check_setup("root_setup", stop, tail, event)?;
        }
        Ok(Some(system))
    }
}
