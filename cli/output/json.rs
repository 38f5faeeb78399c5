//! Writing JSON that is safe to show on a terminal.

use std::cell::RefCell;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use anyhow::Result;
use serde::{Serialize, Serializer};

/// JSON needs only the C0 controls escaped, but a terminal acts on DEL and the C1 ones too.
struct EscapeAllControls;

impl serde_json::ser::Formatter for EscapeAllControls {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        // This fold has no early exit, so the compiler can vectorise it.
        if fragment.bytes().fold(true, |all, byte| all & (byte < 0x7f)) {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|c| {
            if c.is_control() { write!(out, "\\u{:04x}", c as u32) } else { write!(out, "{c}") }
        })
    }
}

thread_local! {
    static SPARE_TEXT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// A value that is given as the string that it displays as.
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The serializer would look for what to escape in each piece that `Display` writes, which is slower.
        SPARE_TEXT.with_borrow_mut(|text| {
            text.clear();
            write!(text, "{}", self.0).map_err(serde::ser::Error::custom)?;
            serializer.serialize_str(text)
        })
    }
}

/// Adds `value` to `text` as JSON.
pub fn json_into(text: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(text, EscapeAllControls))?)
}

/// Writes `value` as JSON, with no line end.
pub fn json_part(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    let mut text = Vec::with_capacity(1024);
    json_into(&mut text, value)?;
    Ok(out.write_all(&text)?)
}

/// Writes `value` as a line of JSON.
pub fn json(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    json_part(out, value)?;
    Ok(writeln!(out)?)
}

/// Writes a JSON array, one item on each line, without holding all of them.
pub fn json_array<T>(
    out: &mut dyn Write,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut dyn Write, T) -> Result<()>,
) -> Result<()> {
    json_array_in_line(out, items, |out, item| {
        out.write_all(b"\n")?;
        write(out, item)
    })
}

/// The same with no line ends.
pub fn json_array_in_line<T>(
    out: &mut dyn Write,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut dyn Write, T) -> Result<()>,
) -> Result<()> {
    out.write_all(b"[")?;
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.write_all(b",")?;
        }
        write(out, item)?;
    }
    Ok(out.write_all(b"]")?)
}
