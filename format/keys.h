#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

// Ed25519 keys, in the text forms of golang.org/x/mod/sumdb/note.
namespace evpack::format {

inline constexpr size_t kPublicKeySize = 32;
inline constexpr size_t kSeedSize = 32;
inline constexpr size_t kSignatureSize = 64;

// Throws Error unless `name` is 1 to 128 visible ASCII characters, none of them `+`.
void CheckKeyName(std::string_view name);

// Without a BOM and the white space around it.
std::string_view WithoutPadding(std::string_view text);
// These go by the form alone, and hold for a damaged key too.
bool HoldsSecretKey(std::string_view text);
bool IsOpenSshPublicKey(std::string_view text);
// Any key, ours or OpenSSH's, secret or public, as opposed to a path.
bool LooksLikeKeyText(std::string_view text);

// What to tell the user if others can read or change their key file; otherwise empty. Like ssh, it
// lets be a file that another user owns, such as a secret mounted in a container.
std::string KeyFileWarning(const std::string& path);

// An Ed25519 public key with its signed-note name.
struct PublicKey {
  std::string name;
  // 32 bytes. Trust goes by these alone; the name is a label.
  std::string bytes;

  // Reads `name+id+base64`. Throws Error, which never repeats a secret key given by mistake.
  static PublicKey Parse(std::string_view text);
  std::string ToString() const;
  // `name+id`, as messages show it.
  std::string Id() const;
  // The id as the 4 bytes that lead a note's signature.
  std::string IdBytes() const;
  bool Verifies(std::string_view message, std::string_view signature) const;
};

// Whatever holds a secret key. Any thread may call it.
class Signer {
 public:
  virtual ~Signer() = default;

  virtual const PublicKey& public_key() const = 0;
  // Returns the 64 bytes of a plain Ed25519 signature, or throws Error.
  virtual std::string Sign(std::string_view message) const = 0;
};

// A key held by this process, in memory that is kept out of swap and core dumps and wiped after
// use. Failures throw Error, which never repeats the secret.
class SecretKey final : public Signer {
 public:
  static SecretKey Generate(std::string_view name);
  static SecretKey FromSeed(std::string_view name, std::string_view seed);
  // Reads `PRIVATE+KEY+name+id+base64`, with or without a BOM and white space around it.
  static SecretKey Parse(std::string_view text);
  static SecretKey Load(const std::string& path);

  // Writes a file of mode 0600, and never overwrites one.
  void Save(const std::string& path) const;

  const PublicKey& public_key() const override { return public_key_; }
  std::string Sign(std::string_view message) const override;

 private:
  SecretKey() = default;

  PublicKey public_key_;
  // libsodium's form: the seed, then the public key.
  std::shared_ptr<const char> secret_;
};

}  // namespace evpack::format
