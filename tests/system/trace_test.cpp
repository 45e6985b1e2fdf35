#include <gmock/gmock.h>
#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "platform/trace/file_tracer.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/system/crowd.hpp"
#include "tests/system/hosts.hpp"
#include "tests/system/process_suite.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::StartsWith;
using testing::UnorderedElementsAre;
using Texts = std::vector<std::string>;

/// A trace that has been checked against the rules of the format.
class Trace {
 public:
  explicit Trace(const std::string& path) : file_(json::parse(std::ifstream(path))) {
    using Thread = std::pair<int, int>;
    std::map<Thread, std::string> tracks;
    std::map<Thread, std::int64_t> busy_until_ns;
    for (json& event : file_.at("traceEvents")) {
      const Thread thread{event.at("pid"), event.at("tid")};
      const std::string phase = event.at("ph");
      json& args = event.at("args");
      if (event.at("name") == "thread_name") tracks[thread] = args.at("name");
      if (event.at("name") == "process_name") processes[thread.first] = args.at("name");
      if (phase == "M") continue;
      const auto ns = [&](const char* key) {
        return std::llround(event.at(key).get<double>() * 1e3);
      };
      EXPECT_GE(ns("ts"), phase == "X" ? busy_until_ns[thread] : 0) << event;
      EXPECT_TRUE(phase == "X" || phase == "i") << event;
      if (phase == "X") busy_until_ns[thread] = ns("ts") + ns("dur");
      EXPECT_NE(thread.first, thread.second) << "a viewer takes it for the main thread";
      args["begin"] = ns("ts");
      if (phase == "X") args["end"] = busy_until_ns[thread];
      args["thread"] = thread.second;
      args["track"] = tracks.at(thread);
      args["name"] = event.at("name");
      events_.push_back(&event);
    }
  }

  /// For each event of the category, and of the name unless that is empty: the values of `keys`.
  [[nodiscard]] Texts list(const std::string& category, const std::string& name,
                           const Texts& keys) const {
    Texts found;
    for (const json* event : events_) {
      if (event->at("cat") != category || (!name.empty() && event->at("name") != name)) continue;
      std::string& text = found.emplace_back();
      for (const std::string& key : keys) {
        const json value = event->at("args").value(key, json());
        text += (text.empty() ? "" : " ") +
                (value.is_string() ? value.get<std::string>() : value.dump());
      }
    }
    return found;
  }

  /// One number of each event of the category, sorted.
  [[nodiscard]] std::vector<std::int64_t> numbers(const std::string& category,
                                                  const std::string& key) const {
    std::vector<std::int64_t> found;
    for (const std::string& text : list(category, "", {key})) found.push_back(std::stoll(text));
    std::ranges::sort(found);
    return found;
  }

  [[nodiscard]] std::size_t dropped() const { return file_.at("otherData").at("dropped_events"); }

  std::map<int, std::string> processes;

 private:
  json file_;
  std::vector<const json*> events_;
};

class Tracing : public ScratchFolder {
 protected:
  [[nodiscard]] std::string path() const { return folder / "trace.json"; }
  [[nodiscard]] Runtime traced_runtime() const { return Runtime({.trace = path()}); }

  Trace trace_of(TestJob job, const RankBody& body) const {
    job.make_runtime = [this] { return traced_runtime(); };
    run_job(job, body);
    return Trace(path());
  }

  [[nodiscard]] std::unique_ptr<Tracer> open(std::uint64_t most_bytes = 1 << 30) const {
    return make_file_tracer(TraceFile(path()), most_bytes);
  }

  static void note(Tracer& tracer, const std::string& name) {
    tracer.record({share_label({.track = "notes", .name = name}), tracer.now()});
    tracer.flush();
  }
  [[nodiscard]] Texts notes() const { return Trace(path()).list("notice", "", {"name"}); }

  void await_text(const std::string& words) const {
    eventually([&] {
      std::string text;
      std::getline(std::ifstream(path()), text, '\0');
      return text.find(words) != std::string::npos;
    });
  }

  static void flood(Tracer& tracer, std::size_t events) {
    const auto label = share_label({.kind = TraceLabel::Kind::tile, .track = "a", .name = "b"});
    for (std::size_t i = 0; i < events; ++i) tracer.record({label, tracer.now()});
  }
};

TEST_F(Tracing, MarksTheLateRankOfEachCallHoweverRanksAreHosted) {
  for (const Hosting hosting :
       {Hosting::processes, Hosting::one_runtime, Hosting::runtime_each, Hosting::tcp}) {
    SCOPED_TRACE(testing::PrintToString(hosting));
    std::filesystem::remove(path());
    const Trace trace = trace_of({.ranks = 3, .hosting = hosting}, [](Rank& self) {
      std::vector<float> values(100);
      Stream stream(self.runtime);
      // A call begins as it is put on an idle stream, so the late rank is the last for certain.
      for (int late = 0; late < self.size; ++late) {
        if (self.rank == late) self.meet();
        const Event call = self.world.all_reduce(values, values, Op::max, stream);
        if (self.rank != late) self.meet();
        call.wait();
        stream = Stream(self.runtime);
      }
    });
    EXPECT_THAT(trace.list("late", "", {"call", "track"}),
                UnorderedElementsAre("1 world, rank 0", "2 world, rank 1", "3 world, rank 2"));
    EXPECT_THAT(trace.list("collective", "", {"name", "count", "type", "op"}),
                testing::AllOf(SizeIs(9), Each("all_reduce 100 fp32 max")));
    EXPECT_THAT(trace.list("stream", "all_reduce", {"track"}), SizeIs(9));
    EXPECT_THAT(trace.list("bus", "Prepare.Reply", {"track"}), Contains("bus: dispatcher"));
    EXPECT_THAT(trace.processes, SizeIs(hosting == Hosting::one_runtime ? 1 : 3));
    EXPECT_THAT(trace.processes.at(1), StartsWith("rank"));
    EXPECT_EQ(trace.dropped(), 0U);
  }
}

TEST_F(Tracing, PutsTheRanksOfTwoHostsOnOneTimeline) {
  if (const std::string why = TwoHosts::why_impossible(); !why.empty()) GTEST_SKIP() << why;
  const TwoHosts hosts;
  // With a name and a boot id of its own, a namespace passes for another machine.
  const std::string script =
      R"(hostname -F "$1" && mount --bind "$1" /proc/sys/kernel/random/boot_id && exec "$2")";
  for (const char* name : {"host0", "host1"}) std::ofstream(folder / name) << name << '\n';
  Crowd job;
  for (int rank = 0; rank < 4; ++rank) {
    const std::string identity = folder / fmt::format("host{}", rank / 2);
    job.start(hosts.on(rank / 2, {"unshare", "--uts", "--mount", "sh", "-c", script, "sh", identity,
                                  first_program()}),
              seat(rank, 4, TwoHosts::address(0),
                   {"PLAIT_SECRET=of the traced job", "PLAIT_TRACE=" + path()}));
  }
  expect_sums(job.finish(), 4);

  const Trace trace(path());
  Texts names;
  for (const auto& [number, name] : trace.processes)
    names.push_back(name.substr(0, name.find(',')));
  EXPECT_THAT(names, UnorderedElementsAre("rank 0 (host0", "rank 1 (host0", "rank 2 (host1",
                                          "rank 3 (host1"));
  EXPECT_THAT(trace.list("transfer", "send", {"track"}), Contains("world, rank 0: to rank 2"));
  EXPECT_THAT(trace.list("late", "", {"call", "judged_by"}), ElementsAre("1 wait"));
  ASSERT_THAT(trace.list("collective", "all_reduce", {}), SizeIs(4));
  // No rank's all-reduce can end before every rank's has begun.
  EXPECT_LT(trace.numbers("collective", "begin").back(),
            trace.numbers("collective", "end").front());
  EXPECT_LT(trace.numbers("collective", "thread").back(), trace.numbers("bus", "thread").front());
}

TEST_F(Tracing, ComparesWaitsWhereClocksDiffer) {
  std::array tracers{open(), open()};
  for (const int rank : {0, 1}) {
    // Rank 1 comes 3 ms late, but its clock is behind.
    const TimePoint begin = tracers[rank]->now() + (rank == 0 ? 1000ms : 0ms);
    tracers[rank]->record({share_label({.kind = TraceLabel::Kind::collective,
                                        .track = track_of("far", rank),
                                        .name = "barrier",
                                        .seat = TraceSeat{7, rank, 2},
                                        .lateness = Lateness::by_wait}),
                           begin, begin + (rank == 0 ? 4ms : 1ms)});
    tracers[rank]->flush();
  }
  EXPECT_THAT(Trace(path()).list("late", "", {"track", "by_us"}),
              ElementsAre("far, rank 1 3000.0"));
}

TEST_F(Tracing, TellsGroupsApartAndKeepsTheirNamesAsText) {
  const Trace trace = trace_of({.ranks = 4, .options = {.name = "a\"\\\n\xff"}}, [](Rank& self) {
    self.world.split(self.rank % 2, 0).value().barrier();
  });
  const std::string name = "a\"\\\n\uFFFD";
  EXPECT_THAT(trace.list("collective", "barrier", {"group", "rank"}),
              UnorderedElementsAre(name + "/0 0", name + "/0 1", name + "/1 0", name + "/1 1"));
  for (const char* half : {"/0", "/1"})
    EXPECT_THAT(trace.list("late", "", {"track"}), Contains(StartsWith(name + half)).Times(1));
}

TEST_F(Tracing, AccountsForEveryByteThatIsTransferred) {
  constexpr int bytes = 8 << 20;
  const Trace trace = trace_of({}, [](Rank& self) {
    std::vector<std::int8_t> block(bytes);
    std::vector<std::int8_t> all(2 * block.size());
    self.world.all_gather(block, all);
    std::array<float, 3> message{};
    self.rank == 0 ? self.world.send(message, 1, 5) : self.world.receive(message, 0, 5);
  });
  const Texts rows = trace.list("transfer", "", {"bytes", "track"});
  std::map<std::string, int> totals;
  for (const std::string& row : rows) totals[row.substr(row.find("rank"))] += std::stoi(row);
  const std::map<std::string, int> expected{
      {"rank 0: to rank 1", bytes},   {"rank 1: from rank 0", bytes}, {"rank 1: to rank 0", bytes},
      {"rank 0: from rank 1", bytes}, {"rank 0: messages", 12},       {"rank 1: messages", 12}};
  EXPECT_EQ(totals, expected);
  EXPECT_THAT(rows, SizeIs((4 * 17) + 2));
}

TEST_F(Tracing, ShowsAGraphsRunsTilesAndNodes) {
  const Trace trace = trace_of({.hosting = Hosting::runtime_each}, [](Rank& self) {
    Graph graph;
    const Tensor x = graph.input("x", DataType::fp32, {8, 8});
    graph.output("y", x.matmul(x).all_reduce(Op::sum, {.name = "<\"gradient\">"}));
    CompileOptions options;
    options.groups["world"] = &self.world;
    const std::vector<float> input(64, 1);
    std::vector<float> output(64);
    CompiledGraph(self.runtime, graph, options)
        .run(std::array{ConstBuffer(input)}, std::array{Buffer(output)});
    EXPECT_THAT(output, Each(16));
  });
  EXPECT_THAT(trace.list("graph", "", {"name"}),
              UnorderedElementsAre("run", "run", "<\"gradient\">", "<\"gradient\">"));
  EXPECT_THAT(trace.list("tile", "", {"name"}), Contains(HasSubstr("matmul")));
  EXPECT_THAT(trace.list("late", "", {"call"}), SizeIs(1));
}

TEST_F(Tracing, SaysWhomACallWaitedForAndWhyItFailedThoughNoRankEndsInOrder) {
  const TestJob job{.hosting = Hosting::processes, .killed_rank = 1};
  const Trace trace = trace_of(job, [this](Rank& self) {
    self.world.barrier();
    if (self.rank == 1) {
      await_text(R"("in":"barrier #2")");
      await_text("\"late\"");
      ::raise(SIGKILL);
    }
    EXPECT_THROW(self.world.barrier(), Error);
    ::_exit(HasFailure() ? 1 : 0);
  });
  EXPECT_THAT(trace.list("collective", "", {"rank", "call"}),
              UnorderedElementsAre("0 1", "1 1", "0 2"));
  EXPECT_THAT(trace.list("notice", "waits", {"in", "for"}), Contains("barrier #2 rank 1"));
  EXPECT_THAT(trace.list("notice", "failed", {"error"}), ElementsAre(HasSubstr("rank 1")));
}

TEST_F(Tracing, WritesAtExitWhatALeakedRuntimeHolds) {
  EXPECT_TRUE(passes_in_child([this] {
    const auto tracer = open();
    flood(*tracer, 3);
    std::exit(0);
  }));
  EXPECT_THAT(Trace(path()).list("tile", "", {}), SizeIs(3));
}

TEST_F(Tracing, StaysValidAndSaysSoWhenTheFileCannotGrow) {
  EXPECT_TRUE(passes_in_child([this] {
    const rlimit limit{.rlim_cur = 20'000, .rlim_max = 20'000};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    flood(*open(), 1000);
  }));
  const Trace trace(path());
  EXPECT_THAT(trace.list("notice", "dropped", {"why"}), ElementsAre(HasSubstr("write has failed")));
  EXPECT_EQ(trace.list("tile", "", {}).size() + trace.dropped(), 1000U);
}

TEST_F(Tracing, MendsTheFileOfAWriterThatWasKilledInItsTurn) {
  const auto tracer = open();
  note(*tracer, "whole");
  for (const int lost_bytes : {1, 30, 90}) {
    note(*tracer, "cut");
    std::filesystem::resize_file(path(), std::filesystem::file_size(path()) - lost_bytes);
    note(*tracer, "next");
  }
  EXPECT_THAT(notes(), ElementsAre("whole", "cut", "next", "cut", "next", "next"));
}

TEST_F(Tracing, KeepsWhatEachRuntimeOfALiveProcessHasWritten) {
  EXPECT_TRUE(passes_in_child([this] { note(*open(), "of an earlier job"); }));
  note(*open(), "first");
  EXPECT_TRUE(passes_in_child([this] { note(*open(), "of another process"); }));
  const auto second = open();
  note(*open(), "third");
  note(*second, "second");
  EXPECT_THAT(notes(), ElementsAre("first", "of another process", "third", "second"));
  EXPECT_THAT(Trace(path()).processes, SizeIs(4));
}

TEST_F(Tracing, KeepsTheEarlierTraceIfTheRuntimeFailsToStart) {
  EXPECT_TRUE(passes_in_child([this] { note(*open(), "earlier"); }));
  EXPECT_FAILS(invalid_argument, "device_threads",
               Runtime({.device_threads = -1, .trace = path()}));
  EXPECT_FAILS(invalid_argument, "other than a recording",
               Runtime({.trace = path(), .record = path()}));
  EXPECT_THAT(notes(), ElementsAre("earlier"));
}

TEST_F(Tracing, GivesUpOnAStuckFileAndCountsWhatItDrops) {
  constexpr std::size_t events = 140'000;
  const auto tracer = open(1 << 20);
  auto abandoned = open();
  TraceFile other(path());
  other.take_turn([&](TraceFile::Turn& /*held*/) {
    flood(*tracer, events);
    note(*abandoned, "lost");
    abandoned.reset();
  });
  await_text("raise PLAIT_TRACE_MIB");
  note(*tracer, "kept");
  await_text("kept");
  // In a turn, since the abandoned writer may take one more.
  std::optional<Trace> trace;
  while (!trace) other.take_turn([&](TraceFile::Turn& /*held*/) { trace.emplace(path()); });
  EXPECT_EQ(trace->list("tile", "", {}).size() + trace->dropped(), events);
  EXPECT_LT(std::filesystem::file_size(path()), 1100U << 10U);
}

TEST_F(Tracing, RefusesAPathThatCannotBeWritten) {
  for (const std::string& bad : Texts{folder / "no" / "trace.json", folder, "/dev/null"})
    EXPECT_FAILS(invalid_argument, "cannot write the trace \"" + bad, Runtime({.trace = bad}));
  const ProcessResult result =
      Process(plait_command({"launch", "--ranks", "2", "--trace", folder, "--", "echo", "ran"}))
          .finish();
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_EQ(result.output, "");
  EXPECT_THAT(lines_of(result.errors), ElementsAre(HasSubstr("cannot write the trace")));
}

TEST_F(Tracing, KeepsTuningModeFromRunning) {
  Graph graph;
  graph.output("y", graph.input("x", DataType::fp32, {1}).relu());
  CompileOptions options;
  options.tuning = true;
  options.tuning_folder = folder;
  EXPECT_FAILS(invalid_argument, "cost of tracing",
               CompiledGraph(traced_runtime(), graph, options));
}

TEST_F(Tracing, IsAFlagOfTheCommandsThatRunJobs) {
  // The jobs share the file, so each must also replace the one before.
  for (Texts words : {Texts{"launch", "--ranks", "3", "--", std::getenv("PLAIT_FIRST_PROGRAM")},
                      Texts{"soak", "--ranks", "3", "--calls", "20"},
                      Texts{"bench", "all_gather", "--ranks", "3", "-e", "16"}}) {
    words.insert(words.begin() + 1, {"--trace", path()});
    const ProcessResult result = Process(plait_command(words)).finish();
    ASSERT_EQ(result.exit_code, 0) << result.errors;
    // A command that runs no job leaves the trace alone.
    Process(plait_command({"info"}), {.variables = {"PLAIT_TRACE=" + path()}}).finish();
    const Trace trace(path());
    EXPECT_THAT(trace.processes, SizeIs(3)) << words[0];
    EXPECT_THAT(trace.list("late", "", {}), testing::Not(IsEmpty())) << words[0];
  }
}

}  // namespace
}  // namespace plait
