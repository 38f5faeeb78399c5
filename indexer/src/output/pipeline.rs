//! Parallel work whose results are consumed in order.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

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
}

/// Runs `work` on each job, on all of the pool's threads, and gives the results to `consumer` in the
/// order of the jobs. Consuming comes first, and any thread may do it, so one thread is enough.
pub(super) fn in_order<J: Send, T: Send, E: Send>(
    jobs: Vec<J>,
    work: impl Fn(J) -> T + Sync,
    consumer: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let (count, window) = (jobs.len(), RESULTS_PER_THREAD * rayon::current_num_threads());
    let state = State {
        jobs: jobs.into_iter(),
        results: VecDeque::new(),
        consumed: 0,
        consumer: Some(consumer),
        error: None,
    };
    let (shared, changed) = (Mutex::new(state), Condvar::new());
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    rayon::broadcast(|_| {
        let mut state = lock();
        while state.consumed < count && state.error.is_none() {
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
    });
    lock().error.take().map_or(Ok(()), Err)
}
