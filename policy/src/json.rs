//! Reading JSON so that a document has exactly one meaning.

use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The largest baseline, profile or `jern.json`.
pub const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

pub(crate) type Object = Map<String, Value>;

pub(crate) fn is_comment(key: &str) -> bool {
    key.starts_with("//")
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Object, String> {
    if bytes.len() > MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES / 1024;
        return Err(format!("is over the limit of {limit} KiB; list folders rather than files"));
    }
    let text = str::from_utf8(bytes)
        .map_err(|error| format!("is not UTF-8 text ({error}); save it as UTF-8"))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.trim().is_empty() {
        return Err("is empty; write a JSON object, like {\"policy\": {}}".into());
    }
    serde_json::from_str::<UniqueKeys>(text).map_err(describe)?;
    match serde_json::from_str(text).map_err(describe)? {
        Value::Object(object) => Ok(object),
        _ => Err("must be a JSON object, like {\"policy\": {}}".into()),
    }
}

fn describe(error: serde_json::Error) -> String {
    if error.is_data() {
        format!("{error}; merge the two, or number comments as \"//1\" and \"//2\"")
    } else {
        format!(
            "is not valid JSON: {error}; use straight double quotes, no comma after a last item, \
             and \"//\" keys for comments"
        )
    }
}

/// The RFC 8785 form.
pub(crate) fn canonical(object: &Object) -> Result<String, String> {
    serde_json_canonicalizer::to_string(object)
        .map_err(|error| format!("has no canonical form: {error}"))
}

/// Any JSON in which no object repeats a key. `Value` would keep the last one silently, and a
/// reviewer may have read the first.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = map.next_key::<String>()? {
            if let Some(key) = seen.replace(key) {
                return Err(Error::custom(format!("duplicate key {key:?}")));
            }
            map.next_value::<Self>()?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}
