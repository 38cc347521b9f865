//! What a session's earlier attempts were asked, and what came of them.

use evidence::{Outcome, Receipt};

use super::Attempt;

/// With a task of the largest size, an agent's prompt must still fit one argument.
const MAX_BYTES: usize = 24 << 10;
const MAX_TEXT_BYTES: usize = 4 << 10;
const MAX_ITEMS: usize = 10;

impl Attempt<'_> {
    /// Oldest first. If not all fit, it is the first message and the latest ones. Empty outside a session.
    pub(super) fn history(&self) -> String {
        let earlier = self.job.session.as_ref().map_or(&[][..], |session| &session.earlier);
        let mut turns =
            (1..).zip(earlier).collect::<Vec<_>>().into_iter().map(|(number, (id, outcome))| {
                let receipt =
                    self.runner.state().attempt(id).ok().and_then(|dir| dir.receipt().ok());
                turn(number, *outcome, receipt.as_ref())
            });
        let Some(first) = turns.next() else { return String::new() };
        let head = format!("Earlier in this session, oldest first:\n\n{first}");
        let mut room = MAX_BYTES.saturating_sub(head.len() + 100);
        let fits =
            |turn: &String| room.checked_sub(turn.len()).inspect(|left| room = *left).is_some();
        let mut latest: Vec<_> = turns.rev().take_while(fits).collect();
        if let left_out @ 1.. = earlier.len() - 1 - latest.len() {
            latest.push(format!("({left_out} more messages are left out here.)\n\n"));
        }
        latest.into_iter().rev().fold(head, |all, turn| all + &turn).replace('\0', " ")
    }
}

fn turn(number: usize, outcome: Outcome, receipt: Option<&Receipt>) -> String {
    let Some(receipt) = receipt else {
        return format!("Message {number} is no longer kept.\nOutcome: {outcome}\n\n");
    };
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join("; "));
    let files = receipt
        .change
        .files
        .iter()
        .take(MAX_ITEMS)
        .map(|file| format!("{} ({})", file.path, file.status));
    let violations = receipt.violations.iter().take(MAX_ITEMS).map(ToString::to_string);
    let parts = [
        ("Your final message", receipt.final_message.clone(), MAX_TEXT_BYTES),
        ("You asked", receipt.question.clone(), MAX_TEXT_BYTES / 4),
        ("Outcome", Some(outcome.to_string()), MAX_TEXT_BYTES),
        ("Files", list(files.collect()), MAX_TEXT_BYTES / 8),
        ("Refused because", list(violations.collect()), MAX_TEXT_BYTES / 4),
        ("Error", receipt.error.clone(), MAX_TEXT_BYTES / 8),
    ];
    let parts = parts
        .into_iter()
        .filter_map(|(label, text, limit)| Some(format!("{label}: {}\n", cut(&text?, limit))));
    let message = cut(receipt.task.as_deref().unwrap_or_default(), MAX_TEXT_BYTES);
    format!("Message {number}: {message}\n{}\n", parts.collect::<String>())
}

/// Later lines are indented, so that none can pass for a label.
fn cut(text: &str, limit: usize) -> String {
    let mut text = text.trim().replace('\n', "\n  ");
    if text.len() > limit {
        text.replace_range(text.floor_char_boundary(limit).., "…");
    }
    text
}
