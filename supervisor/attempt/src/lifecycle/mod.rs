//! One attempt, in the order in which it happens.

mod agent;
mod allowed;
mod artifacts;
mod builtin;
mod earlier;
mod environment;
mod fetcher;
mod gateway;
mod history;
mod judge;
mod kernel_access;
mod link;
mod live;
mod memory;
mod not_started;
mod other_repos;
mod pin;
mod plan;
mod recording;
mod root_setup;
mod setup;
mod starting_change;
mod terminals;
mod tests;
mod tools;
mod upstreams;
mod variables;
mod watchdog;
mod work_tree;
mod workspace;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Builder, Scope};

use evidence::{Credentials, Ended, Event, Outcome, Phase, Receipt, Recorder, Started};
use git::Origin;
use monitor_client::Role;

use self::earlier::Earlier;
use self::link::{Broker, Models};
use self::live::Live;
use crate::error::{Error, Result, failed};
use crate::journal::Journal;
use crate::resources::{Extent, Resources};
use crate::threads::{self, in_parallel};
use crate::{Control, Job, Runner};

struct Attempt<'a> {
    runner: &'a Runner,
    job: &'a Job,
    control: &'a Control,
    journal: Arc<Journal>,
    /// The attempt that it goes on from.
    earlier: Option<Earlier>,
    work_tree: Option<work_tree::Listing>,
    /// Whether a command has run. From then on, no error counts as a rejection.
    ran: AtomicBool,
}

impl Attempt<'_> {
    fn pass<'s>(
        &self,
        origin: Result<Origin>,
        allocated: impl FnOnce() -> Result<(Broker, Resources)>,
        scope: &'s Scope<'s, '_>,
    ) -> Result<Outcome> {
        self.control.cancel.check()?;
        self.job.request.check()?;
        crate::check_can_confine()?;
        let (plan, mut services) = self.plan(self.pin(&origin?)?)?;
        let (broker, mut resources) = match (plan.extent(), plan.upstreams.settings.len()) {
            (Extent::Usual, 0) => allocated()?,
            // What was made before the baseline was read will not do.
            wanted => allocated()
                .map(drop)
                .and_then(|()| self.runner.allocate(self.job, self.control, wanted))?,
        };
        self.work_tree.iter().for_each(work_tree::Listing::hurry);
        let start = self.starting_change(&plan)?;

        let first = plan.pinned.environment.setup.as_ref().map_or(Phase::Agent, |_| Phase::Setup);
        let mut live = Live::new(self, &plan, &resources, (broker, &mut services), first)?;
        let layers = live.set_up()?;
        let result = live.run_agent(&layers, start)?;
        let (stopped, judgement) = in_parallel(|| live.stop(), || self.judge(&plan, &result));

        let ending = self.record_ending(&result, stopped, &resources);
        self.keep_agent_results(&plan, &result)?;
        let test = |change: &_| match ending {
            Ok(()) => self.run_tests(&plan, (&mut resources, &mut services), &layers, change),
            Err(_) => Ok(None),
        };
        let verified = judgement.and_then(|judgement| self.record_verdict(judgement, test));
        // Unmounting takes as long as publishing does. If no thread starts, it happens at once.
        let Resources { disk, network, group } = resources;
        let _ = Builder::new().spawn_scoped(scope, || drop((result, layers, disk)));
        drop((network, group));
        ending?;
        match verified? {
            judge::Decision::Refused => Ok(Outcome::Refused),
            judge::Decision::NoChange => Ok(Outcome::NoChange),
            judge::Decision::Publish(_)
                if !self.job.request.publishes() || self.job.replay.is_some() =>
            {
                Ok(Outcome::NotPublished)
            }
            judge::Decision::Publish(change) => self.publish(&plan, *change),
        }
    }

    fn mention_work_tree(&self) -> Result<()> {
        self.work_tree.iter().try_for_each(|listing| listing.report(&self.journal))
    }

    fn finish(self, result: Result<Outcome>) -> Receipt {
        // If the log cannot take a notice, finishing says so.
        let _ = self.mention_work_tree();
        let mut recorder = self.journal.recorder();
        if let Err(error) = self.runner.state().audit_egress(recorder.receipt()) {
            let text = format!("The audit log lacks this attempt's hosts: {error}");
            let _ = recorder.append(Event::Notice { text });
        }
        let ran = self.ran.load(Ordering::Relaxed);
        let (outcome, error) = match result {
            Ok(outcome) => (outcome, None),
            Err(_) if self.control.cancel.is_cancelled() && recorder.receipt().ended.is_none() => {
                let _ =
                    recorder.append(Event::AgentEnded { ended: Ended::Cancelled, exit_code: None });
                (Outcome::Failed, Some(Error::Cancelled.to_string()))
            }
            Err(Error::Invalid(why)) if !ran => (Outcome::Rejected, Some(why)),
            Err(error) => (Outcome::Failed, Some(error.to_string())),
        };
        self.runner.finish(&mut recorder, outcome, error)
    }
}

impl Runner {
    /// Runs an attempt to its end. Whatever goes wrong is on the receipt.
    pub fn run(&self, job: &Job, control: &Control) -> Receipt {
        let origin = Origin::parse(&job.request.repo).map_err(Error::from);
        // Before this attempt has a folder, or it would be the `last` itself.
        let earlier =
            match job.request.from.as_ref().map(|name| Earlier::find(self, name)).transpose() {
                Ok(earlier) => earlier,
                Err(error) => return self.refuse_to_run(job, error),
            };
        let job = &mut job.clone();
        job.request.agent = job.request.agent().map(Into::into);
        job.request.task =
            job.request.task.take().or_else(|| earlier.as_ref()?.receipt.task.clone());
        let rev = job.request.rev.clone().or_else(|| earlier.as_ref()?.rev.clone());
        std::thread::scope(|scope| {
            // It takes longest, so it starts first.
            let allocated =
                threads::start(scope, || self.allocate(job, control, (Extent::Usual, 0)));
            let journal = match self.begin(job, origin.as_ref().ok(), rev) {
                Ok(recorder) => Arc::new(Journal::new(recorder)),
                Err(error) => return error.to_receipt(&job.id),
            };
            let work_tree = origin
                .as_ref()
                .ok()
                .and_then(|origin| work_tree::Listing::start(&job.request, origin));
            let attempt = Attempt {
                runner: self,
                job,
                control,
                journal,
                earlier,
                work_tree,
                ran: false.into(),
            };
            let result = attempt.pass(origin, allocated, scope);
            attempt.finish(result)
        })
    }

    fn allocate(
        &self,
        job: &Job,
        control: &Control,
        (extent, upstreams): (Extent, usize),
    ) -> Result<(Broker, Resources)> {
        crate::check_can_confine()?;
        Resources::new(self, &[Role::Broker, Role::Init], extent, |group, network| {
            let has_models =
                job.replay.is_some() || self.config().gateway.providers().next().is_some();
            let models = || Ok(Models { recording: recording::sockets(self, job, control)? });
            let models: Result<_> = has_models.then(models).transpose();
            Broker::start(self, group, network, upstreams, models?)
        })
    }

    /// Signs a record of an attempt that must not run, with `error` as its cause.
    pub fn refuse_to_run(&self, job: &Job, error: Error) -> Receipt {
        let origin = Origin::parse(&job.request.repo).ok();
        match self.begin(job, origin.as_ref(), job.request.rev.clone()) {
            Ok(mut recorder) => {
                self.finish(&mut recorder, error.outcome(), Some(error.to_string()))
            }
            Err(error) => error.to_receipt(&job.id),
        }
    }

    fn begin(&self, job: &Job, origin: Option<&Origin>, rev: Option<String>) -> Result<Recorder> {
        let request = &job.request;
        let mut credentials = Credentials::default();
        for (name, value) in request.secrets.iter().take(crate::request::MAX_LIST) {
            // The request's own check rejects a secret that cannot be masked.
            let _ = credentials.add(name, value);
        }
        let (dir, limit) = (self.state().attempt_dir(&job.id)?, self.config().limits.output);
        let mut recorder =
            Recorder::create(&dir, &self.state().keys()?, credentials, limit.as_u64())?;
        // The recorder's lock comes first, so that no recovery takes the attempt for a dead one.
        self.state().mark_unfinished(&job.id)?;
        recorder.append(Started {
            // Text that is no origin may be a URL with a password in it.
            repo: origin.map(Origin::location).unwrap_or_default(),
            repo_id: origin.map(Origin::id).unwrap_or_default(),
            rev,
            task: request.task.clone(),
            command: match (&request.shell, &request.command[..]) {
                (Some(_), []) => vec!["$SHELL".into()],
                (_, command) => command.into(),
            },
            agent: request.agent().map(Into::into),
            session: job.session.as_ref().map(|session| session.id.clone()),
            caller: job.caller.clone(),
            try_number: job.try_number,
            replay_of: job.replay.as_ref().map(|replay| replay.of.clone()),
            ..Started::default()
        })?;
        for text in job.notices.iter().chain(job.replay.iter().flat_map(|it| &it.notices)).cloned()
        {
            recorder.append(Event::Notice { text })?;
        }
        Ok(recorder)
    }

    /// If the evidence cannot be signed, the receipt still says what happened, and says that too.
    pub(crate) fn finish(
        &self,
        recorder: &mut Recorder,
        outcome: Outcome,
        error: Option<String>,
    ) -> Receipt {
        match recorder.finish(outcome, error.clone()) {
            Ok(receipt) => {
                self.state().mark_finished(&receipt.attempt);
                receipt
            }
            Err(cause) => {
                let cause = failed(format!("the evidence is incomplete and unsigned: {cause}"));
                let error = error.map_or(cause.to_string(), |error| format!("{error}; {cause}"));
                let error = recorder.credentials().mask_text(&error).into_owned();
                let outcome = if outcome == Outcome::Published { outcome } else { Outcome::Failed };
                let mut receipt = recorder.receipt().clone();
                receipt.apply(&Event::Finished { outcome, error: Some(error) });
                receipt
            }
        }
    }
}
