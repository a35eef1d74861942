//! Time in calls on files.

use rankscope_format::records::Reason;
use rustc_hash::FxHashSet;

use super::case::Entry;
use super::{Case, Finding, Kind};
use crate::analysis::culprit::Weights;
use crate::analysis::ledger::Part;
use crate::analysis::{blocked, io};
use crate::base::text;
use crate::model::{Code, Rank, Sample, StackId};

const MANY_WRITES: u64 = 10_000;
/// One cause, or one rank, has the time if it has this share of it.
const NEARLY_ALL: f64 = 0.9;
/// The names of the C library's functions on files hold one of these.
const FILE_CALLS: [&str; 8] = ["read", "write", "sync", "open", "close", "seek", "stat", "access"];

/// The ledger follows the main thread, and other threads may use files too.
fn time_in_files(entry: &Entry) -> u64 {
    let in_ledger = entry.ledger.time(Part::Io);
    match io::outside_mpi(entry.rank) {
        all if all <= 2 * in_ledger => in_ledger,
        all => match u64::from(entry.rank.busy_threads()) {
            1 if entry.ledger.time(Part::Blocked) < all / 2 => in_ledger,
            threads => in_ledger.max(all / threads),
        },
    }
}

fn asleep_in_files(rank: &Rank) -> impl Iterator<Item = Sample> {
    rank.blocked.iter().filter(|blocked| blocked.reason == Reason::File).map(|blocked| blocked.sample)
}

fn samples_in_files(code: &Code, rank: &Rank) -> Weights {
    let is_in_file_call = |sample: &Sample| {
        let innermost = code.frames(sample.stack).next();
        innermost.is_some_and(|frame| code.module_name(frame.function).starts_with("libc"))
            && FILE_CALLS.iter().any(|call| blocked::call_name(code, sample.stack).contains(call))
    };
    let running = rank.samples.iter().filter(is_in_file_call);
    running.chain(asleep_in_files(rank)).map(|sample| (sample.stack, sample.weight)).collect()
}

pub fn file_time<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let relief = case.relief(|entry| time_in_files(entry).saturating_sub(case.importing_on_files));
    let asleep = case.entries.iter().flat_map(|entry| asleep_in_files(entry.rank));
    let stacks: FxHashSet<StackId> = asleep.map(|sample| sample.stack).collect();
    let moving = case.moving_in(&stacks, &relief);
    let gain = relief.gain + moving;
    if !case.is_worth_telling(Kind::Files, gain) {
        return None;
    }
    case.take(&relief, moving);
    case.explained.extend(stacks);

    let code = case.scope.code();
    let rank = case.entries[relief.worst].rank;
    let files = io::files(&[rank]);
    let on_open_files: u64 = files.iter().map(|file| io::time(&file.sums)).sum();
    if on_open_files < relief.most() / 2 {
        let place = case.culprit(rank, &samples_in_files(code, rank)).map(|culprit| culprit.place);
        return Some(Finding {
            kind: Kind::Files,
            gain,
            rank: Some(rank),
            place,
            what: format!(
                "{} spends {}{} asking about files and directories, as stat does",
                case.who_has(&relief),
                text::time(relief.most()),
                case.at(place)
            ),
            advice: "Ask once and keep the answer, or use fewer files",
            view: "functions",
        });
    }
    let file = files.first()?;
    let in_mpi_io = rank.calls.iter().filter(|tally| code.text(tally.routine).starts_with("MPI_File_"));
    let place = match in_mpi_io.max_by_key(|tally| tally.time).filter(|_| file.through_mpi) {
        Some(longest) => code.caller(longest.site),
        None => case.culprit(rank, &samples_in_files(code, rank)).map(|culprit| culprit.place),
    };
    let who = case.who_has(&relief);
    let spends = format!("{who} spends {}{}", text::time(relief.most()), case.at(place));
    let others_wait = case.and_others_wait(&relief, gain);
    let syncs: u64 = files.iter().map(|file| file.sums.syncs).sum();
    let is_mostly_sync = syncs > 0 && file.sums.other_time > io::time(&file.sums) / 2;
    let tiny = file.sums.writes.calls[0];
    let found =
        |kind, gain, what, advice| Finding { kind, gain, rank: Some(rank), place, what, advice, view: "io" };

    Some(if is_mostly_sync {
        let what = format!(
            "{spends} on {} that wait for the disk, most on {}{others_wait}",
            text::count(syncs, "sync"),
            file.path
        );
        found(Kind::SynchronousWrites, gain, what, "Sync once after all the writes, or only at checkpoints")
    } else if tiny >= MANY_WRITES && tiny as f64 >= NEARLY_ALL * io::calls(&file.sums.writes) as f64 {
        let what = format!(
            "{spends} on {} of at most 256 bytes to {}{others_wait}",
            text::count(tiny, "write"),
            file.path
        );
        found(Kind::TinyWrites, gain, what, "Buffer them, and do not flush or sync after each")
    } else if case.entries.len() > 1 && relief.most() as f64 > NEARLY_ALL * relief.sum() as f64 {
        let what = format!(
            "{who} alone spends {}{} on files, most on {}, while the others wait",
            text::time(relief.most()),
            case.at(place),
            file.path
        );
        let advice = "Have every rank read or write its own share";
        found(Kind::SerialIo, gain.saturating_sub(relief.mean()), what, advice)
    } else {
        let bytes = text::bytes(file.sums.reads.bytes + file.sums.writes.bytes);
        let what = format!("{spends} on files, most on {bytes} of {}{others_wait}", file.path);
        found(
            Kind::Files,
            gain,
            what,
            "Move fewer bytes, in fewer and larger calls, or use a faster file system",
        )
    })
}
