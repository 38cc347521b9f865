//! The runner's own run of the tests, on setup's result and the commit that would be published.

use evidence::{Phase, Tests};
use git::VerifiedChange;
use monitor_client::{Command, Exit, Network};
use policy::{Rule, Violation};

use super::Attempt;
use super::link::Broker;
use super::live::{Live, Stop};
use super::not_started::explain;
use super::plan::Plan;
use super::workspace::{Folders, Layers, Workspace};
use crate::error::{Error, Result};
use crate::resources::Resources;
use crate::services::Services;
use crate::tail::Tail;

impl Attempt<'_> {
    /// Runs them if they are required, and gives the violation if they fail. The agent's broker and
    /// services must have stopped. Of what the agent had, only the cgroup and the disk's space are shared.
    pub(super) fn run_tests(
        &self,
        plan: &Plan,
        (resources, services): (&mut Resources, &mut Services),
        layers: &Layers,
        change: &VerifiedChange,
    ) -> Result<Option<Violation>> {
        let Some(script) = &plan.pinned.environment.test_command else { return Ok(None) };
        if !self.job.request.publishes() {
            return self
                .journal
                .notice("The tests were not run. With --publish they must pass.")
                .map(|()| None);
        }
        self.control.report("Preparing to run the tests");
        let files =
            plan.checkout.files_of(change, &self.runner.checkout_jails(), &self.control.watch())?;
        resources.network = Network::new(plan.engine.as_ref().map(|_| &*resources.group))?;
        let upstreams = plan.upstreams.settings.len();
        let broker =
            Broker::start(self.runner, &resources.group, &resources.network, upstreams, None)?;
        let mut live = Live::new(self, plan, resources, (broker, services), Phase::Tests)?;
        let folders = Folders::new(plan, resources, Phase::Tests)?;
        let workspace =
            Workspace::start(plan, resources, (folders, layers), Vec::new(), live.deadline)?;
        self.lay_on(plan, &workspace.sandbox, files)?;

        let command = Command {
            argv: ["/bin/sh", "-c", "--", script].map(Into::into).into(),
            env: self.test_variables(plan, &layers.exported),
            directory: plan.pinned.environment.workdir.as_str().into(),
            unlocked: false,
        };
        let mut nothing = Tail::new(0, self.journal.credentials());
        let stop = live.run_phase(Phase::Tests, &workspace.sandbox, command, None, &mut nothing)?;
        let (stopped, Folders { artifacts, repo, .. }) = (live.stop(), &workspace.folders);
        self.keep_artifacts(plan, &resources.group, Phase::Tests, &artifacts.dir, Some(&repo.dir))?;
        self.note_limits(resources)?;
        let exit_code = match stop {
            Stop::Exited(Exit::Status(status)) => Some(status),
            Stop::OutOfTime | Stop::Asked => None,
            Stop::Exited(exit) => return Err(explain("/bin/sh", &exit, None)),
            Stop::Cancelled => return Err(Error::Cancelled),
            Stop::Fault(error) => return Err(error),
        };
        stopped?;
        let passed = exit_code == Some(0);
        self.journal.append(Tests {
            command: script.clone(),
            passed,
            exit_code,
            tree: change.tree(),
        })?;
        let detail = exit_code.map_or("the tests ran out of time".into(), |status| {
            format!("the tests failed with status {status}")
        });
        Ok((!passed).then(|| Violation {
            rule: Rule::Tests,
            path: None,
            source: plan.pinned.policy.source(),
            detail,
        }))
    }
}
