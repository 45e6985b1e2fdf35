#pragma once

#include <filesystem>
#include <string_view>

namespace plait {

/// Makes a folder for this user alone in `PLAIT_CACHE`, or else in the user's cache folder. The
/// path is empty if neither is known, and leads nowhere if the system refuses.
std::filesystem::path make_cache_folder(std::string_view name);

}  // namespace plait
