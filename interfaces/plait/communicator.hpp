#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "plait/buffer.hpp"
#include "plait/export.hpp"
#include "plait/runtime.hpp"
#include "plait/store.hpp"
#include "plait/stream.hpp"

namespace plait {

namespace detail {
class CommunicatorState;
}  // namespace detail

/// A timeout that never ends.
inline constexpr std::chrono::milliseconds forever = std::chrono::milliseconds::max();

/// As the source of a receive: whichever rank sends with the tag.
inline constexpr int any_rank = -1;

/// As the tag of a receive: the oldest message of its source, whatever its tag.
inline constexpr int any_tag = -1;

/// Whether `shrink` may go on with ranks that are too few to be sure that no others do.
enum class Minority : bool { refused, allowed };

/// What is unset comes from the variable `PLAIT_X`, then `HCCL_X` (but for `topology` and
/// `encrypt`), then the default. Ranks must agree on all but `name`, `timeout`, `connect_timeout`
/// and those for RDMA; of `deterministic`, only on whether it is `strict`.
///
/// Thread safety: a plain value.
struct CommunicatorOptions {
  /// What errors call the group.
  std::string name = "world";
  /// How long a call waits for its peers (`EXEC_TIMEOUT`; 1836 s).
  std::optional<std::chrono::milliseconds> timeout = {};
  /// How long creation waits for the other ranks (`CONNECT_TIMEOUT`; 120 s).
  std::optional<std::chrono::milliseconds> connect_timeout = {};
  /// Overrides the choice of algorithm, as in `level0:ring` (`ALGO`; automatic).
  std::optional<std::string> algorithm = {};
  /// `auto`, `shm`, `tcp`, `verbs` or a plugin's link (`TRANSPORT`; `auto`).
  std::optional<std::string> transport = {};
  /// The most memory for link slots and scratch, in MiB (`BUFFSIZE`; 16).
  std::optional<std::size_t> buffer_mib = {};
  /// `false`, `true`, or `strict` for the same bits on every topology (`DETERMINISTIC`; `false`).
  std::optional<std::string> deterministic = {};
  /// Who is where: a shape such as `2x4`, or the path of a rank table (`TOPOLOGY`; ranks that share
  /// a host form a server).
  std::optional<std::string> topology = {};
  /// How long another host may be silent before it counts as lost (`HEARTBEAT_TIMEOUT`; 60 s).
  std::optional<std::chrono::milliseconds> heartbeat_timeout = {};
  /// The levels on which a broken TCP connection is mended, as in `L1:1, L2:1` (`OP_RETRY_ENABLE`;
  /// none).
  std::optional<std::string> retry = {};
  /// Whether traffic between hosts is encrypted and signed. Turn it off only on a network that you
  /// trust (`ENCRYPT`; true).
  std::optional<bool> encrypt = {};
  /// The traffic class of the RDMA packets that this rank sends, 0 to 255 (`RDMA_TC`; 0).
  std::optional<int> rdma_traffic_class = {};
  /// Their service level, 0 to 15 (`RDMA_SL`; 0).
  std::optional<int> rdma_service_level = {};
};

/// How one call runs. A stream or a duration converts to it.
///
/// Thread safety: a plain value.
struct CallOptions {
  CallOptions() = default;
  CallOptions(Stream& on) : stream(&on) {}
  CallOptions(CudaStream earlier) : after(earlier) {}
  template <class Rep, class Period>
  CallOptions(std::chrono::duration<Rep, Period> limit)
      : timeout(std::chrono::duration<double>(limit) >= std::chrono::years(1000)
                    ? forever
                    : std::chrono::ceil<std::chrono::milliseconds>(limit)) {}
  CallOptions(Stream& on, std::chrono::milliseconds limit) : stream(&on), timeout(limit) {}

  /// With a stream the call is queued and returns at once, and its buffers must stay valid and
  /// untouched until its event completes. With none it returns when it is done.
  Stream* stream = nullptr;
  /// Replaces the communicator's timeout.
  std::optional<std::chrono::milliseconds> timeout;
  /// A call on CUDA buffers begins after what is queued on this stream now. Once it has ended, any
  /// stream sees its results.
  CudaStream after = {};
};

/// One block of a buffer for each rank, in elements. With no offsets the blocks are packed in rank
/// order. The call copies both arrays.
///
/// Thread safety: a plain value.
struct Blocks {
  std::span<const std::size_t> counts;
  std::span<const std::size_t> offsets = {};
};

/// Which experts each of a rank's tokens goes to. Ranks must agree on `experts` and `width`.
///
/// Thread safety: a plain value.
struct Routing {
  /// For each token, `per_token` indices of experts, as int32 or int64. -1 chooses none.
  ConstBuffer choices;
  std::size_t per_token = 1;
  /// Of the whole group. Rank r has `experts / size()` of them, from `r * experts / size()` on.
  std::size_t experts = 0;
  /// The elements of one token.
  std::size_t width = 0;
};

/// Gives the memory for so many rows, on the device of the tokens. It must not call Plait.
using RowAllocator = std::function<void*(std::size_t rows)>;

/// What a receive or a probe matched.
///
/// Thread safety: a plain value.
struct Received {
  int source = any_rank;
  std::size_t count = 0;
  int tag = any_tag;
  DataType type = DataType::uint8;
  ForeignType foreign = ForeignType::none;
};

/// Gives a receive its memory once the size of its message is known.
///
/// Thread safety: it is called once for each receive, on any thread, and must not call Plait.
class MessageAllocator {
 public:
  /// Memory of the host's, which stays valid until the receive ends. To throw fails the group.
  virtual void* allocate(std::size_t bytes) = 0;

 protected:
  ~MessageAllocator() = default;
};

/// One send of a batch.
///
/// Thread safety: a plain value.
struct Send {
  ConstBuffer buffer;
  int destination = 0;
  int tag = 0;
  /// These follow `buffer` in the same message, which then waits for its receive as a large one
  /// does. All are of one type, in the host's memory. The array stays valid until the send ends.
  std::span<const ConstBuffer> more = {};
};

/// One receive of a batch.
///
/// Thread safety: a plain value.
struct Receive {
  Buffer buffer;
  int source = any_rank;
  int tag = 0;
  Received* received = nullptr;
  /// With one, the message may have any count, and `buffer` is empty and only gives its type.
  MessageAllocator* allocator = nullptr;
};

/// One rank's membership of a group. Every rank makes the same collective calls in the same order,
/// and they run in that order, also across streams. Input and output are either apart, or in place
/// as each call describes. The input of a call that is not in place is never changed.
///
/// Destroying a communicator aborts the calls that are still pending on it.
///
/// Thread safety: collectives, `split`, `shrink` and `last_algorithm` from one thread at a time.
/// Sends, receives, probes, `abort`, `recent_calls_json`, `rank` and `size` from any thread, at any
/// time.
class PLAIT_API Communicator {
 public:
  /// Joins the job that the launcher started. With no launcher, the job is this one rank.
  static Communicator from_environment(const Runtime& runtime,
                                       const CommunicatorOptions& options = {});
  /// Joins the ranks that hold the same `Runtime::create_root_token()`.
  static Communicator from_token(const Runtime& runtime, const std::string& token, int rank,
                                 int size, const CommunicatorOptions& options = {});
  /// Joins the ranks of a rank table, which meet at the address of rank 0's server.
  static Communicator from_rank_table(const Runtime& runtime, const std::string& path, int rank,
                                      const CommunicatorOptions& options = {});
  /// Joins the ranks that use the same store and the same `options.name`.
  static Communicator from_store(const Runtime& runtime, Store& store, int rank, int size,
                                 const CommunicatorOptions& options = {});

  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;
  ~Communicator();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

  /// A collective: ranks of the same `color` form a group, ordered by `key` and then by rank, with
  /// this communicator's settings. A negative color joins no group.
  [[nodiscard]] std::optional<Communicator> split(int color, int key = 0);
  /// Like `split`, but only `members` call it, each with the same list, and rank r of the new group
  /// is `members[r]`. It keeps this communicator's topology, and takes its settings from `options`.
  /// The members meet through messages with `tag`, so no others may be under way with that tag. Any
  /// thread may call it. If a member does not come in time, this communicator fails too.
  [[nodiscard]] Communicator subgroup(std::span<const int> members, int tag,
                                      const CommunicatorOptions& options = {});

  /// Every output gets the reduction of all inputs. In place: the same buffer.
  Event all_reduce(ConstBuffer input, Buffer output, Op op = Op::sum, const CallOptions& how = {});
  /// Only the root's output gets the reduction; the other ranks' is ignored and may be empty.
  Event reduce(ConstBuffer input, Buffer output, Op op, int root, const CallOptions& how = {});
  /// Every rank's buffer gets the root's.
  Event broadcast(Buffer buffer, int root, const CallOptions& how = {});

  /// The input has `size()` blocks like the output; rank r gets the reduction of all blocks r. In
  /// place: the output is the own block of the input.
  Event reduce_scatter(ConstBuffer input, Buffer output, Op op = Op::sum,
                       const CallOptions& how = {});
  /// The input's blocks start `stride` elements apart; 0 means packed. The gaps are not touched.
  Event reduce_scatter_strided(ConstBuffer input, std::size_t stride, Buffer output,
                               Op op = Op::sum, const CallOptions& how = {});
  Event reduce_scatter_v(ConstBuffer input, const Blocks& blocks, Buffer output, Op op = Op::sum,
                         const CallOptions& how = {});

  /// Block r of every output gets rank r's input. In place: the input is the own block of the
  /// output.
  Event all_gather(ConstBuffer input, Buffer output, const CallOptions& how = {});
  /// The output's blocks start `stride` elements apart; 0 means packed. The gaps are not touched.
  Event all_gather_strided(ConstBuffer input, Buffer output, std::size_t stride,
                           const CallOptions& how = {});
  Event all_gather_v(ConstBuffer input, Buffer output, const Blocks& blocks,
                     const CallOptions& how = {});
  /// Like `all_gather`, but only for the root; the other ranks' output is ignored.
  Event gather(ConstBuffer input, Buffer output, int root, const CallOptions& how = {});
  /// Rank r gets block r of the root's input; the other ranks' input is ignored.
  Event scatter(ConstBuffer input, Buffer output, int root, const CallOptions& how = {});
  /// The same with uneven blocks, which only the root needs to know; the other ranks' are ignored.
  Event gather_v(ConstBuffer input, Buffer output, const Blocks& blocks, int root,
                 const CallOptions& how = {});
  Event scatter_v(ConstBuffer input, const Blocks& blocks, Buffer output, int root,
                  const CallOptions& how = {});

  /// Rank r's output gets the reduction of the inputs of ranks 0 to r, in that order on every
  /// topology. In place: the same buffer.
  Event scan(ConstBuffer input, Buffer output, Op op = Op::sum, const CallOptions& how = {});
  /// The same of ranks 0 to r - 1. Rank 0 gets the value that changes nothing in such a reduction:
  /// 1 for `prod`, the type's greatest for `min` and least for `max`, all bits for `bit_and`, and
  /// else 0.
  Event exclusive_scan(ConstBuffer input, Buffer output, Op op = Op::sum,
                       const CallOptions& how = {});

  /// Block r of rank s's input becomes block s of rank r's output. In place: the same buffer with
  /// the same blocks.
  Event all_to_all(ConstBuffer input, Buffer output, const CallOptions& how = {});
  Event all_to_all_v(ConstBuffer input, const Blocks& input_blocks, Buffer output,
                     const Blocks& output_blocks, const CallOptions& how = {});
  /// `counts[s * size() + r]` elements go from rank s to rank r. The blocks are packed.
  Event all_to_all_vc(ConstBuffer input, Buffer output, std::span<const std::size_t> counts,
                      const CallOptions& how = {});

  /// Sends each token to the experts that it chose. `rows` gets a copy for each choice of one of
  /// this rank's experts, ordered by expert, then by the token's rank, then as in its choices. The
  /// rest of `rows` is not touched. `counts` is int64, and gets the rows of each of those experts.
  ///
  /// If any rank has a bad choice or too little room, all get `invalid_argument`. A call on no
  /// stream has then had no effect; one on a stream fails the group.
  Event dispatch(ConstBuffer tokens, const Routing& routing, Buffer rows, Buffer counts,
                 const CallOptions& how = {});
  /// The same, but it calls `allocate` once it knows how many rows come.
  Event dispatch(ConstBuffer tokens, const Routing& routing, RowAllocator allocate, Buffer counts,
                 const CallOptions& how = {});
  /// The way back: `rows` are floats, in the order that `dispatch` gives for these choices. Each
  /// token gets the sum of its rows, each times its weight. `weights` are floats, one for each
  /// choice; an empty buffer makes them 1. Its errors are those of `dispatch`.
  Event combine(ConstBuffer rows, const Routing& routing, ConstBuffer weights, Buffer tokens,
                const CallOptions& how = {});

  /// Ends once every rank has begun it.
  Event barrier(const CallOptions& how = {});

  /// Ends when the buffer may be reused, which for a large message is after its receive has begun.
  /// A small one waits like that only once the receiver's room for unmatched messages is full.
  /// Of the messages of one sender that a receive matches, it takes the one that began first; a
  /// send or receive on a stream with nothing pending has begun when the call returns. Tags are not
  /// negative.
  Event send(ConstBuffer buffer, int destination, int tag = 0, const CallOptions& how = {});
  /// Takes a message of the buffer's type and at most its count. `received`, if given, is filled in
  /// before the call's event completes.
  Event receive(Buffer buffer, int source, int tag = 0, Received* received = nullptr,
                const CallOptions& how = {});
  /// These begin the send or receive and return, on no stream, so any number may be under way and
  /// end in any order. The buffer must stay valid and untouched until the event completes.
  /// `after` is as in `CallOptions`.
  Event start_send(ConstBuffer buffer, int destination, int tag = 0,
                   std::optional<std::chrono::milliseconds> timeout = {}, CudaStream after = {});
  Event start_receive(Buffer buffer, int source, int tag = 0, Received* received = nullptr,
                      std::optional<std::chrono::milliseconds> timeout = {}, CudaStream after = {});
  Event start_receive(const Receive& receive,
                      std::optional<std::chrono::milliseconds> timeout = {});
  /// Waits for a message that such a receive would take now, and leaves it there. The source and
  /// the tag may be `any_rank` and `any_tag`.
  Received probe(int source, int tag = 0, std::optional<std::chrono::milliseconds> timeout = {});
  /// The same, but gives nothing if no such message has arrived.
  [[nodiscard]] std::optional<Received> try_probe(int source, int tag = 0);
  /// Runs all of them at once, so that their order cannot deadlock.
  Event batch_send_receive(std::span<const Send> sends, std::span<const Receive> receives,
                           const CallOptions& how = {});

  /// Fails every pending and later call on this group, on every rank; a queued one when its stream
  /// comes to it. It also ends this rank's `split` or `shrink`.
  void abort();

  /// Aborts this group if it has not failed yet, and returns a new one of the ranks that also call
  /// this, in their old order. Ranks that are dead, stopped or cut off are not waited for; one that
  /// lives but does not call is, for `patience`, by default the connect timeout. If a rank dies
  /// meanwhile this may throw, and may be called again.
  ///
  /// At most one group goes on: more than half of the ranks that are not known to be dead, or the
  /// half with the lowest of them. A smaller one gets `aborted`, unless all of it allows a
  /// minority.
  [[nodiscard]] Communicator shrink(std::optional<std::chrono::milliseconds> patience = {},
                                    Minority minority = Minority::refused);

  /// This rank's last 64 collective calls and the group's failure, as one JSON object.
  [[nodiscard]] std::string recent_calls_json() const;

  /// The algorithm of the latest collective call, for reports.
  [[nodiscard]] std::string last_algorithm() const;

 private:
  friend struct detail::Access;
  explicit Communicator(std::unique_ptr<detail::CommunicatorState> state);
  std::unique_ptr<detail::CommunicatorState> state_;
};

}  // namespace plait
