//! A table as CSV or JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use itertools::Itertools;

use crate::tables::{Cell, Table};
use crate::text;

/// Exact to the nanosecond, with no exponent.
fn seconds(nanoseconds: u64) -> String {
    let fraction = format!("{:09}", nanoseconds % 1_000_000_000);
    format!("{}.{:0<1}", nanoseconds / 1_000_000_000, fraction.trim_end_matches('0'))
}

fn field<'a>(cell: &'a Cell) -> Cow<'a, str> {
    match cell {
        Cell::Empty => "".into(),
        Cell::Integer(number) => number.to_string().into(),
        Cell::Real(number) => number.to_string().into(),
        Cell::Seconds(nanoseconds) => seconds(*nanoseconds).into(),
        Cell::Text(written) => {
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

pub fn csv(table: Table, out: impl Write) -> io::Result<()> {
    // Keeps the kind of error, so that a closed pipe is known for one.
    let unwrapped = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(&table.columns).map_err(unwrapped)?;
    for row in table.rows {
        writer.write_record(row.iter().map(|cell| field(cell).into_owned())).map_err(unwrapped)?;
    }
    writer.flush()
}

/// An array with an object for each row.
pub fn json(table: Table, mut out: impl Write) -> io::Result<()> {
    let value = |cell: &Cell| match cell {
        Cell::Empty => "null".into(),
        Cell::Text(text) => serde_json::Value::from(text.as_ref()).to_string(),
        number => field(number).into_owned(),
    };
    write!(out, "[")?;
    for (index, row) in table.rows.enumerate() {
        let members =
            table.columns.iter().zip(&row).map(|(column, cell)| format!("\"{column}\": {}", value(cell)));
        write!(out, "{}\n  {{{}}}", if index == 0 { "" } else { "," }, members.format(", "))?;
    }
    writeln!(out, "\n]")?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tables::row;

    fn table() -> Table<'static> {
        let rows = [
            row!["a,\"b\"\nc", Cell::Seconds(1_500_000_000), None::<u64>],
            row!["=1+1\x1b", Cell::Seconds(0), u64::MAX],
        ];
        Table::new("name time_s count", rows)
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
