"""Decodes a trace with Perfetto's own schema, and prints its processes, slices and whole arrows."""
import collections
import sys

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

trace = Trace.FromString(open(sys.argv[1], "rb").read())
names, slices, depth, starts, ends = {}, collections.Counter(), collections.Counter(), {}, {}
for packet in trace.packet:
    event = packet.track_event
    assert not any(len(UnknownFieldSet(part)) for part in (packet, event, packet.track_descriptor))
    if packet.track_descriptor.HasField("process"):
        print(packet.track_descriptor.process.process_name)
    names.update((name.iid, name.name) for name in packet.interned_data.event_names)
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        slices[names[event.name_iid]] += 1
    depth[event.track_uuid] += (event.type == TrackEvent.TYPE_SLICE_BEGIN) - (event.type == TrackEvent.TYPE_SLICE_END)
    starts.update((flow, packet.timestamp) for flow in event.flow_ids)
    ends.update((flow, packet.timestamp) for flow in event.terminating_flow_ids)
assert not any(depth.values())
print(slices["MPI_Send"], "sends,", sum(starts[flow] <= ends[flow] for flow in starts), "arrows")
