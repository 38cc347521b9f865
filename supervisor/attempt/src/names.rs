//! The short names of attempts.

use std::collections::BTreeSet;

use store::Store;

use crate::Runner;
use crate::error::{Result, invalid};

const LAST: &str = "last";
/// That of every id that runnerd makes.
const ID_LENGTH: usize = 26;

impl Runner {
    /// The id that `last` or a unique prefix stands for, with or without its `att_`. A whole id, or
    /// a name that fits no attempt, comes back as it is.
    pub fn attempt_id(&self, name: &str) -> Result<String> {
        let prefix = if name == LAST { "" } else { name.strip_prefix("att_").unwrap_or(name) };
        if name.len() >= ID_LENGTH || (prefix.is_empty() && name != LAST) {
            return Ok(name.into());
        }
        let fits = |id: &str| id.strip_prefix("att_").is_some_and(|rest| rest.starts_with(prefix));
        let here = self.state().attempts()?;
        let mut found: BTreeSet<String> =
            here.iter().map(|dir| dir.attempt()).filter(|id| fits(id)).map(Into::into).collect();
        // An attempt that is queued, or is another host's, has no folder here.
        if self.state().fleet().is_some() || Store::exists(self.state().path()) {
            let page = self.store()?.attempts(None, 2, |attempt| fits(&attempt.id))?;
            found.extend(page.items.into_iter().map(|attempt| attempt.id));
        }
        let is_exact = found.contains(name);
        match (found.pop_last(), found.pop_last()) {
            (None, _) if name == LAST => Err(invalid("there is no attempt yet")),
            (Some(one), Some(other)) if name != LAST && !is_exact => {
                Err(invalid(format!("{name:?} fits {one} and {other}; give more of the id")))
            }
            (id, _) => Ok(id.filter(|_| !is_exact).unwrap_or(name.into())),
        }
    }

    /// The evidence of the attempt that a person named.
    pub fn attempt(&self, name: &str) -> Result<evidence::AttemptDir> {
        self.state().attempt(&self.attempt_id(name)?)
    }
}
