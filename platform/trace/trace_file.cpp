// Locks do all the agreeing. They belong to the open file, so they also work between the runtimes
// of one process, and end with a process that is killed. A lock needs no byte to be there:
//
// - Byte 0 is the turn to write.
// - All who hold the file share the byte whose number is the time at which their trace began. So
//   they agree on that time before anything is written, and tell their trace from an earlier one.
// - A process that will hold the file until it ends has a byte between those, to do so only once.

#include "platform/trace/trace_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "plait/error.hpp"
#include "platform/os/file_lock.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;

constexpr off_t turn_byte = 0;
constexpr off_t first_time_byte = off_t{1} << 32U;
constexpr std::string_view heading_start = R"({"traceEvents":[{"ph":"M","name":"plait_trace",)";
constexpr std::string_view ending_start = R"(],"displayTimeUnit":"ns","otherData":{)";
constexpr std::string_view ending_end = "}}\n";

struct flock lock_of(short type, off_t byte) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

bool try_lock(int file, short type, off_t byte) {
  const struct flock lock = lock_of(type, byte);
  if (::fcntl(file, F_OFD_SETLK, &lock) == 0) return true;
  check_errno(errno == EAGAIN || errno == EACCES || errno == EINTR);
  return false;
}

/// A byte that another open file has locked, among `bytes` from `first` on; 0 stands for all.
std::optional<off_t> locked_byte(int file, off_t first, off_t bytes) {
  struct flock lock = lock_of(F_WRLCK, first);
  lock.l_len = bytes;
  check_errno(::fcntl(file, F_OFD_GETLK, &lock) == 0);
  return lock.l_type == F_UNLCK ? std::nullopt : std::optional(lock.l_start);
}

void hold_until_exit(int file) {
  utsname system{};
  ::uname(&system);
  const std::size_t process =
      std::hash<std::string>()(fmt::format("{} {}", std::data(system.nodename), ::getpid()));
  const off_t byte = 1 + static_cast<off_t>(process % (first_time_byte - 2));
  if (!locked_byte(file, byte, 1) && try_lock(file, F_RDLCK, byte)) keep_locks_until_exit(file);
}

/// It polls, since the holder may be a process that is stopped.
class TurnLock {
 public:
  TurnLock(int file, std::chrono::seconds patience) : file_(file) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!try_lock(file, F_WRLCK, turn_byte)) {
      if (std::chrono::steady_clock::now() > deadline) return;
      std::this_thread::sleep_for(1ms);
    }
    is_held_ = true;
  }
  TurnLock(const TurnLock&) = delete;
  TurnLock& operator=(const TurnLock&) = delete;
  ~TurnLock() {
    const struct flock lock = lock_of(F_UNLCK, turn_byte);
    ::fcntl(file_, F_OFD_SETLK, &lock);
  }

  explicit operator bool() const { return is_held_; }

 private:
  int file_;
  bool is_held_ = false;
};

struct stat status_of(int file) {
  struct stat status {};
  check_errno(::fstat(file, &status) == 0);
  return status;
}

std::string read_at(int file, off_t offset, std::size_t bytes) {
  std::string text(bytes, '\0');
  const ssize_t count = ::pread(file, text.data(), bytes, offset);
  check_errno(count >= 0);
  text.resize(count);
  return text;
}

void write_at(int file, off_t offset, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::pwrite(file, text.data(), text.size(), offset);
    check_errno(count > 0);
    text.remove_prefix(count);
    offset += count;
  }
}

std::string ending_with(std::string_view summary) {
  return fmt::format("{}{}{}", ending_start, summary, ending_end);
}

/// The first line. It has a fixed length, so that it can be rewritten in place. It is an event,
/// since some viewers read no further than a key that they do not know.
struct Heading {
  std::uint64_t unix_ns = 0;
  std::uint64_t runtimes = 0;

  [[nodiscard]] std::string text() const {
    return fmt::format(R"({}"pid":1,"tid":0,"args":{{"unix_ns":"{:020}","runtimes":"{:020}"}}}})"
                       "\n",
                       heading_start, unix_ns, runtimes);
  }

  /// Nothing unless it is that of the trace which began then.
  static std::optional<Heading> read(int file, std::int64_t unix_ns) {
    Heading heading;
    const std::string blank = heading.text();
    const std::string found = read_at(file, 0, blank.size());
    if (found.size() != blank.size()) return std::nullopt;
    const std::string zeros(20, '0');
    std::size_t at = 0;
    for (std::uint64_t* field : {&heading.unix_ns, &heading.runtimes}) {
      at = blank.find(zeros, at) + zeros.size();
      std::from_chars(&found[at - zeros.size()], &found[at], *field);
    }
    if (heading.text() != found || std::cmp_not_equal(heading.unix_ns, unix_ns))
      return std::nullopt;
    return heading;
  }
};

/// Where the whole lines of events end, and the summary if one follows them.
TraceFile::Turn find_end(int file) {
  const off_t size = status_of(file).st_size;
  for (off_t bytes = 4096;; bytes *= 8) {
    const off_t start = std::max<off_t>(size - bytes, 0);
    const std::string tail = read_at(file, start, size - start);
    const std::size_t before = tail.rfind('\n', tail.size() - 2);
    if (before == std::string::npos && start > 0) continue;
    const std::size_t line_start = before + 1;  // 0 if the heading is all there is.
    std::string_view line = std::string_view(tail).substr(line_start);
    if (!line.ends_with('\n')) return {start + line_start, ""};
    if (!line.starts_with(ending_start) || !line.ends_with(ending_end))
      return {static_cast<std::uint64_t>(size), ""};
    line.remove_prefix(ending_start.size());
    line.remove_suffix(ending_end.size());
    return {start + line_start, std::string(line)};
  }
}

/// Cutting comes first, so that a writer which is killed leaves at most a part of one line.
void replace_from(int file, off_t offset, std::string_view text) {
  check_errno(::ftruncate(file, offset) == 0);
  write_at(file, offset, text);
}

Heading begin_trace(int file, std::int64_t unix_ns) {
  const Heading heading{.unix_ns = static_cast<std::uint64_t>(unix_ns)};
  replace_from(file, 0, heading.text() + ending_with(""));
  return heading;
}

[[noreturn]] void refuse(const std::string& path, std::string_view reason,
                         std::string_view wanted = "a file that can be written and locked") {
  throw Error(ErrorKind::invalid_argument,
              fmt::format("cannot write the trace \"{}\": {}; give PLAIT_TRACE or --trace {}", path,
                          reason, wanted));
}

int open_or_refuse(const std::string& path) {
  const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  if (file < 0) refuse(path, std::generic_category().message(errno));
  return file;
}

}  // namespace

TraceFile::TraceFile(const std::string& path) : file_([&] { return open_or_refuse(path); }) {
  const int file = file_.get();
  try {
    if (!S_ISREG(status_of(file).st_mode)) refuse(path, "it is not a regular file");
    const TurnLock turn(file, 20s);
    if (!turn) refuse(path, "another process keeps it locked");
    const std::string start = read_at(file, 0, heading_start.size());
    if (!start.empty() && start != heading_start)
      refuse(path, "it holds something other than a trace", "another name, or remove the file");
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    unix_ns_ = locked_byte(file, first_time_byte, 0).value_or(now.count());
    if (!try_lock(file, F_RDLCK, unix_ns_)) refuse(path, "another process keeps it locked");
    if (start.empty()) begin_trace(file, unix_ns_);
  } catch (const std::system_error& error) {
    refuse(path, error.code().message());
  }
}

bool TraceFile::holds_earlier_trace() const {
  try {
    return !Heading::read(file_.get(), unix_ns_);
  } catch (const std::system_error&) {
    return true;
  }
}

TraceFile::Outcome TraceFile::enter() {
  const int file = file_.get();
  try {
    const TurnLock lock(file, 1s);
    if (!lock) return Outcome::busy;
    const std::optional<Heading> found = Heading::read(file, unix_ns_);
    Heading heading = found ? *found : begin_trace(file, unix_ns_);
    ++heading.runtimes;
    write_at(file, 0, heading.text());
    hold_until_exit(file);
    runtime_number_ = static_cast<int>(heading.runtimes);
    return Outcome::written;
  } catch (const std::system_error&) {
    return Outcome::failed;
  }
}

TraceFile::Outcome TraceFile::take_turn(const std::function<void(Turn&)>& edit) {
  const int file = file_.get();
  try {
    const TurnLock lock(file, 1s);
    if (!lock) return Outcome::busy;
    if (!Heading::read(file, unix_ns_)) return Outcome::failed;
    Turn turn = find_end(file);
    const auto end = static_cast<off_t>(turn.file_bytes);
    const std::string old_ending = ending_with(turn.summary);
    edit(turn);
    turn.events += ending_with(turn.summary);
    try {
      replace_from(file, end, turn.events);
    } catch (const std::system_error&) {
      replace_from(file, end, old_ending);
      throw;
    }
    return Outcome::written;
  } catch (const std::system_error&) {
    return Outcome::failed;
  }
}

}  // namespace plait
