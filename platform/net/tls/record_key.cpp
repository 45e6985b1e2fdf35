// The cipher is libgcrypt's, which unlike that of OpenSSL 3.0 uses the CPU's vector AES.

#include "platform/net/tls/record_key.hpp"

#include <algorithm>
#include <string>
#include <string_view>

#include "platform/net/gcrypt.hpp"

namespace plait::tls {
namespace {

constexpr char key_bytes = 16;

/// HKDF-Expand-Label with no context, of which the first `bytes` count.
Secret expand(Secret secret, std::string_view label, char bytes) {
  std::string info{0, bytes, static_cast<char>(label.size())};
  info.append(label).append({0, 1});
  const std::array<gcry_buffer_t, 2> parts{
      {{0, 0, secret.size(), secret.data()}, {0, 0, info.size(), info.data()}}};
  Secret result;
  check_gcrypt(::gcry_md_hash_buffers(GCRY_MD_SHA256, GCRY_MD_FLAG_HMAC, result.data(),
                                      parts.data(), parts.size()),
               "derive a key");
  return result;
}

}  // namespace

void RecordKey::Free::operator()(gcry_cipher_handle* cipher) const { ::gcry_cipher_close(cipher); }

RecordKey::RecordKey(const Secret& secret, std::uint64_t records_per_key)
    : secret_(secret), records_per_key_(records_per_key) {
  start_gcrypt();
  gcry_cipher_hd_t cipher = nullptr;
  check_gcrypt(::gcry_cipher_open(&cipher, GCRY_CIPHER_AES128, GCRY_CIPHER_MODE_GCM, 0),
               "set up a cipher");
  cipher_.reset(cipher);
  derive();
}

void RecordKey::derive() {
  const Secret key = expand(secret_, "tls13 key", key_bytes);
  std::copy_n(expand(secret_, "tls13 iv", iv_.size()).begin(), iv_.size(), iv_.begin());
  check_gcrypt(::gcry_cipher_setkey(cipher_.get(), key.data(), key_bytes), "set a cipher's key");
  number_ = wear_ = 0;
}

void RecordKey::update() {
  secret_ = expand(secret_, "tls13 traffic upd", secret_.size());
  derive();
}

void RecordKey::begin(Bytes header, std::size_t bytes) {
  auto nonce = iv_;
  for (std::size_t i = 0; i < sizeof number_; ++i)
    nonce[nonce.size() - 1 - i] ^= static_cast<unsigned char>(number_ >> (8 * i));
  ++number_;
  wear_ += 1 + (bytes / (most_record_bytes + 2));
  check_gcrypt(::gcry_cipher_setiv(cipher_.get(), nonce.data(), nonce.size()), "begin a record");
  check_gcrypt(::gcry_cipher_authenticate(cipher_.get(), header.data(), header.size()),
               "begin a record");
}

void RecordKey::seal(Bytes header, std::span<const Bytes> pieces, std::byte* to) {
  std::size_t bytes = 0;
  for (const Bytes piece : pieces) bytes += piece.size();
  begin(header, bytes);
  for (const Bytes piece : pieces) {
    check_gcrypt(::gcry_cipher_encrypt(cipher_.get(), to, piece.size(), piece.data(), piece.size()),
                 "encrypt");
    to += piece.size();
  }
  check_gcrypt(::gcry_cipher_gettag(cipher_.get(), to, tag_bytes), "encrypt");
}

bool RecordKey::open(Bytes header, Bytes sealed, std::byte* to) {
  if (sealed.size() < tag_bytes) return false;
  const std::size_t bytes = sealed.size() - tag_bytes;
  begin(header, bytes);
  check_gcrypt(::gcry_cipher_decrypt(cipher_.get(), to, bytes, sealed.data(), bytes), "decrypt");
  return ::gcry_cipher_checktag(cipher_.get(), &sealed[bytes], tag_bytes) == 0;
}

}  // namespace plait::tls
