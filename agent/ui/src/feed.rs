//! All that the page shows. Each item knows when it last changed, so that only news is sent.

use agent_runtime::{Answer, Output};

use crate::settings::Settings;

#[derive(Default)]
pub(crate) struct Feed {
    pub(crate) revision: u64,
    /// Each with the revision of its last change.
    pub(crate) items: Vec<(u64, Item)>,
    pub(crate) is_busy: bool,
    pub(crate) approves_all: bool,
    pub(crate) settings: Settings,
    /// The last run of the tests, and whether all passed.
    pub(crate) tests: Option<(String, bool)>,
    /// The reply that is arriving.
    reply: Option<usize>,
    /// The calls that have no result yet, outermost first.
    calls: Vec<usize>,
    /// Whether the model has replied in this turn.
    has_replied: bool,
}

pub(crate) enum Item {
    Said(String),
    Reply(String),
    Notice(String),
    Error(String),
    Receipt(String),
    Call {
        subject: String,
        input: String,
        diff: Option<String>,
        result: Option<(String, bool)>,
    },
    Question(Asked),
    /// The agent looked for a file such as `AGENTS.md`, and found none.
    Nothing,
}

pub(crate) struct Asked {
    pub(crate) subject: String,
    pub(crate) detail: String,
    pub(crate) prompt: String,
    pub(crate) always: Option<String>,
    pub(crate) answer: Option<Answer>,
}

impl Feed {
    pub(crate) fn add(&mut self, item: Item) -> usize {
        self.reply = None;
        self.items.push((self.revision, item));
        self.items.len() - 1
    }

    pub(crate) fn show(&mut self, output: Output<'_>) {
        match output {
            Output::Text(piece) => match self.reply.and_then(|at| self.edit(at)) {
                Some(Item::Reply(text)) => *text += piece,
                _ => self.reply = Some(self.add(Item::Reply(piece.into()))),
            },
            Output::EndOfReply => (self.reply, self.has_replied) = (None, true),
            // The default agent's line for a call, which has its own item here.
            Output::Line(line) if line.starts_with("→ ") => {}
            Output::Line(text) | Output::Notice(text) => _ = self.add(Item::Notice(text.into())),
            Output::Call { subject, input, diff } => {
                let (subject, input, diff) =
                    (subject.into(), format!("{input:#}"), diff.map(Into::into));
                let at = self.add(Item::Call { subject, input, diff, result: None });
                self.calls.push(at);
            }
            Output::Result { content, is_error } => self.end_call(content, is_error),
        }
    }

    /// False if that question is not open, or does not offer that answer.
    pub(crate) fn answer(&mut self, at: usize, given: Answer) -> bool {
        match self.edit(at) {
            Some(Item::Question(Asked { answer: answer @ None, always, .. }))
                if always.is_some() || matches!(given, Answer::Yes | Answer::No) =>
            {
                *answer = Some(given);
                true
            }
            _ => false,
        }
    }

    pub(crate) fn answer_of(&self, at: usize) -> Option<Answer> {
        let (_, Item::Question(asked)) = self.items.get(at)? else { return None };
        asked.answer
    }

    pub(crate) fn become_idle(&mut self) {
        while !self.calls.is_empty() {
            self.end_call("The turn ended before this call did.", true);
        }
        (self.is_busy, self.has_replied) = (false, false);
    }

    fn end_call(&mut self, content: &str, is_error: bool) {
        let is_preparing = !self.has_replied;
        match self.calls.pop().and_then(|at| self.edit(at)) {
            Some(item @ Item::Call { diff: None, .. }) if is_preparing && is_error => {
                *item = Item::Nothing
            }
            Some(Item::Call { result, .. }) => *result = Some((content.into(), is_error)),
            _ => {}
        }
    }

    fn edit(&mut self, at: usize) -> Option<&mut Item> {
        let (revision, item) = self.items.get_mut(at)?;
        *revision = self.revision;
        Some(item)
    }
}
