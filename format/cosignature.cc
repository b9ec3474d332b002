#include "format/cosignature.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/base64.h"

namespace evpack::format {
namespace {

constexpr char kCosignatureType = 4;
constexpr size_t kTimeSize = 8;

}  // namespace

WitnessKey WitnessKey::Parse(std::string_view text) {
  if (HoldsSecretKey(text)) Fail("this is a secret key; give the witness's verifier key instead");
  text = WithoutPadding(text);
  const std::vector<std::string_view> parts = Split(text, '+');
  if (parts.size() < 3) Fail("not a witness's verifier key, which has the form name+id+base64");
  CheckKeyName(parts[0]);
  const std::string bytes =
      FromBase64(text.substr(parts[0].size() + parts[1].size() + 2)).value_or("");
  if (bytes.size() != 1 + kPublicKeySize || bytes.front() != kCosignatureType) {
    Fail(
        "not an Ed25519 key for cosignatures, whose base64 starts with B; ask the witness's "
        "operator for its verifier key, and copy it whole");
  }
  WitnessKey key;
  key.key_ = {std::string(parts[0]), bytes.substr(1)};
  key.id_.assign(key.Hash().data(), 4);
  if (Lower(parts[1]) != Hex(key.id_)) {
    Fail("the key's id does not match its name and bytes; copy the key again, unedited");
  }
  return key;
}

std::string WitnessKey::Id() const { return key_.name + "+" + Hex(id_); }

Digest WitnessKey::Hash() const {
  return Sha256({key_.name, "\n", {&kCosignatureType, 1}, key_.bytes});
}

std::optional<int64_t> WitnessKey::Open(std::string_view line, const Checkpoint& checkpoint) const {
  const std::optional<SignatureLine> parsed = ParseSignatureLine(line);
  if (!parsed || parsed->key_name != key_.name || parsed->key_id != id_) return std::nullopt;
  const std::string_view body = parsed->signature;
  uint64_t seconds = 0;
  for (const char byte : body.substr(0, kTimeSize)) {
    seconds = seconds << 8U | static_cast<unsigned char>(byte);
  }
  const std::string message =
      fmt::format("cosignature/v1\ntime {}\n{}", seconds, SignedText(checkpoint));
  if (body.size() < kTimeSize || !key_.Verifies(message, body.substr(kTimeSize))) {
    Fail("the cosignature by {} does not verify", Id());
  }
  // Zero means that the witness gives no time. Taken for one, it would precede every revocation.
  if (seconds == 0 || seconds > INT64_MAX / kSecond) {
    Fail("the cosignature by {} states no usable time", Id());
  }
  return static_cast<int64_t>(seconds) * kSecond;
}

void Sightings::Add(const WitnessKey& witness, int64_t time) {
  int64_t& first = times_.try_emplace(witness.bytes(), time).first->second;
  first = std::min(first, time);
}

std::optional<int64_t> Sightings::WitnessedAt(size_t quorum) const {
  quorum = std::max<size_t>(quorum, 1);
  if (times_.size() < quorum) return std::nullopt;
  std::vector<int64_t> times;
  times.reserve(times_.size());
  for (const auto& [key, time] : times_) times.push_back(time);
  std::ranges::sort(times);
  return times[quorum - 1];
}

bool WitnessedBefore(std::optional<int64_t> witnessed, int64_t moment) {
  return witnessed && Plus(*witnessed, kSecond) <= moment;
}

}  // namespace evpack::format
