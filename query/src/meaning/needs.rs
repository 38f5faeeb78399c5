//! Which bytes of a value, and of what its pointers lead to, have to be recorded to show it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::shape::{Counted, Field, Form, MOST_ELEMENTS, Shape};

/// How much to record of what pointers lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Detail {
    /// The most bytes of a string or of a slice's elements. With 0, no pointer is followed.
    pub(super) bytes: usize,
    /// The most elements of a slice, if they have pointers of their own.
    pub(super) elements_with_pointers: usize,
}

impl Detail {
    pub(crate) const NONE: Self = Self { bytes: 0, elements_with_pointers: 0 };

    /// From the most to the least. An event that has no room for one may have room for the next.
    pub(crate) const LEVELS: [Self; 3] = [
        Self { bytes: 128, elements_with_pointers: 4 },
        Self { bytes: 32, elements_with_pointers: 2 },
        Self::NONE,
    ];
}

/// What has to be recorded of one block of bytes.
#[derive(Debug, Default)]
pub(crate) struct Needs {
    /// The bytes of each number, which leave out padding. Those of an enum's variants can overlap.
    pub(crate) runs: Vec<Range<usize>>,
    /// For the offset of each pointer that is followed, the block that it leads to.
    pub(crate) behind: BTreeMap<usize, Needs>,
    /// Whether a length says how much of the block exists. The rest may well be unreadable.
    pub(crate) is_counted: bool,
    /// Whether the block can change during a call.
    pub(crate) can_change: bool,
}

impl Needs {
    /// What has to be recorded to show `shape` in `detail`.
    pub(crate) fn of(shape: &Shape, detail: Detail) -> Self {
        let mut needs = Self::default();
        needs.add(shape, 0, detail);
        needs
    }

    /// Adds the needs of `shape`, which starts `at` that offset in the block.
    fn add(&mut self, shape: &Shape, at: usize, detail: Detail) {
        match &shape.form {
            _ if !shape.is_in_parts => self.runs.push(at..at + shape.size),
            Form::Array(element) => {
                for start in (0..shape.size).step_by(element.size.max(1)) {
                    self.add(element, at + start, detail);
                }
            }
            Form::Record(fields) | Form::Tuple(fields) => {
                fields.iter().for_each(|field| self.add_field(field, at, detail))
            }
            Form::Variants { tag, variants } => {
                tag.iter().for_each(|tag| self.add_field(tag, at, detail));
                for fields in variants.iter().filter_map(|variant| variant.fields.as_ref()) {
                    self.add(fields, at, detail);
                }
            }
            Form::Counted(counted) => self.add_counted(counted, at, detail),
            form => {
                self.runs.push(at..at + shape.size);
                if let (Form::Reference(referent), 1..) = (form, detail.bytes) {
                    let behind = self.behind.entry(at).or_default();
                    behind.can_change = true;
                    behind.add(referent, 0, detail);
                }
            }
        }
    }

    fn add_field(&mut self, field: &Field, record: usize, detail: Detail) {
        if let Some(shape) = &field.shape {
            self.add(shape, record + field.offset(), detail);
        }
    }

    fn add_counted(&mut self, counted: &Counted, at: usize, detail: Detail) {
        counted.words.iter().for_each(|word| self.add_field(word, at, detail));
        if detail.bytes == 0 {
            return;
        }
        let behind = self.behind.entry(at + counted.words[0].offset()).or_default();
        behind.is_counted = true;
        behind.can_change |= !counted.is_unchanging;
        let Some(element) = &counted.element else { return behind.runs.push(0..detail.bytes) };
        let has_pointers = !Self::of(element, detail).behind.is_empty();
        let most = if has_pointers { detail.elements_with_pointers } else { MOST_ELEMENTS };
        let count = (detail.bytes / element.size).clamp(1, most);
        behind.runs.push(0..count * element.size);
        if has_pointers {
            (0..count).for_each(|position| behind.add(element, position * element.size, detail));
        }
    }
}
