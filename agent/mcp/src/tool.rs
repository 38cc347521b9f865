//! Tools and their results, in the form that a model is given.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::error::Problem;

/// OpenAI's limit, which is the lowest.
const MAX_NAME: usize = 64;
const MAX_SERVER_NAME: usize = 40;
const MAX_RESULT: usize = 100_000;

/// One tool of a server. The name and description are the server's own: escape them for a terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// The server's own name for it, which [`Client::call`](crate::Client::call) takes.
    pub name: String,
    /// `mcp__SERVER__TOOL`, in the 64 letters, digits, `_` and `-` that every provider accepts.
    pub qualified_name: String,
    pub description: String,
    /// A JSON Schema for an object.
    pub input_schema: Value,
}

/// What a tool answered, as text of at most 100 kB.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub content: String,
    pub is_error: bool,
}

/// A policy tells servers apart by `mcp__SERVER__`, so no server's prefix may begin another's.
pub(crate) fn check_server_name(name: &str) -> Result<(), Problem> {
    let is_plain = (1..=MAX_SERVER_NAME).contains(&name.len()) && name.chars().all(is_plain);
    match is_plain && !name.contains("__") && !name.ends_with('_') {
        true => Ok(()),
        false => Err(Problem::Failed(format!(
            "needs another name: up to {MAX_SERVER_NAME} letters, digits, `-` and `_`, with no \
             `__` in it and no `_` at its end"
        ))),
    }
}

/// The tools of a whole list. Of two with one name, the first counts.
pub(crate) fn tools(server: &str, listed: Vec<Value>) -> Result<Vec<Tool>, Problem> {
    let (mut tools, mut taken) = (Vec::new(), BTreeSet::new());
    for mut tool in listed {
        let Some(name) = tool["name"].as_str().filter(|name| !name.is_empty()) else {
            return Err(Problem::Failed("lists a tool that has no name".into()));
        };
        let (name, qualified_name) = (name.to_owned(), qualified(server, name));
        let mut input_schema =
            Some(tool["inputSchema"].take()).filter(Value::is_object).unwrap_or(json!({}));
        input_schema["type"] = "object".into();
        let description = tool["description"].as_str().unwrap_or_default().into();
        if taken.insert(qualified_name.clone()) {
            tools.push(Tool { name, qualified_name, description, input_schema });
        }
    }
    Ok(tools)
}

/// A name that has to change gets a digest, so that it cannot take another tool's grant.
fn qualified(server: &str, tool: &str) -> String {
    let name = format!("mcp__{server}__{tool}");
    if name.len() <= MAX_NAME && name.chars().all(is_plain) {
        return name;
    }
    let digest = hex::encode(&Sha256::digest(tool)[..4]);
    let plain = name.chars().map(|c| if is_plain(c) { c } else { '_' });
    format!("{}_{digest}", plain.take(MAX_NAME - digest.len() - 1).collect::<String>())
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

impl ToolResult {
    pub(crate) fn read(result: &Value) -> Self {
        let blocks = result["content"].as_array().into_iter().flatten();
        let mut content = blocks.map(block_text).collect::<Vec<_>>().join("\n");
        if content.is_empty() && !result["structuredContent"].is_null() {
            content = result["structuredContent"].to_string();
        }
        if content.len() > MAX_RESULT {
            let kept = content.floor_char_boundary(MAX_RESULT - 100);
            let left_out = content.len() - kept;
            content.replace_range(kept.., &format!("\n[{left_out} more bytes are left out]"));
        }
        Self { content, is_error: result["isError"] == true }
    }
}

fn block_text(block: &Value) -> String {
    let kind = block["type"].as_str().unwrap_or("unknown");
    let block = block.get("resource").unwrap_or(block);
    match (block["text"].as_str(), block["uri"].as_str()) {
        (Some(text), _) => text.into(),
        (None, Some(uri)) => format!("[{kind}: {uri}]"),
        (None, None) => format!("[{kind} content is left out]"),
    }
}
