//! Waits, clocks, replay and the exports of a trace.

use rankscope_analyzer::load;
use rankscope_format::events::Events;
use rankscope_format::records::Record;

use crate::generator::rewrite;
use crate::harness::{ROOT, Scratch, Table, assert_near};
use crate::mpis::{self, OPEN_MPI};

#[test]
fn each_planted_wait_gets_its_kind_time_and_cause() {
    let scratch = Scratch::new();
    let cases = [
        ("sender", 2, "late_sender MPI_Recv"),
        ("receiver", 2, "late_receiver MPI_Ssend"),
        ("collective", 2, "wait_at_collective MPI_Allreduce"),
        ("broadcast", 2, "late_broadcast MPI_Bcast"),
        ("reduce", 2, "early_reduce MPI_Reduce"),
        ("chain", 3, "late_sender MPI_Recv"),
    ];
    for mpi in mpis::all() {
        mpi.build(&scratch, "$SAMPLES/waits.c", "");
        // MPICH's ranks do not yield a core that they share.
        for (case, ranks, expected) in cases.into_iter().filter(|case| case.1 == 2 || mpi.is_open_mpi) {
            let planted: f64 = scratch
                .run(&format!(
                    "rm -rf p; rankscope run -o p --trace -- {} ./program {case}",
                    mpi.launcher(ranks)
                ))
                .out
                .trim()
                .parse()
                .unwrap();
            let waits = scratch.table("p waits --ranks 0");
            assert_eq!(
                waits.0[0].cells("kind routine function cause_rank cause_function"),
                format!("{expected} main 1 delay"),
                "{case} on {mpi:?}"
            );
            assert_near(waits.0[0].number("time_s"), planted, 0.1 * planted);
            let path = scratch.table("p critical-path");
            assert_eq!(path.0[0].cells("function rank"), "delay 1");
            assert_near(
                path.sum("time_s"),
                scratch.table("p efficiency").one("metric", "runtime_s").number("value"),
                0.05,
            );
        }
    }
    scratch.run("rankscope run -o plain -- true");
    for what in ["replay plain", "export plain --format perfetto"].iter() {
        scratch.refused(&format!("rankscope {what}"), "--trace");
    }
}

/// Every message that the tallies counted is matched, in programs that use every kind of request.
#[test]
fn every_message_and_collective_of_the_hardest_programs_is_matched() {
    let scratch = Scratch::new();
    for mpi in mpis::all() {
        for (program, ranks) in [("random.c", 3), ("collectives.c", 3), ("threads.c", 1)] {
            mpi.build(&scratch, &format!("$P/mpi/{program}"), "");
            scratch
                .run(&format!("rm -rf p; rankscope run -o p --trace -- {} ./program 1", mpi.launcher(ranks)));
            let profile = load::open(&scratch.path("p")).unwrap();
            let matrix = scratch.table("p matrix");
            let timeline = &profile.jobs[0].timeline;
            let bytes: u64 = timeline.messages.iter().map(|message| message.bytes).sum();
            assert_eq!(
                (timeline.unmatched, timeline.messages.len() as f64, bytes as f64),
                (0, matrix.sum("messages"), matrix.sum("bytes")),
                "{program} on {mpi:?}"
            );
            for collective in &timeline.collectives {
                let mut routines = timeline
                    .parts_of(collective)
                    .iter()
                    .map(|part| profile.code.innermost(timeline.call(part.call).site()));
                assert!(itertools::Itertools::all_equal(&mut routines));
            }
            scratch.run("rankscope report p && rankscope replay p");
        }
    }
}

fn traced_melt() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!("rankscope run -o p --trace -- {} lmp -in $MELT -log none", OPEN_MPI.launcher(2)));
    scratch
}

#[test]
fn offsets_and_drift_send_no_message_backwards_and_barely_move_the_waits() {
    let scratch = traced_melt();
    let waited = |profile: &str| {
        [0, 1].map(|rank| scratch.table(&format!("{profile} waits --ranks {rank}")).sum("time_s"))
    };
    let truth = waited("p");
    // The last clock also wobbles, which no line can follow.
    for (offset, drift, wobble) in [(7e12, 0.0, 0.0), (3e6, 2e-3, 0.0), (0.0, -1e-3, 0.0), (5e9, 1e-4, 5e3)] {
        rewrite(&scratch.path("p"), &scratch.path("skewed"), |rank, record| match (rank, record) {
            (Some(1), Record::Process(process)) => process.host = "other".into(),
            (Some(1), Record::Events(events)) => {
                let mut skewed = Events::default();
                skewed.origin = events.origin + offset as u64;
                skewed.traced = true;
                skewed.communicators = events.communicators.clone();
                let skew = |at: u64| (at as f64 * (1.0 + drift) + wobble * (at as f64 / 2e7).sin()) as u64;
                for (event, moments) in events.iter().flatten() {
                    skewed.push(event, moments.map(skew));
                }
                *events = skewed;
            }
            _ => {}
        });
        let profile = load::open(&scratch.path("skewed")).unwrap();
        let timeline = &profile.jobs[0].timeline;
        assert_eq!(timeline.messages.len(), 2112);
        assert!(
            timeline
                .messages
                .iter()
                .all(|message| timeline.call(message.send).begin() <= timeline.call(message.received).end())
        );
        // A bound is as tight as the quickest message, and each of 1,000 waits may move by that.
        for (skewed, truth) in waited("skewed").into_iter().zip(truth) {
            assert_near(skewed, truth, 0.02 * truth + 0.003 + wobble / 1e6);
        }
    }
}

#[test]
fn paraver_loads_back_and_perfetto_decodes() {
    let scratch = traced_melt();
    scratch.run(
        "rankscope export p --format paraver -o out && rankscope export p --format perfetto -o out.perfetto",
    );
    let [ours, back] = ["p", "out.prv"].map(|profile| scratch.table(&format!("{profile} efficiency")));
    // The format has no state for the collector's own time, so all time outside MPI comes back as useful.
    let ranks = scratch.table("p ranks");
    let [first, second] = ["0", "1"].map(|rank| ranks.one("rank", rank));
    let useful = [&first, &second].map(|rank| rank.number("measured_s") - rank.number("mpi_s"));
    let (mean, most) = ((useful[0] + useful[1]) / 2.0, useful[0].max(useful[1]));
    let runtime = first.number("measured_s").max(second.number("measured_s"));
    let transfer = ours.one("metric", "transfer").number("value");
    for (factor, expected) in [
        ("parallel_efficiency", mean / runtime),
        ("load_balance", mean / most),
        ("communication_efficiency", most / runtime),
        ("serialization", most / runtime / transfer),
        ("transfer", transfer),
    ] {
        assert_near(back.one("metric", factor).number("value"), expected, 0.01);
    }
    assert_near(back.one("metric", "useful_s").number("value"), 2.0 * mean, 1e-4);
    assert_eq!(
        scratch.table("out.prv matrix").lines("source bytes messages"),
        scratch.table("p matrix").lines("source bytes messages")
    );
    scratch.run("grep '^[123]' out.prv | sort -c -s -t: -k6,6n");
    let decoded = scratch
        .run(&format!(
            "PYTHONPATH={ROOT}/target/perfetto /usr/bin/python3 $P/traces/read_perfetto.py out.perfetto"
        ))
        .out;
    assert_eq!(decoded, "rank 0\nrank 1\n2034 sends, 2112 arrows\n");
}

/// Writes `t.prv`. In each of `rounds`, each `(from, to)` computes for 100 µs and sends, while the rest wait.
fn write_trace(scratch: &Scratch, ranks: u64, hops: &[(u64, u64)], rounds: u64, bytes: u64) {
    let mut lines = String::new();
    let mut now = 0;
    let mut free = vec![0; ranks as usize + 1];
    for &(from, to) in (0..rounds).flat_map(|_| hops) {
        let waited = free[to as usize];
        let sent = now + 100_000;
        let arrived = now + 150_000;
        lines += &format!(
            "1:0:1:{from}:1:{now}:{sent}:1\n1:0:1:{from}:1:{sent}:{arrived}:4\n2:0:1:{from}:1:{sent}:50000001:1\n"
        );
        lines += &format!(
            "1:0:1:{to}:1:{waited}:{arrived}:3\n2:0:1:{to}:1:{waited}:50000001:2\n3:0:1:{from}:1:{sent}:{arrived}:0:1:{to}:1:{waited}:{arrived}:{bytes}:0\n"
        );
        free[from as usize] = arrived;
        free[to as usize] = arrived;
        now = arrived;
    }
    let tasks = vec!["1:1"; ranks as usize].join(",");
    scratch
        .write("t.prv", format!("#Paraver (01/01/2020 at 00:00):{now}_ns:1(1):1:{ranks}({tasks})\n{lines}"));
    scratch.write("t.pcf", "EVENT_TYPE\n0 50000001 MPI\nVALUES\n1 MPI_Send\n2 MPI_Recv\n");
}

fn replay(scratch: &Scratch, arguments: &str) -> [f64; 2] {
    let table = Table::parse(&scratch.run(&format!("rankscope replay {arguments} --format csv")).out);
    ["measured_s", "predicted_s"].map(|column| table.0[0].number(column))
}

#[test]
fn replay_gives_the_times_worked_out_by_hand() {
    let scratch = Scratch::new();
    let microseconds = |options: &str| (replay(&scratch, &format!("t.prv {options}"))[1] * 1e6).round();
    write_trace(&scratch, 2, &[(1, 2), (2, 1)], 5, 1000);
    assert_eq!(microseconds("--latency 2us --bandwidth 1GB/s"), 10.0 * (100.0 + 2.0 + 1.0));
    assert_eq!(microseconds("--latency 0 --bandwidth 8Gb/s --cpu-speed 2"), 10.0 * (50.0 + 1.0));
    assert_eq!([microseconds("--ideal"), microseconds("")], [1000.0, 1500.0]);
    // A pipeline of three.

    write_trace(&scratch, 3, &[(1, 2), (2, 3)], 1, 1000);
    assert_eq!(microseconds("--latency 5us --bandwidth 1GB/s"), 2.0 * 106.0);
    write_trace(&scratch, 3, &[(1, 2), (2, 3)], 1, 1_000_000);
    assert_eq!(microseconds("--latency 5us --bandwidth 1GB/s"), 2.0 * 1105.0);
}

#[test]
fn replay_predicts_a_real_run_from_the_measured_latency_and_bandwidth() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/traces/ping_pong.c", "");
    let network =
        scratch.run(&format!("rankscope run -o p --trace -- {} ./program", OPEN_MPI.launcher(2))).out;
    let [measured, predicted] = replay(&scratch, &format!("p {}", network.trim()));
    assert_near(predicted, measured, 0.1 * measured);
}

#[test]
fn marks_pauses_ranks_and_the_limit_narrow_a_trace_while_the_tallies_go_on() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/traces/narrowed.c", "$(rankscope flags)");
    let traced = |command: &str, barriers: u32| {
        scratch.run(&format!("rm -rf p; {command} -o p -- {} ./program {barriers}", OPEN_MPI.launcher(2)));
        assert_eq!(scratch.table("p mpi").with("routine", "MPI_Iprobe").sum("calls"), 600_000.0);
        load::open(&scratch.path("p")).unwrap().jobs.remove(0).timeline
    };
    let timeline = traced("rankscope run --trace-marked", 0);
    assert_eq!(timeline.messages.iter().map(|message| message.bytes).collect::<Vec<_>>(), [2, 4]);
    let receiver = timeline.lanes.iter().find(|lane| lane.rank == 1 && lane.is_main).unwrap();
    assert_eq!(
        timeline.messages.iter().map(|message| message.received - receiver.first).collect::<Vec<_>>(),
        [0, 2]
    );
    assert!(receiver.calls.len() < 3000 && receiver.failed_polls.0 == 300_000 && receiver.regions.len() == 3);

    let timeline = traced("TRACE_ALL_EVENTS=yes TRACE_MAX_RANK=0 rankscope run", 0);
    assert!(timeline.traced && timeline.lanes.iter().all(|lane| lane.rank == 0 || lane.calls.is_empty()));
    scratch.refused("rankscope replay p", "some ranks have no MPI calls in the trace");

    assert!(traced("rankscope run --trace-limit 400kB", 4_000_000).call_count() < 4_000_000);
    assert_near(scratch.run("cat p/*.rks | wc -c").out.trim().parse().unwrap(), 600e3, 200e3);
    assert_eq!(scratch.table("p mpi").with("routine", "MPI_Barrier").sum("calls"), 8e6);
    assert_eq!(scratch.table("p health").with("problem", "trace_limit").0.len(), 2);
    let path = scratch.table("p critical-path");
    assert!(path.sum("time_s") < 0.7 * scratch.table("p ranks").0[0].number("measured_s"), "{path:?}");
}

fn awkward(scratch: &Scratch, options: &str, case: &str) {
    scratch.attempt(&format!(
        "rm -rf p p.*; rankscope run -o p {options} -- {} ./program {case}",
        OPEN_MPI.launcher(2)
    ));
}

#[test]
fn waits_are_found_in_polling_and_blamed_on_what_ran_since_the_two_met() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/traces/awkward.c", "");
    for (case, routine) in [("handover", "MPI_Wait"), ("polling", "MPI_Test")] {
        awkward(&scratch, "--trace", case);
        let longest = |rank| {
            scratch.table(&format!("p waits --ranks {rank}")).0[0].cells("routine cause_rank cause_function")
        };
        assert_eq!([0, 1].map(longest), [format!("{routine} 1 produce"), "MPI_Barrier 0 consume".into()]);
        assert_eq!(scratch.table("p critical-path").0[0].cells("function rank"), "produce 1");
    }
    awkward(&scratch, "--trace", "fence");
    assert!(
        scratch.table("p health").one("problem", "waits_unseen").text("advice").contains("MPI_Win_fence")
    );
    for (case, expected) in [("synchronous", 0.4), ("buffered", 0.2)] {
        awkward(&scratch, "--trace", case);
        assert_near(replay(&scratch, "p --ideal")[1], expected, 0.07);
    }
}

#[test]
fn what_a_trace_lacks_is_never_taken_for_computation() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/traces/awkward.c", "");
    let exported = |table: &str| {
        scratch.run("rankscope export p --format paraver -o p.prv");
        scratch.table(&format!("p.prv {table}"))
    };
    awkward(&scratch, "--trace", "stuck");
    let stuck = scratch.table("p ranks").one("rank", "0").number("mpi_s");
    assert!(stuck > 0.5);
    for table in [scratch.table("p mpi"), exported("mpi")] {
        assert_near(table.one("rank routine", "0 MPI_Recv").number("time_s"), stuck, 0.1);
    }

    awkward(&scratch, "--trace-ranks 1", "paused");
    assert_eq!(exported("ranks").lines("state"), ["finished", "missing"]);
    for options in ["", "--trace"] {
        awkward(&scratch, options, "paused");
        let iterations = scratch.table("p iterations");
        assert!(
            iterations.0.len() >= 6 && iterations.0.iter().all(|row| row.number("duration_s") < 0.12),
            "{iterations:?}"
        );
    }
    let efficiency = |table: Table| table.one("metric", "parallel_efficiency").number("value");
    assert_near(efficiency(exported("efficiency")), efficiency(scratch.table("p efficiency")), 0.03);
    scratch.table("p health").one("problem", "partial_trace");
    scratch.refused("head -n 20 p.prv > cut.prv; cp p.pcf cut.pcf; rankscope report cut.prv", "is cut short");
}
