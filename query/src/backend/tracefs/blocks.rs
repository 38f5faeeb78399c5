//! From the fields of an event to the parts of a value that was recorded in parts.

use std::ops::Range;

use probedex_schema::NoValue;

use super::recipe::{Hit, Input, Recipe};
use crate::meaning::Contents;

/// Where an event has one run of bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RunSource {
    /// At most eight bytes.
    Number(Recipe),
    /// A field that holds an array.
    Array(Input),
}

/// Where an event has the bytes of a value, and those that its pointers lead to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub(crate) runs: Vec<(Range<usize>, RunSource)>,
    /// By the offset of the pointer.
    pub(crate) behind: Vec<(usize, Block)>,
}

impl Block {
    pub(crate) fn contents(&self, hit: &impl Hit, big_endian: bool) -> Contents {
        let mut contents = Contents::default();
        for (run, source) in &self.runs {
            match source {
                RunSource::Number(recipe) => {
                    let in_memory = if big_endian { u64::to_be_bytes } else { u64::to_le_bytes };
                    let own = if big_endian { 8 - run.len()..8 } else { 0..run.len() };
                    let word = recipe.evaluate(hit).map(in_memory);
                    contents.add(run.clone(), word.as_ref().map(|word| &word[own]).map_err(|why| *why));
                }
                RunSource::Array(input) => contents.add(run.clone(), array(input, run.len(), hit)),
            }
        }
        let behind = self.behind.iter().map(|(offset, block)| (*offset, block.contents(hit, big_endian)));
        contents.behind.extend(behind);
        contents
    }
}

fn array<'h>(input: &Input, size: usize, hit: &'h impl Hit) -> Result<&'h [u8], NoValue> {
    match *input {
        _ if input.has_faulted(hit) => Err(NoValue::Fault),
        Input::Field { field, .. } => {
            hit.bytes(field).and_then(|bytes| bytes.get(..size)).ok_or(NoValue::Unknown)
        }
        _ => Err(NoValue::Unknown),
    }
}
