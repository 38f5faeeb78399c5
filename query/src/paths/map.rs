//! A function as segments of code, and the ways between them.

/// The most segments that a search for a route visits. Few of them lack a probe, so real routes are short.
const SEARCH_BUDGET: usize = 4096;

/// A line that starts to run at the top of a segment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LineStart {
    /// Its position among the [lines](crate::PathProbes::lines).
    pub line: usize,
    /// How many inlined calls lie between the function and the line.
    pub depth: u32,
    /// Tells apart the copies that are inlined at one depth.
    pub scope: u64,
    /// Whether it runs only when control comes from the segment above. A jump to the same address is meant for
    /// a later line.
    pub only_from_above: bool,
    /// The position of the probe that reads its variables before it runs.
    pub reading: Option<usize>,
}

/// A call of a function that is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Callee {
    /// The position of its map.
    pub function: usize,
    /// How much deeper than the caller it is shown.
    pub depth: u32,
    /// Whether it returns in the caller's place.
    pub is_tail: bool,
}

/// Instructions that run one after another, from the first to the last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    /// Whether a probe is hit each time that it runs.
    pub is_watched: bool,
    /// In the order in which they run.
    pub starts: Vec<LineStart>,
    /// The line and the depth of the condition that it ends with.
    pub branch: Option<(usize, u32)>,
    /// The calls in it.
    pub callees: Vec<Callee>,
    /// The segments that can come next.
    pub next: Vec<usize>,
    /// Whether it can go on to the segment below without a jump.
    pub runs_on: bool,
    /// Whether it ends with a computed jump, which can lead to any segment or out of the function.
    pub jumps_anywhere: bool,
    /// Whether it can leave the function.
    pub exits: bool,
}

/// The code of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionMap {
    /// Whether its calls were asked for. The others are followed only as callees.
    pub is_root: bool,
    /// The segment at which a call begins.
    pub entry: usize,
    /// The line of its name, which stands for the start of a call.
    pub opening: LineStart,
    /// In address order.
    pub segments: Vec<Segment>,
}

impl FunctionMap {
    /// The segments that must have run between `from` and `to`, whose probes were hit one after the other.
    /// It is `None` if control cannot get there unseen, so that a hit must be missing.
    pub fn route(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        self.certain_route(from, |segment| segment.jumps_anywhere || segment.next.contains(&to))
    }

    /// The same for the segments that must have run after `from`, if the call has ended.
    pub fn route_out(&self, from: usize) -> Option<Vec<usize>> {
        self.certain_route(from, |segment| segment.jumps_anywhere || segment.exits)
    }

    /// What all the ways from `from` have in common that pass no probe, and whose last segment `can_end` them.
    fn certain_route(&self, from: usize, can_end: impl Fn(&Segment) -> bool) -> Option<Vec<usize>> {
        let (mut common, mut pending) = (None::<Vec<usize>>, vec![Vec::new()]);
        for _ in 0..SEARCH_BUDGET {
            let Some(way) = pending.pop() else { return common };
            let last = &self.segments[way.last().copied().unwrap_or(from)];
            for &next in &last.next {
                if !self.segments[next].is_watched && !way.contains(&next) {
                    pending.push([&way[..], &[next]].concat());
                }
            }
            if can_end(last) {
                common.get_or_insert_with(|| way.clone()).retain(|segment| way.contains(segment));
            }
        }
        // A way that was not tried may share nothing with those that were.
        common.map(|_| Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each segment has whether it is watched, and what comes next. One with nothing next returns.
    fn map(segments: &[(bool, &[usize])]) -> FunctionMap {
        let segment = |&(is_watched, next): &(bool, &[usize])| Segment {
            is_watched,
            next: next.into(),
            exits: next.is_empty(),
            ..Segment::default()
        };
        FunctionMap { segments: segments.iter().map(segment).collect(), ..FunctionMap::default() }
    }

    #[test]
    fn a_route_passes_only_segments_without_a_probe() {
        let code = map(&[(true, &[1, 2]), (false, &[3]), (true, &[4]), (true, &[4]), (false, &[])]);
        assert_eq!([2, 3, 4].map(|to| code.route(0, to)), [Some(vec![]), Some(vec![1]), None]);
        assert_eq!([0, 2].map(|from| code.route_out(from)), [None, Some(vec![4])]);
    }

    #[test]
    fn of_two_unseen_ways_only_what_both_have_is_certain() {
        let code = map(&[(true, &[1]), (false, &[2, 3]), (false, &[4]), (false, &[1, 4]), (true, &[])]);
        assert_eq!(code.route(0, 4), Some(vec![1]));
    }
}
