//! A request as its changes to an earlier one, so that a recording does not repeat the conversation.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Room for an agent's subagents, which take turns with it.
const REMEMBERED: usize = 32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// The earlier call whose request it builds on.
    base: Option<u64>,
    /// The keys whose values are the base's.
    keep: Vec<String>,
    set: Map<String, Value>,
    /// The keys whose values are lists.
    lists: BTreeMap<String, Vec<Run>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Run {
    /// From this index of the base's list, this many items.
    Copy(usize, usize),
    Add(Value),
}

/// The hash of each key's value, or of each item of its list.
type Hashes = BTreeMap<String, Hashed>;

#[derive(PartialEq)]
enum Hashed {
    One(u64),
    List(Vec<u64>),
}

#[derive(Default)]
pub(crate) struct Earlier {
    /// Its key is secret, so an agent cannot make two texts pass for one.
    hasher: RandomState,
    /// The latest request of each conversation, the newest last.
    requests: VecDeque<(u64, Hashes)>,
}

impl Earlier {
    pub(crate) fn changes(&mut self, call: u64, request: Map<String, Value>) -> Changes {
        let hash = |value: &Value| self.hasher.hash_one(value);
        let hashed = |value: &Value| match value {
            Value::Array(items) => Hashed::List(items.iter().map(hash).collect()),
            other => Hashed::One(hash(other)),
        };
        let hashes: Hashes =
            request.iter().map(|(key, value)| (key.clone(), hashed(value))).collect();
        let own: std::collections::HashSet<_> = all(&hashes).collect();
        let shared =
            |(_, earlier): &(u64, Hashes)| all(earlier).filter(|it| own.contains(it)).count();
        let best = self.requests.iter().map(shared).zip(0..).max().filter(|&(count, _)| count > 0);
        let base = best.map(|(_, index)| &self.requests[index]);

        let mut changes = Changes { base: base.map(|(call, _)| *call), ..Changes::default() };
        for (key, value) in request {
            match (base.and_then(|(_, earlier)| earlier.get(&key)), &hashes[&key], value) {
                (Some(earlier), now, _) if earlier == now => changes.keep.push(key),
                (earlier, Hashed::List(now), Value::Array(items)) => {
                    changes.lists.insert(key, runs(earlier, now, items));
                }
                (.., value) => drop(changes.set.insert(key, value)),
            }
        }
        // A request that keeps nearly all of its base takes its place. Any other starts a conversation.
        match best {
            Some((count, index)) if count + 2 >= all(&self.requests[index].1).count() => {
                self.requests.remove(index);
            }
            _ if self.requests.len() == REMEMBERED => drop(self.requests.pop_front()),
            _ => {}
        }
        self.requests.push_back((call, hashes));
        changes
    }
}

fn all(hashes: &Hashes) -> impl Iterator<Item = u64> {
    let of = hashes.values().flat_map(|hashed| match hashed {
        Hashed::One(hash) => std::slice::from_ref(hash),
        Hashed::List(list) => list,
    });
    of.copied()
}

/// Items are found wherever they have moved, since agents cut and rewrite their history.
fn runs(earlier: Option<&Hashed>, now: &[u64], items: Vec<Value>) -> Vec<Run> {
    let earlier = if let Some(Hashed::List(list)) = earlier { &list[..] } else { &[] };
    let places: HashMap<_, _> = earlier.iter().enumerate().rev().map(|(at, it)| (it, at)).collect();
    let mut runs = Vec::new();
    for (hash, item) in now.iter().zip(items) {
        match (runs.last_mut(), places.get(hash)) {
            (Some(Run::Copy(start, count)), _) if earlier.get(*start + *count) == Some(hash) => {
                *count += 1;
            }
            (_, Some(&start)) => runs.push(Run::Copy(start, 1)),
            (_, None) => runs.push(Run::Add(item)),
        }
    }
    runs
}
