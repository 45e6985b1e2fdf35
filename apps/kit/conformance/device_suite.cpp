#include <fmt/format.h>

#include <cstring>
#include <future>
#include <random>

#include "apps/kit/conformance/move_reference.hpp"
#include "apps/kit/conformance/suites.hpp"
#include "interfaces/device/device.hpp"
#include "platform/os/hardware.hpp"
#include "platform/threads/device_threads.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::kit {
namespace {

using HostBytes = std::vector<std::byte>;

/// A device with one queue, outside any runtime. Memory that it hands out lasts as long as it does.
class DeviceRig {
 public:
  explicit DeviceRig(const DeviceType& type) : device(type.make(threads, probe_hardware())) {
    require(device != nullptr, "a device to be made");
    queue = device->make_queue();
  }
  ~DeviceRig() {
    queue.reset();
    threads.stop();
  }

  /// Only a fault of the device takes this long.
  [[nodiscard]] TimePoint deadline() const { return threads.now() + std::chrono::seconds(30); }

  void finish(Ticket ticket) {
    for (const TimePoint end = deadline(); !queue->poll(ticket); std::this_thread::yield())
      require(threads.now() < end, "a ticket to get done");
  }

  HostBytes& random_bytes(std::size_t count) {
    HostBytes& bytes = *kept<HostBytes>(std::make_shared<HostBytes>(count));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
    return bytes;
  }

  /// A copy in the device's memory, at an odd address.
  std::byte* upload(const HostBytes& bytes) {
    std::byte* address = kept<std::byte>(device->allocate(bytes.size() + 1)) + 1;
    finish(queue->copy(address, bytes.data(), bytes.size()));
    return address;
  }

  const HostBytes& download(const std::byte* address, std::size_t count) {
    HostBytes& bytes = random_bytes(count);
    finish(queue->copy(bytes.data(), address, count));
    return bytes;
  }

  DeviceThreads threads{1};
  std::unique_ptr<Device> device;
  std::unique_ptr<Queue> queue;

 private:
  template <class T>
  T* kept(std::shared_ptr<void> memory) {
    return static_cast<T*>(memory_.emplace_back(std::move(memory)).get());
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  std::mt19937 random_{1};
  std::vector<std::shared_ptr<void>> memory_;
};

void check_allocation(DeviceRig& rig) {
  for (const std::size_t bytes : {0, 1, 257, 3 << 20}) {
    const auto first = rig.device->allocate(bytes);
    const auto second = rig.device->allocate(bytes);
    const auto one = reinterpret_cast<std::uintptr_t>(first.get());
    const auto other = reinterpret_cast<std::uintptr_t>(second.get());
    require(bytes == 0 || (one != 0 && other != 0), "an address");
    require(one % 256 == 0 && other % 256 == 0, "memory that is aligned to 256 bytes");
    require(one + bytes <= other || other + bytes <= one, "allocations that do not overlap");
  }
  const auto survivor = rig.device->allocate(64);
  rig.queue.reset();
  rig.device.reset();
}

void check_refusal(DeviceRig& rig) {
  for (const std::size_t bytes : {std::size_t{1} << 60U, SIZE_MAX}) {
    require_error(ErrorKind::system, fmt::format("{} bytes", bytes), [&] {
      try {
        rig.device->allocate(bytes);
      } catch (const Error& error) {
        require(std::strstr(error.what(), fmt::to_string(bytes).c_str()) != nullptr,
                fmt::format("the size in \"{}\"", error.what()));
        throw;
      }
    });
  }
  require(rig.device->allocate(64) != nullptr, "memory after a refusal");
}

void check_copies(DeviceRig& rig) {
  for (const std::size_t count : {0, 1, 255, 100'003}) {
    const HostBytes& bytes = rig.random_bytes(count);
    HostBytes expected = rig.random_bytes(count + 2);
    std::byte* target = rig.upload(expected);
    rig.finish(rig.queue->copy(target + 1, rig.upload(bytes), count));
    std::ranges::copy(bytes, expected.begin() + 1);
    require(rig.download(target, count + 2) == expected,
            fmt::format("a copy of {} bytes to change those and no others", count));
  }
}

/// Random bits, after every pair of zeros, extremes, infinities and NaNs.
const HostBytes& operand_for(DeviceRig& rig, DataType type, std::size_t source, std::size_t count) {
  const TypeTraits& traits = traits_of(type);
  const reference::Bits sign = reference::Bits{1} << (traits.bits - 1);
  const reference::Bits infinity = sign - (sign >> traits.exponent_bits);
  const std::array<reference::Bits, 7> edges{
      0, sign, 1, sign - 1, ~reference::Bits{0}, infinity, sign | infinity};
  HostBytes& bytes = rig.random_bytes(count * size_of(type));
  for (std::size_t i = 0; i < std::min(count, edges.size() * edges.size()); ++i) {
    std::memcpy(&bytes[i * size_of(type)],
                &edges[(source == 0 ? i / edges.size() : i) % edges.size()], size_of(type));
  }
  return bytes;
}

/// The sources lie on the device and the host in turn. The result goes over the first, and to the
/// host.
void check_move(DeviceRig& rig, DataType type, Op op, std::uint32_t source_count,
                std::size_t count) {
  const std::size_t width = size_of(type);
  std::vector<const HostBytes*> operands;
  std::vector<const std::byte*> sources;
  for (std::size_t source = 0; source < source_count; ++source) {
    operands.push_back(&operand_for(rig, type, source, count));
    sources.push_back(source % 2 == 0 ? rig.upload(*operands.back()) : operands.back()->data());
  }
  const std::uint32_t divisor = op == Op::avg ? source_count : 1;
  HostBytes expected(count * width);
  for (std::size_t at = 0; at < expected.size(); at += width) {
    std::vector<reference::Bits> elements(source_count);
    for (std::size_t i = 0; i < source_count; ++i)
      std::memcpy(&elements[i], &(*operands[i])[at], width);
    const reference::Bits result = reference::reduce(type, op, elements, divisor);
    std::memcpy(&expected[at], &result, width);
  }
  HostBytes& on_host = rig.random_bytes(expected.size());
  auto* on_device = const_cast<std::byte*>(sources[0]);
  std::array destinations{on_device, on_host.data()};
  const Ticket ticket = rig.queue->move(
      type, op, {sources.data(), destinations.data(), source_count, 2, expected.size(), divisor});
  std::ranges::fill(sources, nullptr);
  destinations.fill(nullptr);
  rig.finish(ticket);
  require(on_host == expected && rig.download(on_device, expected.size()) == expected,
          fmt::format("the reference's bits for the {} of {} sources of {} {}", name_of(op),
                      source_count, count, name_of(type)));
}

void check_moves(DeviceRig& rig) {
  require(rig.device->supports(DataType::uint8) && rig.device->supports(DataType::int32),
          "uint8 and int32 among its types");
  for (const TypeTraits& row : type_traits) {
    for (std::size_t number = 0; rig.device->supports(row.type) && number < op_names.size();
         ++number) {
      const auto op = static_cast<Op>(number);
      if (is_bitwise(op) && is_float(row.type)) continue;
      check_move(rig, row.type, op, 2, 0);
      for (const std::uint32_t sources : {1, 2, 3}) check_move(rig, row.type, op, sources, 331);
    }
  }
}

/// Adds 1 to a counter on the device, move after move, as far as the queue has room.
class Counting {
 public:
  /// A queue that is still not full after so many keeps up with its caller.
  static constexpr int most_in_a_row = 1000;

  explicit Counting(DeviceRig& rig) : rig_(rig), counter_(rig.upload(HostBytes(4))) {}

  std::vector<Ticket> fill_the_queue() {
    static constexpr std::int32_t one = 1;
    const std::array<const std::byte*, 2> sources{counter_,
                                                  reinterpret_cast<const std::byte*>(&one)};
    std::vector<Ticket> tickets;
    while (tickets.size() < most_in_a_row && rig_.queue->has_room())
      tickets.push_back(
          rig_.queue->move(DataType::int32, Op::sum, {sources.data(), &counter_, 2, 1, 4}));
    require(!tickets.empty(), "room in an idle queue");
    return tickets;
  }

  std::size_t value() {
    std::uint32_t counted = 0;
    std::memcpy(&counted, rig_.download(counter_, sizeof counted).data(), sizeof counted);
    return counted;
  }

 private:
  DeviceRig& rig_;
  std::byte* counter_;
};

void check_tickets(DeviceRig& rig) {
  require(rig.queue->poll(0), "ticket 0 to be done");
  const HostBytes& from = rig.random_bytes(1);
  Ticket previous = rig.queue->copy(rig.random_bytes(1).data(), from.data(), 1);
  require(previous == 1, "tickets to count from 1");
  rig.finish(previous);
  const std::vector<Ticket> tickets = Counting(rig).fill_the_queue();
  rig.finish(tickets.back());
  for (const Ticket ticket : tickets) {
    require(ticket > std::exchange(previous, ticket), "each ticket to be higher than the last");
    require(rig.queue->poll(ticket), "a ticket to be done once a later one is");
  }
}

void check_full_queue(DeviceRig& rig) {
  Counting counting(rig);
  std::size_t moves = 0;
  for (int round = 0; round < 3; ++round) {
    const std::vector<Ticket> tickets = counting.fill_the_queue();
    moves += tickets.size();
    rig.finish(tickets.back());
  }
  require(counting.value() == moves, "each move to run once, after the one before it");
}

void check_doorbell(DeviceRig& rig) {
  const Ticket ticket = Counting(rig).fill_the_queue().back();
  for (const char* when : {"gets done", "is done already"}) {
    const std::uint32_t rings = rig.threads.rings();
    rig.queue->request_wake(ticket);
    const auto has_rung = [&] { return rig.threads.rings() != rings && rig.queue->poll(ticket); };
    require(wait_until(rig.threads, rig.deadline(), has_rung),
            fmt::format("the doorbell to ring for a ticket that {}", when));
  }
}

void check_drain(DeviceRig& rig) {
  constexpr std::size_t count = std::size_t{1} << 18U;
  const std::byte* source = rig.upload(HostBytes(count, std::byte{1}));
  for (const bool destroys : {false, true}) {
    HostBytes& target = rig.random_bytes(count);
    for (int copy = 0; copy < 64 && rig.queue->has_room(); ++copy)
      rig.queue->copy(target.data(), source, count);
    if (destroys) {
      rig.queue = rig.device->make_queue();
    } else {
      rig.queue->drain();
    }
    std::ranges::fill(target, std::byte{0});
    require(rig.queue->has_room(), "room in a queue that has been drained");
    require(rig.download(source, count) == HostBytes(count, std::byte{1}),
            "a queue to work after a drain");
    require(target == HostBytes(count), "nothing to be written after a drain");
  }
}

/// Makes the checks skip themselves where the machine has no such device.
void allow_absence(Checks& checks, const RuntimeOptions& options, const std::string& name) {
  const auto ask = [=]() -> std::optional<std::string> {
    try {
      static_cast<void>(Runtime(options).allocate_on(name, 0));
      return std::nullopt;
    } catch (const Error& error) {
      return error.what();
    }
  };
  // Only once, so that a device which breaks in one check does not count as absent in the next.
  const auto obstacle = [answer = std::async(std::launch::deferred, ask).share()] {
    return answer.get();
  };
  for (Check& check : checks) {
    check.obstacle = obstacle;
    check.run = [obstacle, run = std::move(check.run)] {
      if (!obstacle()) run();
    };
  }
}

}  // namespace

Checks device_suite(const RuntimeOptions& options, const Registry& parts, const std::string& name) {
  Checks checks;
  const auto add = [&](const char* title, void (*check)(DeviceRig&)) {
    checks.push_back({"", title, [check, type = parts.devices()[name]] {
                        DeviceRig rig(*type);
                        check(rig);
                      }});
  };
  add("AllocatesAlignedMemoryThatOutlivesIt", check_allocation);
  add("RefusesMoreMemoryThanThereIs", check_refusal);
  add("CopiesToWithinAndFromItsMemory", check_copies);
  add("MovesEachTypeAndOperationAsTheReferenceDoes", check_moves);
  add("FinishesTicketsInOrder", check_tickets);
  add("LosesNothingWhenItsQueueIsFull", check_full_queue);
  add("RingsTheDoorbell", check_doorbell);
  add("WritesNothingAfterADrain", check_drain);
  const Ranks job{
      .runtime = options, .communicator = {.buffer_mib = 1}, .devices = {name, name, "cpu"}};
  checks.push_back({"", "HoldsTheBuffersOfCollectives", [job] { check_collectives(job); }});
  checks.push_back({"", "HoldsTheBuffersOfMessages", [job] { check_messages(job); }});
  checks.push_back({"", "RunsGraphs", [=] { check_graphs(options, {.device = name}); }});
  checks.push_back(
      {"", "RunsGraphsWithCollectives", [=] { check_graph_on_ranks(options, {.device = name}); }});
  std::ranges::move(kernel_suite(options, name), std::back_inserter(checks));
  if (name == "cuda" && parts.devices().label(name).origin.empty())
    allow_absence(checks, options, name);
  return checks;
}

}  // namespace plait::kit
