#pragma once

#include <deque>

#include "components/transport_manager/control_channel.hpp"

namespace plait {

/// Compares the signature of a call that is stalled on any rank with this rank's call of that
/// number. Ranks that disagree may wait for each other with no frame between them to show it.
class Stalls {
 public:
  Stalls(Context& context, Group& group, ControlChannel& channel)
      : context_(context), group_(group), channel_(channel) {}
  Stalls(const Stalls&) = delete;
  Stalls& operator=(const Stalls&) = delete;
  ~Stalls() { context_.cancel(compare_again_); }

  void report(int rank, const Signature& signature);

 private:
  struct Stall {
    int rank;
    Signature signature;
    bool compared = false;
  };

  void compare();
  [[nodiscard]] std::optional<Signature> own_stall(std::uint32_t number) const;

  Context& context_;
  Group& group_;
  ControlChannel& channel_;
  std::deque<Stall> stalls_;
  Context::Timer compare_again_ = 0;
};

}  // namespace plait
