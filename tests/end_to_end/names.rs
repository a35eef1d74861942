//! Whole stacks and right names, in code that was not built to be profiled.

use std::net::TcpListener;

use itertools::Itertools;

use crate::harness::{Scratch, Table, assert_near};
use crate::mpis;

const TOLERANCE: f64 = 0.05;

/// Returns the functions and the summary.
fn profile(scratch: &Scratch, command: &str) -> (Table, String) {
    let summary = scratch.run(&format!("rm -rf p; rankscope run -o p --rate 250 -- {command}")).err;
    (scratch.table("p functions"), summary.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
#[cfg(target_arch = "x86_64")]
fn assembly_with_no_unwind_tables_or_wrong_ones_keeps_its_callers() {
    let scratch = Scratch::new();
    for flags in ["", "-fno-omit-frame-pointer"] {
        scratch.compile("numbers/assembly", flags);
        let (functions, _) = profile(&scratch, "./assembly");
        for kernel in ["bare", "realigned", "mistaken"] {
            assert_near(functions.total_of(&format!("calls_{kernel}")), 0.2, TOLERANCE);
            let stacks = scratch.run(&format!("rankscope export p --format folded | grep ';{kernel} '")).out;
            assert!(
                stacks.lines().all(|stack| stack.contains(&format!("main;calls_{kernel};{kernel} "))),
                "{stacks}"
            );
        }
        let stacks = scratch.run("rankscope export p --format folded | grep ';roomy ' | sed 's/ .*//'").out;
        assert_eq!(
            stacks.lines().sorted().collect_vec(),
            ["main;calls_outer;outer;roomy", "main;calls_roomy;roomy"]
        );
        assert!(scratch.table("p health").one("problem", "stack_inferred").number("count") > 50.0);
    }
}

#[test]
fn the_kernels_of_numerical_libraries_keep_their_callers() {
    let scratch = Scratch::new();
    let mut libraries = vec![
        ("OPENBLAS_NUM_THREADS=1", "-lopenblas".to_owned()),
        ("", "$(ls /usr/lib/*/blis-serial/libblis.so.4)".into()),
        ("", "-DFFTW -lfftw3".into()),
    ];
    if cfg!(target_arch = "x86_64") {
        libraries.push(("OPENBLAS_NUM_THREADS=1 OPENBLAS_CORETYPE=Haswell", "-lopenblas".into()));
    }
    if let Some(intel) = mpis::intel_prefix() {
        libraries.push((
            "MKL_THREADING_LAYER=sequential",
            format!("{intel}/lib/libmkl_rt.so.* -Wl,-rpath,{intel}/lib"),
        ));
    }
    for (setting, library) in libraries {
        scratch.compile("numbers/kernels", &library);
        let (functions, _) = profile(&scratch, &format!("env {setting} ./kernels"));
        let cut = functions.with("function", "(callers unknown)").sum("total_s");
        assert!(cut < 0.01 * functions.total_of("main"), "{library}: {cut}");
        assert_near(functions.total_of("often") / functions.total_of("main"), 0.75, 0.15);
        assert_near(functions.total_of("seldom") / functions.total_of("main"), 0.25, 0.15);
    }
}

#[test]
fn threads_and_libraries_that_start_in_other_ways_are_sampled_or_named_as_the_cause() {
    let scratch = Scratch::new();
    scratch.compile("numbers/other_threads", "-shared -fPIC && mv other_threads library.so");
    scratch.compile("numbers/other_threads", "");
    for (how, module) in
        [("c11", "other_threads"), ("timer", "other_threads"), ("./library.so", "library.so")]
    {
        let (functions, summary) = profile(&scratch, &format!("./other_threads {how}"));
        assert_near(
            functions.one("function module", &format!("work {module}")).number("total_s"),
            0.3,
            TOLERANCE,
        );
        assert!(!summary.contains("in no sample"), "{summary}");
    }
    let (_, summary) = profile(&scratch, "./other_threads aio");
    assert!(summary.contains("in no sample") && summary.contains("POSIX AIO"), "{summary}");
    let (_, summary) = profile(&scratch, "sh -c 'for i in $(seq 500); do /bin/true; done'");
    assert!(summary.contains("in no sample") && summary.contains("before their first sample"), "{summary}");
}

#[test]
fn static_functions_of_one_name_keep_apart_with_any_kind_of_debug_information() {
    let scratch = Scratch::new();
    for flags in ["-g", "-g -gsplit-dwarf", ""] {
        scratch.run(&format!(
            "for name in a b; do sed \"s|\\.\\./harm|$P/harm|\" $P/numbers/namesakes.c > $name.c; done
             cc -O2 {flags} -c -DMAIN a.c && cc -O2 {flags} -c b.c && cc -o program a.o b.o"
        ));
        let (functions, _) = profile(&scratch, "./program");
        assert_near(functions.total_of("helper [a.c]"), 0.1, TOLERANCE);
        assert_near(functions.total_of("helper [b.c]"), 0.3, TOLERANCE);
        assert_eq!(functions.with("function", "inlined").0.len(), usize::from(!flags.is_empty()), "{flags}");
    }
}

#[test]
fn fortran_and_cpp_read_as_in_the_source() {
    let scratch = Scratch::new();
    for level in ["-O0", "-O2"] {
        scratch
            .run(&format!("gfortran {level} -g -ffree-line-length-none -o program $P/numbers/contained.F90"));
        let (functions, _) = profile(&scratch, "./program");
        for (name, seconds) in [("mesh::split", 0.2), ("north::sweep", 0.1), ("south::sweep", 0.3)] {
            assert_near(functions.total_of(name), seconds, TOLERANCE);
        }
    }
    for (flags, overloads) in [
        ("-g", ["scale [templates.cpp:10]", "scale [templates.cpp:11]"]),
        ("", ["scale(int)", "scale(double)"]),
    ] {
        scratch.run(&format!("c++ -O2 {flags} -o program $P/numbers/templates.cpp"));
        let (functions, _) = profile(&scratch, "./program");
        let deep = format!("evaluate<{}int>{}", "Box<".repeat(40), " >".repeat(40));
        assert_near(functions.total_of(&deep), 0.1, TOLERANCE);
        assert_near(functions.total_of(overloads[0]), 0.1, TOLERANCE);
        assert_near(functions.total_of(overloads[1]), 0.3, TOLERANCE);
        if flags == "-g" {
            assert_near(functions.total_of("operator() [templates.cpp:14]"), 0.1, TOLERANCE);
            assert_near(functions.total_of("operator() [templates.cpp:15]"), 0.2, TOLERANCE);
        }
    }
}

#[test]
fn a_stub_of_the_plt_has_the_name_of_its_function() {
    let scratch = Scratch::new();
    for flags in ["", "-Wl,-z,now", "-fuse-ld=lld"] {
        scratch.compile("numbers/stubs", &format!("-fno-builtin {flags}"));
        let address = scratch.run("objdump -d stubs | sed -n 's/^0*\\([0-9a-f]*\\) <abs@plt>:/\\1/p'").out;
        let address = u64::from_str_radix(address.trim(), 16).unwrap();
        // Whether a sample lands in a stub is the CPU's choice, so every frame is moved there.
        profile(&scratch, "./stubs");
        crate::generator::rewrite(&scratch.path("p"), &scratch.path("moved"), |_, record| {
            use rankscope_format::records::{Place, Record};
            let Record::Frames(frames) = record else { return };
            for frame in &mut frames.items {
                if let Place::Code { address: old, .. } = &mut frame.place {
                    *old = address;
                }
            }
        });
        assert_eq!(
            scratch.table("moved functions").with("function module", "abs (PLT) stubs").0.len(),
            1,
            "{flags}"
        );
    }
}

#[test]
fn a_stripped_binary_is_named_and_gets_its_symbols_from_a_server_later() {
    let scratch = Scratch::new();
    scratch.compile("stacks/shares", "-Wl,--build-id");
    let id = scratch.run("readelf -n shares | sed -n 's/.*Build ID: //p'").out;
    let served = format!("served/buildid/{}", id.trim());
    scratch.run(&format!(
        "mkdir -p {served} && objcopy --only-keep-debug shares {served}/debuginfo && strip shares"
    ));
    let (functions, summary) = profile(&scratch, "env -u DEBUGINFOD_URLS ./shares");
    assert!(functions.with("function", "large").0.is_empty());
    assert!(
        summary.contains("/shares, which is stripped") && summary.contains("DEBUGINFOD_URLS"),
        "{summary}"
    );

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap();
    let root = scratch.path("served");
    std::thread::spawn(move || serve(&listener, &root));
    let setting =
        format!("no_proxy=127.0.0.1 DEBUGINFOD_URLS=http://{server} DEBUGINFOD_CACHE_PATH=$PWD/cache");
    let functions = Table::parse(&scratch.run(&format!("{setting} rankscope export p functions")).out);
    assert_near(functions.total_of("large"), 0.9, 0.1);
}

fn serve(listener: &TcpListener, root: &std::path::Path) {
    use std::io::{BufRead, BufReader, Write};
    for mut stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let file = std::fs::read(root.join(&request[0].split(' ').nth(1).unwrap()[1..]));
        let status = if file.is_ok() { "200 OK" } else { "404 Not Found" };
        let body = file.unwrap_or_default();
        write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
            .unwrap();
        stream.write_all(&body).unwrap();
    }
}

#[test]
fn deep_recursion_gives_a_report_that_fits_a_reader() {
    let scratch = Scratch::new();
    scratch.compile("numbers/recursion", "");
    profile(&scratch, "./recursion");
    assert!(scratch.run("rankscope report p").out.lines().count() < 400);
}

#[test]
fn a_kernel_with_unsafe_cpu_timers_is_sampled_without_them() {
    let scratch = Scratch::new();
    scratch.compile("stacks/shares", "");
    scratch.compile("harm/forbid_perf", "");
    // That makes `uname` give a release of 2.6.
    let old = "setarch --uname-2.6 strace -f -qq -o calls -e trace=timer_create -e signal=none rankscope run -o p --";
    let refused = scratch.run(&format!("./forbid_perf {old} ./shares")).err;
    assert!(refused.contains("CPU timers") && !scratch.read("calls").contains("timer_create"), "{refused}");
    if !scratch.run("rankscope doctor").out.contains("yes     high sampling rates") {
        return crate::harness::skip("perf_event_open is refused");
    }
    scratch.run(&format!("rm -r p; {old} ./shares"));
    assert!(!scratch.read("calls").contains("timer_create"));
    scratch.run("rm -r p; setarch --uname-2.6 rankscope run -o p -- ./shares");
    assert_near(scratch.table("p functions").total_of("large"), 0.9, 0.2);
}

#[test]
fn an_event_that_cannot_be_sampled_on_falls_back_on_cpu_time() {
    let scratch = Scratch::new();
    scratch.compile("stacks/shares", "");
    let said = scratch.run("rankscope run -o p --sample-on context-switches -- ./shares").err;
    assert!(said.contains("cannot sample on context-switches"), "{said}");
    assert_near(scratch.table("p functions").total_of("large"), 0.9, 0.1);
}
