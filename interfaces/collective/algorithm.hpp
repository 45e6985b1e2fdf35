#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "interfaces/collective/vocabulary.hpp"

namespace plait {

class Codec;

/// A member's block, or one of the equal `Algorithm::ways()` shares that it is cut into.
struct Share {
  static constexpr int all_ways = -1;

  Share(int member, int which_way = all_ways) : block(member), way(which_way) {}

  int block;
  int way;
};

/// What an algorithm writes on: one member's view of one group of one level.
///
/// The members are numbered from 0, and the data has a block for each. Members and blocks are taken
/// modulo `size()`. Every `send` needs a `receive`, and every `contribute` an `accumulate`, of the
/// same share in the same step of the peer. In a step, all that goes out is the value from before
/// the step, and the order of the calls does not matter.
class Stage {
 public:
  virtual ~Stage() = default;

  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual int me() const = 0;
  /// Of a collective that has one.
  [[nodiscard]] virtual int root() const = 0;
  /// On level 0, which of the server's sockets the member runs on, from 0 and with no gaps.
  [[nodiscard]] virtual int socket_of(int /*member*/) const { return 0; }

  /// The share's value travels, and replaces the receiver's. In an all-to-all, a member sends the
  /// block of its peer, and receives the block of its peer; with several levels, these stand for
  /// all that goes by way of that peer.
  virtual void send(int to, Share share) = 0;
  virtual void receive(int from, Share share) = 0;

  /// The share's value travels, and is reduced into the receiver's. What a step accumulates into
  /// one share is reduced in one pass, in rank order.
  virtual void contribute(int to, Share share) = 0;
  virtual void accumulate(int from, Share share) = 0;

  /// Copies the share into the rank's working memory. No algorithm has to: without it, values are
  /// read where they are, and results are written where they belong.
  virtual void copy_in(Share share) = 0;

  virtual void next_step() = 0;
};

/// A pure function from a member of a group to its steps. It knows no types, buffers, links or
/// threads, and the planner works out its cost by running it.
///
/// An algorithm supplies the collectives that it `serves`. Most supply only `reduce_scatter` and
/// `all_gather`, and the rest follows from these.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  /// A name that the settings may use to choose among several algorithms.
  [[nodiscard]] virtual std::string_view family() const { return name(); }

  /// `collective` is an `even_form`, and not `barrier`, which is an all-reduce of nothing.
  [[nodiscard]] virtual bool serves(Collective collective) const;
  /// Whether every contribution reaches the reduction unreduced, which makes it one in rank order.
  [[nodiscard]] virtual bool keeps_rank_order() const { return false; }
  /// False if all-reduce, reduce and broadcast treat their data as a whole: then it is all in block
  /// 0.
  [[nodiscard]] virtual bool cuts_data() const { return true; }
  [[nodiscard]] virtual int ways() const { return 1; }
  /// Whether the levels below work block by block, in the order in which this algorithm takes and
  /// yields the blocks, so that they all run at once.
  [[nodiscard]] virtual bool overlaps_lower_levels() const { return false; }
  /// Whether it is made for a server with several sockets. Elsewhere it runs only if it is named.
  [[nodiscard]] virtual bool follows_sockets() const { return false; }
  /// Whether each reduction is one running value, to which socket after socket adds its ranks. That
  /// is rank order if each socket's ranks are consecutive, and the value is not rounded on the way.
  [[nodiscard]] virtual bool chains_sockets() const { return false; }

  /// Whether results may be only near the true ones. Such an algorithm serves only reductions of
  /// floats, and the checker does not ask that each contribution counts exactly once.
  [[nodiscard]] virtual bool is_lossy() const { return codec() != nullptr; }
  /// Compresses all that it sends. Each finished reduction passes through it on its own rank too,
  /// so that all ranks get the same bits.
  [[nodiscard]] virtual std::shared_ptr<const Codec> codec() const { return nullptr; }

  /// Afterwards each member has the reduction of its own block.
  virtual void reduce_scatter(Stage& stage) const;
  /// Each member has its own block before, and all blocks afterwards.
  virtual void all_gather(Stage& stage) const;
  virtual void all_to_all(Stage& stage) const;

  virtual void all_reduce(Stage& stage) const;
  virtual void reduce(Stage& stage) const;
  virtual void broadcast(Stage& stage) const;
  /// One step, straight between the root and each member: no route through others moves less.
  virtual void gather(Stage& stage) const;
  virtual void scatter(Stage& stage) const;
};

}  // namespace plait
