#pragma once

#include <memory>
#include <optional>
#include <string>

#include "platform/devices/cuda/driver.hpp"
#include "platform/os/fork.hpp"

namespace plait::cuda {

/// What the driver tells of a GPU with no context, which would take long to make.
struct CardFacts {
  /// Throws if the card is too old.
  explicit CardFacts(int number);

  int ordinal;
  int handle = 0;
  std::string name;
  Uuid uuid{};
  /// As in 90 for sm_90.
  int capability = 0;
  int multiprocessors = 0;
  /// The most that one block can have.
  int shared_bytes = 0;
  std::size_t memory_bytes = 0;
};

/// One GPU, with its primary context. Whatever it makes keeps it alive, and is left alone by a
/// forked child. Thread-safe.
class Card : public CardFacts, public std::enable_shared_from_this<Card> {
 public:
  /// Each call of the driver needs one. It makes the card's context the thread's, and keeps the
  /// calls from spoiling a graph that another thread captures.
  class Scope {
   public:
    explicit Scope(const Card& card);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    const Driver* operator->() const { return &driver_; }

   private:
    const Driver& driver_;
    bool has_pushed_ = false;
    int capture_mode_ = relaxed_capture;
  };

  explicit Card(int number);
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;
  ~Card();

  /// That of the thread's context, or else 0.
  static int current();
  /// The card in whose memory this lies, if any.
  static std::optional<int> holder_of(const void* pointer);

  /// These throw a `system` error that gives the size. The card can address pinned memory too.
  std::shared_ptr<void> allocate(std::size_t bytes);
  std::shared_ptr<void> allocate_pinned(std::size_t bytes);
  /// For the work that is queued on the stream until `give_back`. It may be captured.
  std::byte* borrow(std::size_t bytes, StreamHandle stream);
  void give_back(std::byte* memory, StreamHandle stream) const noexcept;
  /// Returns to the driver what has been given back.
  void trim() const noexcept;

  /// It does not wait for the legacy default stream.
  std::shared_ptr<StreamState> make_stream();
  std::shared_ptr<EventState> make_event();

  /// Has `release(scope, handle)` called after the last use.
  template <class T, class Release>
  std::shared_ptr<T> own(T* handle, Release release) {
    return {handle, [card = shared_from_this(), release](T* held) {
              if (card->birthplace.is_here()) release(Scope(*card), held);
            }};
  }

  const Birthplace birthplace;

 private:
  [[noreturn]] void refuse_allocation(std::size_t bytes) const;

  Context context_ = nullptr;
  Pool pool_ = nullptr;
};

}  // namespace plait::cuda
