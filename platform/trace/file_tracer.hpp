#pragma once

#include <cstdint>
#include <memory>

#include "interfaces/host/tracer.hpp"
#include "platform/trace/trace_file.hpp"

namespace plait {

/// A tracer whose own thread adds the events to the file: soon after they happen, so that a rank
/// which is killed loses little, and once more when the process exits. Once the file has about
/// `most_file_bytes`, only notices are added.
std::unique_ptr<Tracer> make_file_tracer(TraceFile file, std::uint64_t most_file_bytes);

}  // namespace plait
