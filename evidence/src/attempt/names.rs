//! What a file may be called in a bundle, and what it is called in the attempt's folder.

use super::sha256;
use crate::terminal_line;

/// The folder of a bundle that holds the artifacts.
pub const ARTIFACTS: &str = "artifacts/";
/// Follows the name of an encrypted file in the attempt's folder.
pub(super) const SEALED: &str = ".enc";
/// The folder is flat. So an artifact is stored under the digest of its name, and the name is
/// encrypted with it, before a zero byte.
pub(super) const HASHED: &str = "artifact-";

/// Whether a bundle may hold a file of this name, which rules out any path that leaves it.
pub(super) fn is_file_name(name: &str) -> bool {
    if let Some(path) = name.strip_prefix(ARTIFACTS) {
        return is_artifact_path(path);
    }
    let allowed =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-".contains(&byte);
    (1..=100).contains(&name.len())
        && !name.starts_with('.')
        && !name.starts_with(HASHED)
        && name.bytes().all(allowed)
}

/// Whether a path is safe to write beneath a reviewer's folder. Git would obey a `.git` there.
pub fn is_artifact_path(path: &str) -> bool {
    let is_plain = |name: &str| {
        (1..=255).contains(&name.len()) && ![".", "..", ".git"].contains(&&*name.to_lowercase())
    };
    path.len() <= 1024
        && path.split('/').all(is_plain)
        && !path.contains('\\')
        && terminal_line(path) == path
}

/// The name in the attempt's folder, less its ending.
pub(super) fn stem(name: &str) -> String {
    match name.starts_with(ARTIFACTS) {
        true => format!("{HASHED}{}", sha256(name.as_bytes())),
        false => name.into(),
    }
}
