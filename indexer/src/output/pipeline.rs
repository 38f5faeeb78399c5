//! Parallel work whose results are consumed in order.
//!
//! The consumer is SQLite's writer, which the whole run waits for. Here the pool's threads take turns at
//! it, and each prefers consuming to working. So `-j` is the true number of threads, and the writer does not
//! compete with a worker for a core. No crate that we know of does that:
//!
//! - rayon's `par_bridge` loses the order, and its `collect` holds every result until the last is done.
//! - `pariter`, `parseq` and `ordered-parallel-iterator` start workers of their own beside the rayon pool, and
//!   consume on one thread more.
//! - `parail` uses the pool, but also consumes on a thread beside it, and its jobs cannot borrow.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Condvar, Mutex, PoisonError};

/// The consumer takes about as long as all the work, so more threads would only wait for it. Those that are left
/// out stay free for whatever else the pool is doing.
const MOST_THREADS: usize = 4;
/// How many results each thread may be ahead of the consumer. It bounds their memory.
const RESULTS_PER_THREAD: usize = 8;

struct State<J, T, C, E> {
    jobs: std::vec::IntoIter<J>,
    /// The results of the started jobs from number `consumed` on, as they come in.
    results: VecDeque<Option<T>>,
    consumed: usize,
    /// Absent while a thread is using it.
    consumer: Option<C>,
    error: Option<E>,
    /// A thread has panicked, so the result that it owed will never come.
    has_panicked: bool,
}

/// Runs `work` on each job, on this thread and on those of the pool that fall idle, and gives the results to
/// `consumer` in the order of the jobs. Any thread may consume, so a pool of one thread is enough.
/// Neither may start parallel work: while it waited for that, its thread could join in here and wait for itself.
/// A panic in either stops the other threads, and then goes on to the caller.
pub(super) fn in_order<J: Send, T: Send, E: Send>(
    jobs: Vec<J>,
    work: impl Fn(J) -> T + Sync,
    consumer: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let threads = rayon::current_num_threads().min(MOST_THREADS);
    let (count, window) = (jobs.len(), RESULTS_PER_THREAD * threads);
    let state = State {
        jobs: jobs.into_iter(),
        results: VecDeque::new(),
        consumed: 0,
        consumer: Some(consumer),
        error: None,
        has_panicked: false,
    };
    let (shared, changed) = (Mutex::new(state), Condvar::new());
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let take_turns = || {
        let mut state = lock();
        while state.consumed < count && state.error.is_none() && !state.has_panicked {
            if let Some(Some(_)) = state.results.front()
                && let Some(mut consumer) = state.consumer.take()
            {
                let result = state.results[0].take();
                drop(state);
                let outcome = result.map_or(Ok(()), &mut consumer);
                state = lock();
                state.results.pop_front();
                (state.consumed, state.consumer, state.error) =
                    (state.consumed + 1, Some(consumer), outcome.err());
            } else if state.results.len() < window
                && let Some(job) = state.jobs.next()
            {
                let number = state.consumed + state.results.len();
                state.results.push_back(None);
                drop(state);
                let result = work(job);
                state = lock();
                let place = number - state.consumed;
                state.results[place] = Some(result);
            } else {
                state = changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            changed.notify_all();
        }
    };
    let take_part = || {
        if let Err(cause) = panic::catch_unwind(AssertUnwindSafe(take_turns)) {
            lock().has_panicked = true;
            changed.notify_all();
            panic::resume_unwind(cause);
        }
    };
    rayon::scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| take_part()));
        take_part();
    });
    lock().error.take().map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    /// Runs 500 jobs on four threads, and returns what was consumed, or `None` after a panic.
    fn run(work: fn(u32) -> u32, check: fn(u32) -> Result<(), u32>) -> Option<(Vec<u32>, Result<(), u32>)> {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
            let mut consumed = Vec::new();
            let consume = |result| check(result).map(|()| consumed.push(result));
            let outcome = pool.install(|| in_order((0..500).collect(), work, consume));
            sender.send((consumed, outcome)).unwrap();
        });
        let ended = receiver.recv_timeout(Duration::from_secs(120));
        assert_ne!(ended, Err(mpsc::RecvTimeoutError::Timeout), "the other threads still wait");
        ended.ok()
    }

    #[test]
    fn results_come_in_the_order_of_their_jobs() {
        assert_eq!(run(|job| job * 2, |_| Ok(())), Some(((0..1000).step_by(2).collect(), Ok(()))));
    }

    #[test]
    fn nothing_is_consumed_after_an_error() {
        let fail_at_3 = |result| if result == 3 { Err(result) } else { Ok(()) };
        assert_eq!(run(|job| job, fail_at_3), Some((vec![0, 1, 2], Err(3))));
    }

    #[test]
    fn a_panic_in_a_job_or_in_the_consumer_reaches_the_caller() {
        assert_eq!(run(|job| if job == 7 { panic!("a job fails") } else { job }, |_| Ok(())), None);
        assert_eq!(
            run(|job| job, |result| if result == 7 { panic!("the consumer fails") } else { Ok(()) }),
            None
        );
    }
}
