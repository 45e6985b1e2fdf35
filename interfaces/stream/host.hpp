#pragma once

namespace plait {

/// The runtime, as its streams and calls see it. They and their completions each keep it alive, and
/// with it the services and the actors' contexts, since an event may outlive every other handle.
class StreamHost {
 public:
  virtual ~StreamHost() = default;

  /// Whether the calling thread's wait should end. Throws if nothing else could end it.
  [[nodiscard]] virtual bool is_interrupted() const = 0;
};

}  // namespace plait
