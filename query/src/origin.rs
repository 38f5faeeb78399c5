//! From the address of a probe back to a place that a spec could name.

use probedex_schema::{Address, AddressRange};

use crate::error::Result;
use crate::{Target, names};

/// Where in the source a probe is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The function's qualified name.
    pub function: String,
    /// The file of the line.
    pub file: Option<String>,
    /// The line, which at the function's entry is that of its name.
    pub line: Option<u32>,
    /// The same line counted from that of the function's name, if it is further down.
    pub relative_line: Option<u32>,
    /// The bytes from the function's entry.
    pub offset: i64,
}

impl Target<'_> {
    /// The place of a probe of `event` at `address`. An address can be in several functions at once,
    /// inlined in each other, and then the one that the event is named after is preferred.
    pub fn origin(&self, address: Address, event: &str) -> Result<Option<Origin>> {
        let likeness = |function: &str| {
            let stem = names::event_stem(function);
            let rest = event.strip_prefix(stem.as_str());
            rest.filter(|rest| rest.is_empty() || rest.starts_with('_')).map_or(0, |_| stem.len())
        };
        let mut entered = self.index.instances_entered_in(AddressRange::sized(address, 1))?;
        let is_body = entered.iter().any(|instance| !instance.is_inlined());
        entered.sort_by_key(|instance| instance.is_inlined());
        let mut origins = Vec::new();
        for instance in entered {
            let declaration = self.declaration(instance.declaration)?;
            let function = declaration.qualified_name().into_owned();
            if is_body || likeness(&function) > 0 {
                let file = declaration.file.map(|file| self.file(file)).transpose()?;
                let (file, line) = (file.map(|file| file.path.clone()), Some(declaration.line));
                let line = line.filter(|&line| line > 0);
                origins.push(Origin { function, file, line, relative_line: None, offset: 0 });
            }
        }
        origins.extend(self.frames_at(address)?.into_iter().map(|frame| {
            let distance = frame.line.zip(frame.function_line).and_then(|(line, top)| line.checked_sub(top));
            let is_on_top = distance == Some(0);
            Origin {
                function: frame.function,
                file: frame.file,
                line: frame.line,
                relative_line: distance.filter(|_| !is_on_top),
                offset: address.offset_from(frame.entry),
            }
        }));
        Ok(origins.into_iter().min_by_key(|origin| std::cmp::Reverse(likeness(&origin.function))))
    }
}
