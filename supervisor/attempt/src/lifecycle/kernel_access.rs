//! What a baseline asks of the kernel beyond the usual, and whether the operator offers it.

use evidence::{Event, KernelAccess};
use images::Image;
use monitor_client::Access;

use super::Attempt;
use super::pin::Pinned;
use super::plan::Plan;
use crate::error::{Result, invalid};
use crate::resources::Extent;

impl Attempt<'_> {
    /// Logs what the attempt gets. All that it asks for must be offered to its repository.
    pub(super) fn kernel_access(
        &self,
        pinned: &Pinned,
        image: &Image,
    ) -> Result<Vec<KernelAccess>> {
        let (config, declared) = (self.runner.config(), pinned.policy.declared());
        let has_engine = self.runner.declares_engine(pinned.policy.services())?;
        let asked = [
            (has_engine, KernelAccess::Containers, "services"),
            (declared.nested_sandboxes, KernelAccess::NestedSandboxes, "nested_sandboxes"),
            (declared.root_setup.is_some(), KernelAccess::RootSetup, "root_setup"),
        ];
        let mut features = Vec::new();
        for (_, feature, declaration) in asked.into_iter().filter(|(is_asked, ..)| *is_asked) {
            let (key, repos) = config.offer(feature)?;
            if !config.is_listed(&repos, pinned.source.origin()) {
                let (what, fix) = match feature {
                    KernelAccess::Containers if repos.0.is_empty() => {
                        ("docker", "to write a [services.docker] table with `repos`".into())
                    }
                    KernelAccess::Containers => {
                        ("docker", format!("to add the repository to {key}"))
                    }
                    _ => ("it", format!("to add the repository to {key}")),
                };
                return Err(invalid(format!(
                    "environment.{declaration}: this runner does not offer {what} to this \
                     repository, as it opens more of the kernel; ask its operator {fix}"
                )));
            }
            features.push(feature);
        }
        if declared.root_setup.is_some() && image.overlay_base.is_none() {
            return Err(invalid(format!(
                "environment.root_setup changes a stored image, and {:?} takes no writes; name \
                 one in environment.image, or add it to the store again",
                image.name
            )));
        }
        if !features.is_empty() {
            self.journal.append(Event::KernelAccess { features: features.clone() })?;
        }
        Ok(features)
    }
}

impl Plan {
    pub(super) fn extent(&self) -> Extent {
        if self.engine.is_some() {
            Extent::Engine
        } else if self.kernel_access.contains(&KernelAccess::RootSetup) || self.image.last_owner > 0
        {
            Extent::WideIds
        } else {
            Extent::Usual
        }
    }

    /// For every command but `root_setup`.
    pub(super) fn access(&self) -> Access {
        match self.kernel_access.contains(&KernelAccess::NestedSandboxes) {
            true => Access::Nested,
            false => Access::Usual,
        }
    }
}
