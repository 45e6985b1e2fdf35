#pragma once

#include <filesystem>
#include <optional>

#include "interfaces/host/descriptor.hpp"
#include "platform/os/signals_blocked.hpp"

namespace plait {

/// The next content of a regular file, which nobody sees until `commit`.
///
/// It has no name, so it ends with its process. It needs one only for the moment before it replaces
/// a file, or all along on a file system without O_TMPFILE. If the process is killed then, the next
/// draft that gets a name in that folder removes it. A failure is a `std::system_error`.
class Draft {
 public:
  /// `target` is no symbolic link. If it exists, the draft gets its owner and permissions.
  explicit Draft(std::filesystem::path target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  [[nodiscard]] int descriptor() const { return file_.get(); }

  /// Returns once the content is on the disk, under the target's name.
  void commit();

 private:
  void create_with_name(mode_t permissions);

  std::filesystem::path target_;
  /// Ctrl-C must not end the process while the draft has a name.
  std::optional<SignalsBlocked> signals_;
  /// Empty while it has none.
  std::filesystem::path name_;
  Descriptor file_;
};

}  // namespace plait
