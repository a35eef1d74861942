//! File I/O: bytes by file, whichever way they are written.

use std::collections::BTreeMap;

use crate::harness::{Scratch, Table};
use crate::mpis::{self, OPEN_MPI};

/// The `io` table's rows for files in the scratch directory, with their bare names.
fn own_files(scratch: &Scratch) -> Table {
    let directory = scratch.run("pwd -P").out.trim().to_owned() + "/";
    let mut table = scratch.table("p io");
    table.0.retain(|row| row.text("path").starts_with(&directory));
    for row in table.0.iter_mut() {
        row.0.get_mut("path").unwrap().replace_range(..directory.len(), "");
    }
    table
}

#[test]
fn descriptors_and_streams_count_to_the_byte_and_pipes_and_sockets_do_not() {
    let scratch = Scratch::new();
    scratch.compile("io/writers", "");
    scratch.run("rankscope run -o p -- ./writers");
    let files = own_files(&scratch);
    assert_eq!(files.0.len(), scratch.table("p io").0.len());
    assert_eq!(
        files.lines("rank path bytes_written bytes_read"),
        [
            "0 copy 700 0",
            "0 inherited 1 0",
            "0 moved 19 0",
            "0 posix 2098276 5700",
            "0 raw 0 0",
            "0 stdio 180000 180000",
            "0 unclosed 7 0",
            "0 wide 5 0",
            "1 inherited 2 0"
        ]
    );
    let posix = files.one("path", "posix");
    assert_eq!(posix.cells("opens writes reads seeks syncs"), "1 3 2 1 1");
    assert_eq!(posix.cells("writes_to_256 writes_to_4k writes_to_64k writes_larger"), "1 1 0 1");
}

#[test]
fn fortran_units_count_what_their_files_hold() {
    let scratch = Scratch::new();
    scratch.run("gfortran -O2 $P/io/units.f90 && rankscope run -o p -- ./a.out");
    let files = own_files(&scratch);
    assert_eq!(
        ["formatted", "stream"].map(|name| files.one("path", name).cells("bytes_written bytes_read")),
        ["10000 0", "80000 80000"]
    );
    // The record's first marker is written twice, once before its length is known.
    let written = scratch.run("rm unformatted; strace -qq -y -e write ./a.out 2>&1 | awk '/unformatted/ { sum += $NF } END { print sum }'");
    assert_eq!(files.one("path", "unformatted").text("bytes_written"), written.out.trim());
}

#[test]
fn mpi_io_counts_once_and_shared_memory_is_no_file() {
    let scratch = Scratch::new();
    for mpi in mpis::all() {
        mpi.build(&scratch, "$P/io/parallel.c", "");
        scratch.run(&format!("rm -rf p shared; rankscope run -o p -- {} ./program", mpi.launcher(2)));
        let columns = "bytes_written writes bytes_read reads opens seeks syncs mpi_io";
        assert_eq!(own_files(&scratch).lines(&format!("path {columns}")), ["shared 4080 2 300 1 1 1 2 1"; 2]);
        assert_eq!(scratch.table("p io").sum("bytes_written"), 8160.0, "{mpi:?}");
    }
}

#[test]
fn strace_sees_the_same_calls_and_bytes_in_lammps() {
    let scratch = Scratch::new();
    scratch.run("sed -E 's/^#(dump.*atom.*)/\\1/; $a write_restart restart' $MELT > in.dump");
    let job = format!("{} lmp -in in.dump -screen none", OPEN_MPI.launcher(2));
    scratch.run(&format!(
        "rankscope run -o p -- {}",
        job.replace("lmp", "strace -qq -y -s 0 -ff -o calls -e read,write lmp")
    ));
    let mut theirs: BTreeMap<&str, [f64; 4]> = BTreeMap::new();
    let calls = scratch.run("cat calls.*").out;
    let names = ["dump.melt", "in.dump", "log.lammps", "restart"];
    for (name, line) in calls
        .lines()
        .filter_map(|line| Some((*names.iter().find(|name| line.contains(&format!("/{name}>")))?, line)))
    {
        let sums = theirs.entry(name).or_default();
        let at = 2 * usize::from(line.starts_with("write"));
        sums[at] += 1.0;
        sums[at + 1] += line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    }
    let files = own_files(&scratch);
    for name in names {
        let ours = ["reads", "bytes_read", "writes", "bytes_written"]
            .map(|column| files.with("path", name).sum(column));
        assert_eq!(ours, theirs[name], "{name}");
    }
}

#[test]
fn files_past_the_limit_share_one_row_and_take_no_memory() {
    let scratch = Scratch::new();
    scratch.compile("io/writers", "");
    let [few, many] = [10_000, 100_000].map(|count| {
        scratch.run(&format!("rm -rf p; rankscope run -o p -- ./writers {count}"));
        let files = scratch.table("p io");
        assert_eq!((files.sum("bytes_written"), files.0.len()), (3.0 * f64::from(count), 8192));
        assert_eq!(files.one("path", "(more files)").number("writes"), f64::from(count - 8191));
        scratch.table("p ranks").sum("max_rss_bytes")
    });
    assert!(many < few + 4e6, "{few} {many}");
}

#[test]
fn tiny_writes_and_a_lone_writer_are_found_and_their_twins_are_not() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/io/parallel.c", "");
    for kind in ["tiny_writes", "serial_io"] {
        let found = |healthy: &str| {
            scratch.run(&format!(
                "rm -rf p; rankscope run -o p -- {} ./program {kind} {healthy}",
                OPEN_MPI.launcher(2)
            ));
            scratch.table("p findings").with("kind", kind)
        };
        let finding = found("").one("kind", kind);
        assert!(finding.text("message").contains(["/zero", "/one"][finding.number("rank") as usize]));
        assert!(found("healthy").0.is_empty());
    }
}
