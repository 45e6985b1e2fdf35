// NumPy's .npy files.

#include <sys/mman.h>
#include <unistd.h>

#include <functional>
#include <numeric>
#include <utility>

#include "apps/npy/npy.hpp"
#include "interfaces/host/descriptor.hpp"
#include "tests/fuzz/refusal.hpp"
#include "tests/fuzz/targets.hpp"

namespace plait::fuzz {

void arrays(std::string_view bytes) {
  const Descriptor file(::memfd_create("array", MFD_CLOEXEC));
  require(std::cmp_equal(::write(file.get(), bytes.data(), bytes.size()), bytes.size()),
          "the file is written");
  allow(ErrorKind::invalid_argument, [&] {
    const npy::Array array =
        npy::read("/proc/self/fd/" + std::to_string(file.get()), npy::Booleans::as_uint8);
    require(array.bytes.size() == std::reduce(array.shape.begin(), array.shape.end(),
                                              size_of(array.type), std::multiplies()),
            "an array has the elements of its shape");
    require(array.bytes.size() < bytes.size(), "an array is smaller than its file");
  });
}

}  // namespace plait::fuzz
