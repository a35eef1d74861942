//! A table of text, which the report prints and the screens draw.

use std::fmt;

use crate::text;

/// The longest that a name is printed.
pub(super) const NAME_ROOM: usize = 90;

#[derive(Default, Clone)]
pub struct Grid {
    pub headings: Vec<String>,
    /// For each column, whether it is text, set to the left, rather than numbers.
    pub left: Vec<bool>,
    pub rows: Vec<Vec<String>>,
    /// How many more rows there would have been.
    pub omitted: usize,
}

impl Grid {
    /// A heading that starts with `<` marks a column of text.
    pub fn new(headings: &[&str]) -> Grid {
        Grid {
            headings: headings.iter().map(|heading| heading.trim_start_matches('<').to_owned()).collect(),
            left: headings.iter().map(|heading| heading.starts_with('<')).collect(),
            ..Grid::default()
        }
    }

    /// Adds a row for each of the first `most` items.
    pub fn with<T>(
        mut self,
        items: impl IntoIterator<Item = T>,
        most: usize,
        row: impl FnMut(T) -> Vec<String>,
    ) -> Grid {
        let mut items = items.into_iter();
        self.rows.extend(items.by_ref().take(most).map(row));
        self.omitted += items.count();
        self
    }

    /// Removes the columns that have these headings.
    pub fn without(mut self, headings: &[&str]) -> Grid {
        for column in (0..self.headings.len()).rev() {
            if headings.contains(&self.headings[column].as_str()) {
                self.left.remove(column);
                std::iter::once(&mut self.headings)
                    .chain(&mut self.rows)
                    .for_each(|row| _ = row.remove(column));
            }
        }
        self
    }

    /// Removes the columns in which nothing was measured.
    pub fn without_empty_columns(self) -> Grid {
        let empty = |&(column, _): &(usize, &String)| {
            self.rows.iter().all(|row| matches!(row[column].as_str(), "-" | ""))
        };
        let headings: Vec<String> =
            self.headings.iter().enumerate().filter(empty).map(|(_, heading)| heading.clone()).collect();
        self.without(&headings.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn part(&self, rows: std::ops::Range<usize>) -> Grid {
        Grid {
            headings: self.headings.clone(),
            left: self.left.clone(),
            rows: self.rows[rows].to_vec(),
            omitted: 0,
        }
    }

    /// The width that each column would like.
    pub fn widths(&self) -> Vec<usize> {
        let cells = |column: usize| {
            std::iter::once(&self.headings)
                .chain(&self.rows)
                .map(move |row| text::width(&text::plain(&row[column])))
        };
        (0..self.headings.len()).map(|column| cells(column).max().unwrap_or(0).min(NAME_ROOM)).collect()
    }

    /// One row, with two spaces before each cell. A name that is too long keeps its indent and marker.
    pub fn line(&self, cells: &[String], widths: &[usize]) -> String {
        let cell = |(((cell, &width), &left), heading): (((&String, &usize), &bool), &String)| {
            let name = cell.trim_start_matches([' ', '▾', '▸']);
            let indent = text::clip(&cell[..cell.len() - name.len()], width);
            let cut =
                if ["code", "command"].contains(&heading.as_str()) { text::clip } else { text::shorten };
            let cell = format!("{indent}{}", cut(name, width.saturating_sub(text::width(&indent))));
            let padding = " ".repeat(width.saturating_sub(text::width(&cell)));
            if left { format!("  {cell}{padding}") } else { format!("  {padding}{cell}") }
        };
        cells.iter().zip(widths).zip(&self.left).zip(&self.headings).map(cell).collect()
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let widths = self.widths();
        for cells in std::iter::once(&self.headings).chain(&self.rows) {
            writeln!(out, "{}", self.line(cells, &widths).trim_end())?;
        }
        if self.omitted > 0 {
            writeln!(out, "  … and {} more; --top 0 prints all", text::integer(self.omitted as u64))?;
        }
        Ok(())
    }
}
