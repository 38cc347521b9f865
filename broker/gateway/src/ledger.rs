//! What the attempt has spent, whether it may spend more, and the reports about both.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::time::Duration;

use evidence::ModelCall;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use crate::refusal::Refusal;
use crate::settings::Caps;

const MAX_NOTICES: usize = 32;

/// What the gateway tells its owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// An inference call has ended, well or badly. Sent once for each that was admitted.
    Call(ModelCall),
    /// A call was refused at a cap, so the agent should be ended. Sent once.
    CapReached(Cap),
    /// Something was refused or left out, for the operator to read. Each text is sent once, and at
    /// most 32 in all. It may quote the agent.
    Notice(String),
}

/// The limit that was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cap {
    TokenCap,
    BudgetTokens,
    BudgetCalls,
    /// A replay has had every recorded reply.
    Recording,
}

pub(crate) struct Ledger {
    caps: Caps,
    reports: mpsc::Sender<Report>,
    state: watch::Sender<State>,
}

/// An admitted call's place in the ledger.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
struct State {
    tokens: u64,
    /// Ended calls that cost something. One that the provider turned away is no turn of the model.
    calls: u64,
    /// Calls in flight, each as it would be reported if it ended now.
    open: BTreeMap<Ticket, ModelCall>,
    next: Ticket,
    capped: bool,
    settling: bool,
    notices: HashSet<String>,
}

impl Ledger {
    pub(crate) fn new(caps: Caps, reports: mpsc::Sender<Report>) -> Self {
        Self { caps, reports, state: watch::Sender::default() }
    }

    pub(crate) async fn admit(&self, call: &ModelCall) -> Result<Ticket, Refusal> {
        // Nothing is spent that cannot be recorded.
        let slot = self.reports.reserve().await.map_err(|_| Refusal::ended())?;
        self.change(|state| {
            if state.settling {
                return Err(Refusal::ended());
            }
            if let Some((cap, used, limit)) = state.reached(&self.caps) {
                if !std::mem::replace(&mut state.capped, true) {
                    slot.send(Report::CapReached(cap));
                }
                let message = format!("{cap} is used up ({used} of {limit}); stop now");
                return Err(Refusal::new(StatusCode::PAYMENT_REQUIRED, message));
            }
            state.next.0 += 1;
            state.open.insert(state.next, call.clone());
            Ok(state.next)
        })
    }

    /// For a call that was admitted and then not made.
    pub(crate) fn withdraw(&self, ticket: Option<Ticket>) {
        self.change(|state| state.open.remove(&ticket?));
    }

    pub(crate) async fn stop_at(&self, cap: Cap) {
        if !self.change(|state| std::mem::replace(&mut state.capped, true)) {
            let _ = self.reports.send(Report::CapReached(cap)).await;
        }
    }

    pub(crate) fn update(&self, ticket: Ticket, call: &ModelCall) {
        self.change(|state| state.open.get_mut(&ticket).map(|open| open.clone_from(call)));
    }

    /// Reports the call, unless that has been done.
    pub(crate) async fn close(&self, ticket: Ticket) {
        let slot = self.reports.reserve().await;
        self.change(|state| {
            let Some(call) = state.open.remove(&ticket) else { return };
            state.tokens = state.tokens.saturating_add(cost(&call));
            state.calls += u64::from(cost(&call) > 0);
            if let Ok(slot) = slot {
                slot.send(Report::Call(call));
            }
        });
    }

    pub(crate) async fn notice(&self, text: &str) {
        let Ok(slot) = self.reports.reserve().await else { return };
        self.change(|state| {
            if state.notices.len() < MAX_NOTICES && state.notices.insert(text.to_owned()) {
                slot.send(Report::Notice(text.to_owned()));
            }
        });
    }

    pub(crate) async fn settle(&self, grace: Duration) {
        self.change(|state| state.settling = true);
        let _ = tokio::time::timeout(grace, self.settled()).await;
        let late: Vec<Ticket> = self.change(|state| state.open.keys().copied().collect());
        for ticket in late {
            self.close(ticket).await;
        }
    }

    /// Waits until the attempt has ended and every call is reported.
    pub(crate) async fn settled(&self) {
        let _ =
            self.state.subscribe().wait_for(|state| state.settling && state.open.is_empty()).await;
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| result = Some(change(state)));
        result.expect("send_modify calls its closure")
    }
}

impl State {
    fn reached(&self, caps: &Caps) -> Option<(Cap, u64, u64)> {
        // A client may call again on seeing the last event, before its stream has closed.
        let counted = self.open.values().filter(|call| !call.estimated).map(cost);
        let tokens = counted.fold(self.tokens, u64::saturating_add);
        [
            (Cap::TokenCap, tokens.saturating_add(caps.spent), caps.token_cap),
            (Cap::BudgetTokens, tokens, caps.tokens),
            (Cap::BudgetCalls, self.calls + self.open.len() as u64, caps.llm_calls),
        ]
        .into_iter()
        .find_map(|(cap, used, limit)| Some((cap, used, limit.filter(|limit| used >= *limit)?)))
    }
}

fn cost(call: &ModelCall) -> u64 {
    call.input_tokens.saturating_add(call.output_tokens)
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TokenCap => "the token cap",
            Self::BudgetTokens => "budget.tokens of jern.json",
            Self::BudgetCalls => "budget.llm_calls of jern.json",
            Self::Recording => "the end of the recording",
        })
    }
}
