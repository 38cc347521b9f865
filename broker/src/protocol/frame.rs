//! Frames: a big-endian 32-bit length, then that much JSON.

use std::io::{self, ErrorKind};

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_FRAME: usize = 1 << 20;
const HEADER: usize = size_of::<u32>();

pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; HEADER];
    serde_json::to_writer(&mut frame, message)?;
    let length = within_limit(frame.len() - HEADER)? as u32;
    frame[..HEADER].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

fn within_limit(length: usize) -> io::Result<usize> {
    if length > MAX_FRAME {
        let message =
            format!("a control message of {length} bytes is over the limit of {MAX_FRAME}");
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(length)
}

/// Bytes that have been received, and not yet taken as messages.
#[derive(Default)]
pub(crate) struct Frames {
    bytes: Vec<u8>,
    taken: usize,
}

impl Frames {
    pub(crate) fn push(&mut self, received: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(received);
    }

    /// The next message, if the whole of it is here. A bad frame stays, and fails every call.
    pub(crate) fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((header, rest)) = self.bytes[self.taken..].split_first_chunk() else {
            return Ok(None);
        };
        let length = within_limit(u32::from_be_bytes(*header) as usize)?;
        let Some(json) = rest.get(..length) else { return Ok(None) };
        let message = serde_json::from_slice(json)?;
        self.taken += HEADER + length;
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn messages_survive_any_split(sent: Vec<String>, size in 1usize..100) {
            let stream: Vec<u8> = sent.iter().flat_map(|text| encode(text).unwrap()).collect();
            let (mut frames, mut received) = (Frames::default(), Vec::<String>::new());
            for chunk in stream.chunks(size) {
                frames.push(chunk);
                received.extend(std::iter::from_fn(|| frames.take::<String>().unwrap()));
            }
            prop_assert_eq!(received, sent);
        }
    }

    #[test]
    fn a_frame_over_the_limit_is_refused_from_its_header() {
        for (length, refused) in [(MAX_FRAME, false), (MAX_FRAME + 1, true)] {
            let mut frames = Frames::default();
            frames.push(&(length as u32).to_be_bytes());
            assert_eq!(frames.take::<String>().is_err(), refused);
        }
    }
}
