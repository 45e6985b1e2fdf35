// The driver's calls that load and launch kernels.

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstring>
#include <fstream>

#include "tests/cuda/stand_in/block.hpp"
#include "tests/cuda/stand_in/image.hpp"
#include "tests/cuda/stand_in/streams.hpp"

namespace plait::stand_in {
namespace {

struct Module {
  int card = 0;
  std::shared_ptr<void> library;
  std::vector<void*> functions;
};

struct Function {
  std::string name;
  const KernelEntry* entry;
  std::weak_ptr<Module> module;
  unsigned most_shared_bytes = 48 * 1024;
};

std::shared_ptr<void> open_image(const char* bytes, std::size_t size) {
  const std::filesystem::path path = scratch_path();
  std::ofstream(path, std::ios::binary).write(bytes, static_cast<std::streamsize>(size));
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::filesystem::remove(path);
  if (library == nullptr) throw Refusal{invalid_image, ::dlerror()};
  return {library, ::dlclose};
}

std::vector<std::byte> argument_of(const KernelEntry& entry, void** parameters, void** extra) {
  require((parameters == nullptr) != (extra == nullptr), invalid_value,
          "the argument is given in neither way, or in both");
  const void* start = parameters != nullptr ? parameters[0] : nullptr;
  std::size_t bytes = parameters != nullptr ? entry.argument_bytes : 0;
  for (; extra != nullptr && extra[0] != nullptr; extra += 2) {
    const auto key = std::bit_cast<std::uintptr_t>(extra[0]);
    require(key <= 2, invalid_value, "an unknown key in `extra`");
    if (key == 1) start = extra[1];
    if (key == 2) bytes = *static_cast<std::size_t*>(extra[1]);
  }
  if (start == nullptr || bytes != entry.argument_bytes) {
    throw Refusal{invalid_value, fmt::format("the argument has {} bytes, and the kernel takes {}",
                                             bytes, entry.argument_bytes)};
  }
  require(bytes <= (driver_version() < 12010 ? 4096 : 32764), invalid_value,
          "the argument is too large");
  return {static_cast<const std::byte*>(start), static_cast<const std::byte*>(start) + bytes};
}

}  // namespace

const std::filesystem::path& library_path() {
  static const auto& path = *[] {
    Dl_info info{};
    ::dladdr(reinterpret_cast<void*>(&scratch_path), &info);
    return new std::filesystem::path(std::filesystem::canonical(info.dli_fname));
  }();
  return path;
}

std::filesystem::path scratch_path() {
  static std::atomic<long> count = 0;
  const char* chosen = std::getenv("PLAIT_STAND_IN_FOLDER");
  const std::filesystem::path folder =
      chosen != nullptr ? chosen : library_path().parent_path() / "compiled";
  std::filesystem::create_directories(folder);
  return folder / fmt::format("scratch-{}-{}", ::getpid(), ++count);
}

// NOLINTBEGIN(readability-identifier-naming)

PLAIT_ENTRY int cuModuleLoadData(void** handle, const char* image) {
  return serve(__func__, Needs::context, [&] {
    ImageHeader header;
    std::memcpy(&header, image, sizeof header);
    require(header.mark == ImageHeader::own_mark, invalid_image,
            "it is not of the stand-in's NVRTC; has the process loaded the real one?");
    require(header.capability == capability(), no_binary_for_card, "it is for another card");
    auto module = std::make_shared<Module>();
    module->card = current_card();
    module->library = open_image(image + sizeof header, header.bytes);
    *handle = handles<Module>().add(module);
  });
}

PLAIT_ENTRY int cuModuleUnload(void* handle) {
  return serve(__func__, Needs::context, [&] {
    await_all();
    for (void* function : handles<Module>()[handle]->functions)
      handles<Function>().remove(function);
    handles<Module>().remove(handle);
  });
}

PLAIT_ENTRY int cuModuleGetFunction(void** function, void* handle, const char* name) {
  return serve(__func__, Needs::context, [&] {
    const auto& module = handles<Module>()[handle];
    const auto* entry = static_cast<const KernelEntry*>(
        ::dlsym(module->library.get(), fmt::format("entry_of_{}", name).c_str()));
    require(entry != nullptr, not_found, "the module has no kernel of that name");
    *function = handles<Function>().add(std::make_shared<Function>(Function{name, entry, module}));
    module->functions.push_back(*function);
  });
}

PLAIT_ENTRY int cuFuncSetAttribute(void* function, int attribute, int value) {
  return serve(__func__, Needs::context, [&] {
    require(attribute == 8, invalid_value, "the stand-in lacks that attribute");
    require(value >= 0 && value <= most_shared_bytes(), invalid_value,
            "a block cannot have so much shared memory");
    handles<Function>()[function]->most_shared_bytes = value;
  });
}

PLAIT_ENTRY int cuLaunchKernel(void* handle, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                               unsigned threads, unsigned threads_y, unsigned threads_z,
                               unsigned shared_bytes, void* stream, void** parameters,
                               void** extra) {
  return serve(__func__, Needs::context, [&] {
    const Function& function = *handles<Function>()[handle];
    require(function.module.lock()->card == current_card(), invalid_handle,
            "the kernel is of another context");
    require(blocks_y == 1 && blocks_z == 1 && threads_y == 1 && threads_z == 1, not_supported,
            "the stand-in has only the dimension x");
    require(blocks > 0 && blocks <= INT32_MAX, invalid_value, "a grid has 1 to 2^31 - 1 blocks");
    require(threads > 0 && threads <= std::min(most_block_threads, function.entry->most_threads),
            invalid_value, "a block has no threads, or too many");
    require(shared_bytes <= function.most_shared_bytes, invalid_value,
            "it is more shared memory than the kernel's attribute allows");
    Launch launch{function.name, function.entry, blocks,
                  threads,       shared_bytes,   argument_of(*function.entry, parameters, extra)};
    enqueue(stream, {[launch = std::move(launch), module = function.module] {
              const auto held = module.lock();
              require(held != nullptr, illegal_instruction, "a kernel's module is unloaded");
              run_kernel(launch);
            }});
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace plait::stand_in
