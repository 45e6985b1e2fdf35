#include "platform/os/cpu_quota.hpp"

#include <charconv>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace plait {
namespace {

namespace fs = std::filesystem;

enum class CgroupVersion { v1, v2 };

struct CgroupMount {
  CgroupVersion version;
  fs::path top;  ///< The cgroup that appears at `directory`.
  fs::path directory;
};

bool lists_cpu(const std::string& comma_separated) {
  return ("," + comma_separated + ",").find(",cpu,") != std::string::npos;
}

/// The mount table writes a space or a backslash in a path as a backslash and three octal digits.
std::string unescape(std::string path) {
  for (auto at = path.find('\\'); at != std::string::npos && at + 4 <= path.size();
       at = path.find('\\', at + 1)) {
    unsigned char code = '\\';
    std::from_chars(path.data() + at + 1, path.data() + at + 4, code, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

/// The mounts that may hold a CPU quota.
std::vector<CgroupMount> cgroup_mounts(const fs::path& root) {
  std::vector<CgroupMount> mounts;
  std::ifstream table(root / "proc/self/mountinfo");
  // A line is: id parent device top directory ... - type source options
  for (std::string line; std::getline(table, line);) {
    if (line.find(" - cgroup") == std::string::npos) continue;
    std::istringstream fields(line);
    std::string skipped, top, directory, type, options;
    fields >> skipped >> skipped >> skipped >> top >> directory;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (type != "cgroup2" && !lists_cpu(options)) continue;
    mounts.push_back({type == "cgroup2" ? CgroupVersion::v2 : CgroupVersion::v1, unescape(top),
                      root / fs::path(unescape(directory)).relative_path()});
  }
  return mounts;
}

/// Empty if the process has no cgroup of that version.
fs::path own_cgroup(const fs::path& root, CgroupVersion version) {
  std::ifstream table(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(table, id, ':') &&
                                          std::getline(table, controllers, ':') &&
                                          std::getline(table, path);) {
    if (version == CgroupVersion::v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return {};
}

/// The limit set on one cgroup. No limit reads as "max" in version 2, and as -1 in version 1.
std::optional<double> quota_of(const fs::path& directory, CgroupVersion version) {
  std::int64_t quota_us = 0;
  std::int64_t period_us = 0;
  if (version == CgroupVersion::v2) {
    std::ifstream(directory / "cpu.max") >> quota_us >> period_us;
  } else {
    std::ifstream(directory / "cpu.cfs_quota_us") >> quota_us;
    std::ifstream(directory / "cpu.cfs_period_us") >> period_us;
  }
  if (quota_us <= 0 || period_us <= 0) return std::nullopt;
  return static_cast<double>(quota_us) / static_cast<double>(period_us);
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  for (const CgroupMount& mount : cgroup_mounts(root)) {
    fs::path below_top = own_cgroup(root, mount.version).lexically_relative(mount.top);
    if (below_top.empty() || *below_top.begin() == "..") continue;
    for (;; below_top = below_top.parent_path()) {
      const std::optional<double> quota = quota_of(mount.directory / below_top, mount.version);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (below_top.empty()) break;
    }
  }
  return tightest;
}

}  // namespace plait
