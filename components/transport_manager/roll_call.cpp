#include "components/transport_manager/roll_call.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

constexpr Milliseconds time_to_report{250};
constexpr Milliseconds time_to_conclude{400};

}  // namespace

RollCall::~RollCall() {
  context_.cancel(silence_);
  context_.cancel(conclusion_);
}

void RollCall::begin(std::uint32_t number, const std::string& complaint,
                     const std::string& suspicion) {
  ask(number);
  if (conclusion_ != 0) return;
  conclusion_ = context_.after(time_to_conclude, [=, this] {
    const std::string found = verdict(true) + verdict(false);
    channel_.fail(
        {ErrorKind::timeout, complaint + (found.empty() ? suspicion + chain_of_waits() : found)});
  });
}

void RollCall::ask(std::uint32_t number) {
  if (silence_ != 0) return;
  silence_ = context_.after(time_to_report, [this] {
    for (const int neighbour : channel_.neighbours()) {
      if (!answered_.contains(neighbour))
        note(neighbour, {.silent = true, .last_call = channel_.last_call_of(neighbour)});
    }
  });
  channel_.tell_neighbours([&](schema::Notice::Builder notice) { notice.setRollCall(number); });
  if (number != 0 && static_cast<std::int32_t>(number - group_.begun()) > 0)
    note(group_.rank(), {.silent = false, .last_call = group_.calls().find(group_.begun())});
  if (const auto awaited = group_.awaited(context_.now()); awaited && number == 0)
    note_wait(group_.rank(), *awaited);
}

void RollCall::hear(int neighbour, schema::Notice::Reader notice) {
  if (notice.isRollCall()) {
    answered_.insert(neighbour);
    ask(notice.getRollCall());
  } else if (notice.getRank() < 0 || notice.getRank() >= group_.size()) {
    return;
  } else if (notice.isWaitsFor()) {
    note_wait(notice.getRank(), notice.getWaitsFor());
  } else {
    note(notice.getRank(),
         {notice.isSilent(),
          notice.hasLastCall() ? std::optional(decode(notice.getLastCall())) : std::nullopt});
  }
}

void RollCall::note(int rank, const Finding& finding) {
  // Neighbours on other hosts know only an older call; and a rank that was slow may yet speak
  // itself.
  const auto worth = [](const Finding& one) {
    return std::pair(!one.silent, one.last_call ? one.last_call->number : 0);
  };
  const auto [known, is_new] = findings_.emplace(rank, finding);
  if (!is_new && worth(finding) <= worth(known->second)) return;
  known->second = finding;
  channel_.tell_neighbours([&](schema::Notice::Builder notice) {
    notice.setRank(rank);
    finding.silent ? notice.setSilent() : notice.setLate();
    if (finding.last_call) encode(*finding.last_call, notice.initLastCall());
  });
}

void RollCall::note_wait(int rank, int awaited) {
  if (!waits_.emplace(rank, awaited).second) return;
  channel_.tell_neighbours([&](schema::Notice::Builder notice) {
    notice.setRank(rank);
    notice.setWaitsFor(awaited);
  });
}

std::string RollCall::chain_of_waits() const {
  std::vector<int> chain{group_.rank()};
  for (auto wait = waits_.find(chain.back()); wait != waits_.end();
       wait = waits_.find(chain.back())) {
    const auto again = std::ranges::find(chain, wait->second);
    if (again != chain.end()) {
      chain.erase(chain.begin(), again);
      chain.push_back(chain.front());
      return fmt::format("; this is a deadlock, since rank {} waits for rank {}", chain.front(),
                         fmt::join(chain.begin() + 1, chain.end(), ", which waits for rank "));
    }
    chain.push_back(wait->second);
  }
  if (chain.size() == 1) return "";
  return fmt::format("; the wait ends at rank {}, which waits for no rank of this group",
                     chain.back());
}

std::string RollCall::verdict(bool silent) const {
  std::vector<int> ranks;
  for (const auto& [rank, finding] : findings_) {
    if (finding.silent == silent) ranks.push_back(rank);
  }
  if (ranks.empty()) return "";
  if (!silent) {
    // A rank that is less far behind may be in an earlier call, waiting for those that are further.
    const auto last_number = [this](int rank) {
      return findings_.at(rank).last_call.value_or(Signature()).number;
    };
    const std::uint32_t least = last_number(std::ranges::min(ranks, {}, last_number));
    std::erase_if(ranks, [&](int rank) { return last_number(rank) != least; });
  }
  const bool one = ranks.size() == 1;
  const std::string fault = silent ? fmt::format("{} stopped or cut off", one ? "is" : "are")
                                   : fmt::format("{} not made this call", one ? "has" : "have");
  const std::optional<Signature>& call = findings_.at(ranks[0]).last_call;
  if (silent && !call) return fmt::format("; {} {}", describe_ranks(ranks), fault);
  const std::string whose = one ? "its" : fmt::format("rank {}'s", ranks[0]);
  return fmt::format("; {} {}, and {} last{} call was {}", describe_ranks(ranks), fault, whose,
                     silent ? " known" : "", call ? describe(*call) : "none");
}

}  // namespace plait
