//! Sets of points, as a search of a function's jumps looks at them.

use probedex_schema::{Address, Point};

/// Points at which paths start or stop. A search asks only about the code that it passes, so a set can be a
/// view of a long list, and need not be copied for each search.
pub(crate) trait Points {
    /// The first that is at or after `from`, and below the address `end`.
    fn first_from(&self, from: Point, end: Address) -> Option<Point>;
}

/// They have to be sorted.
impl Points for &[Point] {
    fn first_from(&self, from: Point, end: Address) -> Option<Point> {
        self.get(self.partition_point(|&point| point < from)).copied().filter(|point| point.address < end)
    }
}

impl Points for Point {
    fn first_from(&self, from: Point, end: Address) -> Option<Point> {
        (from <= *self && self.address < end).then_some(*self)
    }
}

/// The points of both.
impl<A: Points, B: Points> Points for (A, B) {
    fn first_from(&self, from: Point, end: Address) -> Option<Point> {
        self.0.first_from(from, end).into_iter().chain(self.1.first_from(from, end)).min()
    }
}

/// The point just after `point`.
pub(crate) fn after(point: Point) -> Point {
    Point { view: point.view.saturating_add(1), ..point }
}
