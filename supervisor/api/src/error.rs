//! Naming the operation in an I/O error.

use attempt::Error;

pub(crate) fn cannot(action: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Error {
    move |cause| Error::Failed(format!("cannot {action}: {cause}"))
}
