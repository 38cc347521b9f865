//! Makes a stream of untrusted bytes safe for a terminal.

use crate::inert::push_visible;

const ESCAPE: char = '\x1b';
const MAX_SEQUENCE_BYTES: usize = 64;

/// Keeps text, newlines and tabs, and colours at most. Nothing that it returns can move the cursor
/// up or back over text, retitle the window, set the clipboard or make the terminal answer.
#[derive(Debug)]
pub struct TerminalFilter {
    mode: Mode,
    /// The beginning of a character that the next write may complete.
    partial: Vec<u8>,
    /// A carriage return or the beginning of an escape sequence.
    held: String,
    coloured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Patch,
    Output { colours: bool },
}

impl TerminalFilter {
    /// For a program's output: drops cursor movement, and turns a carriage return into a newline.
    pub fn for_output(colours: bool) -> Self {
        Self::new(Mode::Output { colours })
    }

    /// For text under review: drops nothing, and spells out each control character.
    pub fn for_patch() -> Self {
        Self::new(Mode::Patch)
    }

    fn new(mode: Mode) -> Self {
        Self { mode, partial: Vec::new(), held: String::new(), coloured: false }
    }

    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.partial.extend(bytes);
        let unfinished = self.partial.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.partial.split_off(self.partial.len() - unfinished);
        let whole = std::mem::replace(&mut self.partial, rest);
        self.filter(&whole)
    }

    /// Returns what was held back, and resets the colours.
    pub fn finish(&mut self) -> String {
        let rest = std::mem::take(&mut self.partial);
        let mut safe = self.filter(&rest);
        self.release(&mut safe);
        if std::mem::take(&mut self.coloured) {
            safe.push_str("\x1b[0m");
        }
        safe
    }

    fn filter(&mut self, bytes: &[u8]) -> String {
        let mut safe = String::with_capacity(bytes.len());
        for character in String::from_utf8_lossy(bytes).chars() {
            if !self.held.is_empty() && self.continue_held(character, &mut safe) {
                continue;
            }
            match character {
                '\n' | '\t' => safe.push(character),
                '\r' => self.held.push(character),
                ESCAPE if self.mode != Mode::Patch => self.held.push(character),
                _ => push_visible(&mut safe, character),
            }
        }
        safe
    }

    /// Returns whether `character` belonged to what was held.
    fn continue_held(&mut self, character: char, safe: &mut String) -> bool {
        let parameters = self.held.strip_prefix("\x1b[");
        match (self.held.as_str(), parameters, character) {
            ("\r", _, '\n') => safe.push_str(if self.mode == Mode::Patch { "\r\n" } else { "\n" }),
            ("\x1b", _, '[') | (_, Some(_), ' '..='?') if self.held.len() < MAX_SEQUENCE_BYTES => {
                self.held.push(character);
                return true;
            }
            (_, Some(parameters), 'm')
                if self.mode == (Mode::Output { colours: true }) && is_colour(parameters) =>
            {
                safe.extend([&self.held, "m"]);
                self.coloured = true;
            }
            (_, Some(_), '@'..='~') => {}
            _ => {
                self.release(safe);
                return false;
            }
        }
        self.held.clear();
        true
    }

    fn release(&mut self, safe: &mut String) {
        for character in self.held.drain(..) {
            match (character, self.mode) {
                ('\r', Mode::Output { .. }) => safe.push('\n'),
                _ => push_visible(safe, character),
            }
        }
    }
}

/// Whether a graphics sequence sets only colours, weight, slant and underline.
fn is_colour(parameters: &str) -> bool {
    let numbers = parameters.split(';').map(|number| match number {
        "" => Some(0),
        _ => number.parse::<u8>().ok().filter(|_| !number.starts_with('+')),
    });
    let Some(numbers) = numbers.collect::<Option<Vec<u8>>>() else { return false };
    let mut rest = numbers.as_slice();
    loop {
        rest = match rest {
            [] => return true,
            [38 | 48, 5, _, rest @ ..] | [38 | 48, 2, _, _, _, rest @ ..] => rest,
            [0..=4 | 22..=24 | 30..=37 | 39..=47 | 49 | 90..=97 | 100..=107, rest @ ..] => rest,
            _ => return false,
        };
    }
}
