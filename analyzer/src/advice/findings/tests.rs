//! Each rule, on a made-up run that has its fault and on a twin that has not.

use rankscope_format::records::Reason;

use super::{Kind, findings, verdict};
use crate::analysis::{Options, Scope};
use crate::builder::{Builder, MICROSECOND, MILLISECOND, SECOND};

/// Each as its kind, its gain and its function.
fn found(run: Builder) -> Vec<(Kind, u64, String)> {
    let profile = run.finish();
    let scope = Scope::new(&profile, Options::default()).unwrap();
    let name = |place: crate::model::Source| profile.code.name(place.function).to_owned();
    findings(&scope)
        .iter()
        .map(|finding| (finding.kind, finding.gain, finding.place.map(name).unwrap_or_default()))
        .collect()
}

/// Ten steps, in each of which every rank works for 100 ms and then does what `more` adds.
fn steps(ranks: usize, mut more: impl FnMut(&mut Builder)) -> Builder {
    let mut run = Builder::mpi(ranks as u32);
    run.collective("main:1>MPI_Barrier", 0);
    for _ in 0..10 {
        for rank in 0..ranks {
            run.compute(rank, "main>work", 100 * MILLISECOND);
        }
        more(&mut run);
        run.collective("main:2>MPI_Barrier", 0);
    }
    run
}

#[test]
fn even_work_gives_no_finding() {
    assert_eq!(found(steps(4, |_| {})), []);
    assert_eq!(found(steps(4, |_| {}).traced()), []);
}

#[test]
fn one_rank_with_more_work_is_an_imbalance() {
    let run = steps(2, |run| run.compute(1, "main>extra", 100 * MILLISECOND));
    assert_eq!(found(run), [(Kind::Imbalance, SECOND / 2, "extra".into())]);
}

#[test]
fn work_that_only_one_rank_has_between_two_collectives_is_a_serial_section() {
    let run = steps(2, |run| {
        run.collective("main:3>MPI_Barrier", 0);
        run.compute(0, "main>merge", 100 * MILLISECOND);
    });
    assert_eq!(found(run), [(Kind::SerialSection, SECOND / 2, "merge".into())]);
}

#[test]
fn a_host_on_which_every_rank_is_slow_is_named() {
    let run = steps(8, |run| {
        for rank in [4, 5] {
            run.compute(rank, "main>work", 50 * MILLISECOND);
        }
    });
    assert_eq!(found(run), [(Kind::SlowHost, SECOND / 2, String::new())]);
}

#[test]
fn ranks_that_take_turns_have_a_late_sender() {
    let run = || {
        steps(2, |run| {
            run.compute(0, "main>sweep", 100 * MILLISECOND);
            run.message(0, 1, "main", 8);
            run.compute(1, "main>sweep", 100 * MILLISECOND);
            run.message(1, 0, "main", 8);
        })
    };
    let [(Kind::LateSender, estimate, function)] = &found(run())[..] else { panic!("not one chain") };
    assert!(estimate.abs_diff(SECOND) < MILLISECOND && function == "sweep", "{estimate} in {function}");
    assert_eq!(found(run().traced()), [(Kind::LateSender, SECOND, "sweep".into())]);
}

#[test]
fn many_small_messages_and_many_polls_are_each_found_at_their_calls() {
    let chatty = steps(2, |run| {
        run.latency = 5 * MICROSECOND;
        for turn in 0..10_000 {
            run.message(turn % 2, 1 - turn % 2, "main>exchange", 8);
        }
    });
    assert_eq!(
        found(chatty).first().map(|first| (first.0, first.2.as_str())),
        Some((Kind::TinyMessages, "exchange"))
    );
    let polling = steps(2, |run| {
        for poll in 0..20_000 {
            run.local_call(poll % 2, "main>progress>MPI_Test", 5 * MICROSECOND);
        }
    });
    assert_eq!(found(polling), [(Kind::Polling, SECOND / 2, "progress".into())]);
}

#[test]
fn time_in_the_kernel_is_blamed_on_the_caller_of_the_c_library() {
    let mut run = Builder::serial();
    run.compute(0, "main>work", SECOND);
    run.in_kernel(0, "main>copy>read@libc.so.6", SECOND);
    assert_eq!(found(run), [(Kind::SystemTime, SECOND, "copy".into())]);
}

#[test]
fn faults_that_bring_the_same_memory_in_again_are_the_allocators() {
    let with_faults = |faults| {
        let mut run = Builder::serial();
        run.compute(0, "main>work", SECOND);
        run.in_kernel(0, "main>assemble>free@libc.so.6>brk@libc.so.6", SECOND);
        run.run(0).usage.as_mut().unwrap().minor_faults = faults;
        found(run)
    };
    // The peak is 2¹⁸ pages.
    assert_eq!(with_faults(1 << 22), [(Kind::Allocator, SECOND, "assemble".into())]);
    assert_eq!(with_faults(1 << 18), [(Kind::SystemTime, SECOND, "assemble".into())]);
}

#[test]
fn a_healthy_run_is_told_which_code_bounds_it() {
    let profile =
        steps(2, |run| (0..2).for_each(|rank| run.compute(rank, "main>solve", 300 * MILLISECOND))).finish();
    let scope = Scope::new(&profile, Options::default()).unwrap();
    assert_eq!(
        verdict(&scope),
        "Nothing stands out. Computation takes 100.0% of the CPU time, and 75.0% of that is in solve."
    );
}

#[test]
fn the_culprit_is_the_uneven_caller_and_not_the_helper_that_all_share() {
    let mut run = Builder::mpi(2);
    for _ in 0..10 {
        for rank in 0..2 {
            run.compute(rank, "main>advect>exp", 200 * MILLISECOND);
            run.compute(rank, "main>refine>exp", (1 + rank as u64) * 100 * MILLISECOND);
        }
        run.collective("main>MPI_Barrier", 0);
    }
    assert_eq!(found(run), [(Kind::Imbalance, SECOND / 2, "refine".into())]);
}

#[test]
fn imbalance_that_moves_is_found_though_the_totals_are_even() {
    let moving = || {
        let mut step = 0;
        steps(2, |run| {
            run.compute(step % 2, "main>chemistry", 100 * MILLISECOND);
            step += 1;
        })
    };
    assert_eq!(found(moving()), [(Kind::Imbalance, SECOND / 2, "chemistry".into())]);
    assert_eq!(found(moving().traced()), [(Kind::Imbalance, SECOND / 2, "chemistry".into())]);
}

#[test]
fn a_rank_that_takes_longer_in_every_function_is_not_blamed_on_one() {
    let run = steps(2, |run| {
        run.compute(1, "main>work", 50 * MILLISECOND);
        run.compute(0, "main>other", 100 * MILLISECOND);
        run.compute(1, "main>other", 150 * MILLISECOND);
    });
    assert_eq!(found(run), [(Kind::SlowRank, SECOND / 2, String::new())]);
}

#[test]
fn a_blocked_rank_is_the_cause_and_the_others_waiting_is_not_listed_beside_it() {
    for (reason, call, kind) in [
        (Reason::Sleep, "usleep", Kind::Sleep),
        (Reason::Lock, "pthread_mutex_lock", Kind::Lock),
        (Reason::Socket, "recv", Kind::Blocked),
    ] {
        let run = steps(2, |run| run.block(1, &format!("main>licence>{call}"), reason, 100 * MILLISECOND));
        assert_eq!(found(run), [(kind, SECOND, "licence".into())]);
    }
}

#[test]
fn a_sleep_on_every_rank_is_found_though_nobody_waits() {
    let run = steps(2, |run| {
        for rank in 0..2 {
            run.block(rank, "main>settle>usleep", Reason::Sleep, 100 * MILLISECOND);
        }
    });
    assert_eq!(found(run), [(Kind::Sleep, SECOND, "settle".into())]);
}

#[test]
fn a_rank_that_loses_its_core_is_not_told_to_share_its_work() {
    let run = steps(2, |run| run.lose_core(0, 100 * MILLISECOND));
    assert_eq!(found(run), [(Kind::LostCore, SECOND, String::new())]);
}

#[test]
fn time_that_nothing_explains_is_a_finding_too() {
    let run = steps(2, |run| run.idle(0, 100 * MILLISECOND));
    assert_eq!(found(run), [(Kind::Unexplained, SECOND, String::new())]);
}

#[test]
fn small_collectives_are_priced_from_their_measured_time() {
    let run = steps(2, |run| {
        run.latency = 20 * MICROSECOND;
        for _ in 0..2000 {
            run.collective("main>gsum>MPI_Allreduce", 8);
        }
        run.latency = 0;
    });
    assert_eq!(found(run), [(Kind::SmallCollectives, 400 * MILLISECOND, "gsum".into())]);
}

/// Rank 0 hands out twenty tasks of 100 ms to rank 1, and takes this long over each result.
fn farm(merging: u64) -> Builder {
    let mut run = Builder::mpi(2);
    for _ in 0..20 {
        run.message(0, 1, "main>hand_out", 8);
        run.compute(1, "main>run_task", 100 * MILLISECOND);
        run.message(1, 0, "main>report", 8);
        run.compute(0, "main>merge", merging);
    }
    run.message(0, 1, "main>hand_out", 8);
    run
}

#[test]
fn a_master_that_idles_is_no_imbalance_and_one_that_holds_its_workers_up_is_named() {
    assert_eq!(found(farm(MILLISECOND)), []);
    let [(kind, gain, function)] = &found(farm(100 * MILLISECOND))[..] else { panic!("not one finding") };
    assert_eq!((*kind, function.as_str()), (Kind::OverloadedMaster, "merge"));
    assert!(gain.abs_diff(2 * SECOND) < 10 * MILLISECOND, "{gain}");
}

#[test]
fn a_large_send_that_always_waits_is_not_taken_for_a_slow_transfer() {
    let mut run = Builder::mpi(2);
    run.latency = 50 * MICROSECOND;
    for _ in 0..100 {
        run.compute(0, "main>decode", 12 * MILLISECOND);
        run.compute(1, "main>analyse", 4 * MILLISECOND);
        run.rendezvous(0, 1, "main", 1 << 20);
    }
    assert_eq!(found(run).iter().map(|found| found.0).collect::<Vec<_>>(), [Kind::Imbalance]);
}
