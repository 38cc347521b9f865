//! The providers' field names and tool types, as their SDKs list them.

use crate::route::Api;
use crate::settings::Feature::{self, *};

#[derive(Clone, Copy)]
pub(super) enum Class {
    /// Reaches no network from the provider, and shows in the reply's usage.
    Plain,
    Needs(Feature),
    Unknown,
}

const COMMON_FIELDS: &str =
    "model stream tools tool_choice metadata service_tier temperature top_p";

const MESSAGES_FIELDS: &str = "messages system max_tokens stop_sequences top_k thinking \
    output_config output_format cache_control context_management compaction diagnostics \
    inference_geo resumption server_timeout_minutes speed thread";

const OPENAI_FIELDS: &str = "moderation parallel_tool_calls prompt_cache_key prompt_cache_options \
    prompt_cache_retention reasoning safety_identifier store stream_options top_logprobs user";

const RESPONSES_FIELDS: &str = "input instructions include text truncation max_output_tokens \
    max_tool_calls previous_response_id context_management client_metadata image";

/// The last line is the sampling options that local servers add.
const CHAT_FIELDS: &str = "messages audio frequency_penalty presence_penalty function_call \
    functions logit_bias logprobs max_completion_tokens max_tokens modalities n prediction \
    reasoning_effort response_format seed stop verbosity \
    top_k min_p repetition_penalty thinking";

/// Gemini's names stand here in lower case, and without `_`.
const GEMINI_FIELDS: &str = "contents systeminstruction tools toolconfig safetysettings \
    generationconfig generatecontentrequest model servicetier store";

pub(super) fn field(api: Api, name: &str) -> Class {
    let plain: &[&str] = match api {
        Api::Messages => &[COMMON_FIELDS, MESSAGES_FIELDS],
        Api::Responses => &[COMMON_FIELDS, OPENAI_FIELDS, RESPONSES_FIELDS],
        Api::Chat => &[COMMON_FIELDS, OPENAI_FIELDS, CHAT_FIELDS],
        Api::Gemini if name == "cachedcontent" => return Class::Needs(StoredPrompts),
        Api::Gemini => &[GEMINI_FIELDS],
    };
    match name {
        "web_search_options" => Class::Needs(WebSearch),
        "mcp_servers" => Class::Needs(RemoteMcp),
        "container" => Class::Needs(HostedTools),
        "prompt" | "conversation" => Class::Needs(StoredPrompts),
        "background" | "background_options" => Class::Needs(Background),
        _ if plain.iter().flat_map(|list| list.split(' ')).any(|known| known == name) => {
            Class::Plain
        }
        _ => Class::Unknown,
    }
}

pub(super) fn holds_content(field: &str) -> bool {
    matches!(field, "messages" | "system" | "input" | "instructions" | "prompt" | "prediction")
}

pub(super) fn tool(api: Api, kind: &str) -> Class {
    // Versions are dates: `web_search_20250305`, `web_search_preview_2025_03_11`.
    let family = kind.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    match (api, family) {
        (_, "custom")
        | (Api::Responses | Api::Chat, "function")
        | (
            Api::Responses,
            "namespace"
            | "local_shell"
            | "shell"
            | "apply_patch"
            | "computer"
            | "computer_use_preview"
            | "tool_search"
            | "clock",
        )
        | (
            Api::Messages,
            "bash"
            | "text_editor"
            | "computer"
            | "computer_toolset"
            | "browser_toolset"
            | "memory"
            | "wait"
            | "tool_search_tool_regex"
            | "tool_search_tool_bm",
        ) => Class::Plain,
        (Api::Gemini, "functiondeclarations" | "computeruse") => Class::Plain,
        (
            Api::Gemini,
            "googlesearch" | "googlesearchretrieval" | "googlemaps" | "enterprisewebsearch",
        ) => Class::Needs(WebSearch),
        (Api::Gemini, "urlcontext") => Class::Needs(WebFetch),
        (Api::Gemini, "mcpservers") => Class::Needs(RemoteMcp),
        (Api::Gemini, "codeexecution" | "filesearch" | "retrieval") => Class::Needs(HostedTools),
        (Api::Gemini, _) => Class::Unknown,
        (_, "web_search" | "web_search_preview") => Class::Needs(WebSearch),
        (_, "web_fetch") => Class::Needs(WebFetch),
        (_, "mcp" | "mcp_toolset") => Class::Needs(RemoteMcp),
        (
            _,
            "code_execution"
            | "code_interpreter"
            | "programmatic_tool_calling"
            | "file_search"
            | "image_generation",
        ) => Class::Needs(HostedTools),
        _ => Class::Unknown,
    }
}

/// Whether a block's member is a record of an earlier turn, which the provider reads and never acts
/// on. A tool's arguments may well have a key called `image_url`.
pub(super) fn is_data(kind: &str, key: &str) -> bool {
    matches!(
        (kind, key),
        ("tool_use" | "server_tool_use" | "mcp_tool_use", "input")
            | ("local_shell_call" | "shell_call", "action")
            | ("tool_search_call", "arguments")
            | ("web_search_call", "action" | "results")
            | ("mcp_list_tools" | "mcp_tool_listing", "tools")
    )
}

/// Models that search the web with no tool in the request.
pub(super) fn model_searches(model: &str) -> bool {
    let model = model.to_lowercase();
    ["-search", "deep-research", ":online"].iter().any(|mark| model.contains(mark))
}

/// Whether a block's `url` is to be fetched. In a citation or a search result it is only text.
pub(super) fn is_source(kind: &str) -> bool {
    matches!(kind, "url" | "image" | "audio" | "video" | "document" | "file")
}
