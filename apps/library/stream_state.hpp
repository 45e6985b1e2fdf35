#pragma once

#include <memory>

#include "apps/library/access.hpp"
#include "interfaces/stream/work_stream.hpp"
#include "platform/os/fork.hpp"

namespace plait::detail {

class StreamState {
 public:
  explicit StreamState(const Runtime& runtime);
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState();

  [[nodiscard]] const Runtime& runtime() const { return runtime_; }
  [[nodiscard]] WorkStream& stream() const { return *stream_; }
  /// The same, but it throws unless work of that runtime may be queued now.
  [[nodiscard]] WorkStream& stream_for(const StreamHost* runtime) const;

  Birthplace birthplace;

 private:
  Runtime runtime_;
  const StreamHost* host_;
  std::shared_ptr<WorkStream> stream_;
};

}  // namespace plait::detail
