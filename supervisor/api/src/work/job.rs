//! From a queued request, and its session, to what the runner runs.

use attempt::{Control, Error, Job, Request, Result, SessionPin, SessionTurn};
use evidence::Receipt;
use store::{Attempt, Session, Taken};

use crate::access::Caller;
use crate::host::Host;
use crate::submission::Queued;

/// An attempt that must not run gets a receipt too. An error means that the store is out of reach.
pub(crate) fn run(
    host: &Host,
    taken: &Taken,
    max_tries: u32,
    control: &Control,
) -> Result<Receipt> {
    let attempt = &taken.attempt;
    let session = match attempt.session.as_ref().map(|id| host.store.session(id)).transpose() {
        Err(error @ store::Error::Unavailable { .. }) => return Err(error.into()),
        session => session,
    };
    let notice = |(n, lost_by): (u32, &String)| format!("Try {n} was lost with host {lost_by}.");
    let mut job = Job {
        id: attempt.id.clone(),
        caller: Some(attempt.caller.clone()),
        try_number: attempt.tries.max(1),
        notices: (1..).zip(&attempt.lost_by).map(notice).collect(),
        ..Job::new(Request::default())
    };
    let session = session.map_err(Error::from);
    Ok(match session.and_then(|session| prepare(host, taken, session, max_tries, &mut job)) {
        Ok(()) => host.runner().run(&job, control),
        Err(error) => host.runner().refuse_to_run(&job, error),
    })
}

fn prepare(
    host: &Host,
    taken: &Taken,
    session: Option<Session>,
    max_tries: u32,
    job: &mut Job,
) -> Result<()> {
    let (attempt, config) = (&taken.attempt, host.runner().config());
    let submission = Queued::read(&taken.request)?.submission(session.as_ref())?;
    job.request = submission.to_request(config)?;
    job.session = session.as_ref().map(|session| turn(session, &attempt.id)).transpose()?;

    // Links can have changed since it was accepted, and another host may have accepted it.
    let origin = config.api.allowed(&submission.repo)?;
    let origin = origin.ok_or_else(|| {
        Error::Invalid(format!(
            "the repository is not under api.repos on host {}",
            host.store.host()
        ))
    })?;
    let mut named = vec![origin.location()];
    let allowed = |repo: &str| -> Result<String> {
        let unlisted =
            || Error::Invalid("fetch_allow or with has a repository outside api.repos".into());
        Ok(config.api.allowed(repo)?.ok_or_else(unlisted)?.location())
    };
    for repo in &job.request.fetch_allow {
        named.push(allowed(repo)?);
    }
    for other in &mut job.request.with {
        other.repo = allowed(&other.repo)?;
        named.push(other.repo.clone());
    }
    if attempt.caller.starts_with("token:") {
        let mut callers = host.store.api_tokens().list()?.into_iter().map(Caller::from);
        if callers.any(|it| it.name == attempt.caller && !named.iter().all(|repo| it.may_see(repo)))
        {
            return Err(Error::Invalid("a repository is no longer one of the token's".into()));
        }
    }
    if origin.local_path().is_some() {
        job.request.repo = origin.location();
    }
    if attempt.tries > max_tries {
        job.try_number = attempt.tries - 1;
        let why = format!(
            "the attempt lost its host {} times, and fleet.max_tries is {}",
            job.try_number, max_tries
        );
        return Err(Error::Failed(why));
    }
    apply_cap(attempt, session.as_ref(), &mut job.request)
}

/// A session's totals hold its lost tries already. A single attempt's cap is lowered by its own.
fn apply_cap(attempt: &Attempt, session: Option<&Session>, request: &mut Request) -> Result<()> {
    let Some(cap) = request.token_cap else { return Ok(()) };
    match session.map(Session::tokens_spent) {
        Some(spent) if spent >= cap => Err(Error::Invalid(format!(
            "the session has spent {spent} tokens of its cap of {cap}; start a new session"
        ))),
        Some(_) => Ok(()),
        None if attempt.lost_tokens.total() >= cap => {
            Err(Error::Failed(format!("its lost tries spent the cap of {cap} tokens")))
        }
        None => {
            request.token_cap = Some(cap - attempt.lost_tokens.total());
            Ok(())
        }
    }
}

fn turn(session: &Session, attempt: &str) -> Result<SessionTurn> {
    let earlier = session.attempts.iter().take_while(|earlier| earlier.id != attempt);
    Ok(SessionTurn {
        id: session.id.clone(),
        title: Queued::read(&session.request)?.submission(None)?.task,
        pin: session.pin.clone().map(|pin| SessionPin {
            first_commit: pin.first_commit,
            policy_commit: pin.policy_commit,
            policy_digest: pin.policy.digest,
        }),
        last_commit: session.last_commit.clone(),
        totals: session.totals,
        question: session.question.clone(),
        earlier: earlier
            .filter_map(|one| Some((one.id.clone(), one.result.as_ref()?.outcome)))
            .collect(),
    })
}
