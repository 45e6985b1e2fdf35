#include "platform/tls/record_key.hpp"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <algorithm>
#include <string_view>

#include "platform/tls/library.hpp"

namespace plait::tls {
namespace {

constexpr unsigned char key_bytes = 16;

const unsigned char* in(const void* bytes) { return static_cast<const unsigned char*>(bytes); }

/// HKDF-Expand-Label with no context, of which the first `bytes` count. OpenSSL's would allocate.
Secret expand(const Secret& secret, std::string_view label, unsigned char bytes) {
  const std::array<unsigned char, 3> before{0, bytes, static_cast<unsigned char>(label.size())};
  const std::array<unsigned char, 2> after{0, 1};
  crypto_auth_hmacsha256_state state;
  ::crypto_auth_hmacsha256_init(&state, secret.data(), secret.size());
  ::crypto_auth_hmacsha256_update(&state, before.data(), before.size());
  ::crypto_auth_hmacsha256_update(&state, in(label.data()), label.size());
  ::crypto_auth_hmacsha256_update(&state, after.data(), after.size());
  Secret result;
  ::crypto_auth_hmacsha256_final(&state, result.data());
  return result;
}

std::array<OSSL_PARAM, 2> tag_at(const std::byte* tag) {
  return {
      {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, const_cast<std::byte*>(tag), tag_bytes),
       OSSL_PARAM_END}};
}

}  // namespace

void RecordKey::Free::operator()(EVP_CIPHER_CTX* context) const { ::EVP_CIPHER_CTX_free(context); }

RecordKey::RecordKey(const Secret& secret, Use use, std::uint64_t records_per_key)
    : secret_(secret), records_per_key_(records_per_key) {
  const Library library;
  context_.reset(::EVP_CIPHER_CTX_new());
  require(context_ && ::EVP_CipherInit_ex2(context_.get(), library.cipher(), nullptr, nullptr,
                                           use == Use::sealing ? 1 : 0, nullptr) == 1,
          "set up a cipher");
  derive();
}

void RecordKey::derive() {
  const Secret key = expand(secret_, "tls13 key", key_bytes);
  std::copy_n(expand(secret_, "tls13 iv", iv_.size()).begin(), iv_.size(), iv_.begin());
  require(::EVP_CipherInit_ex2(context_.get(), nullptr, key.data(), nullptr, -1, nullptr) == 1,
          "set a cipher's key");
  number_ = wear_ = 0;
}

void RecordKey::update() {
  secret_ = expand(secret_, "tls13 traffic upd", secret_.size());
  derive();
}

bool RecordKey::begin(Bytes header) {
  auto nonce = iv_;
  for (std::size_t i = 0; i < sizeof number_; ++i)
    nonce[nonce.size() - 1 - i] ^= static_cast<unsigned char>(number_ >> (8 * i));
  ++number_;
  return ::EVP_CipherInit_ex2(context_.get(), nullptr, nullptr, nonce.data(), -1, nullptr) == 1 &&
         transform(header, nullptr);
}

bool RecordKey::transform(Bytes from, std::byte* to) {
  int written = 0;
  return from.empty() ||
         ::EVP_CipherUpdate(context_.get(), reinterpret_cast<unsigned char*>(to), &written,
                            in(from.data()), static_cast<int>(from.size())) == 1;
}

bool RecordKey::end(std::size_t bytes) {
  wear_ += 1 + (bytes / (most_record_bytes + 2));
  unsigned char nothing = 0;
  int written = 0;
  return ::EVP_CipherFinal_ex(context_.get(), &nothing, &written) == 1;
}

void RecordKey::seal(Bytes header, std::span<const Bytes> pieces, std::byte* to) {
  bool succeeded = begin(header);
  std::size_t bytes = 0;
  for (const Bytes piece : pieces) {
    succeeded = succeeded && transform(piece, to + bytes);
    bytes += piece.size();
  }
  require(succeeded && end(bytes) &&
              ::EVP_CIPHER_CTX_get_params(context_.get(), tag_at(to + bytes).data()) == 1,
          "encrypt");
}

bool RecordKey::open(Bytes header, Bytes sealed, std::byte* to) {
  if (sealed.size() < tag_bytes) return false;
  const std::size_t bytes = sealed.size() - tag_bytes;
  require(begin(header) &&
              ::EVP_CIPHER_CTX_set_params(context_.get(), tag_at(&sealed[bytes]).data()) == 1 &&
              transform(sealed.first(bytes), to),
          "decrypt");
  return end(bytes);
}

}  // namespace plait::tls
