//! CSV files as people save them: any separator, column order and case, with titles, comments and blank rows.

use std::path::Path;

use itertools::Itertools;

use crate::base::{Error, Result};

const SEPARATORS: [u8; 6] = [b',', b';', b'\t', b'|', b':', b' '];
/// The header is looked for among this many lines.
const MAX_TITLE: usize = 100;

fn rows(text: &str, separator: u8) -> impl Iterator<Item = (usize, Vec<String>)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .comment(Some(b'#'))
        .from_reader(text.as_bytes());
    reader.into_records().flatten().map(move |record| {
        let cells = record
            .iter()
            .map(|cell| cell.trim().trim_matches('"').to_owned())
            .filter(|cell| separator != b' ' || !cell.is_empty());
        // A record's position is where the one before ended, before any blank lines and comments.
        let (line, byte) = record.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
        let skipped =
            text[byte..].lines().take_while(|line| line.is_empty() || line.starts_with('#')).count();
        (line + skipped, cells.collect())
    })
}

/// A row that starts with a spreadsheet's error, such as `#N/A` or `#REF!`, is no comment.
fn without_error_mark(line: &str) -> &str {
    let is_error = |rest: &&str| {
        let after = rest.trim_start_matches(|letter: char| letter.is_uppercase() || "/0!?".contains(letter));
        rest.starts_with(char::is_uppercase) && after.starts_with([',', ';', '\t', '|'])
    };
    line.strip_prefix('#').filter(is_error).unwrap_or(line)
}

/// Gives each row's cells in the `needed` columns, and in those `optional` ones that the file has.
/// An error from `each` says what is wrong with the row.
pub fn read<const N: usize, const M: usize>(
    path: &Path,
    needed: [&str; N],
    optional: [&str; M],
    mut each: impl FnMut([&str; N], [Option<&str>; M]) -> Result<(), String>,
) -> Result<()> {
    let mut text: String =
        super::files::read_text(path)?.split_inclusive('\n').map(without_error_mark).collect();
    // NumPy writes its header as a comment.
    let names_all = |line: &&str| needed.iter().all(|name| line.to_lowercase().contains(name));
    if let Ok(commented) = text.lines().take(MAX_TITLE).filter(names_all).exactly_one().map(str::to_owned)
        && commented.starts_with('#')
    {
        text = text.replacen(&commented, &commented[1..], 1);
    }
    fn places<'a>(header: &'a [String], name: &'a str) -> impl Iterator<Item = usize> + 'a {
        header.iter().positions(move |cell| cell.eq_ignore_ascii_case(name))
    }
    let is_header =
        |(_, cells): &(usize, Vec<String>)| needed.iter().all(|name| places(cells, name).next().is_some());
    let headers = SEPARATORS
        .into_iter()
        .filter_map(|separator| Some((separator, rows(&text, separator).take(MAX_TITLE).find(is_header)?)));
    let Some((separator, (start, header))) = headers.into_iter().next() else {
        return Err(Error::input(path, format!("has no header row with the columns {}", needed.join(", "))));
    };
    if let Some(twice) = needed.iter().chain(&optional).find(|name| places(&header, name).count() > 1) {
        return Err(Error::line(path, start, format!("two columns are named {twice}")));
    }
    let columns = needed.map(|name| places(&header, name).next().unwrap_or_default());
    let extras = optional.map(|name| places(&header, name).next());
    let is_data = |(line, cells): &(usize, Vec<String>)| {
        *line > start
            && *cells != header
            && cells.iter().find(|cell| !cell.is_empty()).is_some_and(|first| !first.starts_with('#'))
    };
    for (line, cells) in rows(&text, separator).filter(is_data) {
        let cell = |at: usize| {
            cells.get(at).map_or("", |cell| cell.split('#').next().unwrap_or_default().trim_end())
        };
        let checked = match columns.iter().position(|&at| cell(at).is_empty()) {
            _ if cells.iter().any(|cell| cell.contains('\n')) => {
                Err("a quotation mark is not closed on this line".into())
            }
            Some(empty) => Err(format!("there is nothing under {}", needed[empty])),
            None if (header.len()..cells.len()).any(|at| !cell(at).is_empty())
                && !cells.iter().any(|cell| cell.contains('#')) =>
            {
                Err("there are more cells than the header has".into())
            }
            None => each(columns.map(cell), extras.map(|at| at.map(cell).filter(|cell| !cell.is_empty()))),
        };
        checked.map_err(|problem| Error::line(path, line, problem))?;
    }
    Ok(())
}

/// `1024`, `1024.0`, `1024,0` or `1.5e6`.
pub fn whole_number(cell: &str) -> Result<u64, String> {
    let decimals = cell.rsplit_once(['.', ',']).map(|(_, decimals)| decimals);
    if decimals
        .is_some_and(|decimals| decimals.len() == 3 && decimals.bytes().all(|byte| byte.is_ascii_digit()))
    {
        return Err(format!("\"{cell}\" could have decimals or thousands; save numbers without separators"));
    }
    let real = || cell.replace(',', ".").parse::<f64>().ok().and_then(whole);
    cell.parse().ok().or_else(real).ok_or_else(|| format!("\"{cell}\" is not a whole number of 0 or more"))
}

pub fn whole(real: f64) -> Option<u64> {
    (real >= 0.0 && real.fract() == 0.0 && real < u64::MAX as f64).then_some(real as u64)
}
