#include "platform/net/user_secret.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "interfaces/host/descriptor.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"
#include "platform/os/random.hpp"
#include "platform/os/read_file.hpp"
#include "platform/os/system_error.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

constexpr std::size_t most_secret_bytes = 4096;

/// Ranks race to do this, on NFS too. The first link wins, and nobody sees half a secret.
void create_secret(const std::filesystem::path& path) {
  ::mkdir(path.parent_path().c_str(), S_IRWXU);
  const std::string draft = path.string() + "." + random_hex(8);
  const std::string secret = random_hex(32) + "\n";
  const Descriptor file(
      ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const bool exists =
      file && ::write(file.get(), secret.data(), secret.size()) == std::ssize(secret) &&
      ::fsync(file.get()) == 0 && (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int cause = errno;
  ::unlink(draft.c_str());
  if (!exists) throw_system_error(fmt::format("create \"{}\"", path.string()), cause);
}

std::string read_secret(const std::filesystem::path& path) {
  const auto unfit = [&](std::string_view why) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("\"{}\" {}; delete it to get a new one", path.string(), why));
  };
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    create_secret(path);
    if (::stat(path.c_str(), &status) != 0)
      throw_system_error(fmt::format("read \"{}\"", path.string()));
  }
  if (status.st_uid != ::geteuid()) throw unfit("belongs to another user");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) throw unfit("is open to other users");
  std::string secret = without_spaces(read_file(path, most_secret_bytes));
  if (secret.empty()) throw unfit("is empty");
  return secret;
}

}  // namespace

std::string user_secret() {
  try {
    const std::optional<std::string> home = variable("HOME");
    if (!home) throw Error(ErrorKind::invalid_argument, "HOME is not set");
    return read_secret(std::filesystem::path(*home) / ".plait/secret");
  } catch (const Error& error) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("a job on a network needs a secret, but {} cannot serve ({}): set "
                            "PLAIT_SECRET to the same long random text on all ranks",
                            user_secret_file, error.what()));
  }
}

}  // namespace plait
