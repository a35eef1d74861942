//! MPI calls by communicator.

use crate::harness::Scratch;
use crate::mpis;

#[test]
fn rows_columns_and_passing_copies_each_have_their_calls_and_their_origin() {
    let scratch = Scratch::new();
    for mpi in mpis::all() {
        mpi.build(&scratch, "$P/mpi/grid.c", "");
        scratch.run(&format!("rm -rf p; rankscope run -o p -- {} ./program", mpi.launcher(4)));
        let table = scratch.table("p communicators");
        assert_eq!(
            table
                .with("routine", "MPI_Allreduce")
                .lines("calls bytes_sent name size copies stride created_in line"),
            [
                "12 960 rows 2 2 1 split 6",
                "20 1600  2 2 2 split 6",
                "28 2240 MPI_COMM_WORLD 4 1 1  ",
                "44 3520  4 1 1 main 31"
            ],
            "{mpi:?}"
        );
        assert_eq!(table.one("routine", "MPI_Irecv").cells("name calls bytes_received"), "rows 4 16");
        assert_eq!(table.one("routine", "MPI_Wait").text("communicator"), "");
        assert_eq!(table.sum("calls"), scratch.table("p mpi").sum("calls"));
    }
}
