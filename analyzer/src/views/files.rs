//! File I/O, by file.

use super::cell::{Value, bytes, time};
use super::table::Builder;
use super::{Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::io::{self, File};

/// The ends of the columns' names for each bin of sizes.
const BINS: [&str; 5] = ["to_256", "to_4k", "to_64k", "to_1m", "larger"];

pub static FILES: View = View {
    id: "io",
    title: "Files",
    when_empty: "No files were read or written.",
    table: Some(|scope| Ok(totals(scope))),
    per_rank: Some(|scope| Ok(per_rank(scope))),
    exported: Some(|scope| Ok(per_rank(scope))),
    is_main: true,
    brief: Brief::Table,
    screen: Screen::Page(Tab::More, "Files"),
    is_of_totals: true,
    ..View::DEFAULT
};

impl<'a, T: 'a> Builder<'a, T> {
    fn file(self, file: impl Fn(&T) -> &File<'a> + Copy + 'a) -> Self {
        let mut table = self
            .column("path", move |row| file(row).path.clone())
            .column("reads", move |row| io::calls(&file(row).sums.reads))
            .column("writes", move |row| io::calls(&file(row).sums.writes))
            .column("bytes_read", move |row| bytes(file(row).bytes_read()))
            .column("bytes_written", move |row| bytes(file(row).bytes_written()))
            .column("time_s", move |row| time(io::time(&file(row).sums)))
            .column("opens", move |row| file(row).sums.opens)
            .column("seeks", move |row| file(row).sums.seeks)
            .column("syncs", move |row| file(row).sums.syncs)
            .column("read_s", move |row| time(file(row).sums.reads.time))
            .column("write_s", move |row| time(file(row).sums.writes.time))
            .column("bytes_per_s", move |row| file(row).bandwidth().map(Value::BytesPerSecond))
            .column("mpi_io", move |row| file(row).through_mpi);
        for (bin, name) in BINS.into_iter().enumerate() {
            table = table.column(format!("reads_{name}"), move |row| file(row).sums.reads.calls[bin]);
        }
        for (bin, name) in BINS.into_iter().enumerate() {
            table = table.column(format!("writes_{name}"), move |row| file(row).sums.writes.calls[bin]);
        }
        table
            .show("time_s", "time")
            .show_unless_zero("bytes_read", "read")
            .show_unless_zero("reads", "reads")
            .show_unless_zero("bytes_written", "written")
            .show_unless_zero("writes", "writes")
            .show_unless_zero("bytes_per_s", "rate")
            .show_unless_zero("opens", "opens")
            .show_unless_zero("seeks", "seeks")
            .show_unless_zero("syncs", "syncs")
            .show("mpi_io", "MPI-IO")
    }
}

fn totals<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::of(io::files(&scope.ranks))
        .file(|file| file)
        .column("ranks", |file| file.ranks)
        .show_if(scope.ranks.len() > 1, "ranks", "ranks")
        .show("path", "file")
        .weighed_by_time(scope, |file| io::time(&file.sums))
        .build()
}

fn per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::per_rank(scope, |rank| io::files(&[rank])).file(|(_, file)| file).show("path", "file").build()
}
