//! Which call each hit belongs to.
//!
//! Each thread has a stack of the calls that have been seen to begin, and in the kernel another for the
//! interrupts that arrive in it. A call is known by the stack pointer at its entry, so one that ends unseen, as
//! by `longjmp`, is noticed at the thread's next hit.

use std::sync::Arc;

use foldhash::HashMap;
use probedex_query::{Checkpoint, Datum, FunctionMap, ImageKind, PathProbes, Target};

use super::walk::{Step, Values, Walk};
use crate::comm::Comm;
use crate::decoder::is_true;
use crate::error::Result;
use crate::event::Event;
use crate::site::{Roles, TracedSite};

/// The most steps and calls in progress, of all threads together. It is checked once in `CHECK_INTERVAL` hits.
const MOST_HELD: usize = 1 << 20;
const CHECK_INTERVAL: u64 = 1 << 14;

/// The size of a kernel stack. Hits that are further apart are on different ones.
///
/// A record's flags cannot tell an interrupt from its thread: x86 handles a kprobe's breakpoint as an NMI, so
/// each probe that is not optimised into a jump seems to fire in an interrupt.
const KERNEL_STACK_SIZE: u64 = 16 << 10;

/// A thread's ID, and for an idle task, of which each processor has one with the ID 0, the processor.
type Thread = (u32, Option<u32>);

/// One call of a function that was asked for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallPath {
    /// When it began, in nanoseconds of `CLOCK_MONOTONIC`.
    pub time: u64,
    /// The processor on which it began.
    pub cpu: u32,
    /// The thread's ID.
    pub pid: u32,
    /// The thread's name.
    pub comm: Comm,
    /// The first is the line of the function's name.
    pub steps: Vec<Step>,
    /// Whether the steps go up to its end. If not, they are its start.
    pub is_complete: bool,
    /// What it returned, if it has a result and that was seen.
    pub result: Option<Datum>,
}

/// A call in progress.
struct Frame<'a> {
    function: usize,
    /// The stack pointer at its entry, and at its latest hit.
    base: u64,
    stack_pointer: u64,
    /// A call that is not shown has none. It is on the stack so that its hits are taken for no other call's.
    walk: Option<Walk<'a>>,
    /// A callee has none. Its steps go to the frame below.
    call: Option<CallPath>,
}

/// How a call has come to be over.
enum End {
    Returned {
        result: Option<Datum>,
        is_wanted: Option<bool>,
    },
    /// Its stack has been given up.
    Gone,
    /// It may still be running, but no more of it will be seen.
    OutOfSight,
}

/// What a hit of one probe means.
struct Meaning {
    function: usize,
    checkpoint: Checkpoint,
    names: Vec<Arc<str>>,
}

/// Turns events into the paths of calls.
pub struct Follower<'a> {
    maps: &'a [FunctionMap],
    meanings: Vec<Meaning>,
    word_size: u64,
    deepest: u32,
    has_condition: bool,
    /// How far apart two hits on one stack can be.
    stack_size: u64,
    /// No stack is empty.
    threads: HashMap<Thread, Vec<Vec<Frame<'a>>>>,
    /// Hits before this time are not trusted.
    complete_from: u64,
    hits: u64,
    finished: Vec<CallPath>,
    undecided: u64,
}

impl<'a> Follower<'a> {
    /// The follower for `probes`, which were resolved in `target` down to `depth`, and the sites to give to its
    /// session.
    pub fn new(
        target: &'a Target<'a>,
        probes: &'a PathProbes,
        depth: u32,
    ) -> Result<(Self, Vec<TracedSite<'a>>)> {
        let (mut sites, mut meanings) = (Vec::new(), Vec::new());
        for (probed, role) in probes.probe.sites.iter().zip(&probes.roles) {
            // A return has to be seen even if its condition is false, so that is a column too.
            let columns = [role.stack_pointer].into_iter().chain(role.condition).collect();
            let site = TracedSite::new(target, probed, &Roles { condition: None, columns })?;
            let names = site.values().map(|value| value.expression.as_str().into()).collect();
            meanings.push(Meaning { function: role.function, checkpoint: role.checkpoint, names });
            sites.push(site);
        }
        let has_condition = probes.roles.iter().any(|role| role.condition.is_some());
        let word_size = target.index().image().arch.facts().word_size.into();
        let stack_size = if target.kind() == ImageKind::Program { u64::MAX } else { KERNEL_STACK_SIZE };
        Ok((Self { has_condition, stack_size, ..Self::of(&probes.maps, meanings, word_size, depth) }, sites))
    }

    fn of(maps: &'a [FunctionMap], meanings: Vec<Meaning>, word_size: u64, deepest: u32) -> Self {
        let (threads, complete_from, hits, finished, undecided) = Default::default();
        Self {
            maps,
            meanings,
            word_size,
            deepest,
            has_condition: false,
            stack_size: KERNEL_STACK_SIZE,
            threads,
            complete_from,
            hits,
            finished,
            undecided,
        }
    }

    /// Takes the next event.
    pub fn add(&mut self, event: &Event) {
        let stack_pointer = event.columns.first().and_then(Datum::integer);
        let Some(stack_pointer) = stack_pointer.filter(|_| event.time >= self.complete_from) else { return };
        let Meaning { function, checkpoint, .. } = self.meanings[event.site];
        let (thread, here) = ((event.pid, (event.pid == 0).then_some(event.cpu)), stack_pointer as u64);
        let mut stacks = self.threads.remove(&thread).unwrap_or_default();
        let own = stacks.iter().position(|stack| stack[0].base.abs_diff(here) < self.stack_size);
        let mut stack = own.map(|own| stacks.swap_remove(own)).unwrap_or_default();
        match checkpoint {
            Checkpoint::Segment(segment) => self.hit(&mut stack, event, function, segment, here),
            Checkpoint::Return => self.returned(&mut stack, event, function, here),
        }
        if !stack.is_empty() {
            stacks.push(stack);
        }
        if !stacks.is_empty() {
            self.threads.insert(thread, stacks);
        }
        self.hits += 1;
        let size = |frame: &Frame<'_>| 1 + frame.walk.as_ref().map_or(0, Walk::step_count);
        if self.hits.is_multiple_of(CHECK_INTERVAL)
            && self.threads.values().flatten().flatten().map(size).sum::<usize>() > MOST_HELD
        {
            self.end_all();
        }
    }

    /// Events are missing up to the time `until`. They can be whole rounds of a loop, which nothing else would show.
    pub fn note_gap(&mut self, until: u64) {
        self.complete_from = self.complete_from.max(until);
        self.end_all();
    }

    /// Gives up on the calls in progress, as at the end of a trace.
    pub fn end_all(&mut self) {
        let first = self.finished.len();
        for mut stack in std::mem::take(&mut self.threads).into_values().flatten() {
            while !stack.is_empty() {
                self.end(&mut stack, End::OutOfSight);
            }
        }
        self.finished[first..].sort_by_key(|call| call.time);
    }

    /// The calls that have ended since this was last asked, and that meet any condition.
    pub fn take_finished(&mut self) -> impl Iterator<Item = CallPath> + '_ {
        self.finished.drain(..)
    }

    /// How many calls were left out because their condition could not be read, or their return was not seen.
    pub fn undecided(&self) -> u64 {
        self.undecided
    }

    fn hit(&mut self, stack: &mut Vec<Frame<'a>>, event: &Event, function: usize, segment: usize, here: u64) {
        while stack.last().is_some_and(|top| top.base < here) {
            self.end(stack, End::Gone);
        }
        // An entry can have several probes, and a loop can lead back to it.
        let goes_on = stack.last().is_some_and(|top| {
            (top.function, top.base) == (function, here)
                && top.walk.as_ref().is_some_and(|walk| walk.allows(segment, event.site))
        });
        if segment == self.maps[function].entry && !goes_on {
            self.begin(stack, event, function, here);
        }
        let Some(top) = stack.last_mut().filter(|top| top.function == function) else { return };
        top.stack_pointer = here;
        if let Some(walk) = &mut top.walk {
            let names = self.meanings[event.site].names.iter().cloned();
            walk.hit(segment, event.site, names.zip(event.values.iter().cloned()).collect::<Values>());
        }
    }

    fn begin(&mut self, stack: &mut Vec<Frame<'a>>, event: &Event, function: usize, base: u64) {
        let call_in = |frame: &Frame<'a>| frame.walk.as_ref()?.call_of(function);
        // Only a tail call begins where its caller began.
        while stack
            .last()
            .is_some_and(|top| top.base == base && !call_in(top).is_some_and(|call| call.is_tail))
        {
            self.end(stack, End::Gone);
        }
        let (map, Event { time, cpu, pid, comm, .. }) = (&self.maps[function], event);
        let (walk, call) = if map.is_root {
            let call = CallPath { time: *time, cpu: *cpu, pid: *pid, comm: *comm, ..CallPath::default() };
            (Some(Walk::new(map, 0, self.deepest)), Some(call))
        } else {
            let Some(caller) = stack.last() else { return };
            // If the stack has grown by more than a return address, some other function stands between the two.
            let is_direct = caller.stack_pointer.wrapping_sub(base) <= self.word_size;
            let call = call_in(caller).filter(|_| is_direct);
            (call.zip(caller.walk.as_ref()).and_then(|(call, walk)| walk.descend(call, map)), None)
        };
        stack.push(Frame { function, base, stack_pointer: base, walk, call });
    }

    /// An x86 return probe fires after the return address has been taken off the stack.
    fn returned(&mut self, stack: &mut Vec<Frame<'a>>, event: &Event, function: usize, here: u64) {
        let is_it =
            |frame: &Frame<'a>| frame.function == function && here.wrapping_sub(frame.base) <= self.word_size;
        let Some(position) = stack.iter().rposition(is_it) else { return };
        while stack.len() > position + 1 {
            self.end(stack, End::Gone);
        }
        let is_wanted = event.columns.get(1).and_then(is_true);
        self.end(stack, End::Returned { result: event.values.first().cloned(), is_wanted });
    }

    /// Takes the top off `stack`.
    fn end(&mut self, stack: &mut Vec<Frame<'a>>, end: End) {
        let Some(Frame { walk: Some(walk), call, .. }) = stack.pop() else { return };
        // A function that ends in a tail call can have no probe that sees it return.
        let (has_ended, result, is_wanted) = match end {
            End::Returned { result, is_wanted } => (true, result, is_wanted),
            End::Gone => (walk.can_end(), None, None),
            End::OutOfSight => (false, None, None),
        };
        let (mut steps, is_complete) = walk.finish(has_ended);
        match call {
            Some(_) if self.has_condition && is_wanted != Some(true) => {
                self.undecided += u64::from(is_wanted.is_none())
            }
            Some(call) => self.finished.push(CallPath { steps, is_complete, result, ..call }),
            None => {
                if let Some(last) = steps.last_mut().filter(|_| is_complete && result.is_some()) {
                    last.result = result;
                }
                if let Some(caller) = stack.last_mut().and_then(|caller| caller.walk.as_mut()) {
                    caller.add_callee(steps, is_complete);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use probedex_query::{Callee, LineStart, Segment};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const RETURN: usize = 4;
    const HELPER: usize = 5;
    const HELPER_RETURN: usize = 6;

    /// ```text
    /// 10  int f(void) {
    /// 11      while (more())     segments 0, which is the entry, and 1
    /// 12          helper();      segment 2
    /// 13      done = 1;          segment 3, but only after a round of the loop
    /// 14      return n;          segment 3
    /// 20  int helper(void) {
    /// ```
    fn maps() -> Vec<FunctionMap> {
        let start = |line, probe| LineStart { line, reading: Some(probe), ..LineStart::default() };
        let watched = Segment { is_watched: true, runs_on: true, ..Segment::default() };
        let segments = vec![
            Segment { next: vec![1], ..watched.clone() },
            Segment {
                starts: vec![start(11, 1)],
                branch: Some((11, 0)),
                next: vec![2, 3],
                ..watched.clone()
            },
            Segment {
                starts: vec![start(12, 2)],
                callees: vec![Callee { function: 1, depth: 1, is_tail: false }],
                next: vec![1, 3],
                ..watched.clone()
            },
            Segment {
                starts: vec![LineStart { only_from_above: true, ..start(13, 3) }, start(14, 3)],
                exits: true,
                ..watched.clone()
            },
        ];
        let helper = vec![Segment { exits: true, ..watched }];
        vec![
            FunctionMap { is_root: true, entry: 0, opening: start(10, 0), segments },
            FunctionMap { is_root: false, entry: 0, opening: start(20, HELPER), segments: helper },
        ]
    }

    fn follower(maps: &[FunctionMap]) -> Follower<'_> {
        let own =
            (0..4).map(Checkpoint::Segment).chain([Checkpoint::Return]).map(|checkpoint| (0, checkpoint));
        let all = own.chain([(1, Checkpoint::Segment(0)), (1, Checkpoint::Return)]);
        let meaning = |(function, checkpoint)| Meaning { function, checkpoint, names: vec!["n".into()] };
        Follower::of(maps, all.map(meaning).collect(), 8, 1)
    }

    fn event(site: usize, stack_pointer: u64, value: i128) -> Event {
        let (columns, values) = (vec![Datum::Hex(stack_pointer)], vec![Datum::Integer(value)]);
        Event { site, columns, values, ..Event::default() }
    }

    /// The lines of each call, and whether it is complete. Each hit has its probe and its stack pointer.
    fn paths(hits: &[(usize, u64)]) -> Vec<(Vec<usize>, bool)> {
        let maps = maps();
        let mut follower = follower(&maps);
        hits.iter().for_each(|&(site, stack_pointer)| follower.add(&event(site, stack_pointer, 0)));
        follower.end_all();
        let path = |call: CallPath| (call.steps.iter().map(|step| step.line).collect(), call.is_complete);
        follower.take_finished().map(path).collect()
    }

    #[test]
    fn the_branch_that_was_taken_tells_apart_the_lines_of_one_address() {
        assert_eq!(paths(&[(0, 800), (1, 784), (3, 784), (RETURN, 808)]), [(vec![10, 11, 14], true)]);
        let round = [(0, 800), (1, 784), (2, 784), (3, 784), (RETURN, 808)];
        assert_eq!(paths(&round), [(vec![10, 11, 12, 13, 14], true)]);
    }

    #[test]
    fn a_recursive_call_has_a_path_of_its_own() {
        let inner = [(0, 700), (1, 684), (3, 684), (RETURN, 708)];
        let hits = [&[(0, 800), (1, 784), (2, 784)], &inner[..], &[(3, 784), (RETURN, 808)]].concat();
        assert_eq!(paths(&hits), [(vec![10, 11, 14], true), (vec![10, 11, 12, 13, 14], true)]);
    }

    #[test]
    fn a_call_in_an_interrupt_on_a_higher_stack_leaves_the_threads_call_alone() {
        let inner = [(0, 90_000), (1, 89_984), (3, 89_984), (RETURN, 90_008)];
        let hits = [&[(0, 800), (1, 784)], &inner[..], &[(2, 784), (3, 784), (RETURN, 808)]].concat();
        assert_eq!(paths(&hits), [(vec![10, 11, 14], true), (vec![10, 11, 12, 13, 14], true)]);
    }

    #[test]
    fn a_callee_is_shown_only_if_it_is_called_directly() {
        for (base, lines) in [(776, vec![10, 11, 12, 20, 13, 14]), (744, vec![10, 11, 12, 13, 14])] {
            let callee = [(HELPER, base), (HELPER_RETURN, base + 8)];
            let hits = [&[(0, 800), (1, 784), (2, 784)], &callee[..], &[(3, 784), (RETURN, 808)]].concat();
            assert_eq!(paths(&hits), [(lines, true)]);
        }
    }

    #[test]
    fn a_call_that_is_left_by_a_jump_spoils_no_other() {
        let hits = [(0, 800), (1, 784), (0, 800), (1, 784), (3, 784), (RETURN, 808)];
        assert_eq!(paths(&hits), [(vec![10, 11], false), (vec![10, 11, 14], true)]);
    }

    #[test]
    fn a_missing_hit_ends_the_path() {
        assert_eq!(paths(&[(0, 800), (2, 784), (3, 784), (RETURN, 808)]), [(vec![10], false)]);
    }

    #[test]
    fn a_new_value_is_the_work_of_the_line_before() {
        let maps = maps();
        let mut follower = follower(&maps);
        for (site, value) in [(0, 1), (1, 1), (2, 1), (1, 2), (3, 2), (RETURN, 7)] {
            follower.add(&event(site, if site % RETURN == 0 { 800 } else { 784 }, value));
        }
        let call = follower.take_finished().next().unwrap();
        let changes =
            call.steps.iter().filter_map(|step| Some((step.line, step.changes.first()?.1.integer()?)));
        assert_eq!(
            (changes.collect::<Vec<_>>(), call.result),
            (vec![(10, 1), (12, 2)], Some(Datum::Integer(7)))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Each event's `pid` holds the number of its call, and so gives its true path.
        #[test]
        fn whatever_a_gap_takes_each_path_is_the_start_of_the_true_one(
            rounds in prop::collection::vec(0..4usize, 1..5),
            (from, length) in (0..30u64, 1..12u64),
        ) {
            let (maps, mut time) = (maps(), 0);
            let mut follower = follower(&maps);
            for (pid, &count) in (0..).zip(&rounds) {
                for site in [vec![0], [1, 2].repeat(count), vec![1, 3, RETURN]].concat() {
                    if time == from {
                        follower.note_gap(from + length);
                    }
                    // Another processor's buffer can still have some of the hits.
                    if !(from..from + length).contains(&time) || time % 3 == 0 {
                        follower.add(&Event { time, pid, ..event(site, if site % RETURN == 0 { 800 } else { 784 }, 0) });
                    }
                    time += 1;
                }
            }
            for call in follower.take_finished() {
                let truth = [vec![10], [11, 12].repeat(rounds[call.pid as usize]), vec![11, 14]].concat();
                let lines: Vec<usize> = call.steps.iter().map(|step| step.line).collect();
                prop_assert!(truth.starts_with(&lines) && (!call.is_complete || truth == lines));
            }
        }
    }
}
