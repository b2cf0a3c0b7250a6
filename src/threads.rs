//! The same blocking work on many items, shared among threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// For work that mostly waits for the disk or for a program, however few cores there are.
pub(crate) const WAITING_THREADS: usize = 8;

/// The results, in the order of the items. The caller is one of the `threads`.
pub(crate) fn map_on_threads<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_items = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(places.map_while(|place| Some((place, work(items.get(place)?)))))
    };
    let mut results = thread::scope(|scope| {
        // The others do the share of a thread that the system refuses.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_items).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(start).collect();
        let mut results = take_items();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::map_on_threads;

    #[test]
    fn each_item_is_done_once_and_keeps_its_place() {
        for (count, threads) in [(0, 8), (1, 8), (5, 0), (1000, 8)] {
            let double = |item: &usize| {
                std::thread::yield_now();
                item * 2
            };
            let items = Vec::from_iter(0..count);
            assert_eq!(map_on_threads(&items, threads, double), Vec::from_iter(items.iter().map(double)));
        }
    }
}
