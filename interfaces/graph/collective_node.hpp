#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "plait/buffer.hpp"

namespace plait::ir {

/// What an operation of the kind `collective` does. Blocks are runs of rows of the first axis.
struct CollectiveNode {
  enum class Kind : std::uint8_t {
    all_reduce,
    reduce,  ///< The other ranks get their own input.
    broadcast,
    all_gather,
    reduce_scatter,
    all_to_all,
    all_to_all_v,
    all_to_all_vc,
    send,     ///< Its output is empty.
    receive,  ///< It has no input.
    trace,    ///< For tuning: notes when its input is ready. Its output is empty.
    /// From tokens and choices, to rows and counts. The operation's one size is the room in rows.
    dispatch,
    combine,  ///< From rows, choices and perhaps weights, to tokens.
  };
  static constexpr std::array<std::string_view, 13> kind_names{
      "all_reduce", "reduce",       "broadcast",     "all_gather", "reduce_scatter",
      "all_to_all", "all_to_all_v", "all_to_all_vc", "send",       "receive",
      "trace",      "dispatch",     "combine"};

  enum class Fusion : std::uint8_t { never, by_split, by_id };

  Kind kind = Kind::all_reduce;
  std::string group = "world";
  std::string name = {};
  Op reduction = Op::sum;
  /// The group's size, where the result's shape depends on it.
  int ranks = 0;
  /// The root, the destination or the source; and of `all_to_all_vc`, this rank.
  int rank = 0;
  int tag = 0;
  /// For each rank. `all_to_all_vc` has the whole matrix in `send_rows`, a row for each sender.
  std::vector<std::int64_t> send_rows = {};
  std::vector<std::int64_t> receive_rows = {};
  Fusion fusion = Fusion::by_split;
  int fusion_id = -1;
  /// Neighbours in the list with the same number, unless it is -1, are one call. Their inputs lie
  /// side by side in memory, and so do their outputs.
  int bucket = -1;
  /// Nodes with the same number run one after the other.
  int stream = -1;
  /// Of a dispatch or a combine: those of the whole group.
  int experts = 0;
  /// Of a bucket that was made into one node: its members' names, and a digest of where they lie.
  std::vector<std::string> members = {};
  std::uint32_t digest = 0;
  /// Why it is a call of its own, though it was to fuse by its id.
  std::string unfused_because = {};

  [[nodiscard]] std::string_view kind_name() const {
    return kind_names[static_cast<std::size_t>(kind)];
  }
  [[nodiscard]] bool reduces() const {
    return kind <= Kind::reduce || kind == Kind::reduce_scatter;
  }
  [[nodiscard]] bool may_be_in_place() const { return kind <= Kind::broadcast; }
  [[nodiscard]] bool is_transfer() const { return kind == Kind::send || kind == Kind::receive; }
  [[nodiscard]] bool is_for_experts() const {
    return kind == Kind::dispatch || kind == Kind::combine;
  }

  friend bool operator==(const CollectiveNode&, const CollectiveNode&) = default;
};

}  // namespace plait::ir
