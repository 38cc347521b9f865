//! Git LFS: the objects behind a commit's pointers, on their way in and on their way out.
//!
//! The program git-lfs does the talking, unprivileged. Every object is checked against its pointer here.

mod download;
mod endpoint;
mod store;
mod upload;

pub(crate) use download::Downloader;
pub(crate) use endpoint::upload_url;
use jail::pointer::Pointer;
pub(crate) use store::Store;
pub use upload::Uploads;

use crate::Error;

fn explain_missing_program(error: Error) -> Error {
    match error {
        Error::Git { action, message } if message.contains("'lfs' is not a git command") => {
            Error::Git { action, message: "install git-lfs on the runner's host".into() }
        }
        other => other,
    }
}
