//! How much more the kernel lets one definition hold.

use crate::backend::tracefs::limits;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Fetch, FetchType};

/// What the place and the arguments so far take of the kernel's limits.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    word_size: u8,
    arguments: usize,
    record_size: usize,
    line_length: usize,
}

impl Room {
    /// The event is not named yet, so this allows for the longest names.
    pub(crate) fn new(place_length: usize, word_size: u8) -> Self {
        let line_length = 2 * limits::EVENT_NAME + place_length + "p:/ %return".len();
        Self { word_size, arguments: 0, record_size: 0, line_length }
    }

    /// The room that is left once the reader of the events has had some for fields of its own, such as the
    /// thread's name.
    pub(crate) fn less_the_readers(self) -> Self {
        const FIELDS: usize = 16;
        Self {
            arguments: self.arguments + FIELDS,
            record_size: self.record_size + FIELDS * 8,
            line_length: self.line_length + FIELDS * limits::ARGUMENT_TEXT,
            ..self
        }
    }

    /// The room that is left after the argument `name=fetch:fetch_type`, if that fits.
    pub(crate) fn after(self, name: &str, fetch: &Fetch, fetch_type: FetchType) -> Result<Self, Unavailable> {
        let next = Self {
            arguments: self.arguments + 1,
            record_size: self.record_size + fetch_type.size(self.word_size),
            line_length: self.line_length + name.len() + fetch.text_length() + " =:b64@64/64".len(),
            ..self
        };
        let rule = if next.arguments > limits::ARGUMENTS {
            KernelRule::TooManyArguments { limit: limits::ARGUMENTS }
        } else if next.record_size > limits::RECORD_SIZE {
            KernelRule::RecordTooLarge { limit: limits::RECORD_SIZE }
        } else if next.line_length > limits::LINE_LENGTH {
            KernelRule::LineTooLong { limit: limits::LINE_LENGTH }
        } else {
            return Ok(next);
        };
        Err(Unavailable::Refused(rule))
    }
}
