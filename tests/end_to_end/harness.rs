//! A scratch directory to compile, run and read tables in.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const RANKSCOPE: &str = env!("CARGO_BIN_EXE_rankscope");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const MELT: &str = "/usr/share/lammps/examples/melt/in.melt";

pub struct Scratch {
    directory: tempfile::TempDir,
    /// For each command.
    pub most_seconds: u32,
    /// Ranks that wait for a core spin for whole time slices, so tests take turns.
    _turn: MutexGuard<'static, ()>,
}

pub struct Ran {
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

#[derive(Debug, Clone)]
pub struct Row(pub BTreeMap<String, String>);

impl Row {
    pub fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    pub fn number(&self, column: &str) -> f64 {
        self.text(column).parse().unwrap_or_else(|_| panic!("{column} is no number in {self:?}"))
    }

    /// The named columns, joined by spaces.
    pub fn cells(&self, columns: &str) -> String {
        columns.split(' ').map(|column| self.text(column)).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Debug)]
pub struct Table(pub Vec<Row>);

impl Table {
    pub fn parse(csv: &str) -> Table {
        Table(csv::Reader::from_reader(csv.as_bytes()).deserialize().map(|row| Row(row.unwrap())).collect())
    }

    /// The rows whose `columns` read as `cells`.
    pub fn with(&self, columns: &str, cells: &str) -> Table {
        Table(self.0.iter().filter(|row| row.cells(columns) == cells).cloned().collect())
    }

    #[track_caller]
    pub fn one(&self, columns: &str, cells: &str) -> Row {
        let mut rows = self.with(columns, cells).0;
        assert_eq!(rows.len(), 1, "rows with {columns} = {cells} in {self:?}");
        rows.remove(0)
    }

    pub fn sum(&self, column: &str) -> f64 {
        self.0.iter().map(|row| row.number(column)).sum()
    }

    /// A function's time with all that it calls, from the `functions` table.
    #[track_caller]
    pub fn total_of(&self, function: &str) -> f64 {
        self.one("function", function).number("total_s")
    }

    /// The named columns of every row, sorted.
    pub fn lines(&self, columns: &str) -> Vec<String> {
        let mut lines: Vec<String> = self.0.iter().map(|row| row.cells(columns)).collect();
        lines.sort();
        lines
    }
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value} is not within {tolerance} of {expected}");
}

/// A number of rounds that an environment variable can raise.
pub fn rounds(variable: &str, usual: u32) -> u32 {
    std::env::var(variable).map_or(usual, |rounds| rounds.parse().unwrap())
}

/// The test cannot run on this machine. `make test` lists such tests at its end, as they have not passed.
pub fn skip(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or_default());
    // The test runner would hide what `eprintln` writes.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(list) = std::env::var_os("RANKSCOPE_TEST_SKIPPED") {
        File::options().create(true).append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    }
}

/// As `skip`, for what CI must have.
pub fn skip_outside_ci(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    skip(reason);
}

pub fn is_root() -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    if !is_root {
        skip_outside_ci("this test needs root");
    }
    is_root
}

impl Scratch {
    pub fn new() -> Scratch {
        static TURN: Mutex<()> = Mutex::new(());
        Scratch {
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
            directory: tempfile::tempdir().unwrap(),
            most_seconds: 180,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// A shell line in which `rankscope` is the one under test, and `$P` and `$SAMPLES` hold sources.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("timeout");
        let path = format!(
            "{}:{}",
            Path::new(RANKSCOPE).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        command
            .args(["--kill-after=5", &self.most_seconds.to_string(), "bash", "-o", "pipefail", "-c", line])
            .current_dir(self.directory.path())
            .envs([
                ("PATH", path.as_str()),
                ("P", &format!("{ROOT}/tests/programs")),
                ("SAMPLES", &format!("{ROOT}/samples")),
                ("MELT", MELT),
                ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ]);
        command
    }

    pub fn attempt(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { status: output.status, out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        let ran = self.attempt(line);
        assert!(ran.status.success(), "{line}\n{}\n{}{}", ran.status, ran.out, ran.err);
        ran
    }

    /// Runs `command` alone and then into the profile `p`, both after `setting`. It must give the same status and
    /// output, and nothing but the summary may be added to its errors. Returns the second run.
    #[track_caller]
    pub fn same_as_alone(&self, setting: &str, options: &str, command: &str) -> Ran {
        let alone = self.attempt(&format!("{setting} {command}; exit"));
        let ran =
            self.attempt(&format!("rm -rf p; {setting} rankscope run -o p {options} -- {command}; exit"));
        assert_eq!((ran.status, &ran.out), (alone.status, &alone.out), "{command}\n{}", ran.err);
        let summary = ran.err.strip_prefix(&alone.err).filter(|rest| rest.starts_with("rankscope: "));
        assert!(
            summary.is_some_and(|summary| summary.contains("Next: ")),
            "{command}\n{}{}",
            alone.err,
            ran.err
        );
        ran
    }

    /// A prefix for commands that runs them as a user who has no other process. It needs root.
    pub fn as_ordinary_user(&self) -> String {
        let user = 40_000 + std::process::id() % 20_000;
        self.run(&format!("chown {user} . && cp {RANKSCOPE} rankscope"));
        format!(
            "setpriv --reuid={user} --regid={user} --clear-groups env XDG_CACHE_HOME=$PWD/cache PATH=$PWD:$PATH"
        )
    }

    /// Expects one line on standard error that holds `message`, nothing else, and a failure.
    #[track_caller]
    pub fn refused(&self, line: &str, message: &str) -> Ran {
        let ran = self.attempt(line);
        assert!(!ran.status.success() && ran.out.is_empty(), "{line}\n{}", ran.out);
        assert!(ran.err.lines().count() == 1 && ran.err.contains(message), "{line}\n{}", ran.err);
        ran
    }

    /// Builds `tests/programs/SOURCE.c` as `./NAME`, optimised and without frame pointers.
    #[track_caller]
    pub fn compile(&self, source: &str, flags: &str) {
        let name = source.rsplit('/').next().unwrap();
        self.run(&format!(
            "cc -O2 -g -Wall -Wextra -Werror -fomit-frame-pointer -pthread -o {name} $P/{source}.c {flags}"
        ));
    }

    /// Every table of a profile, by the name of its file.
    #[track_caller]
    pub fn all_tables(&self, profile: &str) -> std::collections::BTreeMap<String, String> {
        let names =
            self.run(&format!("rm -rf tables; rankscope export {profile} --all -o tables; ls tables")).out;
        names.lines().map(|name| (name.to_owned(), self.read(&format!("tables/{name}")))).collect()
    }

    /// `arguments` follow `rankscope export`.
    #[track_caller]
    pub fn table(&self, arguments: &str) -> Table {
        Table::parse(&self.run(&format!("rankscope export {arguments}")).out)
    }
}

/// Whatever profile a test leaves in `p`, the parts of each rank's time must sum to its elapsed time.
impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() || !self.path("p").is_dir() {
            return;
        }
        // Some tests leave one that cannot be read, and so has no rows.
        let table = |name: &str| Table::parse(&self.attempt(&format!("rankscope export p {name}")).out);
        let mut sums = BTreeMap::<String, f64>::new();
        for part in table("time").0.iter().filter(|part| !part.text("time_s").is_empty()) {
            *sums.entry(part.cells("job rank")).or_default() += part.number("time_s");
        }
        for rank in table("ranks").0.iter().filter(|rank| !rank.text("elapsed_s").is_empty()) {
            let elapsed = rank.number("elapsed_s");
            assert_near(sums[&rank.cells("job rank")], elapsed, 0.01 * elapsed);
        }
    }
}
