//! Plays independent losses on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::state::Cluster;

/// That of a main thread.
const STACK_BYTES: usize = 8 << 20;

/// Each thread has a cluster of its own, which `run` must leave as it was, and what `prepare` has made of it.
pub(super) fn run_on_duplicates<J: Sync, S, T: Send>(
    cluster: &mut Cluster,
    threads: usize,
    jobs: &[J],
    prepare: impl Fn(&mut Cluster) -> S + Sync,
    run: impl Fn(&mut Cluster, &S, &J) -> T + Sync,
) -> Vec<T> {
    let mut duplicates = Vec::from_iter((1..threads.min(jobs.len())).map(|_| cluster.duplicate()));
    share_out(jobs, [cluster].into_iter().chain(&mut duplicates), |cluster, places| {
        let prepared = prepare(cluster);
        places.map(|place| (place, run(cluster, &prepared, &jobs[place]))).collect()
    })
}

pub(super) fn run_all<J: Sync, T: Send>(threads: usize, jobs: &[J], run: impl Fn(&J) -> T + Sync) -> Vec<T> {
    share_out(jobs, 0..threads.min(jobs.len()), |_, places| places.map(|place| (place, run(&jobs[place]))).collect())
}

/// Has each worker take the places of jobs until none is left. The results are in the order of the jobs.
fn share_out<J: Sync, W: Send, T: Send>(
    jobs: &[J],
    mut workers: impl Iterator<Item = W>,
    work: impl Fn(W, &mut dyn Iterator<Item = usize>) -> Vec<(usize, T)> + Sync,
) -> Vec<T> {
    let Some(first) = workers.next() else { return Vec::new() };
    let taken = AtomicUsize::new(0);
    // The last go first, since zones come after nodes and take longest.
    let next = || jobs.len().checked_sub(taken.fetch_add(1, Ordering::Relaxed) + 1);
    let work = &|worker| work(worker, &mut std::iter::from_fn(next));
    let mut results = thread::scope(|scope| {
        // The other threads do the share of one that cannot be started.
        let start =
            |worker| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work(worker)).ok();
        let others = Vec::from_iter(workers.filter_map(start));
        let mut results = work(first);
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}
