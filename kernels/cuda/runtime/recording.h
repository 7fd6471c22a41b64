// What can be asked of a stream while its launches are being recorded as the nodes of a graph.
#pragma once

#include <cstddef>

struct CUstream_st;

namespace mnisttrain {

bool is_recording(CUstream_st* stream);

// How many nodes the graph that it is recording has so far.
std::size_t recorded_nodes(CUstream_st* stream);

// The stream's next node then follows only the events that the stream is told to wait for.
void forget_last_node(CUstream_st* stream);

}  // namespace mnisttrain
