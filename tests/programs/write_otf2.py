"""Writes a trace with OTF2's own library, at a tick of 1 µs. With "sampled", it has calling contexts in place of regions.

Rank 0 computes for 1,000 µs and rank 1 for 3,000. Rank 1 then sends in a communicator that has the ranks reversed,
and both take part in a reduction that does not block.
"""
import sys

import otf2
from otf2.enums import CollectiveOp, GroupType, MeasurementMode, Paradigm

is_sampled = sys.argv[1:] == ["sampled"]
with otf2.writer.open("made", timer_resolution=1_000_000) as trace:
    define = trace.definitions
    node = define.system_tree_node("host")
    threads = [define.location("main", group=define.location_group(f"rank {n}", system_tree_parent=node)) for n in (0, 1)]
    define.group("", group_type=GroupType.COMM_LOCATIONS, paradigm=Paradigm.MPI, members=threads)
    ranks = define.group("reversed", group_type=GroupType.COMM_GROUP, paradigm=Paradigm.MPI, members=[1, 0])
    reversed_world = define.comm("reversed", group=ranks)
    timer = define.interrupt_generator("timer", period=100)

    def region(name):
        return define.region(name, paradigm=Paradigm.MPI if name.startswith("MPI_") else Paradigm.COMPILER)

    def context(name):
        main = define.calling_context(region("main"), None, None)
        return main if name == "main" else define.calling_context(region(name), None, main)

    for rank, thread in enumerate(threads):
        events = trace.event_writer_from_location(thread)

        def call(name, begin, end, inside=lambda: None):
            if not is_sampled:
                events.enter(begin, region(name))
                inside()
                events.leave(end, region(name))
            elif name.startswith("MPI_"):
                events.calling_context_enter(begin, context(name), 1)
                inside()
                events.calling_context_leave(end, context(name))
            else:
                for moment in range(begin + 50, end, 100):
                    events.calling_context_sample(moment, context(name), 1, timer)

        if not is_sampled:
            events.enter(0, region("main"))
        call("MPI_Init", 0, 100)
        call("solve", 100, 1100 + 2000 * rank)
        if rank == 0:
            call("MPI_Irecv", 1100, 1100, lambda: events.mpi_irecv_request(1100, 7))
            call("MPI_Wait", 1100, 3200, lambda: events.mpi_irecv(3200, 0, reversed_world, 5, 4096, 7))
        else:
            call("MPI_Send", 3100, 3200, lambda: events.mpi_send(3100, 1, reversed_world, 5, 4096))
        begin = 3200 + 300 * rank
        call("MPI_Iallreduce", begin, begin, lambda: events.non_blocking_collective_request(begin, 7))
        complete = (3600, CollectiveOp.ALLREDUCE, reversed_world, 2**32 - 1, 8, 8, 7)
        call("MPI_Wait", begin, 3600, lambda: events.non_blocking_collective_complete(*complete))
        events.measurement_on_off(3600, MeasurementMode.OFF)
        events.measurement_on_off(4000, MeasurementMode.ON)
        call("MPI_Finalize", 4000, 4100)
        if not is_sampled:
            events.leave(4100, region("main"))
