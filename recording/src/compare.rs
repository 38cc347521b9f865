//! Where a replay left its recording.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use evidence::wording;
use regex::Regex;
use serde::Serialize;

use crate::entry::{Entry, Kind};

/// What differs between two runs that did the same: times, ids and ports.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let day = "(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?";
    let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}";
    let patterns = [
        r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        r"\b\d{4}[-/]\d\d[-/]\d\d(t?\d\d[:-]\d\d[:-]\d\d([.,]\d+)?z?)?",
        r"\b\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?\b",
        &format!(r"\b({day},? +)?({month} +\d\d?\b(,? \d{{4}})?|\d\d? {month} \d{{4}})"),
        r"\b\d+(\.\d+)?(e-\d+)? ?(ns|us|ms|s|secs?|seconds?|m|mins?|minutes?)\b",
        r"\b\w*(time|duration|elapsed)\w*\W{1,5}\d[\d.]*(e-\d+)?",
        r"\b(0x)?[0-9a-f]{7,}\b",
        r"\b[a-z]+[_-][0-9a-z]{16,}\b",
        r"\b(\w+[_ ]id|p?g?id|pid|cch)\W{1,5}\w+",
        // Codex's measure of an output, which varies with the length of the others.
        r"\boriginal[_ ]token[_ ]count\W{1,5}\d+",
        r"/tmp/[\w.-]+",
        r"(\b127(\.\d+){3}|\b0\.0\.0\.0|\blocalhost|\[::1?\]):\d+",
        r"\bport\W{1,5}\d+",
    ];
    // In ASCII mode the patterns compile in a fraction of the time.
    let all = patterns.join("|").replace(r"\W", r"[[:punct:][:space:]]");
    Regex::new(&format!("(?i-u){all}")).expect("the tests use these patterns")
});

pub(crate) fn without_noise(text: &str) -> String {
    // Some agents quote a tool's output as JSON, where an escape would run into the next word.
    let text = text.replace(r"\n", "\n").replace(r"\t", "\t");
    NOISE.replace_all(&text, "…").into()
}

/// One step, as it was recorded and as it was replayed.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub step: u64,
    /// Of the entry that differs.
    pub kind: Kind,
    /// The tool's call that the entry is the result of.
    pub tool_call: Option<Entry>,
    /// The text around the difference. Absent if that run has no such entry.
    pub recorded: Option<String>,
    pub actual: Option<String>,
}

pub fn first_difference(recorded: &[Entry], actual: &[Entry]) -> Option<Difference> {
    let mut steps = BTreeMap::<u64, [Vec<&Entry>; 2]>::new();
    for (side, entries) in [recorded, actual].into_iter().enumerate() {
        entries.iter().for_each(|entry| steps.entry(entry.step).or_default()[side].push(entry));
    }
    steps.into_iter().find_map(|(step, mut sides)| {
        // Tools that run together end in any order.
        for side in &mut sides {
            side.sort_by_key(|entry| (entry.kind == Kind::ToolResult).then_some(&entry.id));
        }
        let [old, new] = sides.each_ref().map(|side| lines_up(side));
        let at = (0..old.len().max(new.len())).find(|&at| old.get(at) != new.get(at))?;
        let (old, new) = (old.get(at).map(|it| &it.2), new.get(at).map(|it| &it.2));
        let entry = sides[0].get(at).or(sides[1].get(at))?;
        let is_its_call = |it: &&&Entry| it.kind == Kind::ToolCall && it.id == entry.id;
        let tool_call =
            sides[0].iter().find(is_its_call).filter(|_| entry.kind == Kind::ToolResult);
        let [recorded, actual] = wording::contrast([old, new].map(|text| text.map_or("", |it| it)));
        Some(Difference {
            step,
            kind: entry.kind,
            tool_call: tool_call.map(|&call| call.clone()),
            recorded: old.and(Some(recorded)),
            actual: new.and(Some(actual)),
        })
    })
}

fn lines_up(entries: &[&Entry]) -> Vec<(Kind, bool, String)> {
    entries.iter().map(|entry| (entry.kind, entry.is_error, without_noise(&entry.text))).collect()
}

/// The steps in which the input of a tool's call has this text.
pub fn steps_naming(entries: &[Entry], text: &str) -> BTreeSet<u64> {
    let names = |entry: &&Entry| entry.kind == Kind::ToolCall && entry.text.contains(text);
    entries.iter().filter(names).map(|entry| entry.step).collect()
}
