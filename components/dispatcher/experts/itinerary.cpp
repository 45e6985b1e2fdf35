#include "components/dispatcher/experts/itinerary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "interfaces/graph/elementwise.hpp"

namespace plait::experts {
namespace {

constexpr std::int64_t no_expert = -1;

template <class T>
T element_of(ConstBuffer buffer, std::size_t index) {
  T element{};
  std::memcpy(&element, base_of(buffer) + (index * sizeof element), sizeof element);
  return element;
}

std::int64_t expert_at(ConstBuffer choices, std::size_t index) {
  return choices.type == DataType::int64 ? element_of<std::int64_t>(choices, index)
                                         : element_of<std::int32_t>(choices, index);
}

double weight_at(ConstBuffer weights, std::size_t index) {
  if (weights.count == 0) return 1;
  if (weights.type == DataType::fp32) return element_of<float>(weights, index);
  return load(base_of(weights) + (index * size_of(weights.type)), weights.type).real;
}

[[noreturn]] void refuse_manifest() {
  throw Error(ErrorKind::internal, "a peer sent choices that are not for this rank");
}

}  // namespace

void Itinerary::Share::clear() {
  manifest.choices.clear();
  tokens.clear();
}

void Itinerary::Share::add(std::size_t token, Choice choice) {
  const bool is_first = tokens.empty() || tokens.back() != token;
  if (is_first) tokens.push_back(token);
  // In place, since copying a struct whose fields were just stored would stall.
  manifest.choices.emplace_back() = {choice.source, choice.expert, is_first ? 1U : 0U,
                                     choice.weight};
}

Itinerary::Itinerary(const Relays& relays, Channels& channels)
    : for_servers(relays.server_count(), Share(relays.seats.size())),
      for_neighbours(relays.place_count(), Share(relays.seats.size())),
      from_neighbours(relays.place_count()),
      first_held(relays.clients.size() + 1),
      relays_(relays),
      channels_(channels),
      client_manifests_(relays.clients.size(), Manifest(relays.seats.size())),
      neighbour_manifests_(relays.place_count(), Manifest(relays.seats.size())),
      totals_(Manifest(relays.seats.size()).totals) {}

void Itinerary::begin(const ExpertCall& call) {
  experts_per_rank_ = call.routing.experts / relays_.seats.size();
  has_forwarded_ = false;
  read_choices(call);
  for (const auto& [server, relay] : relays_.relays) {
    for_servers[server].manifest.totals = totals_;
    for_servers[server].manifest.begin_sending(channels_.to(relay));
  }
  for (const auto& [client, rank] : relays_.clients)
    client_manifests_[client].begin_receiving(channels_.to(rank));
  for (const auto& [place, rank] : relays_.neighbours)
    neighbour_manifests_[place].begin_receiving(channels_.to(rank));
}

void Itinerary::read_choices(const ExpertCall& call) {
  const Routing& routing = call.routing;
  for (Share& share : for_servers) share.clear();
  totals_.clear();
  totals_.loads[relays_.rank].room = call.room;
  for (std::size_t token = 0, index = 0; index < routing.choices.count; ++token) {
    for (const std::size_t end = index + routing.per_token; index < end; ++index) {
      const std::int64_t expert = expert_at(routing.choices, index);
      if (expert == no_expert) continue;
      if (static_cast<std::uint64_t>(expert) >= routing.experts) {
        totals_.bad_choice = {relays_.rank, static_cast<std::int64_t>(token), expert};
        return;
      }
      const Choice choice{static_cast<std::uint32_t>(relays_.rank),
                          static_cast<std::uint32_t>(expert), 0, weight_at(call.weights, index)};
      const std::uint32_t rank = choice.expert / experts_per_rank_;
      ++totals_.loads[rank].rows;
      for_servers[relays_.seats[rank].server].add(token, choice);
    }
  }
}

bool Itinerary::step() {
  bool advanced = false;
  bool has_heard_clients = true;
  for (const auto& [server, relay] : relays_.relays)
    advanced = for_servers[server].manifest.send(channels_.to(relay)) || advanced;
  for (const auto& [client, rank] : relays_.clients) {
    advanced = client_manifests_[client].receive(channels_.to(rank)) || advanced;
    has_heard_clients = has_heard_clients && channels_.to(rank).has_received_all();
  }
  if (has_heard_clients && !std::exchange(has_forwarded_, true)) {
    forward();
    advanced = true;
  }
  for (const auto& [place, rank] : relays_.neighbours) {
    advanced = for_neighbours[place].manifest.send(channels_.to(rank)) || advanced;
    advanced = neighbour_manifests_[place].receive(channels_.to(rank)) || advanced;
  }
  return advanced;
}

void Itinerary::forward() {
  for (Share& share : for_neighbours) share.clear();
  std::size_t held = 0;
  for (std::size_t client = 0; const Manifest& manifest : client_manifests_) {
    if (!manifest.choices.empty() && manifest.choices[0].is_first == 0) refuse_manifest();
    totals_.add(manifest.totals);
    first_held[client++] = held;
    for (const Choice& choice : manifest.choices) {
      held += choice.is_first;
      hand_on(held - 1, choice);
    }
  }
  first_held.back() = held;
  const Share& own = for_servers[relays_.own.server];
  for (std::size_t tokens = 0; const Choice& choice : own.manifest.choices) {
    tokens += choice.is_first;
    hand_on(held + own.tokens[tokens - 1], choice);
  }
  for (const auto& [place, rank] : relays_.neighbours) {
    for_neighbours[place].manifest.totals = totals_;
    for_neighbours[place].manifest.begin_sending(channels_.to(rank));
  }
}

void Itinerary::hand_on(std::size_t token, const Choice& choice) {
  const std::uint32_t rank = choice.expert / experts_per_rank_;
  if (rank >= relays_.seats.size() || relays_.seats[rank].server != relays_.own.server)
    refuse_manifest();
  for_neighbours[relays_.seats[rank].place].add(token, choice);
}

std::optional<std::string> Itinerary::finish(const ExpertCall& call) {
  for (const auto& [place, rank] : relays_.neighbours)
    totals_.add(neighbour_manifests_[place].totals);
  if (auto fault = find_fault(call)) return fault;
  place_rows();
  if (row_count > call.room) refuse_manifest();
  return std::nullopt;
}

std::optional<std::string> Itinerary::find_fault(const ExpertCall& call) const {
  if (const Manifest::BadChoice& bad = totals_.bad_choice; bad.rank >= 0) {
    return fmt::format(
        "token {} of rank {} chose expert {}, but the experts are 0 to {}, and -1 chooses none",
        bad.token, bad.rank, bad.expert, call.routing.experts - 1);
  }
  const auto full = std::ranges::find_if(
      totals_.loads, [](const Manifest::Load& load) { return load.rows > load.room; });
  if (full == totals_.loads.end()) return std::nullopt;
  const auto rank = full - totals_.loads.begin();
  if (call.collective == Collective::dispatch) {
    return fmt::format("the experts of rank {} get {} rows, but it has room for {}; give it more",
                       rank, full->rows, full->room);
  }
  return fmt::format(
      "the choices name {} rows of rank {}, but it has {}; pass the choices of the dispatch",
      full->rows, rank, full->room);
}

const Manifest& Itinerary::manifest_from(std::size_t place) const {
  return place == relays_.own.place ? for_neighbours[place].manifest : neighbour_manifests_[place];
}

std::size_t& Itinerary::next_row_for(const Choice& choice) {
  const std::size_t expert = choice.expert - (relays_.rank * std::size_t{experts_per_rank_});
  if (expert >= experts_per_rank_ || choice.source >= relays_.seats.size()) refuse_manifest();
  return next_rows_[(expert * relays_.seats.size()) + choice.source];
}

void Itinerary::place_rows() {
  const std::size_t ranks = relays_.seats.size();
  next_rows_.assign(experts_per_rank_ * ranks, 0);
  for (std::size_t place = 0; place < from_neighbours.size(); ++place) {
    for (const Choice& choice : manifest_from(place).choices) ++next_row_for(choice);
  }
  counts.assign(experts_per_rank_, 0);
  row_count = 0;
  for (std::size_t expert = 0; expert < counts.size(); ++expert) {
    for (std::size_t& rows : std::span(next_rows_).subspan(expert * ranks, ranks)) {
      counts[expert] += static_cast<std::int64_t>(rows);
      const std::size_t first = row_count;
      row_count += std::exchange(rows, first);
    }
  }
  for (std::size_t place = 0; place < from_neighbours.size(); ++place) {
    auto& [rows, starts] = from_neighbours[place];
    rows.clear();
    starts.clear();
    for (const Choice& choice : manifest_from(place).choices) {
      if (choice.is_first != 0) starts.push_back(rows.size());
      rows.push_back({next_row_for(choice)++, choice.weight});
    }
    starts.push_back(rows.size());
  }
}

}  // namespace plait::experts
