//! Finds the tools and addresses in a conversation, at any depth.

use super::vocabulary::{self, Class};
use super::{Screen, not_allowed};
use crate::json::{Json, Object};
use crate::refusal::{Refusal, quote};
use crate::route::Api;
use crate::settings::Feature;

/// The keys that decide something here, besides those ending in `_url`.
const DECIDING: &[&str] =
    &["type", "url", "tools", "definition", "environment", "file_data", "file_id"];

impl Screen<'_> {
    pub(super) fn content(&mut self, json: &mut Json) -> Result<(), Refusal> {
        match json {
            Json::Array(items) => items.iter_mut().try_for_each(|item| self.content(item)),
            Json::Object(block) => self.block(block),
            _ => Ok(()),
        }
    }

    fn block(&mut self, block: &mut Object) -> Result<(), Refusal> {
        check_spelling(block)?;
        let kind = block.text("type").unwrap_or_default().to_owned();
        for (key, value) in &mut block.0 {
            match key.as_str() {
                key if vocabulary::is_data(&kind, key) => {}
                "tools" => self.tools(value)?,
                "definition" => {
                    if let Some((what, fix)) = self.tool(value)? {
                        return Err(not_allowed(&what, &fix));
                    }
                }
                "url" if vocabulary::is_source(&kind) => self.address(value)?,
                key if key.ends_with("_url") => self.address(value)?,
                // Some compatible upstreams fetch these. Base64 and file ids have no colon.
                "file_data" | "file_id" if matches!(value, Json::String(s) if s.contains(':')) => {
                    self.address(value)?
                }
                _ => self.content(value)?,
            }
        }
        Ok(())
    }

    fn address(&self, address: &Json) -> Result<(), Refusal> {
        match address {
            Json::Null => Ok(()),
            Json::String(url) if url.starts_with("data:") => Ok(()),
            Json::Object(holder) => {
                check_spelling(holder)?;
                holder.get("url").map_or(Ok(()), |url| self.address(url))
            }
            _ => self.require(Feature::RemoteUrls, "content given by URL instead of as data"),
        }
    }

    /// Leaves out the tools that are not allowed.
    pub(super) fn tools(&mut self, tools: &mut Json) -> Result<(), Refusal> {
        match tools {
            Json::Null => {}
            Json::Array(list) => {
                self.tools_offered += list.len();
                for mut tool in std::mem::take(list) {
                    match self.tool(&mut tool)? {
                        None => list.push(tool),
                        Some((what, fix)) => self.left_out(&what, &fix),
                    }
                }
                self.tools_kept += list.len();
            }
            // A `configuration_update` item holds lists to add, replace or remove.
            Json::Object(update) => {
                for (_, list) in update.0.iter_mut().filter(|(key, _)| key != "remove") {
                    self.tools(list)?;
                }
            }
            _ => return Err(Refusal::malformed("\"tools\" must be a list")),
        }
        Ok(())
    }

    /// If the tool is not allowed: what it is, and what would allow it.
    fn tool(&mut self, tool: &mut Json) -> Result<Option<(String, String)>, Refusal> {
        let Json::Object(tool) = tool else {
            return Err(Refusal::malformed("each tool must be an object"));
        };
        check_spelling(tool)?;
        if let Some((_, members)) = tool.0.iter_mut().find(|(key, _)| key == "tools") {
            self.tools(members)?;
        }
        let kind = match tool.get("type") {
            Some(Json::String(kind)) => kind,
            None if self.api == Api::Messages => "custom",
            _ => return Err(Refusal::malformed("each tool must have a \"type\"")),
        };
        let class = match tool.get("environment") {
            Some(Json::Object(place)) if kind == "shell" && place.text("type") == Some("local") => {
                check_spelling(place)?;
                Class::Plain
            }
            Some(_) if kind == "shell" => Class::Needs(Feature::HostedTools),
            _ => vocabulary::tool(self.api, kind),
        };
        Ok(self.objection(class, kind).map(|fix| (format!("the tool {}", quote(kind)), fix)))
    }
}

/// Upstreams written in Go match keys in any case, so `"Type"` would be a second `"type"` there.
fn check_spelling(object: &Object) -> Result<(), Refusal> {
    let lower = |key: &str| key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    for (key, _) in object.0.iter().filter(|(key, _)| !lower(key)) {
        let folded = key.to_uppercase().to_lowercase();
        if DECIDING.contains(&folded.as_str()) || folded.ends_with("_url") {
            return Err(Refusal::malformed(format!("write the key {} in lower case", quote(key))));
        }
    }
    Ok(())
}
