#include "tests/cuda/stand_in/regions.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>

namespace plait::stand_in {
namespace {

/// A region begins so far into a page, since CUDA promises no better alignment.
constexpr std::size_t lead_bytes = 256;

struct Regions {
  std::recursive_mutex mutex;
  std::map<Address, std::weak_ptr<Region>> by_start;
  int file = ::memfd_create("stand-in card", MFD_CLOEXEC);
  std::uint64_t file_bytes = 0;
};

/// With room after it that is nobody's.
std::size_t mapped_bytes(std::size_t bytes) {
  const std::size_t page = ::getpagesize();
  return ((lead_bytes + bytes + page - 1) / page * page) + page;
}

std::shared_ptr<Region> list(Region::Kind kind, const Region::Name& name, Address start) {
  auto region = std::make_shared<Region>(kind, name, start);
  auto& all = lasting<Regions>();
  const std::scoped_lock lock(all.mutex);
  all.by_start[start] = region;
  return region;
}

Address map_file(int file, const Region::Name& name) {
  void* pages = ::mmap(nullptr, mapped_bytes(name.bytes), PROT_READ | PROT_WRITE, MAP_SHARED, file,
                       static_cast<off_t>(name.offset));
  return pages == MAP_FAILED ? 0 : std::bit_cast<Address>(pages) + lead_bytes;
}

}  // namespace

std::shared_ptr<Region> Region::allocate(Kind kind, std::size_t bytes) {
  auto& all = lasting<Regions>();
  const Name name{::getpid(), all.file, all.file_bytes, bytes, current_card()};
  all.file_bytes += mapped_bytes(bytes);
  require(::ftruncate(all.file, static_cast<off_t>(all.file_bytes)) == 0, out_of_memory);
  const Address start = map_file(all.file, name);
  require(start != 0, out_of_memory);
  if (kind != Kind::pooled) std::memset(std::bit_cast<void*>(start), poison, bytes);
  auto region = list(kind, name, start);
  region->set_open(false);
  return region;
}

std::shared_ptr<Region> Region::import(const Name& name) {
  const std::string path = fmt::format("/proc/{}/fd/{}", name.process, name.file);
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  require(file >= 0, invalid_handle);
  const Address start = map_file(file, name);
  ::close(file);
  require(start != 0, invalid_handle);
  auto region = list(Kind::imported, name, start);
  region->set_open(false);
  return region;
}

std::shared_ptr<Region> Region::enrol(void* host, std::size_t bytes) {
  return list(Kind::registered, {0, -1, 0, bytes, current_card()}, std::bit_cast<Address>(host));
}

std::shared_ptr<Region> Region::find(Address address, std::size_t bytes) {
  auto& all = lasting<Regions>();
  const std::scoped_lock lock(all.mutex);
  const auto after = all.by_start.lower_bound(address + bytes);
  if (after == all.by_start.begin()) return nullptr;
  auto region = std::prev(after)->second.lock();
  return region && region->start + region->name.bytes > address ? region : nullptr;
}

Region::~Region() {
  auto& all = lasting<Regions>();
  const std::scoped_lock lock(all.mutex);
  if (const auto own = all.by_start.find(start); own != all.by_start.end() && own->second.expired())
    all.by_start.erase(own);
  if (kind == Kind::registered) return;
  const std::size_t bytes = mapped_bytes(name.bytes);
  ::munmap(std::bit_cast<void*>(start - lead_bytes), bytes);
  if (kind == Kind::imported) return;
  ::fallocate(name.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(name.offset), static_cast<off_t>(bytes));
}

void Region::set_open(bool is_open) const {
  if (!is_on_card()) return;
  ::mprotect(std::bit_cast<void*>(start - lead_bytes), mapped_bytes(name.bytes),
             is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

Access::~Access() {
  for (const auto& region : regions_) region->set_open(false);
}

bool Access::admits(Address address, std::size_t bytes) {
  for (const auto& region : regions_) {
    if (region->holds(address, bytes)) return true;
  }
  auto region = Region::find(address);
  if (!region || !region->is_live || !region->holds(address, bytes)) return false;
  region->set_open(true);
  regions_.push_back(std::move(region));
  return true;
}

std::byte* Access::reach(Address address, std::size_t bytes) {
  if (!admits(address, bytes)) throw Refusal{illegal_address, describe_access(address, bytes)};
  return std::bit_cast<std::byte*>(address);
}

std::string describe_access(Address address, std::size_t bytes) {
  constexpr std::size_t near = 4096;
  auto region = Region::find(address);
  if (!region && address > near) region = Region::find(address - near, near + lead_bytes);
  if (!region)
    return fmt::format("{} bytes at {:#x}, which is no memory of CUDA's", bytes, address);
  return fmt::format("{} bytes at offset {} of an allocation of {} bytes{}", bytes,
                     static_cast<std::int64_t>(address - region->start), region->name.bytes,
                     region->is_live ? "" : ", which the stream has freed or not yet allocated");
}

}  // namespace plait::stand_in
