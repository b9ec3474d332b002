#pragma once

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "format/keys.h"

// What the targets share. Each defines Check, which entry.cc hands to libFuzzer.
namespace evpack::fuzz {

// Aborts if `input` breaks an invariant.
void Check(std::string_view input);

inline void Require(bool holds, const char* invariant) {
  if (holds) return;
  // Standard error may be closed.
  std::printf("broken invariant: %s\n", invariant);
  std::fflush(stdout);
  std::abort();
}

// What `parse` returns, unless it refuses. It may do so only with an Error that is safe to print.
template <typename Parse>
auto Attempt(const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    Require(!message.empty() && Printable(message) == message, "a refusal is printable");
    return std::nullopt;
  }
}

// The key that the seeds are signed with.
inline const format::SecretKey& Key() {
  static const auto key = format::SecretKey::FromSeed("key", std::string(format::kSeedSize, 'k'));
  return key;
}

}  // namespace evpack::fuzz
