//! Screens Gemini's requests, in which a tool is named by a key, and each key has two spellings.

use super::{Screen, vocabulary};
use crate::json::{Json, Object};
use crate::refusal::{Refusal, quote};
use crate::settings::Feature;

/// Protocol buffers read `fileData` and `file_data` alike.
fn folded(key: &str) -> String {
    key.replace('_', "").to_lowercase()
}

impl Screen<'_> {
    pub(super) fn gemini_fields(
        &mut self,
        request: Object,
        model: &str,
    ) -> Result<Object, Refusal> {
        let mut kept = Vec::new();
        for (name, mut value) in request.0 {
            let key = folded(&name);
            if !self.keeps_field(vocabulary::field(self.api, &key), &name, &value)? {
                continue;
            }
            match (key.as_str(), &mut value) {
                // Only the path's model has been checked.
                ("model", _) => value = Json::String(format!("models/{model}")),
                ("tools", Json::Array(tools)) => self.gemini_tools(tools)?,
                ("tools", Json::Null) => {}
                ("tools", _) => return Err(Refusal::malformed("\"tools\" must be a list")),
                ("generatecontentrequest", Json::Object(inner)) => {
                    *inner = self.gemini_fields(std::mem::take(inner), model)?;
                }
                ("generatecontentrequest", _) => {
                    return Err(Refusal::malformed(format!("{} must be an object", quote(&name))));
                }
                ("contents" | "systeminstruction", parts) => self.gemini_parts(parts)?,
                _ => {}
            }
            kept.push((name, value));
        }
        Ok(Object(kept))
    }

    fn gemini_tools(&mut self, tools: &mut Vec<Json>) -> Result<(), Refusal> {
        for tool in std::mem::take(tools) {
            let Json::Object(Object(mut kinds)) = tool else {
                return Err(Refusal::malformed("each tool must be an object"));
            };
            self.tools_offered += kinds.len();
            kinds.retain(|(kind, _)| {
                let fix = self.objection(vocabulary::tool(self.api, &folded(kind)), kind);
                fix.inspect(|fix| self.left_out(&format!("the tool {}", quote(kind)), fix))
                    .is_none()
            });
            self.tools_kept += kinds.len();
            tools.extend((!kinds.is_empty()).then_some(Json::Object(Object(kinds))));
        }
        Ok(())
    }

    /// A function's arguments and its response are data, whatever their keys.
    fn gemini_parts(&self, json: &Json) -> Result<(), Refusal> {
        match json {
            Json::Array(items) => items.iter().try_for_each(|item| self.gemini_parts(item)),
            Json::Object(part) => part.0.iter().try_for_each(|(key, value)| match &*folded(key) {
                "args" | "response" => Ok(()),
                "filedata" if !value.is_off() => {
                    self.require(Feature::RemoteUrls, "content given by URL instead of as data")
                }
                _ => self.gemini_parts(value),
            }),
            _ => Ok(()),
        }
    }
}
