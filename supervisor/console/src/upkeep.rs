//! Keeps the search index current, without making a page wait for the slow parts.

use std::sync::Arc;
use std::time::Duration;

use search::{CHECK_EVERY, Index};

use crate::Console;
use crate::failure::Result;

const WAIT_FOR_FLEET: Duration = Duration::from_secs(1);

impl Console {
    /// The index, and sentences on what it may lack.
    pub(crate) fn index(self: &Arc<Self>) -> Result<(Index, Vec<String>)> {
        let mut gaps = Vec::new();
        if self.model.is_in_fleet() {
            let console = self.clone();
            self.copying.start(Duration::ZERO, move || console.model.copy_from_fleet());
            let why = self.copying.wait(WAIT_FOR_FLEET);
            gaps.extend(
                why.map(|why| format!("What other hosts did is not all copied here yet: {why}.")),
            );
        }
        let state_dir = self.model.state_dir();
        let mut index = Index::open(&state_dir)?;
        if !index.refresh()? {
            self.checking
                .start(CHECK_EVERY, move || Ok(Index::open(&state_dir)?.check_every_log()?));
            let why = self.checking.error();
            gaps.extend(
                why.map(|why| format!("Older logs could not be checked for damage: {why}.")),
            );
        }
        Ok((index, gaps))
    }
}
