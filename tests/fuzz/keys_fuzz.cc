// A key has one text, but for padding and the case of its id, and no text is both kinds of key.
#include "format/base64.h"
#include "format/keys.h"
#include "tests/fuzz/target.h"

namespace evpack::fuzz {
namespace {

using format::PublicKey;
using format::SecretKey;

void CheckText(std::string_view text) {
  const auto key = Attempt([&] { return PublicKey::Parse(text); });
  if (key) {
    const PublicKey again = PublicKey::Parse(key->ToString());
    Require(again.name == key->name && again.bytes == key->bytes, "a public key reads back");
    Require(Lower(text).find(Lower(key->ToString())) != std::string::npos,
            "a public key has one spelling");
  }
  if (const auto secret = Attempt([&] { return SecretKey::Parse(text); })) {
    Require(!key, "no secret key passes for a public one");
    Require(secret->public_key().Verifies(text, secret->Sign(text)), "a secret key signs");
  }
}

// No mutation finds a matching id, so this takes the input as a key's bytes and then its name.
void CheckMadeKey(std::string_view input) {
  if (input.size() < format::kSeedSize) return;
  const std::string_view seed = input.substr(0, format::kSeedSize);
  const auto secret = Attempt([&] { return SecretKey::FromSeed(input.substr(seed.size()), seed); });
  if (!secret) return;
  const PublicKey& key = secret->public_key();
  const auto read = Attempt([&] { return PublicKey::Parse(key.ToString()); });
  Require(read && read->name == key.name && read->bytes == key.bytes, "a new key's text reads");
  const std::string text =
      "PRIVATE+KEY+" + key.Id() + "+" + format::ToBase64("\x01" + std::string(seed));
  Require(SecretKey::Parse(text).public_key().bytes == key.bytes, "a new secret's text reads");
}

}  // namespace

void Check(std::string_view input) {
  CheckText(input);
  CheckMadeKey(input);
  if (const auto bytes = format::FromBase64(input)) {
    Require(format::ToBase64(*bytes) == input, "base64 has one spelling");
  }
}

}  // namespace evpack::fuzz
