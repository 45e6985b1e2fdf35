// A queue is one stream. An event after each piece of work would cost as much as a small launch, so
// a *fence* is recorded only when somebody asks for a ticket, and covers all work until then.

#include "platform/devices/cuda/cuda_queue.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "platform/devices/cuda/launches.hpp"
#include "platform/devices/cuda/pageable_move.hpp"

namespace plait::cuda {
namespace {

/// The driver blocks its caller from about twice as many.
constexpr Ticket most_unfinished = 512;
/// In one CUDA graph. A loop outside the kernels may have any number of trips.
constexpr std::size_t most_gathered = 4096;

class CudaQueue final : public Queue, private Poller::Client {
 public:
  CudaQueue(std::shared_ptr<Queues> queues, std::unique_ptr<QueueResources> resources)
      : queues_(std::move(queues)),
        card_(*queues_->workshop->card),
        resources_(std::move(resources)),
        stream_(resources_->stream.get()),
        launches_(queues_->workshop) {}
  ~CudaQueue() override {
    drain();
    queues_->give_back(std::move(resources_));
  }

  bool has_room() override {
    const std::scoped_lock lock(mutex_);
    const auto is_full = [this] { return pageable_ || latest_ - done_ >= most_unfinished; };
    if (is_full()) advance(latest_);
    return !is_full();
  }

  Ticket move(DataType type, Op op, const Move& move) override {
    Moves::check(type, op, move);
    if (move.source_count > 1 && move.bytes != 0) queues_->moves.function_for(type);
    const Card::Scope scope(card_);
    const PageableMove::Flags pageable = PageableMove::find_pageable(move);
    std::unique_lock lock(mutex_);
    finish_pageable();
    if (pageable.none()) {
      launches_.flush(stream_, false);
      queues_->moves.put(stream_, type, op, move);
      return ++latest_;
    }
    std::shared_ptr<void>& pinned = resources_->pinned;
    if (!pinned) pinned = card_.allocate_pinned(PageableMove::pinned_bytes);
    fence(latest_);
    pageable_.emplace(type, op, move, pageable,
                      PageableMove::Means{stream_, resources_->piece_done.get(),
                                          static_cast<std::byte*>(pinned.get())});
    advance(++latest_);
    lock.unlock();
    watch();
    return latest_;
  }

  Ticket copy(void* to, const void* from, std::size_t bytes) override {
    const auto* source = static_cast<const std::byte*>(from);
    auto* destination = static_cast<std::byte*>(to);
    return move(DataType::uint8, Op::sum, {&source, &destination, 1, 1, bytes});
  }

  Ticket launch(const KernelLaunch& launch) override {
    const std::scoped_lock lock(mutex_);
    finish_pageable();
    launches_.add(launch);
    if (is_detached_ && launches_.size() >= most_gathered) launches_.flush(callers_stream_, true);
    return is_detached_ ? confirmed_ : ++latest_;
  }

  void follow(CudaStream stream) override {
    const Card::Scope scope(card_);
    scope->record_event(resources_->followed.get(), static_cast<StreamHandle>(stream.handle));
    scope->wait_for_event(stream_, resources_->followed.get(), 0);
  }

  std::byte* begin_detached(CudaStream stream, std::size_t workspace_bytes) override {
    Faults& faults = queues_->workshop->faults;
    faults.report(faults.detached());
    callers_stream_ = static_cast<StreamHandle>(stream.handle);
    workspace_ = card_.borrow(workspace_bytes, callers_stream_);
    is_detached_ = true;
    return workspace_;
  }

  void end_detached() override {
    launches_.flush(callers_stream_, true);
    drain();
  }

  bool poll(Ticket ticket) override {
    if (ticket <= confirmed_) return true;
    const std::scoped_lock lock(mutex_);
    advance(ticket);
    if (!failure_ && !launches_.has_fault()) return ticket <= (confirmed_ = done_);
    // A fault is thrown only once nothing runs, so a sleeper now waits for the end.
    if (awaited_until_ != 0) awaited_until_ = latest_;
    advance(latest_);
    if (done_ != latest_) return false;
    confirmed_ = done_;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    launches_.throw_fault();
    return true;
  }

  void request_wake(Ticket ticket) override {
    {
      const std::scoped_lock lock(mutex_);
      if (launches_.has_fault()) ticket = latest_;
      advance(ticket);
      if (ticket <= done_) return queues_->scheduler.ring();
      awaited_from_ = awaited_until_ == 0 ? ticket : std::min(awaited_from_, ticket);
      awaited_until_ = std::max(awaited_until_, ticket);
    }
    watch();
  }

  void drain() noexcept override {
    if (!card_.birthplace.is_here()) return;
    if (std::exchange(is_watched_, false)) queues_->poller.remove(*this);
    launches_.clear();
    if (std::exchange(is_detached_, false)) card_.give_back(workspace_, callers_stream_);
    if (confirmed_ != latest_) {
      if (done_ != latest_) Card::Scope(card_)->synchronize_stream.attempt(stream_);
      launches_.drop_fault();
    }
    forget_work();
    confirmed_ = latest_;
    failure_ = nullptr;
    if (std::exchange(awaited_until_, 0) != 0) queues_->scheduler.ring();
  }

 private:
  static constexpr std::size_t most_fences = std::tuple_size_v<decltype(QueueResources::fences)>;

  void watch() {
    is_watched_ = true;
    queues_->poller.add(*this);
  }

  /// Only for a caller that has not asked for room.
  void finish_pageable() {
    while (pageable_) advance(latest_);
  }

  Progress look() noexcept override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return Progress::blocked;
    const bool has_advanced = advance(0);
    if (awaited_until_ != 0 && done_ >= awaited_from_) {
      awaited_from_ = done_ + 1;
      if (done_ >= awaited_until_) awaited_until_ = 0;
      queues_->scheduler.ring();
    }
    if (awaited_until_ == 0 && !pageable_) return Progress::done;
    return has_advanced ? Progress::advanced : Progress::blocked;
  }

  /// Sees to it that the ticket will be known to be done, and finds out what is by now. Says
  /// whether a pageable move has got further.
  bool advance(Ticket wanted) noexcept {
    if (done_ == latest_) return false;
    const Card::Scope scope(card_);
    try {
      if (!pageable_) fence(wanted);
      pass_fences();
      if (!pageable_ || done_ + 1 != latest_) return false;
      const Progress progress = pageable_->step(queues_->moves);
      if (progress == Progress::done) forget_work();
      return progress != Progress::blocked;
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      launches_.clear();
      scope->synchronize_stream.attempt(stream_);
      forget_work();
      return true;
    }
  }

  void fence(Ticket wanted) {
    const bool has_fences = fences_made_ != fences_passed_;
    if (wanted <= (has_fences ? covered_[(fences_made_ - 1) % most_fences] : done_)) return;
    launches_.flush(stream_, false);
    // With no event left, the latest fence moves up.
    if (fences_made_ - fences_passed_ == most_fences) --fences_made_;
    driver().record_event(resources_->fences[fences_made_ % most_fences].get(), stream_);
    covered_[fences_made_++ % most_fences] = latest_;
  }

  void pass_fences() {
    for (; fences_passed_ != fences_made_; ++fences_passed_) {
      const std::size_t oldest = fences_passed_ % most_fences;
      const Result result = driver().query_event.attempt(resources_->fences[oldest].get());
      if (result == not_ready) return;
      if (result != 0) throw_driver_error(driver().query_event.symbol, result);
      done_ = covered_[oldest];
    }
  }

  /// Once nothing runs any more.
  void forget_work() {
    pageable_.reset();
    fences_passed_ = fences_made_;
    done_ = latest_;
  }

  std::shared_ptr<Queues> queues_;
  Card& card_;
  std::unique_ptr<QueueResources> resources_;
  StreamHandle stream_;

  // The owner's alone.
  Ticket confirmed_ = 0;  // Done, and with no fault left to throw.
  bool is_watched_ = false;
  bool is_detached_ = false;
  StreamHandle callers_stream_ = nullptr;
  std::byte* workspace_ = nullptr;

  // The poller uses these too.
  std::mutex mutex_;
  Launches launches_;
  Ticket latest_ = 0;
  Ticket done_ = 0;
  std::array<Ticket, most_fences> covered_{};
  std::size_t fences_made_ = 0;
  std::size_t fences_passed_ = 0;
  std::optional<PageableMove> pageable_;  // It has the latest ticket.
  Ticket awaited_from_ = 0;
  Ticket awaited_until_ = 0;  // 0 if none is awaited.
  std::exception_ptr failure_;
};

}  // namespace

QueueResources::QueueResources(Card& card)
    : stream(card.make_stream()), followed(card.make_event()), piece_done(card.make_event()) {
  for (std::shared_ptr<EventState>& fence : fences) fence = card.make_event();
}

Queues::Queues(std::shared_ptr<Workshop> shared, Scheduler& doorbell)
    : workshop(std::move(shared)),
      scheduler(doorbell),
      marks(*workshop->card, poller, scheduler),
      moves(*workshop->card, workshop->compiler) {}

std::unique_ptr<Queue> Queues::make_queue() {
  std::unique_lock lock(mutex_);
  if (free_.empty()) {
    free_.reserve(++made_);
    free_.push_back(std::make_unique<QueueResources>(*workshop->card));
  }
  std::unique_ptr<QueueResources> resources = std::move(free_.back());
  free_.pop_back();
  lock.unlock();
  return std::make_unique<CudaQueue>(shared_from_this(), std::move(resources));
}

void Queues::give_back(std::unique_ptr<QueueResources> resources) noexcept {
  const std::scoped_lock lock(mutex_);
  free_.push_back(std::move(resources));
}

}  // namespace plait::cuda
