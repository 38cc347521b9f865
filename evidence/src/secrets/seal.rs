//! Encryption at rest with XChaCha20-Poly1305.
//!
//! Every ciphertext is bound to a context, such as the repository or the attempt and file that it
//! belongs to, so one that is moved elsewhere does not open.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use chacha20poly1305::aead::{Aead, OsRng, Payload};
use chacha20poly1305::{AeadCore, KeyInit, XChaCha20Poly1305, XNonce};
use sha2::{Digest, Sha256};

use crate::error::{During, Error, Result};

const VERSION: u8 = 1;
const SEALED: &[u8; 4] = b"RNDB";
const STREAM: &[u8; 4] = b"RNDS";
const NONCE_BYTES: usize = 24;
const HEADER_BYTES: usize = SEALED.len() + 1 + NONCE_BYTES;
/// The length and the tag.
const FRAME_OVERHEAD: usize = 4 + 16;
pub(crate) const MAX_FRAME_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct DataKey {
    cipher: XChaCha20Poly1305,
    pub(super) commit_seed: [u8; 32],
}

impl DataKey {
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        let seed = Sha256::new_with_prefix("runnerd commit key 1").chain_update(bytes);
        Self { cipher: XChaCha20Poly1305::new(bytes.into()), commit_seed: seed.finalize().into() }
    }

    pub fn seal(&self, context: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let cipher = Cipher::fresh(self, SEALED, context);
        Ok([cipher.header(), &cipher.encrypt(0, plain)?].concat())
    }

    pub fn open(&self, context: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let (cipher, body) = Cipher::read(self, SEALED, context, sealed)?;
        cipher.decrypt(0, body)
    }

    /// Starts a stream. Append what the sealer returns to a new file.
    pub fn seal_stream(&self, context: &str) -> StreamSealer {
        StreamSealer { cipher: Cipher::fresh(self, STREAM, context), frames: 0 }
    }

    /// Opens the whole frames of a stream, and leaves out one that a crash cut short. Only the
    /// signed digest shows that a stream is complete.
    pub fn open_stream(&self, context: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        self.open_frames(context, sealed, &mut StreamPosition::default())
    }

    /// `sealed` is the stream's header, and then its frames from `position` on.
    pub(crate) fn open_frames(
        &self,
        context: &str,
        sealed: &[u8],
        position: &mut StreamPosition,
    ) -> Result<Vec<u8>> {
        // A power cut can leave zeros where the last writes should be.
        let is_blank = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        let mut plain = Vec::new();
        if sealed.len() < HEADER_BYTES || is_blank(sealed) {
            return Ok(plain);
        }
        let (cipher, mut rest) = Cipher::read(self, STREAM, context, sealed)?;
        while let Some((frame, after)) = split_frame(rest) {
            match cipher.decrypt(position.frames, frame) {
                Ok(bytes) => plain.extend(bytes),
                Err(_) if frame.last().is_none_or(|&byte| byte == 0) && is_blank(after) => break,
                Err(error) => return Err(error),
            }
            position.frames += 1;
            position.bytes += (rest.len() - after.len()) as u64;
            rest = after;
        }
        Ok(plain)
    }
}

impl fmt::Debug for DataKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DataKey")
    }
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

/// How far a reader has come in a stream.
#[derive(Debug, Default)]
pub struct StreamPosition {
    frames: u64,
    /// After the header.
    bytes: u64,
}

impl StreamPosition {
    /// The header, and up to `most` bytes of what follows this position.
    pub(crate) fn unread(&self, mut file: &File, most: u64) -> io::Result<Vec<u8>> {
        let mut sealed = Vec::new();
        file.rewind()?;
        file.take(HEADER_BYTES as u64).read_to_end(&mut sealed)?;
        file.seek_relative(self.bytes.cast_signed())?;
        file.take(most).read_to_end(&mut sealed).map(|_| sealed)
    }
}

/// Reads a stream's file in pieces of at most one frame's size.
pub struct StreamReader {
    file: File,
    key: DataKey,
    context: String,
    position: StreamPosition,
}

impl StreamReader {
    pub fn new(file: File, key: &DataKey, context: &str) -> Self {
        Self {
            file,
            key: key.clone(),
            context: context.into(),
            position: StreamPosition::default(),
        }
    }

    /// Empty at the end.
    pub fn read(&mut self) -> Result<Vec<u8>> {
        let sealed = self.position.unread(&self.file, (MAX_FRAME_BYTES + FRAME_OVERHEAD) as u64);
        let sealed = sealed.during("read", Path::new(&self.context))?;
        self.key.open_frames(&self.context, &sealed, &mut self.position)
    }
}

/// Turns writes into frames that can each be opened without those after them.
#[derive(Debug)]
pub struct StreamSealer {
    cipher: Cipher,
    frames: u64,
}

impl StreamSealer {
    /// The bytes to append to the stream for `plain`.
    pub fn seal(&mut self, plain: &[u8]) -> Result<Vec<u8>> {
        let mut sealed = Vec::new();
        for chunk in plain.chunks(MAX_FRAME_BYTES) {
            if self.frames == 0 {
                sealed.extend(self.cipher.header());
            }
            let frame = self.cipher.encrypt(self.frames, chunk)?;
            self.frames += 1;
            sealed.extend((frame.len() as u32).to_be_bytes());
            sealed.extend(frame);
        }
        Ok(sealed)
    }

    pub(crate) fn frames(&self) -> u64 {
        self.frames
    }
}

/// The key as it applies to one file.
#[derive(Debug)]
struct Cipher {
    key: DataKey,
    /// The header, then the context.
    associated: Vec<u8>,
}

impl Cipher {
    fn fresh(key: &DataKey, magic: &[u8], context: &str) -> Self {
        let nonce = XChaCha20Poly1305::generate_nonce(OsRng);
        Self {
            key: key.clone(),
            associated: [magic, &[VERSION], &nonce, context.as_bytes()].concat(),
        }
    }

    fn read<'a>(
        key: &DataKey,
        magic: &[u8],
        context: &str,
        sealed: &'a [u8],
    ) -> Result<(Self, &'a [u8])> {
        let parts = sealed.split_at_checked(HEADER_BYTES).filter(|_| sealed.starts_with(magic));
        let (header, body) = parts.ok_or_else(|| Error::Decrypt(context.to_owned()))?;
        let version = header[magic.len()];
        if version > VERSION {
            let what = format!("the encryption of {context}");
            return Err(Error::NewerVersion { what, found: version.into() });
        }
        Ok((Self { key: key.clone(), associated: [header, context.as_bytes()].concat() }, body))
    }

    fn header(&self) -> &[u8] {
        &self.associated[..HEADER_BYTES]
    }

    fn context(&self) -> String {
        String::from_utf8_lossy(&self.associated[HEADER_BYTES..]).into_owned()
    }

    /// Each frame has a nonce of its own, which also fixes its place in the stream.
    fn nonce(&self, frame: u64) -> XNonce {
        let mut nonce = XNonce::clone_from_slice(&self.header()[HEADER_BYTES - NONCE_BYTES..]);
        for (byte, count) in nonce.iter_mut().zip(frame.to_le_bytes()) {
            *byte ^= count;
        }
        nonce
    }

    fn encrypt(&self, frame: u64, msg: &[u8]) -> Result<Vec<u8>> {
        let payload = Payload { msg, aad: &self.associated };
        self.key
            .cipher
            .encrypt(&self.nonce(frame), payload)
            .map_err(|_| Error::Encrypt(self.context()))
    }

    fn decrypt(&self, frame: u64, msg: &[u8]) -> Result<Vec<u8>> {
        let payload = Payload { msg, aad: &self.associated };
        self.key
            .cipher
            .decrypt(&self.nonce(frame), payload)
            .map_err(|_| Error::Decrypt(self.context()))
    }
}
