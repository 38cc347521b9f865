//! The run-scoped tools. Every call goes to the supervisor, which decides, records and answers.

mod catalog;
mod fetch;
mod mcp;
mod page;

use std::sync::Arc;

use proxy::Proxy;
use serde_json::{Map, Value, json};

pub(crate) use mcp::listen;
pub use page::page_for_fuzzing;

use crate::link::Link;
use crate::protocol::{Answer, Call, Text, Tool};
use crate::tls::Roots;

/// Set in a result's `_meta` when the gate would refuse the change.
pub(crate) const WOULD_REFUSE: &str = "runnerd/would_refuse";

/// What it takes to answer calls.
pub(crate) struct Dispatcher {
    pub(crate) link: Arc<Link>,
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) roots: Arc<Roots>,
    pub(crate) granted: Vec<String>,
}

impl Dispatcher {
    fn listed(&self) -> impl Iterator<Item = catalog::Entry> {
        let always = Tool::CheckChange {}.name();
        catalog::entries()
            .into_iter()
            .filter(move |tool| tool.name == always || self.granted.contains(&tool.name))
    }

    /// The answer to a call. A go-ahead for `fetch_page` is replaced with the page.
    async fn call(&self, name: &str, arguments: Map<String, Value>) -> Option<Answer> {
        let call = parse(name, arguments);
        Some(match (self.link.call(call.clone()).await?, call) {
            (Answer::GoAhead, Call::Tool(Tool::FetchPage { url })) => {
                match Box::pin(fetch::fetch_page(&self.proxy, &self.roots, &url)).await {
                    Ok(text) => Answer::Text(text),
                    Err(error) => {
                        tracing::info!(%error, "cannot fetch a page");
                        Answer::Refused(error.to_string())
                    }
                }
            }
            (answer, _) => answer,
        })
    }
}

fn parse(name: &str, arguments: Map<String, Value>) -> Call {
    let call = json!({ "name": name, "arguments": arguments });
    serde_json::from_value(call).map(Call::Tool).unwrap_or_else(|error| {
        let problem = match catalog::entries().iter().any(|tool| tool.name == name) {
            true => format!("bad arguments for {name}: {error}"),
            false => format!("there is no tool named {name:?}"),
        };
        Call::Invalid { tool: Text::cut(name), problem: Text::cut(&problem) }
    })
}
