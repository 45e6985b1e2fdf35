#include "platform/os/read_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <vector>

#include "interfaces/host/descriptor.hpp"
#include "plait/error.hpp"
#include "platform/os/system_error.hpp"

namespace plait {

std::string read_file(const std::filesystem::path& path, std::size_t most_bytes) {
  const auto check_size = [&](std::size_t bytes) {
    if (bytes <= most_bytes) return;
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("\"{}\" is larger than the limit of {} bytes", path.string(), most_bytes));
  };
  const std::string action = fmt::format("read \"{}\"", path.string());
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) throw_system_error(action);

  std::string content;
  if (S_ISREG(status.st_mode)) {
    check_size(status.st_size);
    content.reserve(status.st_size);
  }
  std::vector<char> chunk(std::size_t{64} << 10U);
  while (const ssize_t bytes = ::read(file.get(), chunk.data(), chunk.size())) {
    if (bytes < 0 && errno == EINTR) continue;
    if (bytes < 0) throw_system_error(action);
    check_size(content.size() + bytes);
    content.append(chunk.data(), bytes);
  }
  return content;
}

}  // namespace plait
