//! A JSON file that a person wrote, with errors that give its name and line.

use std::fmt;
use std::path::Path;

use policy::MAX_DOCUMENT_BYTES;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::error::{Error, Result};
use crate::folder::{Folder, read_path};

pub(crate) type Object = Map<String, Value>;

pub(crate) struct Document {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) object: Object,
}

impl Document {
    pub(crate) fn at(path: &Path) -> Result<Option<Self>> {
        let bytes = read_path(path, MAX_DOCUMENT_BYTES)?;
        bytes.map(|bytes| Self::parse(path.display().to_string(), bytes)).transpose()
    }

    pub(crate) fn within(folder: &Folder, name: &str) -> Result<Option<Self>> {
        let bytes = folder.read(name, MAX_DOCUMENT_BYTES)?;
        bytes.map(|bytes| Self::parse(folder.name_of(name), bytes)).transpose()
    }

    pub(crate) fn parse(name: String, bytes: Vec<u8>) -> Result<Self> {
        match policy::parse_document(&bytes) {
            Ok(object) => Ok(Self { name, bytes, object }),
            Err(problem) => Err(Error::Invalid(format!("{name}: {problem}"))),
        }
    }

    /// The document without its comments, as a `T`.
    pub(crate) fn typed<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(without_comments(&self.object)).map_err(|error| {
            let keys = error.path().iter().map_while(|segment| match segment {
                Segment::Map { key } => Some(key.as_str()),
                _ => None,
            });
            let plain = |text: String, name| text.replace(name, "a whole number above 0");
            let names = ["a nonzero u32", "a nonzero u64"];
            self.mistake(
                &keys.collect::<Vec<_>>(),
                names.into_iter().fold(error.to_string(), plain),
            )
        })
    }

    /// An object of strings. No error quotes a value, which may be a key.
    pub(crate) fn strings(&self) -> Result<impl Iterator<Item = (String, String)>> {
        if let Some((key, _)) = self.object.iter().find(|(_, value)| !value.is_string()) {
            return Err(self.mistake(&[key], format!("{key:?} must be a string")));
        }
        let entries = self.object.iter();
        Ok(entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))))
    }

    /// An error at the line of the innermost key.
    pub(crate) fn mistake(&self, keys: &[&str], problem: impl fmt::Display) -> Error {
        Error::Invalid(self.locate(keys, problem))
    }

    pub(crate) fn locate(&self, keys: &[&str], problem: impl fmt::Display) -> String {
        let text = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let stop = StopAt(keys).deserialize(&mut serde_json::Deserializer::from_slice(text));
        let line = stop.err().map_or(1, |stop| stop.line().max(1));
        format!("{}:{line}: {problem}", self.name)
    }

    /// An error of the `policy` crate, which opens with its key's path or else quotes the key.
    pub(crate) fn policy_mistake(&self, problem: String) -> Error {
        let mut places = Vec::new();
        for (section, value) in &self.object {
            let keys = value.as_object().into_iter().flat_map(Map::keys);
            places.extend(keys.map(|key| vec![section.as_str(), key]));
            places.push(vec![section]);
        }
        let opens = |keys: &&Vec<&str>| {
            let rest = problem.strip_prefix(&keys.join("."));
            rest.is_some_and(|rest| rest.starts_with([' ', ':', '[', '.']))
        };
        let quoted = |keys| Some((problem.find(&format!("{:?}", <[_]>::last(keys)?))?, keys));
        let first_quoted = || places.iter().filter_map(|keys| quoted(keys.as_slice())).min();
        let place = places.iter().find(opens).map(Vec::as_slice);
        self.mistake(place.or_else(|| Some(first_quoted()?.1)).unwrap_or_default(), &problem)
    }
}

pub(crate) fn without_comments(object: &Object) -> Value {
    let kept = object.iter().filter(|(key, _)| !key.starts_with("//"));
    let inner = |value: &Value| value.as_object().map_or_else(|| value.clone(), without_comments);
    kept.map(|(key, value)| (key.clone(), inner(value))).collect()
}

/// Fails on reaching these keys, since an error is all that tells where serde_json is.
struct StopAt<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for StopAt<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> std::result::Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> de::Visitor<'de> for StopAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<(), A::Error> {
        while let Some((wanted, rest)) = self.0.split_first()
            && let Some(key) = map.next_key::<String>()?
        {
            match (key == *wanted, rest) {
                (true, []) => break,
                (true, _) => map.next_value_seed(StopAt(rest))?,
                (false, _) => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Err(de::Error::custom("here"))
    }
}
