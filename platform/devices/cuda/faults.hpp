#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "platform/devices/cuda/card.hpp"

namespace plait::cuda {

/// Where kernels report a bad index, in pinned memory. kernels/faults.cuh has the same struct.
struct FaultRecord {
  static constexpr std::size_t most_values = 28;

  std::uint32_t is_claimed;
  std::uint32_t is_written;
  std::uint64_t program;
  std::int64_t site;
  std::array<std::int64_t, most_values> values;
};

/// A card's records, and what turns them into errors. Thread-safe.
class Faults {
 public:
  /// It throws the error for a place in one program.
  using Explain = std::function<void(std::size_t site, std::span<const std::int64_t> values)>;

  explicit Faults(std::shared_ptr<Card> card);

  /// Returns a number for the program.
  std::uint64_t enrol(std::weak_ptr<const Explain> explain);

  FaultRecord& take_record();
  void give_back(FaultRecord& record);
  /// That of all launches which no queue waits for.
  [[nodiscard]] FaultRecord& detached() const { return *detached_; }

  static bool is_written(FaultRecord& record);
  static void clear(FaultRecord& record);
  /// If it is written, this clears it and throws.
  void report(FaultRecord& record);

 private:
  std::shared_ptr<Card> card_;
  std::mutex mutex_;
  /// To free pinned memory would wait for the whole card, so records are reused.
  std::vector<std::shared_ptr<void>> pages_;
  std::vector<FaultRecord*> free_;
  std::map<std::uint64_t, std::weak_ptr<const Explain>> programs_;
  std::uint64_t latest_program_ = 0;
  FaultRecord* detached_;
};

}  // namespace plait::cuda
