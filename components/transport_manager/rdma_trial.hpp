#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "components/transport_manager/control_channel.hpp"
#include "components/transport_manager/link_opener.hpp"

namespace plait {

/// Finds out, before a group counts on RDMA, whether it works; all ranks get the same answer.
///
/// Each rank opens a link to the next rank that it would reach by RDMA, and a frame crosses it each
/// way. That tries every rank's adapter, and a ring through all hosts. Then the ranks spread the
/// weightiest *verdict*: each tells the neighbour at distance 1 what it knows, hears the one before
/// it, and so on at distances 2, 4 and beyond.
class RdmaTrial {
 public:
  struct Handlers {
    /// Runs first. If it throws, the trial fails.
    std::function<void()> prepare;
    /// Once, and not from inside a method. It gets why RDMA does not work, or nothing.
    std::function<void(const std::string&)> on_verdict;
  };

  /// The same on all ranks.
  static bool is_needed(const Directory& directory, const Group& group);

  RdmaTrial(Context& context, LinkDrivers& drivers, const Group& group, const Directory& directory,
            ControlChannel& control, TimePoint deadline, Handlers handlers);
  RdmaTrial(const RdmaTrial&) = delete;
  RdmaTrial& operator=(const RdmaTrial&) = delete;
  ~RdmaTrial() { context_.cancel(timer_); }

  void answer(Caller caller);
  void hear(int neighbour, schema::Notice::RdmaVerdict::Reader verdict);

 private:
  /// One rank's fault also shows on its peers, where it says less.
  enum class Weight : std::uint8_t { none, broken_link, silent_link, error };
  struct Verdict {
    Weight weight = Weight::none;
    std::string cause = {};
  };

  void tick(Milliseconds pause);
  void send_frame(int peer);
  void look_at_links();
  void blame(const Verdict& verdict);
  void adopt(const Verdict& verdict);
  void blame_error(const Error& error);
  bool agree();

  Context& context_;
  const Group& group_;
  ControlChannel& control_;
  TimePoint deadline_;
  Handlers handlers_;
  Budget budget_;
  Group tried_;  // Has the trial's links.
  LinkOpener opener_;
  std::map<int, TimePoint> unproved_;  // Peers, and when their links count as silent.
  Verdict verdict_;
  std::map<int, Verdict> heard_;  // By distance.
  int distance_ = 1;
  bool has_told_ = false;  // The neighbour at that distance.
  Context::Timer timer_ = 0;
};

}  // namespace plait
