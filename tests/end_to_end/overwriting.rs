//! No command replaces a file that the user did not name, or leaves half of one that they did.

use crate::graphs::shares;
use crate::harness::Scratch;
use crate::mpis::MPICH;
use crate::view::Terminal;

/// A trace in `p`, and an empty directory `out`.
fn traced() -> Scratch {
    let scratch = Scratch::new();
    MPICH.build(&scratch, "$SAMPLES/ring.c", "");
    scratch.run(&format!("mkdir out; rankscope run --trace -o p -- {} ./program", MPICH.launcher(2)));
    scratch
}

/// Every file in `out`, hidden ones too, with its contents.
fn contents(scratch: &Scratch) -> String {
    scratch.run("cd out; find . -type f -printf '%P: ' -exec cat {} ';'").out
}

#[test]
fn a_name_that_rankscope_chose_is_replaced_only_by_force() {
    let scratch = traced();
    for (command, name) in [
        ("export ../p --format paraver", "trace.prv"),
        ("export ../p --format paraver", "trace.row"),
        ("export ../p --format paraver -o x", "x.prv"),
        ("export ../p --format paraver -o x.prv", "x.pcf"),
        ("export ../p --format perfetto -o .", "trace.perfetto"),
        ("export ../p --format send-bytes", "send_bytes.matrix"),
        ("export ../p --format mpi-profile", "mpi_profile.1"),
        ("export ../p --all -o .", "matrix.csv"),
        ("manuals .", "man/man1/rankscope.1"),
    ] {
        scratch.run(&format!("rm -r out; mkdir -p $(dirname out/{name}); echo mine > out/{name}"));
        scratch.refused(&format!("cd out; rankscope {command}"), &format!("{name} exists"));
        assert_eq!(contents(&scratch), format!("{name}: mine\n"));
        scratch.run(&format!("cd out; rankscope {command} --force && ! grep -x mine {name}"));
    }
}

#[test]
fn a_flame_graph_from_a_terminal_keeps_an_earlier_one() {
    let scratch = shares();
    scratch.write("flamegraph.svg", "mine");
    let terminal = Terminal::open(&scratch, "rankscope export p --format flamegraph");
    let screen = terminal.press("", "ended 1");
    assert!(screen.contains("flamegraph.svg exists") && !screen.contains("writing"), "{screen}");
    assert_eq!(scratch.read("flamegraph.svg"), "mine");
}

#[test]
fn a_named_paraver_trace_is_replaced_with_its_companions() {
    let scratch = traced();
    scratch.run("echo mine | tee out/x.{prv,pcf,row}; rankscope export p --format paraver -o out/x.prv");
    assert!(!contents(&scratch).contains(": mine"));
    scratch.refused("rankscope export p --format paraver -o -", "three files");
}

#[test]
fn a_failed_write_leaves_everything_as_it_was() {
    let scratch = traced();
    // The first tables of --all fit in the limit, and a later one does not.
    for (limit, command, name) in [
        (10, "export p ranks -o out/x", "x"),
        (10, "export p ranks -o out/new", "x"),
        (10, "export p --format paraver -o out/x.prv", "x.prv"),
        (1024, "export p --all --force -o out", "ranks.csv"),
    ] {
        scratch.run(&format!("rm -f out/*; echo mine > out/{name}"));
        scratch.refused(&format!("prlimit --fsize={limit} rankscope {command}"), "File too large");
        assert_eq!(contents(&scratch), format!("{name}: mine\n"));
    }
}

#[test]
fn an_interrupted_export_leaves_no_file() {
    let scratch = traced();
    // The FIFO has no reader, so the export waits there with the first two files written.
    let ran = scratch.attempt(
        "mkfifo out/trace.row; rankscope export p --format paraver -o out &
         until [ $(find out -type f -size +0 | wc -l) = 2 ]; do sleep 0.01; done; kill $!; wait $!",
    );
    assert_eq!(ran.status.code(), Some(128 + libc::SIGTERM));
    assert_eq!(contents(&scratch), "");
}

#[test]
fn permissions_links_and_streams_are_respected() {
    let scratch = Scratch::new();
    let table = scratch.run("rankscope run -o p -- true; rankscope export p ranks").out;
    let export = "rankscope export p ranks -o";
    let modes =
        format!("umask 027; touch old; chmod 604 old; {export} old; {export} new; stat -c %a old new");
    assert_eq!(scratch.run(&modes).out, "604\n640\n");
    for line in [
        format!("mkdir d; ln -s ../absent d/link; {export} d/link && test -L d/link && cat absent"),
        format!("echo > absent; {export} d/link && test -L d/link && cat absent"),
        format!("{export} /dev/stdout"),
        format!("exec 3> held 4< held; {export} /dev/stdout >&3; cat <&4"),
        format!("{export} >(cat)"),
        format!("mkfifo fifo; cat fifo & {export} fifo; wait; test -p fifo"),
        format!("cat fifo > /dev/null & rankscope stat --csv fifo -- true; wait; {export} -"),
    ] {
        assert_eq!(scratch.run(&line).out, table, "{line}");
    }
}

#[test]
fn stat_checks_its_file_first_and_leaves_none_when_it_fails() {
    let scratch = Scratch::new();
    scratch.run("mkdir out; echo '#!/no/such/shell' > script; chmod +x script");
    scratch.refused("rankscope stat --csv absent/x.csv -- echo ran", "cannot write absent/x.csv");
    scratch.refused("rankscope stat --csv out/x.csv -- ./script", "cannot run");
    assert_eq!(contents(&scratch), "");
}
