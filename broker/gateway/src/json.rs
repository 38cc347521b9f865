//! A request body as a tree that means one thing.
//!
//! The provider gets this tree written out again, never the agent's bytes. `serde_json::Value` will
//! not do: it drops a repeated key silently, has no bound on its size, and sorts keys, while the order
//! of a schema's properties steers what a model writes.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::Number;

/// Two bytes of input can cost 32 of memory, so the body's size alone is no bound.
const MAX_VALUES: usize = 1_000_000;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Json {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Vec<Json>),
    Object(Object),
}

/// Members in their first order, each key once.
#[derive(Default)]
pub(crate) struct Object(pub(crate) Vec<(String, Json)>);

impl Json {
    pub(crate) fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_slice(bytes);
        let json = Reader { remaining: &Cell::new(MAX_VALUES) }.deserialize(&mut parser)?;
        parser.end()?;
        Ok(json)
    }

    /// Whether a field with this value asks for nothing.
    pub(crate) fn is_off(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => true,
            Self::Array(items) => items.is_empty(),
            _ => false,
        }
    }
}

impl Object {
    /// A member's value. Null counts as absent, as it does to the providers.
    pub(crate) fn get(&self, key: &str) -> Option<&Json> {
        let (_, value) = self.0.iter().find(|(name, _)| name == key)?;
        (!matches!(value, Json::Null)).then_some(value)
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            Json::String(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Json> {
        let at = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(at).1)
    }

    pub(crate) fn set(&mut self, key: &str, value: Json) {
        self.remove(key);
        self.0.push((key.to_owned(), value));
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    remaining: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Json, D::Error> {
        let too_many = || D::Error::custom(format!("more than {MAX_VALUES} values"));
        self.remaining.set(self.remaining.get().checked_sub(1).ok_or_else(too_many)?);
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Json, E> {
        Number::from_f64(value).map(Json::Number).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(Json::String(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut members = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            members.push((key, map.next_value_seed(self)?));
        }
        let mut seen = HashSet::new();
        if let Some((key, _)) = members.iter().find(|(key, _)| !seen.insert(key)) {
            return Err(A::Error::custom(format!("duplicate key {}", crate::refusal::quote(key))));
        }
        Ok(Json::Object(Object(members)))
    }
}
