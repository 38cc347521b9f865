//! Each provider's arithmetic of tokens.

use serde::Deserialize;

use crate::route::Vendor;

/// What a call is charged if it ends now.
#[derive(Clone, Copy, Default)]
pub(crate) struct Charge {
    /// Includes `cached`.
    pub(crate) input: u64,
    /// Read from the provider's cache.
    pub(crate) cached: u64,
    pub(crate) output: u64,
    pub(crate) estimated: bool,
}

impl Charge {
    /// For a request that was sent and has no answer yet.
    pub(crate) fn unanswered(request_bytes: usize) -> Self {
        Self { input: tokens_in(request_bytes as u64), estimated: true, ..Self::default() }
    }

    fn combine(self, other: Self, how: fn(u64, u64) -> u64) -> Self {
        Self {
            input: how(self.input, other.input),
            cached: how(self.cached, other.cached),
            output: how(self.output, other.output),
            estimated: self.estimated || other.estimated,
        }
    }
}

/// An estimate, at four bytes to a token.
pub(crate) fn tokens_in(bytes: u64) -> u64 {
    bytes.div_ceil(4)
}

/// The `usage` object of any API.
#[derive(Default, Deserialize)]
pub(crate) struct Usage {
    #[serde(rename = "type")]
    kind: Option<String>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    #[serde(alias = "promptTokenCount")]
    prompt_tokens: Option<u64>,
    #[serde(alias = "candidatesTokenCount")]
    completion_tokens: Option<u64>,
    #[serde(rename = "thoughtsTokenCount")]
    thought_tokens: Option<u64>,
    #[serde(rename = "toolUsePromptTokenCount")]
    tool_prompt_tokens: Option<u64>,
    #[serde(alias = "totalTokenCount")]
    total_tokens: Option<u64>,
    input_tokens_details: Option<Details>,
    prompt_tokens_details: Option<Details>,
    cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "cachedContentTokenCount")]
    cache_read_input_tokens: Option<u64>,
    iterations: Option<Vec<Usage>>,
}

#[derive(Clone, Copy, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
}

impl Usage {
    /// Counts in a stream are running totals, and a later event may omit some.
    pub(crate) fn update(&mut self, later: Self) {
        for (count, later) in [
            (&mut self.input_tokens, later.input_tokens),
            (&mut self.output_tokens, later.output_tokens),
            (&mut self.prompt_tokens, later.prompt_tokens),
            (&mut self.completion_tokens, later.completion_tokens),
            (&mut self.thought_tokens, later.thought_tokens),
            (&mut self.tool_prompt_tokens, later.tool_prompt_tokens),
            (&mut self.total_tokens, later.total_tokens),
            (&mut self.cache_creation_input_tokens, later.cache_creation_input_tokens),
            (&mut self.cache_read_input_tokens, later.cache_read_input_tokens),
        ] {
            *count = later.filter(|later| *later > 0).or(*count);
        }
        self.input_tokens_details = later.input_tokens_details.or(self.input_tokens_details);
        self.prompt_tokens_details = later.prompt_tokens_details.or(self.prompt_tokens_details);
        self.iterations = later.iterations.or(self.iterations.take());
    }

    pub(crate) fn charge(&self, vendor: Vendor) -> Charge {
        match vendor {
            Vendor::Anthropic => self.anthropic(),
            Vendor::OpenAi => self.openai(),
            Vendor::Google => self.google(),
        }
    }

    /// Cached input is a part of the prompt's count. Thoughts and tools' results stand beside the two.
    fn google(&self) -> Charge {
        let sum =
            |parts: [Option<u64>; 2]| parts.into_iter().flatten().fold(0, u64::saturating_add);
        let input = sum([self.prompt_tokens, self.tool_prompt_tokens]);
        let rest = self.total_tokens.unwrap_or(0).saturating_sub(input);
        Charge {
            input,
            cached: self.cache_read_input_tokens.unwrap_or(0),
            output: sum([self.completion_tokens, self.thought_tokens]).max(rest),
            estimated: false,
        }
    }

    /// Cached and reasoning tokens are parts of the two counts, but Gemini and xAI count reasoning
    /// only in the total.
    fn openai(&self) -> Charge {
        let details = self.prompt_tokens_details.or(self.input_tokens_details);
        let input = self.prompt_tokens.max(self.input_tokens).unwrap_or(0);
        let rest = self.total_tokens.map(|total| total.saturating_sub(input));
        Charge {
            input,
            cached: details.and_then(|details| details.cached_tokens).unwrap_or(0),
            output: self.completion_tokens.max(self.output_tokens).max(rest).unwrap_or(0),
            estimated: false,
        }
    }

    /// Cached input stands beside `input_tokens`. Of the iterations, the model's own turns repeat
    /// the totals, while others, such as compaction, are in no total.
    fn anthropic(&self) -> Charge {
        let cached = self.cache_read_input_tokens;
        let parts = [self.input_tokens, self.cache_creation_input_tokens, cached];
        let total = Charge {
            input: parts.into_iter().flatten().fold(0, u64::saturating_add),
            cached: cached.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            estimated: false,
        };
        let (mut turns, mut others) = (Charge::default(), Charge::default());
        for iteration in self.iterations.iter().flatten() {
            let is_turn = matches!(iteration.kind.as_deref(), Some("message" | "fallback_message"));
            let sum = if is_turn { &mut turns } else { &mut others };
            *sum = sum.combine(iteration.anthropic(), u64::saturating_add);
        }
        total.combine(turns, u64::max).combine(others, u64::saturating_add)
    }
}
