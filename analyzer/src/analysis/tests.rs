//! Each analysis on a made-up run, against arithmetic.

use itertools::Itertools;
use rankscope_format::records::{Function, Language, Reason};
use strum::VariantArray;

use super::ledger::{self, Part};
use super::phases::{self, loops};
use super::trace::critical_path::critical_path;
use super::trace::waits::{WaitKind, waits};
use super::{Options, Scope, calls, efficiency, threads};
use crate::builder::{Builder, MICROSECOND, MILLISECOND, SECOND};
use crate::model::{Place, Profile, Sample};

fn whole(profile: &Profile) -> Scope<'_> {
    Scope::new(profile, Options::default()).unwrap()
}

/// Each as its kind, its rank, its time, and the rank and function that caused it.
fn waits_of(profile: &Profile) -> Vec<(WaitKind, u32, u64, u32, &str)> {
    let cause = |wait: &super::trace::waits::WaitRow| profile.code.name(wait.cause.unwrap().function);
    let waits = waits(&whole(profile), usize::MAX);
    waits.iter().map(|wait| (wait.kind, wait.rank.number, wait.time, wait.cause_rank, cause(wait))).collect()
}

#[test]
fn a_late_sender_is_blamed_for_what_it_ran_longer() {
    let mut run = Builder::mpi(2);
    for rank in 0..2 {
        run.compute(rank, "main>shared", 2 * SECOND);
    }
    run.compute(0, "main>extra", SECOND);
    run.message(0, 1, "main", 8);
    assert_eq!(waits_of(&run.traced().finish()), [(WaitKind::LateSender, 1, SECOND, 0, "extra")]);
}

#[test]
fn a_wait_that_is_passed_down_a_chain_is_blamed_on_its_start() {
    let mut run = Builder::mpi(3);
    run.compute(0, "main>slow", 2 * SECOND);
    run.message(0, 1, "main", 8);
    run.compute(1, "main>quick", 10 * MILLISECOND);
    run.message(1, 2, "main", 8);
    let expected = [
        (WaitKind::LateSender, 2, 2010 * MILLISECOND, 0, "slow"),
        (WaitKind::LateSender, 1, 2 * SECOND, 0, "slow"),
    ];
    assert_eq!(waits_of(&run.traced().finish()), expected);
}

#[test]
fn who_waits_in_a_collective_depends_on_its_kind() {
    let cases: [(&str, usize, &[_]); 5] = [
        ("MPI_Barrier", 1, &[(WaitKind::AtCollective, 0), (WaitKind::AtCollective, 2)]),
        ("MPI_Bcast", 0, &[(WaitKind::LateBroadcast, 1), (WaitKind::LateBroadcast, 2)]),
        ("MPI_Bcast", 1, &[]),
        ("MPI_Reduce", 1, &[(WaitKind::EarlyReduce, 0)]),
        ("MPI_Reduce", 0, &[]),
    ];
    for (routine, late, expected) in cases {
        let mut run = Builder::mpi(3);
        run.compute(late, "main>work", SECOND);
        run.collective(&format!("main>{routine}"), 8);
        let profile = run.traced().finish();
        let found = waits_of(&profile).iter().map(|wait| (wait.0, wait.1)).sorted().collect_vec();
        assert_eq!(found, expected, "{routine} with rank {late} late");
    }
}

/// In each of two steps another rank has 3 s of work, while the other has 1 s.
fn taking_turns() -> Profile {
    let mut run = Builder::mpi(2);
    for (busy, function) in ["main>first", "main>second"].into_iter().enumerate() {
        run.compute(busy, function, 3 * SECOND);
        run.compute(1 - busy, "main>light", SECOND);
        run.collective("main>MPI_Barrier", 0);
    }
    run.traced().finish()
}

#[test]
fn the_critical_path_follows_the_rank_that_the_others_wait_for() {
    let profile = taking_turns();
    let path = critical_path(&whole(&profile));
    let parts = path.iter().map(|part| (profile.code.name(part.function.unwrap()), part.rank, part.time));
    assert_eq!(parts.collect_vec(), [("first", 0, 3 * SECOND), ("second", 1, 3 * SECOND)]);
}

#[test]
fn work_that_is_even_only_in_total_shows_as_serialization() {
    let profile = taking_turns();
    let factors = efficiency::all_factors(&whole(&profile));
    let values = factors.iter().map(|factor| factor.value.unwrap()).collect_vec();
    assert_eq!(values, [4.0 / 6.0, 1.0, 4.0 / 6.0, 4.0 / 6.0, 1.0]);
}

/// Each step has these bursts, in milliseconds, with a call from the same line after each.
fn steps(count: usize, bursts: impl Fn(usize) -> Vec<(&'static str, u64)>) -> Profile {
    let mut run = Builder::mpi(2);
    run.collective("main>sync:9>MPI_Barrier", 0);
    for step in 0..count {
        for (function, time) in bursts(step) {
            for rank in 0..2 {
                run.compute(rank, &format!("main>{function}"), time * MILLISECOND);
            }
            run.collective("main>sync:9>MPI_Barrier", 0);
        }
    }
    run.finish()
}

fn phases_of(profile: &Profile) -> Vec<(&str, u64, f64)> {
    let found = phases::phases(&whole(profile)).unwrap();
    let name = |phase: &phases::Phase| profile.code.name(phase.function(&profile.code).unwrap());
    found.phases.iter().map(|phase| (name(phase), phase.bursts, phase.share)).collect()
}

#[test]
fn bursts_between_the_same_calls_are_split_by_their_code() {
    let profile = steps(40, |_| vec![("forces", 90), ("output", 30)]);
    assert_eq!(phases_of(&profile), [("forces", 80, 0.75), ("output", 80, 0.25)]);
}

#[test]
fn a_difference_in_duration_alone_makes_no_second_phase() {
    let profile = steps(60, |step| vec![("forces", 40 + (step as u64 * step as u64 * 7) % 31)]);
    assert_eq!(phases_of(&profile), [("forces", 120, 1.0)]);
}

#[test]
fn iterations_are_counted_and_a_slow_one_is_named() {
    let profile = steps(40, |step| vec![("forces", if step == 24 { 290 } else { 90 }), ("output", 30)]);
    let scope = whole(&profile);
    let found = loops::loops(&scope, &phases::phases(&scope).unwrap()).levels.remove(0).found;
    assert_eq!((found.count, found.period), (40, 120 * MILLISECOND));
    assert_eq!(
        found.slow().map(|turn| (turn.number, turn.duration)).collect_vec(),
        [(25, 320 * MILLISECOND)]
    );
}

#[test]
fn stacks_can_be_weighed_by_the_bytes_that_they_sent() {
    let mut run = Builder::mpi(2);
    run.compute(0, "main>solve", SECOND);
    run.message(0, 1, "main>halo", 3000);
    run.message(1, 0, "main>gather", 1000);
    let profile = run.finish();
    let mut options = Options { measure: Some("bytes-sent".into()), ..Options::default() };
    let totals = |options: &Options| {
        let flat = calls::flat(&Scope::new(&profile, options.clone()).unwrap());
        flat.rows.iter().map(|row| (row.name, row.total.sum)).collect_vec()
    };
    assert_eq!(totals(&options), [("MPI_Send", 4000), ("main", 4000), ("halo", 3000), ("gather", 1000)]);
    options.filter.focus = vec!["gather".into()];
    assert_eq!(totals(&options), [("MPI_Send", 1000), ("gather", 1000), ("main", 1000)]);
}

#[test]
fn an_interpreted_frame_has_its_own_name_file_and_line() {
    let mut run = Builder::serial();
    let caller = run.stack("main");
    let mut profile = run.finish();
    let code = &mut profile.code;
    let function = Function {
        name: "Grid.step".into(),
        file: "/src/grid.py".into(),
        first_line: 3,
        language: Language::Python,
    };
    let frame = Place::Line(code.add_definition(function), 7);
    let stack = code.add_stack(Some(caller), frame);
    crate::symbols::python::name_all(code);
    profile.jobs[0].ranks[0].samples.extend([Sample { thread: 0, stack, count: 1, weight: SECOND }]);
    let hottest = calls::lines(&whole(&profile))[0].key;
    assert_eq!(profile.code.describe(hottest), "Grid.step (grid.py:7)");
    assert_eq!(profile.code.module_name(hottest.function), "grid.py");
}

#[test]
fn a_thread_is_known_by_the_function_that_it_was_started_with() {
    let mut run = Builder::serial();
    run.compute(0, "_start>__libc_start_main@libc.so.6>main>solve", SECOND);
    let stack = run.stack("clone3@libc.so.6>start_thread@libc.so.6>write_behind>pack");
    run.rank(0).samples.extend([Sample { thread: 1, stack, count: 30, weight: 300 * MILLISECOND }]);
    let profile = run.finish();
    let scope = whole(&profile);
    let found = threads::of_rank(&scope, scope.ranks[0]);
    let found =
        found.iter().map(|thread| (profile.code.name(thread.start_function.unwrap()), thread.cpu.unwrap()));
    assert_eq!(found.collect_vec(), [("main", SECOND), ("write_behind", 300 * MILLISECOND)]);
}

#[test]
fn every_second_is_in_one_part_of_the_ledger() {
    let mut run = Builder::mpi(2);
    run.latency = 10 * MICROSECOND;
    run.compute(0, "main>solve", 4 * SECOND);
    run.in_kernel(0, "main>touch", 3 * SECOND);
    run.block(0, "main>usleep", Reason::Sleep, 2 * SECOND);
    run.lose_core(0, SECOND);
    run.compute(1, "main>solve", 4 * SECOND);
    run.collective("main>MPI_Barrier", 0);
    let profile = run.finish();
    let scope = whole(&profile);
    let parts = |rank: usize| {
        let ledger = ledger::ledger(&scope, scope.ranks[rank]).unwrap();
        let all = Part::VARIANTS.iter().map(|&part| (part.name(), ledger.time(part)));
        all.filter(|&(_, time)| time > 0).collect_vec()
    };
    let transfer = ("mpi_transfer", 10 * MICROSECOND);
    assert_eq!(
        parts(0),
        [
            ("compute", 4 * SECOND),
            ("system", 3 * SECOND),
            ("blocked", 2 * SECOND),
            ("no_core", SECOND),
            transfer
        ]
    );
    assert_eq!(parts(1), [("compute", 4 * SECOND), ("mpi_wait", 6 * SECOND), transfer]);
}

#[test]
fn with_no_trace_a_wait_is_still_blamed_on_the_rank_and_code_that_were_late() {
    let mut run = Builder::mpi(2);
    for _ in 0..10 {
        for rank in 0..2 {
            run.compute(rank, "main>shared", 200 * MILLISECOND);
        }
        run.compute(1, "main>extra", 100 * MILLISECOND);
        run.collective("main>MPI_Barrier", 0);
    }
    assert_eq!(waits_of(&run.finish()), [(WaitKind::AtCollective, 0, SECOND, 1, "extra")]);
}

#[test]
fn phases_that_share_a_helper_are_named_after_their_own_functions() {
    let profile = steps(40, |_| vec![("advect>exp", 90), ("refine>exp", 30)]);
    assert_eq!(phases_of(&profile), [("advect", 80, 0.75), ("refine", 80, 0.25)]);
}

#[test]
fn a_solver_inside_the_time_step_is_a_level_of_its_own() {
    let mut run = Builder::mpi(1);
    run.latency = MILLISECOND;
    let mut solver_turns = 0;
    for step in 0..30 {
        run.compute(0, "main>advance>assemble", 50 * MILLISECOND);
        run.collective("main>advance:5>MPI_Barrier", 0);
        for _ in 0..15 + step % 7 {
            run.compute(0, "main>advance>solve>multiply", 10 * MILLISECOND);
            run.collective("main>advance>solve:9>MPI_Allreduce", 8);
            solver_turns += 1;
        }
    }
    let profile = run.finish();
    let scope = whole(&profile);
    let found = loops::loops(&scope, &phases::phases(&scope).unwrap());
    let name = |level: &loops::Level| profile.code.name(level.function.unwrap());
    assert_eq!(found.levels.iter().map(name).collect_vec(), ["advance", "solve"]);
    assert_eq!((found.step, found.levels[0].found.count), (0, 30));
    assert!(found.levels[1].found.count.abs_diff(solver_turns) <= 30, "{}", found.levels[1].found.count);
}

#[test]
fn a_burst_that_is_recorded_in_only_some_steps_does_not_make_the_rebuilds_the_time_step() {
    let mut run = Builder::mpi(1);
    for step in 0..250 {
        if step % 20 == 19 || step == 0 {
            run.compute(0, "main>rebuild", 3 * MILLISECOND);
            run.collective("main>rebuild>MPI_Barrier", 0);
        }
        run.compute(0, "main>pack", if step % 7 == 0 { 15 } else { 30 } * MICROSECOND);
        run.collective("main>pack>MPI_Bcast", 8);
        run.compute(0, "main>forces", 700 * MICROSECOND);
        run.collective("main>MPI_Allreduce", 8);
    }
    let profile = run.finish();
    let scope = whole(&profile);
    let found = loops::loops(&scope, &phases::phases(&scope).unwrap());
    let counts = found.levels.iter().map(|level| level.found.count).collect_vec();
    assert_eq!(counts[found.step], 250, "{counts:?}");
}
