//! Recording a value in parts: the bytes that are not padding, and what its strings, slices and references lead to.

use std::ops::Range;

use super::fields::Fields;
use super::operands::fetch_memory;
use super::probe_context::ProbeContext;
use super::readings::finish_fetch;
use crate::backend::tracefs::blocks::{Block, RunSource};
use crate::backend::tracefs::limits;
use crate::backend::tracefs::mode::Mode;
use crate::meaning::{Detail, Needs, Shape};
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Element, FetchType, Format};
use crate::values::{Operand, Outcome, Stop, Storage, answer};

/// Adds the fields for the value at `storage`, in as much detail as the event has room for.
pub(super) fn record_in_parts(
    probe: &ProbeContext<'_>,
    fields: &mut Fields<'_>,
    storage: &Storage,
    shape: &Shape,
) -> Outcome<Block> {
    let storage = storage.clone().part(0, Some(shape.size() as u64 * 8));
    let mut attempt = |detail| {
        fields.whole_or_not(|fields| {
            Recorder { probe, fields }.block(&storage, &Needs::of(shape, detail), false)
        })
    };
    let [most, less @ ..] = Detail::LEVELS;
    less.into_iter().fold(attempt(most), |outcome, detail| match outcome {
        Err(Stop::Unavailable(reason, _)) if is_out_of_room(&reason) => attempt(detail),
        other => other,
    })
}

fn is_out_of_room(reason: &Unavailable) -> bool {
    use KernelRule::{LineTooLong, RecordTooLarge, TooManyArguments};
    matches!(
        reason,
        Unavailable::Refused(TooManyArguments { .. } | RecordTooLarge { .. } | LineTooLong { .. })
    )
}

/// Tells a part that is out of reach, which the value can do without, from a lack of room.
fn if_in_reach<T>(outcome: Outcome<T>) -> Outcome<Result<T, Unavailable>> {
    match answer(outcome)? {
        Err(reason) if is_out_of_room(&reason) => Err(reason.into()),
        other => Ok(other),
    }
}

struct Recorder<'a, 's> {
    probe: &'a ProbeContext<'a>,
    fields: &'a mut Fields<'s>,
}

impl Recorder<'_, '_> {
    /// With `is_unchanging`, a return may take the block from its entry.
    fn block(&mut self, storage: &Storage, needs: &Needs, is_unchanging: bool) -> Outcome<Block> {
        let arch = self.probe.target.arch();
        let mut block = Block { runs: self.runs(storage, needs, is_unchanging)?, behind: Vec::new() };
        for (&offset, inner) in &needs.behind {
            if let Ok(pointee) = part(storage, offset).pointee(false, arch)
                && let Ok(found) = if_in_reach(self.block(&pointee, inner, !inner.can_change))?
            {
                block.behind.push((offset, found));
            }
        }
        Ok(block)
    }

    /// It fails only if none of the bytes can be had.
    fn runs(
        &mut self,
        storage: &Storage,
        needs: &Needs,
        is_unchanging: bool,
    ) -> Outcome<Vec<(Range<usize>, RunSource)>> {
        // A fault mark reads a string, and takes one that has no NUL within a page for a fault. The literals of Go and
        // Rust are often like that. Nor does it matter if the bytes past the end of a string fault.
        let marks_faults = self.probe.mode.marks_faults && !needs.is_counted;
        let probe = ProbeContext::new(self.probe.context, Mode { marks_faults, ..self.probe.mode });
        let start = needs.runs.iter().map(|run| run.start).min().unwrap_or(0);
        let span = start..needs.runs.iter().map(|run| run.end).max().unwrap_or(0);
        let whole = part(storage, start).operand(span.len() as u64 * 8, probe.target.arch());
        let (mut found, mut first_reason) = (Vec::new(), None);
        let mut runs = needs.runs.clone();
        // Memory is read with its padding, which takes fewer fields.
        if matches!(whole, Ok(Operand::Memory(..))) {
            let array = if_in_reach(self.array(&probe, storage, &span))?.ok().flatten();
            let after_array = array.as_ref().map_or(span.start, |(run, _)| run.end)..span.end;
            runs = vec![after_array];
            found.extend(array);
        }
        let word = usize::from(probe.target.arch().word_size);
        for run in runs.iter().flat_map(|run| run.clone().step_by(word).map(|at| at..run.end.min(at + word)))
        {
            let expr = part(storage, run.start).expr(run.len() as u64 * 8, probe.target.arch());
            let recipe = expr.map_err(Stop::from).and_then(|expr| match is_unchanging {
                true => self.fields.record_unchanging(&probe, &expr),
                false => self.fields.record(&probe, &expr),
            });
            match if_in_reach(recipe)? {
                Ok(recipe) => found.push((run, RunSource::Number(recipe))),
                Err(reason) => first_reason = first_reason.or(Some(reason)),
            }
        }
        first_reason.filter(|_| found.is_empty()).map_or(Ok(found), |reason| Err(reason.into()))
    }

    /// One field for as many words of `span` as it can hold, if there are several.
    fn array(
        &mut self,
        probe: &ProbeContext<'_>,
        storage: &Storage,
        span: &Range<usize>,
    ) -> Outcome<Option<(Range<usize>, RunSource)>> {
        let word = probe.target.arch().word_size;
        let length = (span.len() / usize::from(word)).min(limits::ARRAY_LENGTH as usize);
        if length < 2 {
            return Ok(None);
        }
        let wanted =
            FetchType { element: Element::Integer(Format::Unsigned, word * 8), length: Some(length as u8) };
        let (fetch, fetch_type) =
            finish_fetch(probe, fetch_memory(probe, &part(storage, span.start))?, wanted)?;
        let input = self.fields.whole_or_not(|fields| fields.field_for(probe, fetch, fetch_type))?;
        Ok(Some((span.start..span.start + length * usize::from(word), RunSource::Array(input))))
    }
}

fn part(storage: &Storage, offset: usize) -> Storage {
    storage.clone().part(offset as u64 * 8, None)
}
