#include "components/dispatcher/experts/exchange.hpp"

#include <fmt/format.h>

#include <utility>

#include "components/dispatcher/experts/movement.hpp"

namespace plait::experts {
namespace {

class Exchange final : public Executable {
 public:
  Exchange(Collective collective, std::shared_ptr<Group> group, Relays relays,
           std::size_t frame_bytes, LinkWrapper wrap_link)
      : group_(std::move(group)),
        relays_(std::move(relays)),
        channels_(group_, relays_, frame_bytes, std::move(wrap_link)),
        itinerary_(relays_, channels_),
        movement_((collective == Collective::dispatch ? make_dispatching : make_combining)(
            {relays_, channels_, itinerary_})) {}

  Progress start(const Call& call) override {
    call_ = call.experts;
    phase_ = Phase::manifests;
    channels_.begin_call(call.signature);
    itinerary_.begin(*call_);
    return step();
  }

  Progress step() override {
    if (!channels_.find_links()) return Progress::blocked;
    bool advanced = false;
    if (phase_ == Phase::manifests) advanced = itinerary_.step();
    if (phase_ == Phase::tokens) advanced = movement_->step();
    if (advanced || !is_flushed_) is_flushed_ = channels_.flush();
    if (phase_ == Phase::manifests && itinerary_.has_all_manifests()) {
      decide();
      return Progress::advanced;
    }
    if (is_flushed_ && phase_ == Phase::refused) return refuse();
    if (is_flushed_ && phase_ == Phase::tokens && !movement_->has_work_left() &&
        channels_.are_idle())
      return Progress::done;
    return advanced ? Progress::advanced : Progress::blocked;
  }

  void request_wake(Obstacles& obstacles) override { channels_.request_wake(obstacles); }
  void cancel() noexcept override { channels_.close(); }

 private:
  enum class Phase : std::uint8_t { manifests, tokens, refused };

  void decide() {
    fault_ = itinerary_.finish(*call_);
    phase_ = fault_ ? Phase::refused : Phase::tokens;
    if (!fault_) movement_->begin(*call_);
  }

  [[nodiscard]] Progress refuse() const {
    const std::string text =
        fmt::format("{} on group \"{}\": {}", name_of(call_->collective), group_->name(), *fault_);
    if (call_->refusal == nullptr) throw Error(ErrorKind::invalid_argument, text);
    call_->refusal->emplace(ErrorKind::invalid_argument, text);
    return Progress::done;
  }

  std::shared_ptr<Group> group_;
  Relays relays_;
  Channels channels_;
  Itinerary itinerary_;
  std::unique_ptr<Movement> movement_;

  // The call under way.
  const ExpertCall* call_ = nullptr;
  Phase phase_ = Phase::manifests;
  bool is_flushed_ = true;
  std::optional<std::string> fault_;
};

}  // namespace

std::shared_ptr<Executable> make_exchange(Collective collective, std::shared_ptr<Group> group,
                                          Relays relays, std::size_t frame_bytes,
                                          LinkWrapper wrap_link) {
  return std::make_shared<Exchange>(collective, std::move(group), std::move(relays), frame_bytes,
                                    std::move(wrap_link));
}

}  // namespace plait::experts
