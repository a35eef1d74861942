//! Python's frames, on Debian's interpreter, those in `target/python`, and any that `RANKSCOPE_TEST_PYTHONS` lists.

use std::path::Path;

use itertools::Itertools;
use rankscope_format::python::{self, Chain, Entry, Instruction, Layout, table};

use crate::harness::{ROOT, Scratch, assert_near, rounds, skip_outside_ci};
use crate::mpis::OPEN_MPI;

const DEBIANS: &str = "/usr/bin/python3";

fn pythons() -> Vec<String> {
    let installed = Path::new(ROOT).join("target/python").read_dir().into_iter().flatten();
    let mut prefixes = installed.map(|entry| entry.unwrap().path().display().to_string()).collect_vec();
    if prefixes.is_empty() {
        skip_outside_ci("only Debian's Python is tested, as target/python has none");
    }
    prefixes.extend(
        std::env::var("RANKSCOPE_TEST_PYTHONS").unwrap_or_default().split_terminator(':').map(String::from),
    );
    prefixes.iter().map(|prefix| format!("{prefix}/bin/python")).chain([DEBIANS.into()]).collect()
}

/// The number of the line that ends with this comment.
fn marked_line(script: &str, mark: &str) -> usize {
    let source = std::fs::read_to_string(format!("{ROOT}/tests/programs/python/{script}")).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("# {mark}"))).unwrap()
}

fn folded(scratch: &Scratch, options: &str) -> String {
    scratch.run(&format!("rankscope export p --format folded {options}")).out
}

#[test]
fn each_function_gets_its_share_and_its_line_and_the_profile_keeps_the_names() {
    let scratch = Scratch::new();
    for python in pythons() {
        scratch.run(&format!(
            "rm -rf p; cp $P/python/shares.py .; OPENBLAS_NUM_THREADS=1 rankscope run -o p -- {python} shares.py 1.5"
        ));
        let source = scratch.run("rankscope report p source --focus relax").out;
        assert!(source.contains("total += cell * cell"), "{python}: {source}");
        scratch.run("rm shares.py");
        let functions = scratch.table("p functions");
        let lines = scratch.table("p lines");
        for (function, mark, share) in
            [("Grid.relax", "relax", 0.6), ("transform", "transform", 0.3), ("étalonner", "étalonner", 0.1)]
        {
            assert_eq!(functions.one("function", function).text("module"), "shares.py");
            assert_near(functions.total_of(function), 1.5 * share, 0.05);
            let line = lines.one("function line", &format!("{function} {}", marked_line("shares.py", mark)));
            assert!(line.number("total_s") > 0.75 * 1.5 * share, "{python}: {line:?}");
        }
        let stacks = folded(&scratch, "--focus transform");
        assert!(stacks.lines().all(|stack| stack.starts_with("<module>;transform")), "{python}: {stacks}");
        assert!(stacks.contains(";transform;") && !stacks.contains("_PyEval"), "{python}: {stacks}");
    }
    scratch.run(&format!(
        "rm -rf p; rankscope run -o p --interpreter-frames -- {DEBIANS} $P/python/shares.py 0.3"
    ));
    assert!(folded(&scratch, "").contains("_PyEval_EvalFrameDefault;<module>;Grid.relax"));
}

#[test]
fn every_way_to_run_code_has_its_callers() {
    let scratch = Scratch::new();
    for python in pythons() {
        scratch.run(&format!("rm -rf p; rankscope run -o p -- {python} $P/python/ways.py"));
        let stacks = folded(&scratch, "");
        let seconds = |is_chosen: &dyn Fn(&str) -> bool| {
            let chosen = stacks.lines().filter(|stack| is_chosen(stack));
            chosen.map(|stack| stack.rsplit(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum::<f64>()
        };
        let recursion = format!("<module>;{}work", "recurse;".repeat(301));
        let paths = [
            "<module>;consume;generator;work",
            ";awaiting;coroutine;work",
            ";Thread.run;in_thread;work",
            ";BaseProcess.run;in_child;work",
            "<module>;<module>;made;work",
            "<module>;build;Mesh.__init__;work",
            &recursion,
        ];
        for path in paths {
            let found = seconds(&|stack| stack.contains(path));
            assert!((0.19..0.3).contains(&found), "{python}: {found} s in {path}\n{stacks}");
        }
        let through_c = |stack: &str| {
            let places = [";sort_in_c;", "qsort", ";compare;work"].map(|part| stack.find(part));
            places[0].is_some() && places.is_sorted()
        };
        assert!(seconds(&through_c) > 0.19, "{python}: {stacks}");
        let nap = scratch.table("p blocked").one("function", "nap");
        assert_eq!(nap.number("line") as usize, marked_line("ways.py", "nap"), "{python}");
    }
}

#[test]
fn code_that_is_made_and_freed_without_pause_never_gets_a_wrong_name() {
    let scratch = Scratch::new();
    let made = regex_lite::Regex::new(r"(?:outer|inner)_(\d+)").unwrap();
    for (python, _) in pythons().iter().cartesian_product(0..rounds("RANKSCOPE_TEST_PYTHON_RUNS", 2)) {
        scratch.run(&format!("rm -rf p; rankscope run -o p --rate 10000 -- {python} $P/python/churn.py 0.3"));
        let lines = scratch.table("p lines");
        let mut checked = 0;
        for line in lines.0.iter().filter(|line| line.text("file").starts_with("made_")) {
            let number: f64 = line.text("file")["made_".len()..][..3].parse().unwrap();
            let expected = match line.text("function").split(['.', ' ']).next().unwrap() {
                name if name == format!("inner_{number}") || name == "<genexpr>" => number + 1.0,
                name if name == format!("outer_{number}") => number + 2.0,
                "<module>" => continue,
                _ => panic!("{python}: {line:?}"),
            };
            assert_eq!(line.number("line"), expected, "{python}: {line:?}");
            checked += 1;
        }
        assert!(checked > 0, "{python}");
        for stack in folded(&scratch, "").lines() {
            assert!(
                made.captures_iter(stack).map(|found| found[1].to_owned()).all_equal(),
                "{python}: {stack}"
            );
        }
    }
}

/// Each as a C expression and the value that it must have.
fn expected_of_headers(minor: u32, layout: Layout) -> Vec<(String, u64)> {
    let at = |kind: &str, field: &str, offset| (format!("offsetof({kind}, {field})"), offset);
    let code = |field, offset| at("PyCodeObject", field, offset);
    let frame =
        |field, offset| at(if minor < 11 { "PyFrameObject" } else { "_PyInterpreterFrame" }, field, offset);
    let thread = |field, offset| at("PyThreadState", field, offset);
    let in_table = |field, offset| at("_Py_DebugOffsets", field, offset);
    let by_version =
        |names: &[(u32, &'static str)]| names.iter().rfind(|&&(since, _)| minor >= since).unwrap().1;
    let mut all = vec![
        at("PyObject", "ob_type", layout.object_type),
        at("PyVarObject", "ob_size", layout.bytes_length),
        at("PyBytesObject", "ob_sval", layout.bytes_data),
        at("PyASCIIObject", "length", layout.text.length),
        at("PyASCIIObject", "state", layout.text.state),
        ("sizeof(PyASCIIObject)".into(), layout.text.ascii_data),
        ("sizeof(PyCompactUnicodeObject)".into(), layout.text.wide_data),
        (
            "*(unsigned *)&(PyASCIIObject){.state = {.kind = 1, .compact = 1, .ascii = 1}}.state".into(),
            0b11001 << layout.text.kind_bit,
        ),
        code(by_version(&[(9, "co_name"), (11, "co_qualname")]), layout.code.name),
        code("co_filename", layout.code.file),
        code("co_firstlineno", layout.code.first_line),
        code(by_version(&[(9, "co_lnotab"), (10, "co_linetable")]), layout.code.line_table),
        frame(by_version(&[(9, "f_code"), (13, "f_executable")]), layout.frame.code),
        frame(by_version(&[(9, "f_back"), (11, "previous")]), layout.frame.previous),
    ];
    let instruction = by_version(&[(9, "f_lasti"), (11, "prev_instr"), (13, "instr_ptr")]);
    all.extend(match layout.frame.instruction {
        Instruction::Index { at, .. } => vec![frame(instruction, at)],
        Instruction::Pointer { at, bytecode } => {
            vec![frame(instruction, at), code("co_code_adaptive", bytecode)]
        }
        Instruction::PointerInCopy { at, copy_index, copies } => {
            vec![frame(instruction, at), frame("tlbc_index", copy_index), code("co_tlbc", copies)]
        }
    });
    all.extend(match layout.chain {
        Chain::Objects { top } => vec![thread("frame", top)],
        Chain::CFrames { first, top, previous, entry } => vec![
            thread("cframe", first),
            at("_PyCFrame", "current_frame", top),
            at("_PyCFrame", "previous", previous),
            match entry {
                Entry::Flag(offset) => frame("is_entry", offset),
                Entry::Owner(offset) => frame("owner", offset),
            },
        ],
        Chain::Direct { top, owner, next_thread_in_table, thread_id_in_table } => vec![
            thread("current_frame", top),
            frame("owner", owner),
            ("FRAME_OWNED_BY_FRAME_OBJECT + 1".into(), python::OWNED_BY_INTERPRETER.into()),
            in_table("thread_state.next", next_thread_in_table),
            in_table("thread_state.thread_id", thread_id_in_table),
            in_table("free_threaded", table::IS_FREE_THREADED),
            in_table("runtime_state.interpreters_head", table::FIRST_INTERPRETER),
            in_table("interpreter_state.next", table::NEXT_INTERPRETER),
            in_table("interpreter_state.threads_head", table::FIRST_THREAD),
        ],
    });
    all
}

#[test]
fn the_offsets_are_those_of_each_versions_own_headers() {
    let scratch = Scratch::new();
    for python in pythons() {
        let ask = "import sys, sysconfig as c; print(sys.version_info[1], 't' in sys.abiflags, c.get_path('include'))";
        let answer = scratch.run(&format!("{python} -c \"{ask}\"")).out;
        let (minor, is_free_threaded, headers) = answer.trim().splitn(3, ' ').collect_tuple().unwrap();
        let minor = minor.parse().unwrap();
        // The same headers serve a free-threaded build.
        for is_free_threaded in [is_free_threaded == "True", minor >= 13].into_iter().dedup() {
            let expected = expected_of_headers(minor, Layout::of(minor, is_free_threaded).unwrap());
            let internal = match minor {
                ..11 => "frameobject.h",
                11..14 => "pycore_frame.h",
                _ => "pycore_interpframe.h",
            };
            let runtime = if minor >= 13 { "pycore_runtime.h" } else { "Python.h" };
            let prints = expected
                .iter()
                .map(|(value, _)| format!("printf(\"%zu\\n\", (size_t)({value}));"))
                .join("\n");
            let includes = ["Python.h", "stddef.h", internal, runtime]
                .map(|name| format!("#include <{name}>\n"))
                .concat();
            scratch.write("offsets.c", format!("{includes}int main(void) {{ {prints} }}"));
            let defined = if is_free_threaded { "-DPy_GIL_DISABLED=1" } else { "" };
            let folders = format!("-I{headers} -I{headers}/internal -I{headers}/internal/mimalloc");
            let found =
                scratch.run(&format!("cc -w -DPy_BUILD_CORE {defined} {folders} offsets.c && ./a.out")).out;
            for ((value, offset), found) in expected.iter().zip_eq(found.lines()) {
                assert_eq!(found, offset.to_string(), "{python} {defined}: {value}");
            }
        }
    }
}

#[test]
fn an_embedded_interpreter_shared_or_static_leaves_the_programs_own_frames() {
    let scratch = Scratch::new();
    let build =
        "c++ -O2 -g -fno-optimize-sibling-calls $(python3-config --includes) -o embeds $P/python/embeds.cpp";
    let is_static = "-no-pie -rdynamic $(python3-config --configdir)/libpython3.*[0-9].a -lz -lexpat";
    for library in ["$(python3-config --ldflags --embed)", is_static] {
        scratch.run(&format!("rm -rf p; export PATH=$(dirname $(which rankscope)):/usr/bin; {build} {library} && rankscope run -o p -- ./embeds"));
        let stacks = folded(&scratch, "--focus kernel");
        let expected = "main;drive;<module>;script;call_kernel;kernel";
        assert!(stacks.lines().all(|stack| stack.starts_with(expected)), "{library}: {stacks}");
    }
}

#[test]
fn an_unknown_version_gives_native_frames_and_a_note() {
    let scratch = Scratch::new();
    let version = scratch.run(&format!("{DEBIANS} -V")).out.trim().replace("Python ", "");
    let mut binary = std::fs::read(DEBIANS).unwrap();
    let text = format!("{version}\0");
    for start in binary.windows(text.len()).positions(|window| window == text.as_bytes()).collect_vec() {
        binary[start..][..3].copy_from_slice(b"3.9");
    }
    scratch.write("python3", binary);
    scratch.run("chmod +x python3");
    let summary = scratch.run("PYTHONHOME=/usr rankscope run -o p -- ./python3 $P/python/contend.py").err;
    assert!(
        summary.contains("this Python is not a release") && summary.contains("_PyEval_EvalFrameDefault"),
        "{summary}"
    );
}

#[test]
fn mpi4py_calls_have_their_python_lines_and_findings_their_python_culprit() {
    let scratch = Scratch::new();
    for options in ["", "--trace", "--mpi-depth 2"] {
        scratch.run(&format!(
            "rm -rf p; rankscope run -o p {options} -- {} {DEBIANS} $P/python/ranks.py",
            OPEN_MPI.launcher(2)
        ));
        let sites = scratch.table("p mpi-sites").with("routine", "MPI_Barrier");
        let expected =
            ["interior", "meet"].map(|name| format!("{name} {} 60", marked_line("ranks.py", name)));
        assert_eq!(sites.lines("function line calls"), expected, "{options}");
        assert_eq!(scratch.table("p findings").0[0].cells("rank function"), "1 boundary", "{options}");
        assert_eq!(
            scratch.table("p waits").0[0].cells("function cause_function"),
            "meet boundary",
            "{options}"
        );
        assert!(folded(&scratch, "").contains("<module>;meet;MPI_Barrier "), "{options}");
    }
}

#[test]
fn waiting_for_the_gil_and_slow_imports_are_findings() {
    let scratch = Scratch::new();
    for python in pythons() {
        scratch.run(&format!("rm -rf p; rankscope run -o p -- {python} $P/python/contend.py"));
        let blocked = scratch.table("p blocked");
        if scratch.run(&format!("{python} -VV")).out.contains("free-threading") {
            assert!(blocked.with("reason", "gil").0.is_empty());
            continue;
        }
        assert!(blocked.with("reason function", "gil count").sum("time_s") > 0.8, "{python}: {blocked:?}");
        assert!(blocked.with("reason thread", "gil 0").sum("time_s") < 0.2, "{python}: {blocked:?}");
        assert_eq!(scratch.table("p findings").one("kind", "gil").text("function"), "count", "{python}");
    }

    scratch.write("script.py", "import os\nimport numpy\n");
    scratch.run("cc -shared -fPIC -o slow.so $P/python/slow_files.c");
    scratch.run(&format!(
        "rm -rf p; rankscope run -o p -- sh -c 'LD_PRELOAD=$LD_PRELOAD:./slow.so exec {DEBIANS} script.py'"
    ));
    let findings = scratch.table("p findings");
    assert_eq!(findings.0[0].cells("kind function line"), "imports <module> 2");
    assert!(
        findings.0[0].text("message").contains("local disk") && findings.with("kind", "files").0.is_empty(),
        "{findings:?}"
    );
}

#[test]
fn generated_code_is_named_from_the_runtimes_map() {
    let scratch = Scratch::new();
    scratch.compile("stacks/compiles", "");
    scratch.run("rm $(rankscope run -o p -- ./compiles)");
    assert_near(scratch.table("p functions").total_of("hot loop"), 0.5, 0.1);
    assert!(folded(&scratch, "").contains("main;run;hot loop "));
}
