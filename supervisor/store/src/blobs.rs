//! Evidence and commits on their way between hosts.

use evidence::Files;

use crate::Store;
use crate::error::{Result, storage};
use crate::names::random_word;
use crate::records::{Records, decode, encode};

/// Named sets of files, encrypted.
pub struct Blobs<'a>(&'a Records);

impl Store {
    pub fn blobs(&self) -> Blobs<'_> {
        Blobs(&self.records)
    }
}

impl Blobs<'_> {
    /// Encrypts files into a new blob, and returns its name.
    pub fn put(&self, attempt: &str, files: &Files) -> Result<String> {
        let name = format!("{attempt}-{}", random_word());
        let sizes: Vec<_> = files.iter().map(|(name, bytes)| (name, bytes.len())).collect();
        let mut packed = encode(&sizes)?;
        packed.push(b'\n');
        files.values().for_each(|bytes| packed.extend(bytes));
        self.0.backend.put_blob(&name, &self.0.key.seal(&name, &packed)?)?;
        Ok(name)
    }

    pub fn get(&self, name: &str) -> Result<Files> {
        let unreadable = |cause| storage(format!("read the object {name}"), cause);
        let packed = self
            .0
            .key
            .open(name, &self.0.backend.blob(name)?.ok_or_else(|| unreadable("it is gone"))?)?;
        let mut parts = packed.splitn(2, |&byte| byte == b'\n');
        let sizes: Vec<(String, usize)> = decode(name, parts.next().unwrap_or_default())?;
        let mut rest = parts.next().unwrap_or_default();
        let file = |(name, size)| {
            Ok((
                name,
                rest.split_off(..size).ok_or_else(|| unreadable("it is cut short"))?.to_vec(),
            ))
        };
        sizes.into_iter().map(file).collect()
    }

    /// For a blob that no record came to name.
    pub fn delete(&self, name: &str) -> Result<()> {
        self.0.backend.delete_blob(name)
    }
}
