#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "interfaces/host/network.hpp"
#include "interfaces/host/scheduler.hpp"
#include "platform/net/byte_queue.hpp"

namespace plait {

/// A byte stream that outlives the connections that carry it. Thread-safe.
///
/// Bytes travel in records, numbered by their offset in the stream. The sender keeps its own copy
/// until the receiver confirms them, and sends all that is unconfirmed again on a new carrier; the
/// receiver skips what it already has. As a job, it does this also while its user is in no call.
class Session final : public Job {
 public:
  /// `on_change` is called from any thread when the carrier has broken, or the session is over.
  Session(Scheduler& scheduler, std::function<void()> on_change)
      : Job(scheduler), on_change_(std::move(on_change)) {}

  /// The stream's one user. Dropping it shuts the stream down.
  std::unique_ptr<Socket> make_socket();

  /// Replaces the carrier; null leaves it without one.
  void carry_on(std::unique_ptr<Socket> carrier);
  /// For good: the peer is gone.
  void end(const std::string& cause);

  [[nodiscard]] bool has_carrier() const;
  /// Nothing is left to send or to receive.
  [[nodiscard]] bool is_over() const;

 private:
  class UsersEnd;
  struct Record;

  Progress step() noexcept override;

  // These need the lock.
  bool pump();
  void pump_for_user();
  bool take_records();
  void take(const Record& record, std::span<const std::byte> bytes);
  void put_record();
  void tell_user();
  [[nodiscard]] std::size_t room() const;
  [[nodiscard]] bool is_drained() const {
    return inbox_.empty() && (peer_finished_ || !cause_.empty());
  }
  [[nodiscard]] bool nothing_is_left() const;

  std::function<void()> on_change_;
  mutable std::mutex mutex_;
  std::unique_ptr<Socket> carrier_;
  ByteQueue wire_out_;
  ByteQueue wire_in_;

  // Offsets in our stream, each at most the next. Its end takes up one more.
  std::uint64_t consumed_by_peer_ = 0;
  std::uint64_t confirmed_ = 0;
  std::uint64_t transmitted_ = 0;
  std::uint64_t written_ = 0;
  ByteQueue unconfirmed_;
  bool finished_ = false;

  // Offsets in the peer's stream.
  std::uint64_t received_ = 0;
  std::uint64_t told_received_ = 0;
  std::uint64_t told_consumed_ = 0;
  ByteQueue inbox_;
  bool owes_receipt_ = false;
  bool peer_finished_ = false;

  bool abandoned_ = false;
  bool told_over_ = false;
  std::string cause_;
  ReadyHandler on_readable_;
  ReadyHandler on_writable_;
};

}  // namespace plait
