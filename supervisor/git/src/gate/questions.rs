//! Answering the gate's jail, and keeping what it hands over.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::BorrowedFd;

use jail::error::Context;
use jail::gate::Question;
use monitor_client::{Found, Place, Want};

use crate::credentials::Credentials;
use crate::{Cache, Result, Uploads, limits};

/// For the patch, the pack and the LFS objects together. Each is about as large as the change.
const MAX_BYTES: u64 = 8 * limits::CHANGED_BYTES;

pub(super) struct Answerer<'a> {
    upper: BorrowedFd<'a>,
    cache: &'a Cache,
    pub(super) credentials: Credentials,
    /// Those with a line end in them.
    multiline: Credentials,
    pub(super) patch: Vec<u8>,
    pub(super) pack: Option<File>,
    pub(super) uploads: Uploads,
    bytes_left: u64,
}

impl<'a> Answerer<'a> {
    pub(super) fn new(
        upper: BorrowedFd<'a>,
        patterns: &[Vec<u8>],
        cache: &'a Cache,
    ) -> Result<Self> {
        let multiline: Vec<_> =
            patterns.iter().filter(|one| one.contains(&b'\n')).cloned().collect();
        Ok(Self {
            upper,
            cache,
            credentials: Credentials::new(patterns)?,
            multiline: Credentials::new(&multiline)?,
            patch: Vec::new(),
            pack: None,
            uploads: Uploads::default(),
            bytes_left: MAX_BYTES,
        })
    }

    pub(super) fn answer(&mut self, question: Question, payload: &mut dyn Read) -> Result<bool> {
        let mut kept = payload.take(self.bytes_left);
        let answer = match question {
            Question::ReplacesLower(path) => {
                let found = Place::Workspace(self.upper).look(&path, Want::Marks);
                let found = found.context("read the workspace")?.0;
                return Ok(!matches!(
                    found,
                    Found::Folder { opaque: false, redirected: false, .. }
                ));
            }
            Question::HoldsCredential => {
                return self
                    .credentials
                    .in_stream(kept.into_inner())
                    .context("look for credentials");
            }
            Question::HoldsCredentialAcrossLines => {
                return self.multiline.in_stream(kept.into_inner()).context("look for credentials");
            }
            Question::TakePatch => kept.read_to_end(&mut self.patch).map(drop),
            Question::TakePack => {
                let pack = self.pack.insert(self.cache.scratch_file()?);
                io::copy(&mut kept, pack).and_then(|_| pack.rewind())
            }
            Question::TakeLfsObject => {
                let mut content = Vec::new();
                kept.read_to_end(&mut content).map(|_| self.uploads.add(content))
            }
        };
        self.bytes_left = kept.limit();
        let within =
            if self.bytes_left > 0 { Ok(true) } else { Err(io::ErrorKind::FileTooLarge.into()) };
        answer.and(within).context("take the change from its jail")
    }
}
