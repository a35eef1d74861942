//! A table as CSV or JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::ser::{Serialize, Serializer};

use crate::base::text;
use crate::views::Table;
use crate::views::cell::{Cell, Value};
use crate::views::table::Column;

const NANOSECONDS: f64 = 1e9;

/// Exact to the nanosecond, with no exponent.
fn seconds(nanoseconds: u64) -> String {
    let fraction = format!("{:09}", nanoseconds % 1_000_000_000);
    format!("{}.{:0<1}", nanoseconds / 1_000_000_000, fraction.trim_end_matches('0'))
}

/// A cell as scripts get it.
enum Datum<'a> {
    Nothing,
    Integer(u64),
    Nanoseconds(u64),
    Real(f64),
    Text(&'a str),
}

impl<'a> Datum<'a> {
    fn of(cell: &'a Cell) -> Datum<'a> {
        match cell.value {
            Value::Empty => Datum::Nothing,
            Value::Id(number) | Value::Count(number) => Datum::Integer(number),
            Value::Clock(time) => Datum::Integer(time.0),
            Value::Bytes(bytes) => Datum::Integer(bytes.0),
            Value::Flag(flag) => Datum::Integer(flag.into()),
            Value::Time(time) => Datum::Nanoseconds(time.0),
            Value::TimeChange(change) => Datum::Real(change / NANOSECONDS),
            Value::Share(real)
            | Value::Real(real)
            | Value::Decimal(real)
            | Value::BytesPerSecond(real)
            | Value::ShareChange(real) => Datum::Real(real),
            Value::Text(ref text) => Datum::Text(text),
            Value::Term(term) => Datum::Text(term),
        }
    }

    fn as_field(&self) -> Cow<'a, str> {
        match *self {
            Datum::Nothing => "".into(),
            Datum::Integer(number) => number.to_string().into(),
            Datum::Real(number) => number.to_string().into(),
            Datum::Nanoseconds(time) => seconds(time).into(),
            Datum::Text(written) => {
                let written = text::escape(written, |c| c == '\n');
                // A spreadsheet would run such text as a formula.
                if written.trim_start().starts_with(['=', '+', '-', '@']) {
                    format!("'{written}").into()
                } else {
                    written
                }
            }
        }
    }
}

impl Serialize for Datum<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Datum::Nothing => serializer.serialize_none(),
            Datum::Integer(number) => serializer.serialize_u64(number),
            Datum::Nanoseconds(time) => serializer.serialize_f64(time as f64 / NANOSECONDS),
            Datum::Real(number) => serializer.serialize_f64(number),
            Datum::Text(text) => serializer.serialize_str(text),
        }
    }
}

pub fn csv(table: Table, out: impl Write) -> io::Result<()> {
    // Keeps the kind of error, so that a closed pipe is known for one.
    let unwrapped = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    // A region's name may head a column, so headings are users' text too.
    let headings =
        table.layout.columns.iter().map(|column| Datum::Text(&column.name).as_field().into_owned());
    writer.write_record(headings).map_err(unwrapped)?;
    for row in table.rows {
        writer
            .write_record(row.cells.iter().map(|cell| Datum::of(cell).as_field().into_owned()))
            .map_err(unwrapped)?;
    }
    writer.flush()
}

struct Object<'r, 'a> {
    columns: &'r [Column],
    cells: &'r [Cell<'a>],
}

impl Serialize for Object<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.columns.iter().zip(self.cells).map(|(column, cell)| (&column.name, Datum::of(cell))),
        )
    }
}

/// An array with an object for each row, on a line of its own.
pub fn json(table: Table, mut out: impl Write) -> io::Result<()> {
    write!(out, "[")?;
    for (index, row) in table.rows.enumerate() {
        write!(out, "{}\n  ", if index == 0 { "" } else { "," })?;
        serde_json::to_writer(&mut out, &Object { columns: &table.layout.columns, cells: &row.cells })?;
    }
    writeln!(out, "\n]")?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::views::cell::time;

    fn table() -> Table<'static> {
        Table::of([("a,\"b\"\nc", 1_500_000_000, None), ("=1+1\x1b", 0, Some(u64::MAX))])
            .column("name", |row| row.0)
            .column("time_s", |row| time(row.1))
            .column("count", |row| row.2)
            .build()
    }

    #[test]
    fn names_stay_text_in_csv() {
        let mut out = Vec::new();
        csv(table(), &mut out).unwrap();
        let expected = "name,time_s,count\n\"a,\"\"b\"\"\nc\",1.5,\n'=1+1\\u{1b},0.0,18446744073709551615\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn json_keeps_names_as_they_are_and_gives_null_for_what_was_not_measured() {
        let mut out = Vec::new();
        json(table(), &mut out).unwrap();
        let expected = serde_json::json!([
            {"name": "a,\"b\"\nc", "time_s": 1.5, "count": null},
            {"name": "=1+1\x1b", "time_s": 0.0, "count": u64::MAX},
        ]);
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&out).unwrap(), expected);
    }
}
