#include "components/dispatcher/group_trace.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "components/dispatcher/traced_link.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

class TracedExecutable final : public Executable {
 public:
  TracedExecutable(GroupTrace trace, std::string algorithm, const GroupTrace::Maker& make)
      : trace_(std::move(trace)),
        algorithm_(std::move(algorithm)),
        executable_(make([this](Link& link, int peer) { return &wrap(link, peer); })) {}

  Progress start(const Call& call) override {
    if (!label_ || call.signature.form != signature_.form) label_ = label_for(call.signature);
    signature_ = call.signature;
    has_told_of_wait_ = false;
    begin_ = trace_.tracer().now();
    return after(executable_->start(call));
  }

  Progress step() override { return after(executable_->step()); }

  void request_wake(Obstacles& obstacles) override {
    executable_->request_wake(obstacles);
    if (!has_told_of_wait_)
      has_told_of_wait_ = trace_.note_wait(describe(signature_), begin_, obstacles);
  }

  void cancel() noexcept override {
    executable_->cancel();
    end_call();
  }

  [[nodiscard]] std::uint32_t paced_parts() const override { return executable_->paced_parts(); }

 private:
  TracedLink& wrap(Link& link, int peer) {
    const auto log = [&](const char* name, const char* direction) {
      const std::string part = fmt::format("{} rank {}", direction, peer);
      return FrameLog(trace_.tracer(), trace_.label(TraceLabel::Kind::transfer, name, part));
    };
    return links_.try_emplace(&link, link, log("send", "to"), log("receive", "from")).first->second;
  }

  [[nodiscard]] SharedLabel label_for(const Signature& signature) const {
    const Collective collective = signature.collective();
    TraceLabel label = trace_.label(TraceLabel::Kind::collective, std::string(name_of(collective)));
    label.texts.emplace_back("algorithm", algorithm_);
    if (has_elements(collective)) label.texts.emplace_back("type", name_of(signature.type()));
    if (reduces(collective)) label.texts.emplace_back("op", name_of(signature.op()));
    label.number_names = {"call", "count", signature.names_root() ? "root" : ""};
    label.lateness = trace_.lateness_of(collective);
    return share_label(std::move(label));
  }

  Progress after(Progress progress) {
    if (progress == Progress::done) end_call();
    return progress;
  }

  void end_call() {
    if (begin_ == never) return;
    trace_.tracer().record({label_,
                            std::exchange(begin_, never),
                            trace_.tracer().now(),
                            {signature_.number, static_cast<std::int64_t>(signature_.elements()),
                             signature_.detail()}});
    for (auto& [plain, link] : links_) link.end_call();
  }

  GroupTrace trace_;
  std::string algorithm_;
  std::map<const Link*, TracedLink> links_;
  std::shared_ptr<Executable> executable_;

  // The call under way.
  SharedLabel label_;
  Signature signature_;
  TimePoint begin_ = never;
  bool has_told_of_wait_ = false;
};

/// Each send and receive lasts as long as its batch.
class TracedMessenger final : public Messenger {
 public:
  TracedMessenger(GroupTrace trace, std::shared_ptr<Messenger> messenger)
      : trace_(std::move(trace)), messenger_(std::move(messenger)) {}

  Progress start(std::span<Transfer> batch) override {
    if (!batch.empty() && batch[0].probing != Probing::no) return messenger_->start(batch);
    Batch begun;
    const TimePoint now = trace_.tracer().now();
    for (const Transfer& transfer : batch) {
      begun.events.push_back({.label = transfer.sends ? send_ : receive_,
                              .begin = now,
                              .numbers = {transfer.peer, transfer.tag}});
    }
    if (!batch.empty()) {
      const std::scoped_lock lock(mutex_);
      batches_[batch.data()] = std::move(begun);
    }
    return after(batch, messenger_->start(batch));
  }

  Progress step(std::span<Transfer> batch) override {
    return after(batch, messenger_->step(batch));
  }

  void request_wake(std::span<Transfer> batch, Obstacles& obstacles) override {
    messenger_->request_wake(batch, obstacles);
    const std::scoped_lock lock(mutex_);
    const auto found = batches_.find(batch.data());
    if (found == batches_.end() || found->second.has_told_of_wait) return;
    const TraceEvent& first = found->second.events[0];
    found->second.has_told_of_wait =
        trace_.note_wait(batch.size() == 1 ? first.label->name : "a batch of sends and receives",
                         first.begin, obstacles);
  }

  void cancel() noexcept override {
    messenger_->cancel();
    const std::scoped_lock lock(mutex_);
    for (auto& [key, batch] : batches_) record(batch);
    batches_.clear();
  }

 private:
  struct Batch {
    std::vector<TraceEvent> events;
    bool has_told_of_wait = false;
  };

  [[nodiscard]] SharedLabel label_for(const char* name) const {
    TraceLabel label = trace_.label(TraceLabel::Kind::transfer, name, "messages");
    label.number_names = {"peer", "tag", "bytes"};
    return share_label(std::move(label));
  }

  Progress after(std::span<const Transfer> batch, Progress progress) {
    if (progress != Progress::done) return progress;
    const std::scoped_lock lock(mutex_);
    auto ended = batches_.extract(batch.data());
    if (!ended) return progress;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      auto& [peer, tag, bytes] = ended.mapped().events[i].numbers;
      peer = batch[i].peer;
      tag = batch[i].tag;
      bytes = static_cast<std::int64_t>(batch[i].bytes);
    }
    record(ended.mapped());
    return progress;
  }

  void record(Batch& batch) const {
    const TimePoint now = trace_.tracer().now();
    for (TraceEvent& event : batch.events) {
      event.end = now;
      trace_.tracer().record(std::move(event));
    }
  }

  GroupTrace trace_;
  std::shared_ptr<Messenger> messenger_;
  SharedLabel send_ = label_for("send");
  SharedLabel receive_ = label_for("receive");
  std::mutex mutex_;
  std::map<const Transfer*, Batch> batches_;
};

}  // namespace

GroupTrace::GroupTrace(Tracer& tracer, const Group& group, std::int64_t identity, bool one_machine)
    : tracer_(&tracer),
      group_name_(group.name()),
      seat_{identity, group.rank(), group.size()},
      one_machine_(one_machine) {
  tracer.record({share_label(label(TraceLabel::Kind::notice, "joined")), tracer.now()});
}

std::shared_ptr<Messenger> GroupTrace::wrap(std::shared_ptr<Messenger> messenger) const {
  return std::make_shared<TracedMessenger>(*this, std::move(messenger));
}

std::shared_ptr<Executable> GroupTrace::wrap(std::string algorithm, const Maker& make) const {
  return std::make_shared<TracedExecutable>(*this, std::move(algorithm), make);
}

std::shared_ptr<Executable> GroupTrace::bind(const Plan& plan, Binding binding,
                                             Device& device) const {
  return wrap(plan.algorithm, [&](const LinkWrapper& wrap_link) {
    binding.wrap_link = wrap_link;
    return bind_plan(plan, std::move(binding), device);
  });
}

TraceLabel GroupTrace::label(TraceLabel::Kind kind, std::string name,
                             const std::string& part) const {
  return {.kind = kind,
          .track = track_of(group_name_, seat_.rank) + (part.empty() ? "" : ": ") + part,
          .name = std::move(name),
          .texts = {{"group", group_name_}},
          .seat = seat_};
}

Lateness GroupTrace::lateness_of(Collective collective) const {
  if (seat_.size == 1) return Lateness::not_judged;
  if (one_machine_) return Lateness::by_start;
  return has_root(collective) ? Lateness::not_judged : Lateness::by_wait;
}

bool GroupTrace::note_wait(const std::string& call, TimePoint begin,
                           const Obstacles& obstacles) const {
  const TimePoint now = tracer_->now();
  if (now - begin < Milliseconds(100)) return false;
  std::vector<int> peers(obstacles.awaited().begin(), obstacles.awaited().end());
  std::ranges::sort(peers);
  TraceLabel notice = label(TraceLabel::Kind::notice, "waits");
  notice.texts.emplace_back("in", call);
  if (!peers.empty()) notice.texts.emplace_back("for", describe_ranks(peers));
  tracer_->record({share_label(std::move(notice)), now});
  return true;
}

}  // namespace plait
