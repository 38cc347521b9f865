//! What a person sends: a byte for the kind, the length in two bytes, and the payload. Numbers are big-endian.

use std::io::{self, Read};

const KEYS: u8 = 0;
/// Its payload is the rows and the columns, in two bytes each.
const SIZE: u8 = 1;

pub(crate) enum Frame {
    /// At most 65,535 bytes.
    Keys(Vec<u8>),
    Size {
        rows: u16,
        columns: u16,
    },
}

impl Frame {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let (kind, payload) = match self {
            Self::Keys(keys) => (KEYS, keys.clone()),
            Self::Size { rows, columns } => {
                (SIZE, [rows.to_be_bytes(), columns.to_be_bytes()].concat())
            }
        };
        [&[kind][..], &(payload.len() as u16).to_be_bytes(), &payload].concat()
    }

    pub(crate) fn read(mut input: impl Read) -> io::Result<Self> {
        let mut head = [0; 3];
        input.read_exact(&mut head)?;
        let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
        input.read_exact(&mut payload)?;
        match (head[0], &payload[..]) {
            (KEYS, _) => Ok(Self::Keys(payload)),
            (SIZE, &[a, b, c, d]) => Ok(Self::Size {
                rows: u16::from_be_bytes([a, b]),
                columns: u16::from_be_bytes([c, d]),
            }),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}
