//! The cap on a run's use of the model.

use crate::config::Budget;

/// What has been used of the present round of a budget.
#[derive(Default)]
pub(super) struct Spending {
    pub(super) calls: u64,
    pub(super) tokens: u64,
}

impl Spending {
    /// Why no further call may be made.
    pub(super) fn exhausted(&self, budget: Budget) -> Option<String> {
        let limits =
            [(budget.llm_calls, self.calls, "model calls"), (budget.tokens, self.tokens, "tokens")];
        limits.into_iter().find_map(|(limit, used, unit)| {
            let limit = limit.filter(|limit| used >= limit.get())?;
            Some(format!("the budget is spent: {used} of {limit} {unit}"))
        })
    }
}
