//! Why an evaluation failed, and where.

use std::fmt;

/// A program chooses its messages, and the host prints and stores them.
const MESSAGE_BYTES: usize = 64 << 10;

pub type Result<T> = std::result::Result<T, Error>;

/// Source can catch only [`ErrorKind::Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The source is malformed.
    Syntax,
    /// The source ends inside a list or a string, so a prompt should read another line.
    Incomplete,
    /// The program made a mistake, or raised an error itself.
    Program,
    Time,
    Memory,
    Depth,
    Interrupted,
    /// The host ended the evaluation with [`Error::fatal`].
    Fatal,
}

/// Displayed as `file:line: message`.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<(String, u32)>,
    /// The nearest unfinished call in another file than `location`.
    caller: Option<(String, u32)>,
    cause: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error that source can catch.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Program, message)
    }

    /// An error that source cannot catch. [`Error::downcast`] gives the cause back.
    pub fn fatal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let cause = cause.into();
        let mut error = Self::of(ErrorKind::Fatal, cause.to_string());
        error.0.cause = Some(cause);
        error
    }

    pub(crate) fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MESSAGE_BYTES {
            message = format!("{}…", &message[..message.floor_char_boundary(MESSAGE_BYTES)]);
        }
        Self(Box::new(Details { kind, message, location: None, caller: None, cause: None }))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message without its file and line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The file and the line, counted from 1.
    pub fn location(&self) -> Option<(&str, u32)> {
        self.0.location.as_ref().map(|(file, line)| (file.as_str(), *line))
    }

    /// The cause that was given to [`Error::fatal`] if it is a `T`, and otherwise this error.
    pub fn downcast<T: std::error::Error + 'static>(mut self) -> Result<T> {
        match self.0.cause.take().map(|cause| cause.downcast()) {
            Some(Ok(cause)) => Ok(*cause),
            Some(Err(other)) => {
                self.0.cause = Some(other);
                Err(self)
            }
            None => Err(self),
        }
    }

    /// Notes a place that the error passed through. Call it from the innermost outwards.
    pub(crate) fn at(mut self, file: &str, line: u32) -> Self {
        match &self.0.location {
            None => self.0.location = Some((file.into(), line)),
            Some((first, _)) if first != file && self.0.caller.is_none() => {
                self.0.caller = Some((file.into(), line));
            }
            Some(_) => {}
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((file, line)) = &self.0.location {
            write!(f, "{file}:{line}: ")?;
        }
        f.write_str(&self.0.message)?;
        if let Some((file, line)) = &self.0.caller {
            write!(f, " (called from {file}:{line})")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
