//! Messages between the supervisor and a jail: a header in JSON, and then a payload of any bytes.
//!
//! Each of the two travels as chunks with a length before them, and ends with an empty one.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

const CHUNK_BYTES: usize = 64 << 10;
const MAX_HEADER_BYTES: u64 = 128 << 20;

pub struct Channel<S>(pub S);

impl<S: Read + Write + Copy> Channel<S> {
    pub fn send(&self, header: &impl Serialize, payload: impl Read) -> io::Result<()> {
        self.send_chunks(&serde_json::to_vec(header)?[..])?;
        self.send_chunks(payload)
    }

    /// Gives the next message to `handle`, and skips what that leaves of the payload.
    pub fn receive<H: DeserializeOwned, T>(
        &self,
        handle: impl FnOnce(H, &mut dyn Read) -> T,
    ) -> io::Result<T> {
        let mut header = Vec::new();
        self.chunks().take(MAX_HEADER_BYTES + 1).read_to_end(&mut header)?;
        if header.len() as u64 > MAX_HEADER_BYTES {
            return Err(io::Error::other("a message is too long"));
        }
        let mut payload = self.chunks();
        let handled = handle(serde_json::from_slice(&header)?, &mut payload);
        io::copy(&mut payload, &mut io::sink()).map(|_| handled)
    }

    fn send_chunks(&self, mut bytes: impl Read) -> io::Result<()> {
        let (mut stream, mut chunk) = (self.0, Vec::new());
        loop {
            chunk.clear();
            chunk.extend([0; 4]);
            let length = (&mut bytes).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
            chunk[..4].copy_from_slice(&(length as u32).to_ne_bytes());
            stream.write_all(&chunk)?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    fn chunks(&self) -> Chunks<S> {
        Chunks { stream: self.0, left: 0, ended: false }
    }
}

struct Chunks<S> {
    stream: S,
    /// Of the present chunk.
    left: usize,
    ended: bool,
}

impl<S: Read> Read for Chunks<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && !self.ended {
            let mut length = [0; 4];
            self.stream.read_exact(&mut length)?;
            self.left = u32::from_ne_bytes(length) as usize;
            self.ended = self.left == 0;
        }
        let count = self.left.min(buffer.len());
        self.stream.read_exact(&mut buffer[..count])?;
        self.left -= count;
        Ok(count)
    }
}
