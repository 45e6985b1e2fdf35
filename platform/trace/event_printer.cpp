#include "platform/trace/event_printer.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "interfaces/host/text.hpp"

namespace plait {
namespace {

/// In the order of `TraceLabel::Kind`.
constexpr std::array categories{"collective", "transfer", "stream", "graph",
                                "tile",       "bus",      "notice"};
/// For each of those, where its tracks come in a viewer, from the top.
constexpr std::array sections{1, 5, 4, 2, 3, 6, 1};
constexpr int last_section = 6;
constexpr int threads_per_section = 1000;
constexpr std::size_t most_tracks = 65536;

/// A user's name need not be UTF-8.
std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string microseconds(std::int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

std::int64_t ns_between(TimePoint start, TimePoint end) {
  return std::max<std::int64_t>(std::chrono::nanoseconds(end - start).count(), 0);
}

std::string metadata(std::string_view name, int process, int thread, std::string_view key,
                     std::string_view value) {
  return fmt::format(R"(,{{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{"{}":{}}}}})"
                     "\n",
                     name, process, thread, key, value);
}

/// All that a label's lines share, up to the middle of their arguments.
std::string line_start(const TraceLabel& label) {
  std::string text = fmt::format(R"(,{{"name":{},"cat":"{}","args":{{)", json_string(label.name),
                                 categories.at(static_cast<std::size_t>(label.kind)));
  for (const auto& [key, value] : label.texts)
    text += fmt::format(R"("{}":{},)", key, json_string(value));
  if (label.seat) text += fmt::format(R"("rank":{},)", label.seat->rank);
  return text;
}

void finish_line(const TraceEvent& event, const TracePlace& place, std::string& text) {
  const auto& names = event.label->number_names;
  for (std::size_t i = 0; i < names.size() && !names[i].empty(); ++i)
    text += fmt::format(R"("{}":{},)", names[i], event.numbers[i]);
  if (text.back() == ',') text.pop_back();
  text += fmt::format(R"(}},"pid":{},"tid":{},"ts":{},)", place.process, place.thread,
                      microseconds(place.ns));
  text += event.end == never
              ? R"("ph":"i","s":"t"})"
              : R"("ph":"X","dur":)" + microseconds(ns_between(event.begin, event.end)) + '}';
  text += '\n';
}

}  // namespace

PrintedEvents EventPrinter::print(std::span<const TraceEvent> events) {
  struct Known {
    std::string line_start;
    Track* track = nullptr;
  };
  std::unordered_map<const TraceLabel*, Known> labels;
  PrintedEvents printed;
  for (const TraceEvent& event : events) {
    const TraceLabel& label = *event.label;
    Known& known = labels[&label];
    if (known.track == nullptr) {
      known = {line_start(label), &track_named(label.track)};
      if (label.seat && !first_group_) first_group_ = label.seat->group;
      if (label.seat && first_group_ == label.seat->group) ranks_.insert(label.seat->rank);
    }
    const TracePlace begin{process_, place(event, *known.track, printed.vital),
                           ns_between(origin_, event.begin)};
    const bool is_notice = label.kind == TraceLabel::Kind::notice;
    std::string& text = is_notice ? printed.vital : printed.ordinary;
    text += known.line_start;
    finish_line(event, begin, text);
    ++(is_notice ? printed.notice_count : printed.ordinary_count);
    if (label.lateness == Lateness::not_judged) continue;
    printed.arrivals.push_back({label.seat.value(), event.numbers[0], label.lateness, begin,
                                ns_between(event.begin, event.end)});
  }
  if (named_ranks_ != ranks_.size()) name_process(printed.vital);
  return printed;
}

EventPrinter::Track& EventPrinter::track_named(const std::string& name) {
  return tracks_[tracks_.size() < most_tracks || tracks_.contains(name) ? name : ""];
}

int EventPrinter::place(const TraceEvent& event, Track& track, std::string& names) {
  const bool is_instant = event.end == never;
  auto lane = std::ranges::find_if(
      track, [&](const Lane& one) { return is_instant || one.busy_until <= event.begin; });
  if (lane == track.end()) {
    lane = track.insert(lane, {new_thread(event.label->kind), TimePoint::min()});
    std::string name = tracks_.contains(event.label->track) ? event.label->track : "other tracks";
    if (track.size() > 1) name += fmt::format(" ({})", track.size());
    names += metadata("thread_name", process_, lane->thread, "name", json_string(name));
    names += metadata("thread_sort_index", process_, lane->thread, "sort_index",
                      std::to_string(lane->thread));
  }
  if (!is_instant) lane->busy_until = event.end;
  return lane->thread;
}

// Perfetto sorts threads by number, and takes one with its process's number for the main one.
int EventPrinter::new_thread(TraceLabel::Kind kind) {
  int section = sections.at(static_cast<std::size_t>(kind));
  if (last_threads_[section] >= threads_per_section - 2) section = last_section;
  int& last = last_threads_[section];
  const int first = section * threads_per_section;
  last += first + last + 1 == process_ ? 2 : 1;
  return first + last;
}

void EventPrinter::name_process(std::string& names) {
  named_ranks_ = ranks_.size();
  const std::vector ranks(ranks_.begin(), ranks_.end());
  utsname system{};
  ::uname(&system);
  const std::string name =
      fmt::format("{} ({}, process {})", ranks.empty() ? "runtime" : describe_ranks(ranks),
                  std::data(system.nodename), ::getpid());
  names += metadata("process_name", process_, 0, "name", json_string(name));
  if (ranks.empty()) return;
  names += metadata("process_sort_index", process_, 0, "sort_index", std::to_string(ranks[0]));
}

std::string print_mark(const LateRank& late, const Arrival& last) {
  return fmt::format(
      R"(,{{"name":"late","cat":"late","args":{{"rank":{},"call":{},"by_us":{},"judged_by":"{}"}},)"
      R"("pid":{},"tid":{},"ts":{},"ph":"i","s":"t","cname":"terrible"}})"
      "\n",
      late.rank, last.call, microseconds(late.by_ns),
      last.lateness == Lateness::by_start ? "start" : "wait", late.begin.process, late.begin.thread,
      microseconds(late.begin.ns));
}

}  // namespace plait
