#include "components/transport_manager/links/verbs_seal.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "plait/error.hpp"
#include "platform/net/tls/record_socket.hpp"

namespace plait {

void VerbsSeal::seal(std::uint32_t immediate, std::span<std::byte> bytes) {
  sealer_.seal(std::as_bytes(std::span(&immediate, 1)), std::array{std::as_bytes(bytes)},
               bytes.data());
  if (sealer_.is_worn()) sealer_.update();
}

void VerbsSeal::open(std::uint32_t immediate, std::span<const std::byte> written, std::byte* copy) {
  std::ranges::copy(written, copy);
  if (!opener_.open(std::as_bytes(std::span(&immediate, 1)), {copy, written.size()}, copy))
    refuse();
  if (opener_.is_worn()) opener_.update();
}

void VerbsSeal::refuse() { throw Error(ErrorKind::system, std::string(tls::was_altered)); }

}  // namespace plait
