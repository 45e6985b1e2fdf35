// The ranks of a `subgroup` meet through messages on the communicator that they come from.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "apps/library/arguments.hpp"
#include "apps/library/communicator_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/startup/joining.hpp"
#include "apps/library/startup/layout_source.hpp"
#include "interfaces/host/current_error.hpp"
#include "plait/communicator.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

/// All-gathers among the members, each of which talks to only a logarithmic number of the others.
class MemberExchange {
 public:
  MemberExchange(Communicator& whole, std::span<const int> members, int tag, Milliseconds timeout)
      : whole_(whole),
        members_(members.begin(), members.end()),
        seat_(seat_among(members_, whole.rank())),
        tag_(tag),
        timeout_(timeout) {}

  [[nodiscard]] Seat seat() const { return seat_; }

  [[nodiscard]] std::vector<std::string> swap(std::string card) const {
    const std::size_t list = std::hash<std::string>()(fmt::format("{}", fmt::join(members_, ",")));
    const std::vector headings = gather<std::size_t>(std::array{card.size(), list});
    std::size_t longest = 0;
    for (std::size_t i = 0; i < members_.size(); ++i) {
      longest = std::max(longest, headings[2 * i]);
      if (headings[(2 * i) + 1] == list) continue;
      throw Error(ErrorKind::mismatch,
                  fmt::format("ranks {} and {} gave different members for the subgroup",
                              whole_.rank(), members_[i]));
    }
    card.resize(longest);
    const std::vector all = gather<char>(card);
    std::vector<std::string> cards;
    cards.reserve(members_.size());
    for (std::size_t i = 0; i < members_.size(); ++i)
      cards.emplace_back(all.data() + (i * longest), headings[2 * i]);
    return cards;
  }

 private:
  /// Bruck's algorithm: a member holds its own block and those after it, twice as many each step.
  template <class T>
  [[nodiscard]] std::vector<T> gather(std::span<const T> own) const {
    const std::size_t size = members_.size();
    const auto rank = static_cast<std::size_t>(seat_.rank);
    std::vector<T> all(own.size() * size);
    std::ranges::copy(own, all.begin());
    for (std::size_t held = 1; held < size; held *= 2) {
      const std::size_t count = std::min(held, size - held) * own.size();
      const Send send{std::span(all).first(count), members_[(rank + size - held) % size], tag_};
      const Receive receive{std::span(all).subspan(held * own.size(), count),
                            members_[(rank + held) % size], tag_};
      whole_.batch_send_receive({&send, 1}, {&receive, 1}, timeout_);
    }
    std::ranges::rotate(all, all.end() - static_cast<std::ptrdiff_t>(rank * own.size()));
    return all;
  }

  Communicator& whole_;
  std::vector<int> members_;
  Seat seat_;
  int tag_;
  Milliseconds timeout_;
};

void check_members(const CommunicatorState& parent, std::span<const int> members, int tag) {
  const Arguments check(parent, "subgroup");
  check.require(tag >= 0, "the tag is {}, but must not be negative", tag);
  std::set<int> seen;
  for (const int member : members) {
    check.rank(member, "member");
    check.require(seen.insert(member).second, "rank {} is a member twice", member);
  }
  check.require(seen.contains(parent.rank()), "rank {} is no member, and so must not call it",
                parent.rank());
}

Settings subgroup_settings(const CommunicatorState& parent, std::span<const int> members,
                           const CommunicatorOptions& options) {
  RuntimeCore& core = *Access::core(parent.runtime());
  Settings settings(options, core.registry());
  check_algorithm(core, settings);
  const Settings& inherited = parent.settings();
  settings.layout = restrict_layout(inherited.layout, {members.begin(), members.end()});
  settings.secret = inherited.secret;
  settings.root_host = inherited.root_host;
  settings.crowded = parent.is_crowded();
  return settings;
}

}  // namespace

Communicator Communicator::subgroup(std::span<const int> members, int tag,
                                    const CommunicatorOptions& options) {
  const CommunicatorState& parent = Access::state(*this);
  check_members(parent, members, tag);
  const Settings settings = subgroup_settings(parent, members, options);
  const MemberExchange exchange(*this, members, tag, settings.connect_timeout);
  try {
    return Access::communicator(
        join(parent.runtime(), settings,
             {.seat = exchange.seat(),
              .swap = [&](const std::string& card) { return exchange.swap(card); },
              .deadline =
                  later(Access::core(parent.runtime())->threads().now(), settings.connect_timeout),
              .check =
                  [&] {
                    if (parent.group().failed()) throw parent.group().cause();
                  }}));
  } catch (const Error& cause) {
    const Error error(cause.kind(), fmt::format("rank {} cannot make the subgroup \"{}\": {}",
                                                rank(), settings.name, cause.what()));
    // All members find a mismatch by themselves. After any other error they would wait in vain.
    if (cause.kind() != ErrorKind::mismatch) parent.order()->fail(error);
    throw copy_of(error);
  }
}

}  // namespace plait
