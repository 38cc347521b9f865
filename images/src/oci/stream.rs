//! Reading packed streams, with progress.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flate2::bufread::MultiGzDecoder;

use crate::error::{Result, failed, refuse};

const BUFFER_BYTES: usize = 128 << 10;

/// How far an import or a pull has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub step: Step,
    /// Packed bytes that this step has read so far, and will read in all.
    pub done: u64,
    pub total: u64,
}

/// What an import or a pull is doing. Layers count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    ReadArchive,
    Fetch { layer: usize, of: usize },
    Unpack { layer: usize, of: usize },
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReadArchive => f.write_str("Reading the archive"),
            Self::Fetch { layer, of } => write!(f, "Fetching layer {layer} of {of}"),
            Self::Unpack { layer, of } => write!(f, "Unpacking layer {layer} of {of}"),
        }
    }
}

pub(super) type Report<'a> = &'a mut dyn FnMut(Progress);

/// Reports each read.
pub(super) struct Watched<'a, R> {
    inner: R,
    progress: Progress,
    report: Report<'a>,
}

impl<'a, R> Watched<'a, R> {
    pub(super) fn new(inner: R, step: Step, total: u64, report: Report<'a>) -> Self {
        Self { inner, progress: Progress { step, done: 0, total }, report }
    }
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.progress.done += count as u64;
        (self.report)(self.progress);
        Ok(count)
    }
}

/// Fails each read once `cancel` is set.
pub(super) struct Cancellable<R> {
    pub(super) inner: R,
    pub(super) cancel: Arc<AtomicBool>,
}

impl<R: Read> Read for Cancellable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancel.load(Ordering::Relaxed) {
            return Err(io::Error::other("the pull was cancelled"));
        }
        self.inner.read(buffer)
    }
}

/// The stream, unpacked. Its first bytes decide how: docker archives declare no media types.
pub(super) fn decompress<'a>(packed: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let mut packed = BufReader::with_capacity(BUFFER_BYTES, packed);
    Ok(match packed.fill_buf().map_err(failed("read it"))? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(packed)),
        // A frame of data, or one to skip.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(packed).map_err(failed("read it as zstd"))?)
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', ..] => {
            refuse!("it is packed with xz or bzip2; use gzip, zstd or no compression")
        }
        _ => Box::new(packed),
    })
}
