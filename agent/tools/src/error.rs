//! Why a call did not happen.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

/// Its text is written for the model or a person: the operation, the object, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cancelled")]
    Cancelled,
    #[error("{0}")]
    Failed(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error::Failed`] with a formatted text.
macro_rules! fail {
    ($($text:tt)*) => { return Err($crate::error::Error::Failed(format!($($text)*))) };
}
pub(crate) use fail;

pub(crate) trait Context<T> {
    /// Makes the error "cannot ACTION: CAUSE".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Failed(format!("cannot {action}: {cause}")))
    }
}

/// For steps that must not stop halfway.
pub(crate) static NEVER: AtomicBool = AtomicBool::new(false);

pub(crate) fn check(cancel: &AtomicBool) -> Result<()> {
    if cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
}
