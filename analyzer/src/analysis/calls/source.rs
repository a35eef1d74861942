//! A function's source, with the samples on each line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use itertools::Itertools;

use super::Share;
use crate::analysis::Scope;
use crate::analysis::spread::Spread;
use crate::base::files;
use crate::model::{FunctionId, Source};

/// Larger files are no source that anyone reads.
const MAX_BYTES: u64 = 64 << 20;

/// Source or assembly, a row to a line.
#[derive(Default)]
pub struct Listing {
    pub title: String,
    /// Why the text is absent, or may not be what ran.
    pub warning: Option<String>,
    pub rows: Vec<Row>,
}

#[derive(Default, Clone)]
pub struct Row {
    /// A line's number, or an address.
    pub label: String,
    pub own: u64,
    pub total: u64,
    pub text: String,
    /// The source line that an instruction belongs to, where that changes.
    pub position: String,
}

impl Listing {
    /// The rows within `context` of one that has samples, with `None` for each gap between them.
    pub fn excerpt(&self, context: usize) -> Vec<Option<&Row>> {
        let sampled = self.rows.iter().positions(|row| row.total > 0);
        let near = sampled.map(|at| at.saturating_sub(context)..self.rows.len().min(at + context + 1));
        let runs = near.coalesce(|a, b| if b.start <= a.end { Ok(a.start..b.end) } else { Err((a, b)) });
        runs.flat_map(|run| std::iter::once(None).chain(self.rows[run].iter().map(Some))).skip(1).collect()
    }
}

/// Under each root, the longest end of the recorded path that exists; else that path itself.
fn find(recorded: &str, roots: &[PathBuf]) -> Option<PathBuf> {
    let ends = recorded.match_indices('/').map(|(at, _)| &recorded[at + 1..]);
    let moved = std::iter::once(recorded)
        .chain(ends)
        .filter(|end| !end.starts_with('/'))
        .cartesian_product(roots)
        .map(|(end, root)| root.join(end));
    moved
        .chain([recorded.into()])
        .find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES))
}

fn changed_since_run(scope: &Scope, path: &Path) -> bool {
    let started =
        scope.profile.launch.as_ref().map(|launch| UNIX_EPOCH + Duration::from_nanos(launch.started));
    started
        .zip(path.metadata().and_then(|file| file.modified()).ok())
        .is_some_and(|(started, modified)| modified > started)
}

/// The source around a line, which need have no sample.
pub fn source_at(scope: &Scope, place: Source) -> Result<Listing, String> {
    let mut lines = super::lines(scope);
    lines.retain(|line| line.key.file == place.file || place.file.is_none());
    if lines.iter().all(|line| line.key != place) {
        lines.push(Share { key: place, own: Spread::default(), total: Spread::default() });
    }
    source(scope, &lines, place.function)
}

/// The file that holds most of a function's time. `lines` are those of [`super::lines`]. The error
/// says why there is none.
pub fn source(scope: &Scope, lines: &[Share<Source>], function: FunctionId) -> Result<Listing, String> {
    let code = scope.code();
    let own = || lines.iter().filter(|line| line.key.function == function && line.key.line.is_some());
    let file = own().max_by_key(|line| line.total.sum).and_then(|line| line.key.file);
    let recorded = code.text(file.ok_or("it has no line information; compile with -g")?);
    let sampled: BTreeMap<u32, &Share<Source>> =
        own().filter(|line| line.key.file == file).filter_map(|line| Some((line.key.line?, line))).collect();
    let row = |number: u32, text: &str| Row {
        label: number.to_string(),
        own: sampled.get(&number).map_or(0, |line| line.own.sum),
        total: sampled.get(&number).map_or(0, |line| line.total.sum),
        text: text.replace('\t', "    "),
        ..Row::default()
    };
    let found = find(recorded, &scope.options.source_paths);
    let Some((path, text)) = found.and_then(|path| files::read_text(&path).ok().map(|text| (path, text)))
    else {
        let warning = Some("the file is not there; --source-path DIR says where it has gone".into());
        return Ok(Listing {
            title: recorded.into(),
            warning,
            rows: sampled.keys().map(|&number| row(number, "")).collect(),
        });
    };
    let mut rows = (1..).zip(text.lines()).map(|(number, text)| row(number, text)).collect_vec();
    rows.extend(sampled.range(rows.len() as u32 + 1..).map(|(&number, _)| row(number, "")));
    let warning = changed_since_run(scope, &path)
        .then(|| "the file is newer than the run, so its lines may have moved".into());
    Ok(Listing { title: path.display().to_string(), warning, rows })
}
