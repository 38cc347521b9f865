//! Splits server-sent events, in bounded memory.

/// Gathers the `data` of each event. Lines end in LF, CR or both.
pub(crate) struct Events {
    limit: usize,
    line: Vec<u8>,
    data: Vec<u8>,
    after_cr: bool,
}

impl Events {
    /// An event longer than `limit` is cut short.
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), data: Vec::new(), after_cr: false }
    }

    /// The data of the events that `bytes` completes.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut complete = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let after_cr = std::mem::replace(&mut self.after_cr, piece.ends_with(b"\r"));
            match piece {
                b"\n" if after_cr => {}
                [text @ .., b'\n' | b'\r'] => {
                    append(&mut self.line, text, self.limit);
                    complete.extend(self.end_line());
                }
                text => append(&mut self.line, text, self.limit),
            }
        }
        complete
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        let line = std::mem::take(&mut self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            append(&mut self.data, data, self.limit);
            append(&mut self.data, b"\n", self.limit);
        }
        (line.is_empty() && !self.data.is_empty()).then(|| std::mem::take(&mut self.data))
    }
}

/// Appends as much as fits in `limit`.
pub(crate) fn append(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    let room = limit.saturating_sub(buffer.len());
    buffer.extend_from_slice(&bytes[..bytes.len().min(room)]);
}
