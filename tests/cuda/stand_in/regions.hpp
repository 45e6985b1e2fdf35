#pragma once

// The memory that a card can address. Its own is mapped with no access, but for the moments in
// which a step uses it, so the host faults on it. It lies in a file that other processes can map.

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "tests/cuda/stand_in/calls.hpp"

namespace plait::stand_in {

/// A NaN in each floating-point type.
constexpr int poison = 0xff;

class Region {
 public:
  enum class Kind { allocated, pooled, imported, pinned, registered };

  /// Where another process finds it.
  struct Name {
    int process;
    int file;
    std::uint64_t offset;
    std::uint64_t bytes;
    int card;
  };

  static std::shared_ptr<Region> allocate(Kind kind, std::size_t bytes);
  static std::shared_ptr<Region> import(const Name& name);
  static std::shared_ptr<Region> enrol(void* host, std::size_t bytes);
  /// One that has any of these bytes, or null.
  static std::shared_ptr<Region> find(Address address, std::size_t bytes = 1);

  Region(Kind of_kind, const Name& named, Address at) : kind(of_kind), name(named), start(at) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  [[nodiscard]] bool is_on_card() const { return kind < Kind::pinned; }
  [[nodiscard]] bool holds(Address address, std::size_t bytes) const {
    return address - start <= name.bytes && bytes <= name.bytes - (address - start);
  }
  void set_open(bool is_open) const;

  const Kind kind;
  const Name name;
  const Address start;
  /// A pool's is so only between two points of a stream.
  std::atomic<bool> is_live = true;
};

/// Opens the regions that one step uses, until it ends.
class Access {
 public:
  Access() = default;
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access();

  /// Whether all these bytes lie in one live region.
  bool admits(Address address, std::size_t bytes);
  /// The same, but it throws the card's fault.
  std::byte* reach(Address address, std::size_t bytes);

 private:
  std::vector<std::shared_ptr<Region>> regions_;
};

/// Says where an address lies, for a fault's message.
std::string describe_access(Address address, std::size_t bytes);

}  // namespace plait::stand_in
