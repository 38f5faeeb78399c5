//! Pairing each return with the entry of the same call.
//!
//! Counting entries and returns would go wrong for good after one miss, or one `longjmp`. So a call is known
//! by its stack pointer, which no other call in progress has.

use foldhash::HashMap;

/// What tells a call from all the others that are in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallKey {
    /// Which entry probe saw it.
    pub function: usize,
    /// Whose stack it is on.
    pub thread: u64,
    /// Where on that stack.
    pub position: u64,
}

/// The entries whose return has not come yet, each with its time.
pub struct OpenCalls<T> {
    calls: HashMap<CallKey, (u64, T)>,
    /// Entries before this time are not trusted.
    complete_from: u64,
}

impl<T> Default for OpenCalls<T> {
    fn default() -> Self {
        Self { calls: HashMap::default(), complete_from: 0 }
    }
}

impl<T> OpenCalls<T> {
    /// Calls that never return, as those of a task that exits, would otherwise pile up.
    const MOST: usize = 1 << 17;

    pub fn enter(&mut self, key: CallKey, time: u64, entry: T) {
        if time < self.complete_from {
            return;
        } else if self.calls.len() == Self::MOST {
            let mut times: Vec<u64> = self.calls.values().map(|&(time, _)| time).collect();
            let median = *times.select_nth_unstable(Self::MOST / 2).1;
            self.calls.retain(|_, (time, _)| *time > median);
        }
        self.calls.insert(key, (time, entry));
    }

    /// The entry of the call that returns at `key`. An x86 return takes its address off the stack, so a return
    /// probe can find the stack pointer `popped` bytes higher than the entry did. For a probe on the instruction
    /// that has to be 0, or it could take the entry of an earlier call that was one word deeper.
    pub fn leave(&mut self, key: CallKey, popped: u64) -> Option<(u64, T)> {
        let deeper = CallKey { position: key.position.wrapping_sub(popped), ..key };
        self.calls.remove(&deeper).or_else(|| self.calls.remove(&key))
    }

    /// Records are missing up to the time `until`. If those were a return and the entry of the next call,
    /// that call's return would be taken for the earlier one's.
    pub fn note_gap(&mut self, until: u64) {
        self.calls.clear();
        self.complete_from = self.complete_from.max(until);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(thread: u64, position: u64) -> CallKey {
        CallKey { function: 0, thread, position }
    }

    #[test]
    fn a_missed_return_or_entry_spoils_no_other_pair() {
        let mut calls = OpenCalls::default();
        for (time, key) in (0..).zip([at(1, 800), at(2, 800), at(1, 700), at(1, 600)]) {
            calls.enter(key, time, ());
        }
        // The innermost call of thread 1 is left by a `longjmp`, and the entry of the one at 900 was not seen.
        let entries = [at(1, 708), at(2, 800), at(1, 808), at(1, 908), at(1, 808)]
            .map(|key| Some(calls.leave(key, 8)?.0));
        assert_eq!(entries, [Some(2), Some(1), Some(0), None, None]);
    }

    /// Go aligns its frames to one word, and the kernel's filter drops the returns that fail a condition.
    #[test]
    fn a_return_instruction_does_not_take_an_open_entry_that_is_one_word_deeper() {
        let mut calls = OpenCalls::default();
        calls.enter(at(1, 792), 1, ());
        calls.enter(at(1, 800), 2, ());
        assert_eq!(calls.leave(at(1, 800), 0), Some((2, ())));
    }

    #[test]
    fn no_pair_reaches_into_a_gap() {
        let mut calls = OpenCalls::default();
        calls.enter(at(1, 0), 1, ());
        calls.note_gap(5);
        calls.enter(at(2, 0), 4, ());
        calls.enter(at(3, 0), 5, ());
        assert_eq!([1, 2, 3].map(|thread| calls.leave(at(thread, 0), 8).is_some()), [false, false, true]);
    }

    #[test]
    fn the_oldest_calls_give_way() {
        let (mut calls, count) = (OpenCalls::default(), 3 * OpenCalls::<()>::MOST as u64);
        (0..count).for_each(|number| calls.enter(at(number, 0), number, ()));
        assert!(calls.calls.len() <= OpenCalls::<()>::MOST && calls.leave(at(count - 1, 0), 8).is_some());
    }
}
