//! Values as JSON: an object is a list of keywords and values, an array is a vector, and null is
//! `:null`.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::Value as Json;

use super::Value;
use crate::error::{Error, Result};

/// serde_json parses no deeper, and drops and writes its own values by recursion.
const MAX_DEPTH: usize = 128;
/// A small value that shares its parts can stand for a document of any size.
const MAX_BYTES: usize = 128 << 20;
/// What serde_json allocates for an object that has an entry.
const OBJECT_BYTES: usize = 640;

impl Value {
    /// [`Value::to_json`] gives the same document back. Keys come in the order of the `Map`.
    pub fn from_json(json: &Json) -> Self {
        // Reversed, this order has each value after its children, and those from first to last.
        let (mut order, mut unvisited) = (Vec::new(), vec![json]);
        while let Some(json) = unvisited.pop() {
            order.push(json);
            match json {
                Json::Array(items) => unvisited.extend(items),
                Json::Object(entries) => unvisited.extend(entries.values()),
                _ => {}
            }
        }
        let mut done = Vec::new();
        for json in order.into_iter().rev() {
            let value = match json {
                Json::Null => Self::null(),
                Json::Bool(value) => Self::Bool(*value),
                Json::Number(number) => match (number.as_i128(), number.as_f64()) {
                    (Some(integer), _) => Self::Integer(integer),
                    (None, float) => float.map_or_else(Self::null, Self::Float),
                },
                Json::String(text) => text.as_str().into(),
                Json::Array(items) => Self::vector(done.drain(done.len() - items.len()..)),
                Json::Object(entries) => {
                    let values = done.drain(done.len() - entries.len()..);
                    Self::plist(entries.keys().map(String::as_str).zip(values))
                }
            };
            done.push(value);
        }
        done.pop().unwrap_or_default()
    }

    /// Of two entries with one key the first counts, as for `plist-get`. A list that does not start
    /// with a keyword becomes an array, another keyword or a symbol its name, and `#inert` null.
    ///
    /// It fails, with an error that source can catch, on a procedure or an environment, past 128
    /// levels (so on a cycle) and past 128 MiB.
    pub fn to_json(&self) -> Result<Json> {
        serde_json::to_value(self).map_err(unwritable)
    }

    pub(crate) fn write_json(&self, out: impl std::io::Write) -> Result<()> {
        serde_json::to_writer(out, self).map_err(unwritable)
    }

    /// Parses a document, and keeps its keys in the order of the text.
    pub fn from_json_text(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map_err(|cause| Error::new(format!("cannot parse JSON: {cause}")))
    }
}

fn unwritable(cause: serde_json::Error) -> Error {
    Error::new(format!("cannot convert to JSON: {cause}"))
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        Bounded { value: self, depth: 0, bytes: &Cell::new(0) }.serialize(out)
    }
}

struct Bounded<'a> {
    value: &'a Value,
    depth: usize,
    /// About how much a `serde_json::Value` of all that was visited would take.
    bytes: &'a Cell<usize>,
}

impl Bounded<'_> {
    fn count<E: serde::ser::Error>(&self, bytes: usize) -> std::result::Result<(), E> {
        self.bytes.set(self.bytes.get() + bytes);
        if self.bytes.get() > MAX_BYTES {
            return Err(E::custom(format!("it takes more than {} MiB", MAX_BYTES >> 20)));
        }
        Ok(())
    }

    fn child<'a>(&'a self, value: &'a Value) -> Bounded<'a> {
        Bounded { value, depth: self.depth + 1, bytes: self.bytes }
    }

    fn string<S: Serializer>(&self, text: &str, out: S) -> std::result::Result<S::Ok, S::Error> {
        self.count(text.len())?;
        out.serialize_str(text)
    }

    fn object<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        self.count(OBJECT_BYTES)?;
        let (mut items, mut seen, mut entries) = (self.value.iter(), HashSet::new(), Vec::new());
        while let Some(key) = items.next() {
            let (Some(name), Some(value)) = (key.as_keyword(), items.next()) else {
                let list = self.value.brief();
                let cause = format!("{list} does not alternate keywords and values");
                return Err(S::Error::custom(cause));
            };
            self.count(size_of::<Json>() + name.len())?;
            if seen.insert(name) {
                entries.push((name, self.child(value)));
            }
        }
        out.collect_map(entries)
    }
}

impl Serialize for Bounded<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        let value = self.value;
        if self.depth > MAX_DEPTH {
            let cause = format!("it contains itself, or is nested more than {MAX_DEPTH} deep");
            return Err(S::Error::custom(cause));
        }
        self.count(size_of::<Json>())?;
        match value {
            Value::Inert => out.serialize_unit(),
            Value::Keyword(_) if value.is_null() => out.serialize_unit(),
            Value::Bool(value) => out.serialize_bool(*value),
            Value::Integer(integer) => match (i64::try_from(*integer), u64::try_from(*integer)) {
                (Ok(signed), _) => out.serialize_i64(signed),
                (_, Ok(unsigned)) => out.serialize_u64(unsigned),
                _ => Err(S::Error::custom(format!("{integer} does not fit in 64 bits"))),
            },
            Value::Float(float) => out.serialize_f64(*float),
            Value::Text(text) => self.string(text.as_str(), out),
            Value::Symbol(name) | Value::Keyword(name) => self.string(name.as_str(), out),
            Value::Vector(vector) => out.collect_seq(vector.items().iter().map(|v| self.child(v))),
            Value::Nil => self.object(out),
            Value::Pair(pair) if value.is_list() => match pair.car {
                Value::Keyword(_) => self.object(out),
                _ => out.collect_seq(value.iter().map(|item| self.child(item))),
            },
            _ => Err(S::Error::custom(format!("{} is not data", value.brief()))),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        input.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> std::result::Result<Value, E> {
        Ok(Value::null())
    }

    fn visit_bool<E>(self, value: bool) -> std::result::Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> std::result::Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> std::result::Result<Value, E> {
        Ok(Value::Integer(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> std::result::Result<Value, E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> std::result::Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element()? {
            items.push(item);
        }
        Ok(Value::vector(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> std::result::Result<Value, A::Error> {
        let (mut items, mut indices) = (Vec::new(), HashMap::new());
        while let Some((key, value)) = input.next_entry::<String, Value>()? {
            match indices.entry(key) {
                // The last counts, as it does in a `serde_json::Value`.
                Entry::Occupied(earlier) => items[*earlier.get()] = value,
                Entry::Vacant(new) => {
                    items.extend([Value::keyword(new.key()), value]);
                    new.insert(items.len() - 1);
                }
            }
        }
        Ok(Value::list(items))
    }
}
