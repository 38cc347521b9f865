//! `replay`.

use std::path::Path;

use agent_runtime::{Error, Nobody, Recorded, Replay, Result};

use crate::console::{notice, print};
use crate::context::Context;

/// A faithful replay prints nothing.
pub(crate) fn replay(mut context: Context, trace: &Path, policy: Option<&Path>) -> Result<()> {
    let recorded = Recorded::at(trace)?;
    context.places.trusts_all = true;
    let mut configuration = context.configure(&mut Nobody)?;
    let swapped = policy.or(context.flags.policy_baseline.as_deref());
    Replay::configure(&recorded, &mut configuration, swapped)?.iter().for_each(|it| notice(it));
    let budget = &mut configuration.settings.budget;
    budget.llm_calls = context.flags.budget.or(budget.llm_calls);
    let replay = Replay::of(&recorded, configuration, context.package()?, context.flags.auto)?;
    replay.notices.iter().for_each(|text| notice(text));
    if let Some(divergence) = &replay.divergence {
        print(&(divergence.to_text() + "\n"))?;
    }
    match (partial(&replay), replay.divergence) {
        (Some(partial), _) => Err(Error::Failed(partial)),
        (None, Some(_)) => Err(Error::Failed("the replay differs from the trace".into())),
        (None, None) => Ok(()),
    }
}

pub(crate) fn partial(Replay { gaps, effects, .. }: &Replay) -> Option<String> {
    let gaps = (!gaps.is_empty()).then(|| gaps.join(", "))?;
    Some(format!("partial: {gaps}; its first {effects} effects replay as recorded"))
}
