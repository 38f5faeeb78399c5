//! Where the fields of an event are in its records, as its `format` file says.

/// The ID and the fields of one event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventLayout {
    /// What the field `common_type` holds in the event's records.
    pub id: u16,
    fields: Vec<(String, Field)>,
}

/// Some bytes of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// From the start of the record.
    pub offset: usize,
    /// How many.
    pub size: usize,
}

impl Field {
    /// The event's ID. This field and the next two are at the same offsets in every kernel.
    pub const EVENT_ID: Self = Self { offset: 0, size: 2 };
    /// The state of the processor, such as whether it was serving an interrupt.
    pub const FLAGS: Self = Self { offset: 2, size: 1 };
    /// The thread's ID, as the first PID namespace has it.
    pub const PID: Self = Self { offset: 4, size: 4 };

    /// The field of `record` as a number without a sign, if it has the size of one.
    #[inline]
    pub fn number(self, record: &[u8]) -> Option<u64> {
        let bytes = record.get(self.offset..)?;
        Some(match self.size {
            1 => (*bytes.first()?).into(),
            2 => u16::from_ne_bytes(*bytes.first_chunk()?).into(),
            4 => u32::from_ne_bytes(*bytes.first_chunk()?).into(),
            8 => u64::from_ne_bytes(*bytes.first_chunk()?),
            _ => return None,
        })
    }
}

impl EventLayout {
    pub(crate) fn parse(format: &str) -> Option<Self> {
        let id = format.lines().find_map(|line| line.strip_prefix("ID: "))?.parse().ok()?;
        let fields = format.lines().filter_map(|line| line.strip_prefix("\tfield:")).map(parse_field);
        Some(Self { id, fields: fields.collect::<Option<_>>()? })
    }

    /// The field of that name.
    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields.iter().find(|(other, _)| other == name).map(|&(_, field)| field)
    }
}

/// `line` is like `u8 bytes[4];\toffset:16;\tsize:4;\tsigned:0;`.
fn parse_field(line: &str) -> Option<(String, Field)> {
    let mut parts = line.split(';').map(str::trim);
    let name = parts.next()?.rsplit(' ').next()?.split('[').next()?;
    let mut number = |key| parts.next()?.strip_prefix(key)?.parse().ok();
    Some((name.into(), Field { offset: number("offset:")?, size: number("size:")? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_its_name_without_its_type_or_length() {
        let layout = EventLayout::parse(
            "name: e\nID: 1502\nformat:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
             \tfield:u8 bytes[4];\toffset:16;\tsize:4;\tsigned:0;\n\
             \tfield:__data_loc char[] text;\toffset:20;\tsize:4;\tsigned:1;\n\nprint fmt: \"\"\n",
        )
        .unwrap();
        let offsets = ["common_pid", "bytes", "text", "u8"].map(|name| Some(layout.field(name)?.offset));
        assert_eq!((layout.id, offsets), (1502, [Some(4), Some(16), Some(20), None]));
    }
}
