//! Model requests as changes to earlier ones, so that a trace does not repeat the conversation.
//!
//! Writer and reader each hold the last request of a few slots. Conversations that take turns, such
//! as a parent's and a subagent's, settle in different slots.

use serde_json::{Value, json};

use crate::document::Object;

const SLOTS: usize = 8;

#[derive(Default)]
pub(crate) struct Requests {
    /// Each with its number. The one that was used last is at the end.
    slots: Vec<(u64, Object)>,
}

impl Requests {
    /// The keys of the `llm-call` event for this request.
    pub(crate) fn shorten(&mut self, request: &Object) -> Value {
        let shared = |(_, earlier): &(u64, Object)| {
            messages(earlier).iter().zip(messages(request)).take_while(|(a, b)| a == b).count()
        };
        let best = self.slots.iter().map(shared).zip(0..).max().filter(|&(kept, _)| kept > 0);
        let Some((kept, index)) = best else {
            let is_full = self.slots.len() == SLOTS;
            let slot = if is_full { self.slots.remove(0).0 } else { self.slots.len() as u64 };
            self.slots.push((slot, request.clone()));
            return json!({"slot": slot, "request": request});
        };
        let (slot, earlier) = self.slots.remove(index);
        let others = request.iter().filter(|(key, _)| *key != "messages");
        let (same, set): (Vec<_>, Vec<_>) =
            others.partition(|(key, value)| earlier.get(*key) == Some(value));
        let changes = json!({
            "keep": same.into_iter().map(|(key, _)| key).collect::<Vec<_>>(),
            "set": set.into_iter().map(|(key, it)| (key.clone(), it.clone())).collect::<Object>(),
            "keep_messages": kept,
            "add_messages": messages(request)[kept..],
        });
        self.slots.extend(apply(earlier, &changes).map(|request| (slot, request)));
        json!({"slot": slot, "changes": changes})
    }

    /// The whole request of an `llm-call` event, unless the event that it builds on is missing.
    pub(crate) fn restore(&mut self, event: &Value) -> Option<Object> {
        let whole = event["request"].as_object().cloned();
        let Some(slot) = event["slot"].as_u64().filter(|&slot| slot < SLOTS as u64) else {
            return whole;
        };
        let index = self.slots.iter().position(|(number, _)| *number == slot);
        let earlier = index.map(|index| self.slots.remove(index).1);
        let request = whole.or_else(|| apply(earlier?, &event["changes"]))?;
        self.slots.push((slot, request.clone()));
        Some(request)
    }
}

fn messages(request: &Object) -> &[Value] {
    request.get("messages").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn apply(mut earlier: Object, changes: &Value) -> Option<Object> {
    let mut request = changes["set"].as_object()?.clone();
    for key in changes["keep"].as_array()? {
        request.extend([earlier.remove_entry(key.as_str()?)?]);
    }
    let Value::Array(mut messages) = earlier.remove("messages")? else { return None };
    let kept = changes["keep_messages"].as_u64().filter(|&kept| kept <= messages.len() as u64)?;
    messages.truncate(kept as usize);
    messages.extend_from_slice(changes["add_messages"].as_array()?);
    request.insert("messages".into(), messages.into());
    Some(request)
}
