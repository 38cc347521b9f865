//! The tool list, derived from the type that calls are parsed into, so that the two cannot differ.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::protocol::Tool;

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) input_schema: Map<String, Value>,
}

pub(super) fn entries() -> Vec<Entry> {
    // Several model providers refuse `$ref` in a tool's schema.
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<Tool>().to_value();
    schema["oneOf"].as_array().into_iter().flatten().filter_map(entry).collect()
}

fn entry(variant: &Value) -> Option<Entry> {
    let mut input_schema = variant["properties"]["arguments"].as_object()?.clone();
    // OpenAI's refuses an object with no `properties`.
    input_schema.entry("properties").or_insert(json!({}));
    Some(Entry {
        name: variant["properties"]["name"]["const"].as_str()?.to_owned(),
        description: variant["description"].as_str()?.replace('\n', " "),
        input_schema,
    })
}
