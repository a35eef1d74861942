//! What each of the collector's own problems costs the user, and what to do.

use rankscope_format::records::Problem;

pub(super) fn explain(problem: Problem) -> &'static str {
    match problem {
        Problem::CollectorFault => {
            "measuring stopped early because of a fault in rankscope; please report it"
        }
        Problem::ThreadNotSampled => {
            "some threads got no timer, so their time is in (unsampled); raise \"ulimit -i\""
        }
        Problem::EventNotSampled => {
            "the kernel refused the event of --sample-on, so those threads have no samples; see \"rankscope doctor\""
        }
        Problem::TraceLimit => {
            "the trace reached its size limit and ends there, while the tallies went on; raise --trace-limit, or narrow the trace"
        }
        Problem::TraceStalled => {
            "events could not be stored, as the file system stalled or memory ran out, so the trace or the bursts end there while the tallies went on"
        }
        Problem::UnderValgrind => {
            "the program ran under valgrind, so no stacks were sampled, and its times are valgrind's; calls and bytes are exact"
        }
        Problem::Sandboxed => {
            "the program set a seccomp filter that forbids system calls that measuring needs, so measuring ended there, for its children too"
        }
        Problem::SignalTaken => {
            "the program took signal 32 for itself, so sampling ended there, and the later time is in (unsampled)"
        }
        Problem::OutOfMemory => {
            "the process had no memory to spare, so measuring stopped early; raise \"ulimit -v\""
        }
        Problem::NoRoomToSample => {
            "some threads were not sampled, to keep within the limit on address space, so their time is in (unsampled); raise \"ulimit -v\""
        }
        Problem::ChildOtherArchitecture => {
            "it started a program for another architecture, such as a 32-bit one, which ran unmeasured"
        }
        Problem::ChildOlderGlibc => {
            "it started a program on an older glibc than rankscope was built for, which ran unmeasured; build rankscope on that system"
        }
        Problem::ChildOtherLibc => {
            "it started a program that uses another C library than glibc, which ran unmeasured"
        }
        Problem::ChildOutOfReach => {
            "it started a program that cannot reach rankscope's library or the profile, as another user or under another root, which ran unmeasured"
        }
        Problem::StackInferred => {
            "some samples were in code with no unwind tables, or wrong ones, so their callers are inferred from the stack's contents"
        }
        Problem::NoSafeTimer => {
            "this kernel's CPU timers can make the program's poll fail, and perf_event_open is refused, so no stacks were sampled; see \"rankscope doctor\""
        }
        Problem::PythonUnknown => {
            "this Python is not a release of CPython from 3.9 to 3.15, so stacks show the interpreter's own functions"
        }
        Problem::PythonTorn => {
            "some samples found Python's frames half made, or in a layout that is not known, so they show the interpreter's own functions"
        }
        Problem::TooManyFunctions => {
            "the program made over 50,000 functions as it ran, and the later ones have no names"
        }
        Problem::RegionNotCounted => {
            "some annotated regions are too short to read counters at their edges, so they have only calls and times"
        }
        Problem::HeapUnseen => {
            "allocations were not sampled, as the program has an allocator or a checker linked into it, or runs under valgrind; link the allocator dynamically"
        }
        Problem::HeapSampleDropped => {
            "there was no room to follow some sampled allocations, so the bytes that are held are too low"
        }
        Problem::FreeUnseen => {
            "some blocks were freed in a way that is not seen, as through dlsym, so the bytes that are held are too high and no leak is named"
        }
        Problem::ConstructUnseen => {
            "the program has over 4,096 OpenMP constructs, and the later ones count as serial"
        }
        Problem::StdioUnseen => {
            "this C library's stdio cannot be followed, so files that are used through it are left out"
        }
        Problem::SampleDropped => {
            "samples came faster than they could be stored, and their time is in (dropped); lower --rate"
        }
        Problem::RateLimited => {
            "rates above the kernel's tick need perf_event_open, so there are fewer samples than asked for"
        }
        Problem::ThreadNotCounted => {
            "some threads had no perf events, so those counts are too low; raise \"ulimit -Hn\""
        }
        Problem::ReceiveFreed => "receives were freed before they completed, so their bytes are not counted",
        Problem::ReceiveAssumed => {
            "MPICH does not say how much MPI_Isendrecv received, so its bytes received are an estimate: the size of the buffer"
        }
        Problem::SendCancelled => "sends were cancelled, and are still counted as sent",
        Problem::PeerOutsideJob => "messages to other jobs are in the MPI tables but not in the matrix",
        Problem::BindingBypassed => {
            "some Fortran calls never reached MPI's C functions, so they have no bytes or time"
        }
        Problem::CallbackUnseen => {
            "the program has over 1,024 MPI callbacks, and calls from the later ones are not counted"
        }
        Problem::RegionOverlapped => {
            "regions ended before those inside them; each keeps its own begin and end, so an inner one may outlast its parent"
        }
        Problem::RegionNotOpen => {
            "regions were ended that were not open on that thread, and those ends are ignored; check their names"
        }
        Problem::RegionTooDeep => {
            "regions nest over 256 deep, and the deeper ones count as part of the 256th; an end may be missing"
        }
        Problem::WorkIgnored => {
            "work is ignored that was reported outside any region, in a second unit, or as a negative or infinite number"
        }
    }
}
