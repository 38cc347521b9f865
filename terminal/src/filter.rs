//! Lets a sandbox draw on a person's terminal, and do nothing else with it.
//!
//! Text, colours, cursor movement and erasing pass. Whatever could set the clipboard or the title,
//! print, move the window or have the terminal type an answer is dropped. What passes is written
//! anew from its parsed form, so the terminal cannot read it in another way.

use std::collections::BTreeSet;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// The last characters of the control sequences that only draw.
const DRAWING: &[u8] = b"@ABCDEFGHIJKLMPSTXZ`abdefgmrsu";
/// Private modes that start off: cursor keys, blinking, the other screen, the mouse and bracketed paste.
const MODES_OFF: [u16; 10] = [1, 12, 47, 1000, 1002, 1003, 1006, 1047, 1049, 2004];
/// Those that start on: wrapping, and the cursor.
const MODES_ON: [u16; 2] = [7, 25];

#[derive(Default)]
pub(crate) struct Filter {
    parser: Parser<DefaultCharAccumulator>,
    screen: Screen,
}

#[derive(Default)]
struct Screen {
    safe: String,
    /// The private modes that are not as they started.
    changed: BTreeSet<u16>,
}

impl Filter {
    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        bytes.iter().for_each(|&byte| self.parser.advance(&mut self.screen, byte));
        std::mem::take(&mut self.screen.safe)
    }

    /// What puts the terminal back as it was: modes, then scrolling, keypad, character set and colours.
    pub(crate) fn finish(self) -> String {
        let undo =
            |mode| format!("\x1b[?{mode}{}", if MODES_ON.contains(&mode) { 'h' } else { 'l' });
        self.screen.changed.into_iter().map(undo).collect::<String>()
            + "\x1b7\x1b[r\x1b8\x1b[4l\x1b>\x1b(B\x0f\x1b[0m"
    }
}

#[doc(hidden)]
pub fn filter_for_fuzzing(bytes: &[u8]) -> String {
    Filter::default().push(bytes)
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        self.safe.extend(Some(character).filter(|character| !character.is_control()));
    }

    fn execute(&mut self, byte: u8) {
        self.safe.extend(matches!(byte, 0x07..=0x0f).then_some(char::from(byte)));
    }

    fn csi_dispatch(&mut self, params: &Params, marks: &[u8], too_long: bool, last: u8) {
        let numbers =
            |group: &[u16]| group.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
        let all = params.iter().map(numbers).collect::<Vec<_>>().join(";");
        match (marks, char::from(last)) {
            _ if too_long => {}
            (b"", last @ ('h' | 'l')) if all == "4" => self.safe += &format!("\x1b[4{last}"),
            (b"", end) if DRAWING.contains(&last) => {
                self.safe += &format!("\x1b[{}{end}", if all == "0" { "" } else { &all });
            }
            (b"?", last @ ('h' | 'l')) => {
                let is_known = |mode: &&u16| MODES_OFF.contains(mode) || MODES_ON.contains(mode);
                for &mode in params.iter().flatten().filter(is_known) {
                    self.safe += &format!("\x1b[?{mode}{last}");
                    match (last == 'h') == MODES_ON.contains(&mode) {
                        true => self.changed.remove(&mode),
                        false => self.changed.insert(mode),
                    };
                }
            }
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, marks: &[u8], _: bool, last: u8) {
        if let (b"", b'7' | b'8' | b'=' | b'>' | b'D' | b'E' | b'M') | (b"(", b'0' | b'B') =
            (marks, last)
        {
            self.safe
                .extend([0x1b].iter().chain(marks).chain([&last]).map(|&byte| char::from(byte)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_draws_passes_however_it_is_split() {
        let drawing =
            "é\r\n\x1b[1;38;5;208mx\x1b[m\x1b[2J\x1b[3;4H\x1b[?1049h\x1b(0q\x1b(B\x08\x1b[K";
        let mut filter = Filter::default();
        let passed: String = drawing.bytes().map(|byte| filter.push(&[byte])).collect();
        assert_eq!(passed, drawing);
        assert!(filter.finish().starts_with("\x1b[?1049l"));
    }

    #[test]
    fn what_acts_beyond_the_screen_is_dropped() {
        for sequence in [
            "\x1b]52;c;aGk=\x07",
            "\x1b]0;title\x1b\\",
            "\x1bP$qm\x1b\\",
            "\x1b_Gf=24;AAAA\x1b\\",
            "\x1b[21t",
            "\x1b[6n",
            "\x1b[c",
            "\x1bZ",
            "\x05",
            "\x1b[5i",
            "\x1b[?1004h",
            "\x1b[>1u",
            "\u{9b}",
            "\u{9d}",
        ] {
            assert_eq!(
                Filter::default().push(format!("a{sequence}b").as_bytes()),
                "ab",
                "{sequence:?}"
            );
        }
    }
}
