//! The part of a runner that the console is shown.

use std::path::Path;
use std::sync::Arc;

use attempt::{Error, Runner};
use console::{ReadModel, ReadResult};
use evidence::{AttemptDir, AuditLog, Keys};
use store::Store;

pub struct RunnerView(pub Arc<Runner>);

impl ReadModel for RunnerView {
    fn state_dir(&self) -> &Path {
        self.0.state().path()
    }

    fn attempt(&self, id: &str) -> ReadResult<Option<AttemptDir>> {
        match self.0.state().attempt(id) {
            Err(Error::Invalid(_)) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    fn keys(&self) -> ReadResult<Keys> {
        Ok(self.0.state().keys()?)
    }

    fn audit(&self) -> ReadResult<AuditLog> {
        Ok(self.0.state().audit()?)
    }

    fn store(&self) -> ReadResult<&Store> {
        Ok(self.0.store()?)
    }

    fn is_in_fleet(&self) -> bool {
        self.0.config().fleet.is_some()
    }
}
