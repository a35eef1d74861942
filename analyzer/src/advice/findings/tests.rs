//! Each rule, on a made-up run that has its fault and on a twin that has not.

use super::{Kind, findings};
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
    let run = steps(2, |run| {
        run.compute(0, "main>sweep", 100 * MILLISECOND);
        run.message(0, 1, "main", 8);
        run.compute(1, "main>sweep", 100 * MILLISECOND);
        run.message(1, 0, "main", 8);
    });
    assert_eq!(found(run.traced()), [(Kind::LateSender, SECOND, "sweep".into())]);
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
    run.compute(0, "main>copy>read@libc.so.6", SECOND);
    let usage = run.run(0).usage.as_mut().unwrap();
    usage.user = SECOND;
    usage.system = SECOND;
    assert_eq!(found(run), [(Kind::SystemTime, SECOND, "copy".into())]);
}
