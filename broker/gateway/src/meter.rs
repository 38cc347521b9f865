//! Reads what a call cost from its reply. No I/O.

use serde::Deserialize;
use serde_json::Value;

use crate::route::Vendor;
use crate::sse::{Events, append};
use crate::usage::{Charge, Usage, tokens_in};

/// Above the limit on requests, because OpenAI repeats a request's tools beside its usage.
const MAX_DOCUMENT: usize = 64 << 20;

pub(crate) struct Meter {
    vendor: Vendor,
    framing: Framing,
    guess: Charge,
    written_bytes: u64,
    usage: Usage,
    /// Whether `usage` is the provider's last word.
    complete: bool,
    error: Option<String>,
    is_rate_limited: bool,
}

enum Framing {
    Plain(Vec<u8>),
    Stream(Events),
}

impl Meter {
    pub(crate) fn new(vendor: Vendor, stream: bool, guess: Charge) -> Self {
        let framing = match stream {
            true => Framing::Stream(Events::new(MAX_DOCUMENT)),
            false => Framing::Plain(Vec::new()),
        };
        Self {
            vendor,
            framing,
            guess,
            written_bytes: 0,
            usage: Usage::default(),
            complete: false,
            error: None,
            is_rate_limited: false,
        }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        match &mut self.framing {
            Framing::Plain(body) => {
                append(body, bytes, MAX_DOCUMENT);
                self.written_bytes += bytes.len() as u64;
            }
            Framing::Stream(events) => events.feed(bytes).iter().for_each(|data| self.event(data)),
        }
    }

    pub(crate) fn finish(&mut self) {
        match &self.framing {
            Framing::Plain(body) => {
                if let Ok(Holder { usage: Some(usage), .. }) = serde_json::from_slice(body) {
                    (self.usage, self.complete) = (usage, true);
                }
            }
            Framing::Stream(_) => self.feed(b"\n\n"),
        }
    }

    pub(crate) fn charge(&self) -> Charge {
        let counted = self.usage.charge(self.vendor);
        // As with a 429, the model never ran.
        if self.is_rate_limited && (counted.input, counted.output, self.written_bytes) == (0, 0, 0)
        {
            return Charge::default();
        }
        // No other call is free: some compatible upstreams write zeros where they do not count.
        if self.complete && (counted.input, counted.output) != (0, 0) {
            return counted;
        }
        Charge {
            input: if counted.input > 0 { counted.input } else { self.guess.input },
            cached: counted.cached,
            output: counted.output.max(tokens_in(self.written_bytes)),
            estimated: true,
        }
    }

    /// An error that came inside a stream, after its status said all was well.
    pub(crate) fn take_error(&mut self) -> Option<String> {
        self.error.take()
    }

    fn event(&mut self, data: &[u8]) {
        if data.trim_ascii() == b"[DONE]" && self.vendor == Vendor::OpenAi {
            self.complete = true;
        }
        let Ok(event) = serde_json::from_slice::<Event>(data) else { return };
        let choices = event.choices.unwrap_or_default();
        let candidates = event.candidates.unwrap_or_default();
        let deltas = choices.iter().map(|choice| &choice.delta).chain([&event.delta]);
        let deltas = deltas.chain(candidates.iter().map(|candidate| &candidate.content["parts"]));
        self.written_bytes += deltas.map(text_bytes).sum::<u64>();
        let nested =
            Holder::deserialize(&event.message).ok().or(event.response).unwrap_or_default();
        // The `error` event of the Responses API has its fields at the top.
        let is_error = event.kind.as_deref() == Some("error");
        let own = is_error.then_some((&event.message, &event.code));
        let inner = [&event.error, &nested.error].map(|error| (&error["message"], &error["code"]));
        if let Some((Value::String(text), code)) =
            inner.into_iter().chain(own).find(|(text, _)| text.is_string())
        {
            self.error = Some(text.clone());
            self.is_rate_limited |=
                code == "rate_limit_exceeded" || event.error["type"] == "rate_limit_error";
        }
        let Some(usage) = event.usage.or(nested.usage) else { return };
        self.usage.update(usage);
        self.complete |= match event.kind.as_deref() {
            Some("message_delta") => true,
            Some("response.completed" | "response.incomplete" | "response.failed") => true,
            Some(_) => false,
            // Every chunk has running totals. A prompt that is blocked gets no candidate.
            None if self.vendor == Vendor::Google => {
                !event.feedback["blockReason"].is_null()
                    || (!candidates.is_empty() && candidates.iter().all(|it| it.finish.is_some()))
            }
            // A chat chunk. Some upstreams send running totals beside the text.
            None => choices.is_empty(),
        };
    }
}

/// Input, output, whether they are estimates and whether a rate limit was met, as each vendor and framing reads a reply that
/// arrives `step` bytes at a time.
#[doc(hidden)]
pub fn meter_for_fuzzing(reply: &[u8], step: usize) -> Vec<(u64, u64, bool, bool)> {
    let read = |(vendor, stream)| {
        let mut meter = Meter::new(vendor, stream, Charge::unanswered(1));
        reply.chunks(step).for_each(|bytes| meter.feed(bytes));
        meter.finish();
        let charge = meter.charge();
        (charge.input, charge.output, charge.estimated, meter.is_rate_limited)
    };
    let vendors = [Vendor::Anthropic, Vendor::OpenAi, Vendor::Google].into_iter();
    vendors.flat_map(|vendor| [(vendor, true), (vendor, false)]).map(read).collect()
}

fn text_bytes(delta: &Value) -> u64 {
    match delta {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(members) => {
            members.iter().filter(|(key, _)| *key != "type").map(|(_, v)| text_bytes(v)).sum()
        }
        _ => 0,
    }
}

/// An event of any API. Only these places count, never text that a model wrote.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "usageMetadata")]
    usage: Option<Usage>,
    #[serde(default)]
    message: Value,
    #[serde(default)]
    code: Value,
    response: Option<Holder>,
    choices: Option<Vec<Choice>>,
    candidates: Option<Vec<Candidate>>,
    #[serde(default, rename = "promptFeedback")]
    feedback: Value,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    delta: Value,
}

#[derive(Default, Deserialize)]
struct Holder {
    #[serde(default)]
    error: Value,
    #[serde(alias = "usageMetadata")]
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    delta: Value,
}

#[derive(Deserialize)]
struct Candidate {
    #[serde(default)]
    content: Value,
    #[serde(rename = "finishReason")]
    finish: Option<String>,
}
