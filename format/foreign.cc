#include "format/foreign.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "format/frames.h"

namespace evpack::format {
namespace {

using namespace std::string_view_literals;

constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\x28\xB5\x2F\xFD", "it is plain zstd; if a pack was compressed, run `zstd -d` on it once"},
    {"\x1F\x8B", "it is gzip; if it holds a pack, run `gunzip` on it first"},
    {"PK\x03\x04", "it is a zip archive; if it holds packs, unzip it first"},
    {"version https://git-lfs", "it is a Git LFS pointer; fetch the pack with `git lfs pull`"},
    {"\xFF\xFE", "it is UTF-16 text; if it was a pack, copy it again as binary"},
    {"\0\0\0\0"sv, "it starts with zero bytes, as after a crash before the first flush"},
});

bool IsText(std::string_view bytes) {
  return std::ranges::all_of(
      bytes, [](unsigned char c) { return c >= ' ' || c == '\n' || c == '\r' || c == '\t'; });
}

std::string_view Hint(std::string_view start) {
  if (start.empty()) return "it is empty; check that the run started and that the copy finished";
  for (const auto& [signature, hint] : kSignatures) {
    if (start.starts_with(signature)) return hint;
  }
  if (IsText(start)) return "it is text, such as YAML or JSON; give the .evpack file of a run";
  return "it does not start with a stream header; give the .evpack file of a run";
}

}  // namespace

void RefuseForeign(Input& input, const std::string& name) {
  const size_t matched = MatchMagic(input.At(0, kMagic.size()));
  if (matched == kMagic.size()) return;
  if (matched > 0) {
    // A stream cut inside its very first magic, with or without another after it.
    const std::string_view next = input.At(matched, kMagic.size());
    if (next.empty() || next == kMagic) return;
  }
  Fail("{}: not a pack: {}", name, Hint(input.At(0, 256)));
}

}  // namespace evpack::format
