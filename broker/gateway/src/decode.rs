//! Undoes a reply's compression, so that it can be metered and masked.

use std::io::{self, Write};
use std::mem::take;

use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

pub struct Decoder {
    coding: Coding,
    decoded: usize,
    limit: usize,
}

enum Coding {
    Identity,
    Gzip(MultiGzDecoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>),
}

impl Decoder {
    /// No compression is asked for, but not every server listens. `limit` is for the decoded bytes.
    pub fn for_reply(headers: &HeaderMap, limit: usize) -> io::Result<Self> {
        let names = headers.get_all(CONTENT_ENCODING).iter().map(|name| name.as_bytes());
        let coding = match &names.collect::<Vec<_>>().join(&b',').to_ascii_lowercase()[..] {
            b"" | b"identity" => Coding::Identity,
            b"gzip" | b"x-gzip" => Coding::Gzip(MultiGzDecoder::new(Vec::new())),
            b"deflate" => Coding::Deflate(ZlibDecoder::new(Vec::new())),
            _ => {
                return Err(io::Error::other(
                    "the reply is compressed, and not by gzip or deflate",
                ));
            }
        };
        Ok(Self { coding, decoded: 0, limit })
    }

    /// How much to feed at once. Deflate can grow its input a thousandfold.
    pub fn step(&self) -> usize {
        if matches!(self.coding, Coding::Identity) { usize::MAX } else { 1024 }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let pass =
            |decoder: &mut dyn Write| decoder.write_all(bytes).and_then(|()| decoder.flush());
        let plain = match &mut self.coding {
            Coding::Identity => bytes.to_vec(),
            Coding::Gzip(decoder) => pass(decoder).map(|()| take(decoder.get_mut()))?,
            Coding::Deflate(decoder) => pass(decoder).map(|()| take(decoder.get_mut()))?,
        };
        self.decoded += plain.len();
        if self.decoded > self.limit {
            return Err(io::Error::other(format!("the reply is over {} MiB", self.limit >> 20)));
        }
        Ok(plain)
    }
}
