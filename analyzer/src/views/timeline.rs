//! The MPI calls in a stretch of a trace.

use std::ops::Range;

use super::Table;
use super::cell::time;
use crate::analysis::Scope;
use crate::model::JobId;
use crate::model::timeline::Lane;

/// Times count from the start of the trace.
pub fn calls<'a>(scope: &Scope<'a>, job: JobId, lanes: Vec<&'a Lane>, stretch: Range<u64>) -> Table<'a> {
    let code = scope.code();
    let (start, _) = scope.profile.job(job).timeline.span();
    let of_lane = move |lane: &'a Lane| {
        let first = lane.calls.partition_point(|call| call.end() <= stretch.start);
        let last = lane.calls.partition_point(|call| call.begin() < stretch.end);
        lane.calls[first..last.max(first)].iter().map(move |&call| (lane, call))
    };
    Table::of(lanes.into_iter().flat_map(of_lane))
        .column("job", move |_| job)
        .column("rank", |(lane, _)| lane.rank)
        .column("thread", |(lane, _)| lane.thread)
        .column("start_s", move |(_, call)| time(call.begin().saturating_sub(start)))
        .column("duration_s", |(_, call)| time(call.duration()))
        .column("routine", |(_, call)| code.innermost(call.site()))
        .column("function", |(_, call)| code.caller(call.site()).map(|caller| code.name(caller.function)))
        .build()
}
