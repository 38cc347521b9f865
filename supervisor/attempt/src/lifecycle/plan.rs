//! All that is decided before anything runs: image, files, variables, services and the command.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use evidence::KernelAccess;
use git::{Checkout, CheckoutRequest, CommitId};
use images::Image;
use monitor_client::Mount;
use policy::{Lock, Policy};

use super::Attempt;
use super::fetcher::Fetcher;
use super::other_repos::Shown;
use super::pin::Pinned;
use super::upstreams::Upstreams;
use super::variables::Variables;
use crate::error::Result;
use crate::places::{HOME, OTHER_REPOS, REPO, RUNTIME_DIR};
use crate::recipes::{Facts, Launch};
use crate::rootfs::{self, RootFs};
use crate::services::{Engine, Services, undeclared};
use crate::threads::in_parallel;
use crate::{Source, WorkTree};

pub(super) const TASK_FILE: &str = "/run/runnerd/task";
pub(super) const HISTORY_FILE: &str = "/run/runnerd/history";
/// The history and then the task, for a recipe.
const PROMPT_FILE: &str = "/run/runnerd/prompt";
const BEGUN: &str = "Earlier work is in place already, uncommitted. `git status` shows it, and it is \
    judged together with yours.";

pub(super) struct Plan {
    pub(super) pinned: Pinned,
    pub(super) checkout: Checkout,
    pub(super) others: Vec<Shown>,
    pub(super) upstreams: Upstreams,
    pub(super) image: Image,
    pub(super) root: RootFs,
    pub(super) kernel_access: Vec<KernelAccess>,
    pub(super) engine: Option<Engine>,
    /// The folders that a process with another root still sees.
    pub(super) shared: Vec<PathBuf>,
    /// The `attempt` command, the task, the repository's objects, further repositories, and the link from `/repo`.
    pub(super) fixtures: Vec<Mount>,
    /// What an earlier agent said, which setup and the tests must not see.
    pub(super) agent_fixtures: Vec<Mount>,
    pub(super) gateway: Option<gateway::Settings>,
    pub(super) launch: Launch,
    pub(super) task: String,
    pub(super) history: String,
    pub(super) service_env: Variables,
    /// What leads to the gateway.
    pub(super) model_env: Variables,
}

impl Attempt<'_> {
    pub(super) fn plan(&self, pinned: Pinned) -> Result<(Plan, Services)> {
        let (runner, request, policy) = (self.runner, &self.job.request, &pinned.policy);
        let image = match (&request.image, &policy.declared().image) {
            (None, Some(declared)) => runner.declared_image(declared, self.control)?,
            (asked, _) => runner.image(asked.as_deref())?,
        };
        self.journal
            .append(evidence::Image { name: image.name.clone(), digest: image.digest.clone() })?;
        let shown = runner.config().sandbox.read_only.iter().chain(&request.read_only);
        let shown: Vec<&Path> = shown.map(AsRef::as_ref).collect();
        let workdir = Path::new(pinned.environment.workdir.as_str());
        let root = RootFs::new(runner, &image, &shown, Some(workdir))?;
        let kernel_access = self.kernel_access(&pinned, &image)?;
        let own = [HOME, RUNTIME_DIR, "/tmp", "/var/tmp", REPO].map(Path::new);
        let shared = own.into_iter().chain([workdir]).chain(shown);
        let mut shared = Vec::from_iter(BTreeSet::from_iter(shared.map(PathBuf::from)));
        let (upstreams, others) = (self.upstreams(&pinned)?, self.other_repos(&pinned, &shared)?);
        shared.extend(others.iter().map(|other| Path::new(OTHER_REPOS).join(&other.pinned.name)));
        let has_engine = kernel_access.contains(&KernelAccess::Containers);
        let engine = has_engine.then(|| Engine::new(runner, shared.clone())).transpose()?;

        if let Some(name) =
            request.start_services.iter().find(|name| !policy.services().contains(name))
        {
            return Err(undeclared(name, policy.services()));
        }
        let services = Services::declare(runner, policy.services(), &self.journal, self.control)?;
        let providers = self.providers()?;
        let names: Vec<_> = providers.keys().cloned().collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let (gateway, model_env) = self.gateway(&pinned, providers)?;
        let further =
            gateway.iter().flat_map(|gateway| gateway.providers.keys()).map(String::as_str);
        // The recorded model answers the recorded prompt, whatever the rules are now.
        let (task, history) = match &self.job.replay {
            Some(replay) => (replay.started.prompt.clone(), replay.started.history.clone()),
            None => (self.task(&pinned, &others)?, self.history()),
        };
        let mut agent_fixtures = vec![rootfs::file(HISTORY_FILE, &history)];
        let (prompt, prompt_file) = match history.is_empty() {
            true => (task.clone(), TASK_FILE),
            false => (format!("{history}The new message:\n{task}"), PROMPT_FILE),
        };
        agent_fixtures.extend((!history.is_empty()).then(|| rootfs::file(PROMPT_FILE, &prompt)));
        let mut launch = match &request.agent {
            None => Launch::plain(&request.command),
            Some(name) => runner.config().recipe_with(name, further)?.launch(
                name,
                &Facts {
                    task: &prompt,
                    task_file: prompt_file,
                    model: request.model.as_deref(),
                    token_cap: request.token_cap,
                    providers: &names,
                    policy,
                },
            )?,
        };
        if request.shell.is_some() {
            launch.argv.clone_from(&request.command);
        }

        let reverts = || {
            if self.job.replay.is_none() {
                runner.suggest_reverts(&pinned.source, &pinned.base, &self.control.watch());
            }
            Ok(())
        };
        let (reverts, checkout) = in_parallel(reverts, || self.check_out(&pinned, &pinned.base));
        let checkout = reverts.and(checkout)?;
        checkout.notices().iter().try_for_each(|note| self.journal.notice(note))?;
        let mut fixtures = runner.binary.mounts(&image)?;
        fixtures.push(rootfs::file(TASK_FILE, &task));
        fixtures
            .push(Mount::ReadOnly { source: checkout.objects(), at: git::OBJECTS_INSIDE.into() });
        fixtures.extend(others.iter().flat_map(Shown::mounts));
        if workdir != Path::new(REPO) {
            fixtures.push(Mount::Link { at: REPO.into(), to: workdir.into() });
        }
        let service_env = services.variables();
        let plan = Plan {
            pinned,
            checkout,
            others,
            upstreams,
            image,
            root,
            kernel_access,
            engine,
            shared,
            fixtures,
            agent_fixtures,
            gateway,
            launch,
            task,
            history,
            service_env,
            model_env,
        };
        Ok((plan, services))
    }

    pub(super) fn check_out(&self, pinned: &Pinned, commit: &CommitId) -> Result<Checkout> {
        let Pinned { source, first, policy, environment, .. } = pinned;
        self.open_checkout(source, [commit, first], policy, environment.lock)
    }

    pub(super) fn open_checkout(
        &self,
        Source { mirror, access, .. }: &Source,
        [commit, urls_from]: [&CommitId; 2],
        policy: &Policy,
        lock: Lock,
    ) -> Result<Checkout> {
        let fetcher = Fetcher::new(self);
        let limits = &self.runner.config().limits;
        let request = CheckoutRequest {
            mirror,
            access,
            commit,
            urls_from,
            policy,
            lock,
            fetch_allow: &fetcher.allowed(mirror.origin())?,
            fetcher: &fetcher,
            jails: &self.runner.checkout_jails(),
            max_bytes: limits.checkout.as_u64(),
            reserve: limits.min_free_disk.as_u64(),
        };
        Ok(Checkout::open(request, &self.control.watch())?)
    }

    /// The request, after the question that it answers, and before the claims and a recipe's rules.
    fn task(&self, pinned: &Pinned, others: &[Shown]) -> Result<String> {
        let (request, policy) = (&self.job.request, &pinned.policy);
        let task = request.task.clone().unwrap_or_default();
        let claims = match policy.tool("mcp__jern__recall_claims") {
            Ok(()) => {
                self.runner.store()?.claims().briefing(&pinned.source.origin().id(), &task)?
            }
            Err(_) => None,
        };
        let session = self.job.session.as_ref();
        let task = match session
            .and_then(|session| Some((&session.title, session.question.as_ref()?)))
        {
            Some((first, question)) => {
                let first =
                    first.as_deref().map(|first| format!("The task was:\n{}\n\n", shorten(first)));
                format!(
                    "{}You asked:\n{}\n\nThe answer:\n{task}",
                    first.unwrap_or_default(),
                    shorten(question)
                )
            }
            None => task,
        };
        let rules = request.agent.is_some().then(|| policy.briefing(pinned.environment.lock));
        let is_begun = self.earlier.is_some() || request.work_tree == WorkTree::Take;
        let begun = (request.agent.is_some() && is_begun).then(|| BEGUN.into());
        let places: Vec<_> =
            others.iter().map(|it| format!("{OTHER_REPOS}/{}", it.pinned.name)).collect();
        let others = (request.agent.is_some() && !places.is_empty())
            .then(|| format!("Other repositories, which you can read: {}", places.join(", ")));
        let parts: Vec<_> =
            [task].into_iter().chain(begun).chain(others).chain(claims).chain(rules).collect();
        Ok(parts.join("\n\n").replace('\0', " "))
    }
}

/// Earlier text must leave room for the answer in one variable.
fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(10_000)]
}
