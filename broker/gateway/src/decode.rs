//! Undoes a reply's compression, so that it can be metered and masked.

use std::io::{self, Write};
use std::mem::take;

use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

const MAX_REPLY: usize = 256 << 20;

pub(crate) struct Decoder {
    coding: Coding,
    decoded: usize,
}

enum Coding {
    Identity,
    Gzip(MultiGzDecoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>),
}

impl Decoder {
    /// The gateway asks for no compression, but not every upstream listens.
    pub(crate) fn for_reply(headers: &HeaderMap) -> io::Result<Self> {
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
        Ok(Self { coding, decoded: 0 })
    }

    /// How much to feed at once. Deflate can grow its input a thousandfold.
    pub(crate) fn step(&self) -> usize {
        if matches!(self.coding, Coding::Identity) { usize::MAX } else { 1024 }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let pass =
            |decoder: &mut dyn Write| decoder.write_all(bytes).and_then(|()| decoder.flush());
        let plain = match &mut self.coding {
            Coding::Identity => bytes.to_vec(),
            Coding::Gzip(decoder) => pass(decoder).map(|()| take(decoder.get_mut()))?,
            Coding::Deflate(decoder) => pass(decoder).map(|()| take(decoder.get_mut()))?,
        };
        self.decoded += plain.len();
        if self.decoded > MAX_REPLY {
            return Err(io::Error::other(format!("the reply is over {} MiB", MAX_REPLY >> 20)));
        }
        Ok(plain)
    }
}
