//! Each expected time is worked out by hand.

use super::contention::Wiring;
use super::frequencies::{Processor, plan};
use super::{Machine, Replayer, Transport};
use crate::analysis::{Options, Scope};
use crate::builder::{Builder, MILLISECOND};
use crate::model::JobId;

const MEGABYTE: u64 = 1_000_000;
/// A megabyte takes a millisecond.
const MACHINE: Machine = Machine { bandwidth: 1e9, ..Machine::IDEAL };

fn traced(ranks: u32, build: impl FnOnce(&mut Builder)) -> crate::model::Profile {
    let mut run = Builder::mpi(ranks);
    run.latency = 0;
    build(&mut run);
    run.traced().finish()
}

fn milliseconds(ranks: u32, transport: Transport, build: impl FnOnce(&mut Builder)) -> f64 {
    let profile = traced(ranks, build);
    let scope = Scope::new(&profile, Options::default()).unwrap();
    Replayer::new(&scope).unwrap().predict(MACHINE, transport).unwrap().predicted as f64 / 1e6
}

/// With a rank on each node. It also gives the link that cost most.
fn congested(topology: &str, ranks: u32, thinning: f64, build: impl FnOnce(&mut Builder)) -> (f64, String) {
    let profile = traced(ranks, build);
    let mut options = Options::default();
    options.network.topology = Some(topology.parse().unwrap());
    options.network.ranks_per_node = std::num::NonZero::new(1);
    let scope = Scope::new(&profile, options).unwrap();
    let network = scope.network(JobId(0)).unwrap();
    let transport = Transport::Shared(Wiring { network, thinning });
    let prediction = Replayer::new(&scope).unwrap().predict(MACHINE, transport).unwrap();
    let worst =
        prediction.links.first().map(|link| format!("{} {}", network.name(link.from), network.name(link.to)));
    (prediction.predicted as f64 / 1e6, worst.unwrap_or_default())
}

#[test]
fn collectives_take_the_rounds_of_their_algorithms() {
    let time = |routine: &str, bytes| congested("fat-tree:8", 8, 1.0, |run| run.collective(routine, bytes)).0;
    assert_eq!(time("main>MPI_Bcast", MEGABYTE), 3.0);
    assert_eq!(time("main>MPI_Reduce", MEGABYTE), 3.0);
    assert_eq!(time("main>MPI_Allreduce", 1000), 0.003);
    assert_eq!(time("main>MPI_Allreduce", 8 * MEGABYTE), 14.0);
    assert_eq!(time("main>MPI_Allgather", 8 * MEGABYTE), 7.0);
    assert_eq!(time("main>MPI_Alltoall", 8 * MEGABYTE), 7.0);
    assert_eq!(time("main>MPI_Barrier", 0), 0.0);
    assert_eq!(
        congested("fat-tree:8", 8, 1.0, |run| run.collective("main>MPI_Gather", MEGABYTE)),
        (7.0, "switch1.0 0".into())
    );
    assert_eq!(
        congested("fat-tree:8", 5, 1.0, |run| run.collective("main>MPI_Scatter", MEGABYTE)),
        (4.0, "0 switch1.0".into())
    );
}

#[test]
fn messages_share_a_link_only_if_they_go_the_same_way_at_the_same_time() {
    let between = |pairs: [(usize, usize); 2], delay| {
        congested("mesh:4", 4, 1.0, |run| {
            run.compute(pairs[1].0, "main", delay);
            pairs.into_iter().for_each(|(from, to)| run.rendezvous(from, to, "main", 2 * MEGABYTE));
        })
    };
    assert_eq!(between([(0, 2), (1, 3)], 0), (4.0, "1 2".into()));
    assert_eq!(between([(0, 2), (3, 1)], 0), (2.0, String::new()));
    // Alone for 1 ms, at half speed for 2, and the second alone for 1.
    assert_eq!(between([(0, 2), (1, 3)], MILLISECOND).0, 4.0);
    assert_eq!(between([(0, 2), (1, 3)], 3 * MILLISECOND), (5.0, String::new()));
}

#[test]
fn a_thinned_fat_tree_slows_what_leaves_a_switch() {
    let across = |run: &mut Builder| (0..4).for_each(|rank| run.rendezvous(rank, rank + 4, "main", MEGABYTE));
    assert_eq!(
        [1.0, 2.0, 8.0].map(|thinning| congested("fat-tree:4x2", 8, thinning, across).0),
        [1.0, 2.0, 8.0]
    );
}

fn at_twice_the_speed(build: impl FnOnce(&mut Builder)) -> [u64; 2] {
    let profile = traced(2, build);
    let scope = Scope::new(&profile, Options::default()).unwrap();
    let faster =
        Replayer::new(&scope).unwrap().predict(Machine { speed: 2.0, ..MACHINE }, Transport::Alone).unwrap();
    [faster.fit.unchanged, faster.predicted].map(|time| time / MILLISECOND)
}

#[test]
fn a_broadcast_holds_its_root_only_if_it_did() {
    let with = |broadcast: fn(&mut Builder)| {
        at_twice_the_speed(|run| {
            run.compute(1, "main", 10 * MILLISECOND);
            broadcast(run);
            run.compute(0, "main", 30 * MILLISECOND);
        })
    };
    assert_eq!(with(|run| run.broadcast("main>MPI_Bcast")), [30, 15]);
    assert_eq!(with(|run| run.collective("main>MPI_Bcast", 0)), [40, 20]);
}

#[test]
fn large_broadcasts_take_turns_and_a_ranks_own_bytes_cross_no_network() {
    let ten =
        |once: fn(&mut Builder)| milliseconds(2, Transport::Alone, |run| (0..10).for_each(|_| once(run)));
    assert_eq!(ten(|run| run.collective("main>MPI_Bcast", MEGABYTE)), 10.0);
    assert_eq!(ten(|run| run.collective("main>MPI_Reduce", MEGABYTE)), 10.0);
    assert_eq!(ten(|run| run.collective("main>MPI_Alltoall", 2 * MEGABYTE)), 10.0);
    let to_itself = |run: &mut Builder| {
        run.message(0, 0, "main", 30_000);
        run.collective("main>MPI_Barrier", 0);
    };
    assert_eq!(ten(to_itself), 0.0);
}

#[test]
fn a_wait_in_a_fence_shrinks_with_the_work_that_it_was_for() {
    let times = at_twice_the_speed(|run| {
        run.compute(1, "main", 10 * MILLISECOND);
        run.local_call(0, "main>MPI_Win_fence", 11 * MILLISECOND);
        run.local_call(1, "main>MPI_Win_fence", MILLISECOND);
    });
    assert_eq!(times, [11, 6]);
}

/// Each rank computes for 16 ms, sends to the next, and computes for 16 more.
fn ring(megabytes: u64) -> impl Fn(&mut Builder) {
    move |run| {
        let compute = |run: &mut Builder| (0..4).for_each(|rank| run.compute(rank, "main", 16 * MILLISECOND));
        compute(run);
        for rank in [0, 2, 1, 3] {
            run.message(rank, (rank + 1) % 4, "main", megabytes * MEGABYTE);
        }
        compute(run);
    }
}

#[test]
fn overlap_hides_a_message_behind_the_bursts_around_it() {
    // The even ranks' messages go first, and then the odd ones'.
    assert_eq!(milliseconds(4, Transport::Alone, ring(16)), 64.0);
    assert_eq!(milliseconds(4, Transport::Overlapped, ring(16)), 32.0);
    // The first chunk leaves at 1 ms and the last arrives at 49, with 1 ms of the burst to go. An odd rank sends after it
    // has received, as if at 34 ms, so its last chunk arrives at 67.
    assert_eq!(milliseconds(4, Transport::Overlapped, ring(48)), 68.0);
}

#[test]
fn overlap_lets_a_rank_start_on_what_a_slower_one_has_made_so_far() {
    let uneven = |run: &mut Builder| {
        run.compute(0, "main", 32 * MILLISECOND);
        run.message(0, 1, "main", 16 * MEGABYTE);
        run.compute(1, "main", 16 * MILLISECOND);
    };
    assert_eq!(milliseconds(2, Transport::Alone, uneven), 64.0);
    // The last chunk leaves at 32 ms, travels for 1, and is worked on for 1.
    assert_eq!(milliseconds(2, Transport::Overlapped, uneven), 34.0);
}

/// `work` has each rank's milliseconds in each step, which a ring of messages ends.
fn planned(work: &[&[u64]], beta: f64) -> (Vec<f64>, f64, f64) {
    let ranks = work[0].len();
    let profile = traced(ranks as u32, |run| {
        for step in work {
            (0..ranks).for_each(|rank| run.compute(rank, "main", step[rank] * MILLISECOND));
            (0..ranks).for_each(|rank| run.message(rank, (rank + 1) % ranks, "main", 0));
        }
    });
    let scope = Scope::new(&profile, Options::default()).unwrap();
    let processor = Processor { frequencies: vec![1.0, 1.5, 2.0], beta, static_share: 0.2 };
    let plan = plan(&Replayer::new(&scope).unwrap(), MACHINE, &processor);
    (plan.frequencies, plan.predicted as f64 / 1e6, (plan.energy_saved * 1e4).round() / 1e4)
}

#[test]
fn a_rank_gets_the_lowest_frequency_that_does_not_lengthen_the_run() {
    // At half the frequency the voltage is 0.75, so the power is 0.2 + 0.8 × 0.5 × 0.75² = 0.425.
    assert_eq!(planned(&[&[100, 50]], 1.0), (vec![2.0, 1.0], 100.0, 0.2875));
    assert_eq!(planned(&[&[100, 60]], 1.0).0, [2.0, 1.5]);
    assert_eq!(planned(&[&[100, 60]], 0.5).0, [2.0, 1.0]);
    assert_eq!(planned(&[&[100, 100, 100, 100]], 1.0), (vec![2.0; 4], 100.0, 0.0));
    // The second rank has less to do in all, but is the last in the second step.
    assert_eq!(planned(&[&[300, 50], &[20, 100]], 1.0), (vec![2.0, 2.0], 400.0, 0.0));
}

#[test]
fn a_message_that_was_held_up_is_no_slow_network_and_keeps_its_delay() {
    let profile = traced(2, |run| {
        for milliseconds in [1, 1, 50, 1, 1] {
            run.latency = milliseconds * MILLISECOND;
            run.message(0, 1, "main", MEGABYTE);
            run.latency = 0;
            run.message(1, 0, "main", 0);
        }
    });
    let scope = Scope::new(&profile, Options::default()).unwrap();
    let replayer = Replayer::new(&scope).unwrap();
    assert_eq!((replayer.real.latency, replayer.real.bandwidth), (0.0, 1e9));
    assert_eq!(replayer.predict(MACHINE, Transport::Alone).unwrap().predicted, replayer.fit.measured);
}
