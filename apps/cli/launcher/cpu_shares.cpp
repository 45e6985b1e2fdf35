#include "apps/cli/launcher/cpu_shares.hpp"

#include <hwloc.h>

#include <algorithm>
#include <climits>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "plait/error.hpp"
#include "platform/os/hardware.hpp"

namespace plait {
namespace {

using Hardware = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

void require(int result) {
  if (result < 0) throw Error(ErrorKind::system, "cannot read the layout of this machine's CPUs");
}

Bitmap bitmap_of(const Cpus& cpus) {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const int cpu : cpus) require(hwloc_bitmap_set(bitmap.get(), cpu));
  return bitmap;
}

Cpus cpus_in(hwloc_const_bitmap_t bitmap) {
  Cpus cpus;
  for (int cpu = hwloc_bitmap_first(bitmap); cpu >= 0; cpu = hwloc_bitmap_next(bitmap, cpu))
    cpus.push_back(cpu);
  return cpus;
}

Hardware whole_machine() {
  hwloc_topology_t created = nullptr;
  require(hwloc_topology_init(&created));
  Hardware topology(created, hwloc_topology_destroy);
  if (!tells_cpu_layout()) {
    // Each CPU is taken for a core.
    const std::string layout = "pu:" + std::to_string(allowed_cpus().back() + 1);
    require(hwloc_topology_set_synthetic(created, layout.c_str()));
  }
  require(hwloc_topology_load(created));
  return topology;
}

Hardware restricted_to(const Cpus& cpus, Hardware topology) {
  require(hwloc_topology_restrict(topology.get(), bitmap_of(cpus).get(),
                                  HWLOC_RESTRICT_FLAG_REMOVE_CPULESS));
  return topology;
}

class CpuDivision {
 public:
  using Border = int CpuPlace::*;

  CpuDivision(const Cpus& cpus, int ranks) : machine_(restricted_to(cpus, whole_machine())) {
    const Cpus known = cpus_in(hwloc_get_root_obj(machine_.get())->cpuset);
    places_.resize(std::max<std::size_t>(places_.size(), known.back() + 1));
    may_span_nodes_ = std::cmp_less(ranks, parts_of(known, &CpuPlace::numa_node).size());
    const std::vector<Border> borders{&CpuPlace::package, &CpuPlace::numa_node};
    divide(known, ranks, borders);
  }

  std::vector<Cpus> take() { return std::move(shares_); }

 private:
  /// In the order of their first CPUs.
  [[nodiscard]] std::vector<Cpus> parts_of(const Cpus& cpus, Border border) const {
    std::vector<Cpus> parts;
    std::map<int, std::size_t> indices;
    for (const int cpu : cpus) {
      const auto [entry, is_new] = indices.try_emplace(places_[cpu].*border, parts.size());
      if (is_new) parts.emplace_back();
      parts[entry->second].push_back(cpu);
    }
    return parts;
  }

  void divide(const Cpus& cpus, int ranks, std::span<const Border> borders) {
    if (ranks == 0) return;
    if (borders.empty()) return divide_node(cpus, ranks);
    const std::vector<Cpus> parts = parts_of(cpus, borders.front());
    const bool may_join = may_span_nodes_ || parts_of(cpus, &CpuPlace::numa_node).size() == 1;
    if (may_join && std::cmp_less(ranks, parts.size())) return give_whole(parts, ranks);
    const std::vector<int> counts = spread(parts, ranks);
    for (std::size_t part = 0; part < parts.size(); ++part)
      divide(parts[part], counts[part], borders.subspan(1));
  }

  /// How many ranks each part takes. The slowest rank sets the pace, so each goes where it gets the
  /// most cores, and a part that is much smaller than the others may stay empty.
  [[nodiscard]] std::vector<int> spread(const std::vector<Cpus>& parts, int ranks) const {
    std::vector<double> cores;
    cores.reserve(parts.size());
    for (const Cpus& part : parts)
      cores.push_back(static_cast<double>(parts_of(part, &CpuPlace::core).size()));
    std::vector<int> counts(parts.size());
    const auto offer = [&](std::size_t part) {
      return std::pair(cores[part] / (counts[part] + 1), -counts[part]);
    };
    for (int rank = 0; rank < ranks; ++rank) {
      std::size_t best = 0;
      for (std::size_t part = 1; part < parts.size(); ++part) {
        if (offer(part) > offer(best)) best = part;
      }
      ++counts[best];
    }
    return counts;
  }

  void give_whole(const std::vector<Cpus>& parts, int ranks) {
    const std::size_t first = shares_.size();
    shares_.resize(first + ranks);
    for (std::size_t part = 0; part < parts.size(); ++part) {
      Cpus& share = shares_[first + (part * ranks / parts.size())];
      share.insert(share.end(), parts[part].begin(), parts[part].end());
      std::ranges::sort(share);
    }
  }

  void divide_node(const Cpus& cpus, int ranks) {
    hwloc_topology_t copy = nullptr;
    require(hwloc_topology_dup(&copy, machine_.get()));
    const Hardware node = restricted_to(cpus, {copy, hwloc_topology_destroy});
    hwloc_obj_t root = hwloc_get_root_obj(node.get());
    std::vector<hwloc_cpuset_t> sets(ranks);
    require(hwloc_distrib(node.get(), &root, 1, sets.data(), ranks, INT_MAX, 0));
    for (hwloc_cpuset_t set : sets)
      shares_.push_back(cpus_in(Bitmap(set, hwloc_bitmap_free).get()));
  }

  Hardware machine_;
  std::vector<CpuPlace> places_ = cpu_places();
  bool may_span_nodes_ = false;
  std::vector<Cpus> shares_;
};

}  // namespace

int allowed_cores() {
  const Hardware topology = restricted_to(allowed_cpus(), whole_machine());
  const int depth = hwloc_get_type_or_below_depth(topology.get(), HWLOC_OBJ_CORE);
  return static_cast<int>(hwloc_get_nbobjs_by_depth(topology.get(), depth));
}

Cpus described_cpus() {
  if (!tells_cpu_layout()) return allowed_cpus();
  const Hardware topology = whole_machine();
  if (hwloc_topology_is_thissystem(topology.get()) != 0) return allowed_cpus();
  return cpus_in(hwloc_get_root_obj(topology.get())->cpuset);
}

std::vector<Cpus> share_cpus(const Cpus& cpus, int ranks) {
  return CpuDivision(cpus, ranks).take();
}

}  // namespace plait
