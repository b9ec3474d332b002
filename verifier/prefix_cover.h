#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace evpack::verifier {

// Summarises any number of paths in at most `capacity` entries. When it is full, the paths that are
// most alike merge into their common prefix, so the entries always cover every path added.
template <typename Example>
class PrefixCover {
 public:
  struct Entry {
    std::string text;
    // `text` stands for every path that starts with it, rather than for itself.
    bool merged = false;
    uint64_t count = 0;
    Example example;
  };

  explicit PrefixCover(size_t capacity) : capacity_(capacity) {}

  // Calls `make_example` only if no entry covers `path` yet.
  template <typename MakeExample>
  void Add(std::string_view path, MakeExample make_example) {
    const auto after = std::ranges::upper_bound(
        entries_, path, {}, [](const Entry& entry) { return std::string_view(entry.text); });
    if (after != entries_.begin()) {
      Entry& entry = *(after - 1);
      if (entry.merged ? path.starts_with(entry.text) : path == entry.text) {
        ++entry.count;
        return;
      }
    }
    entries_.insert(after, Entry{std::string(path), false, 1, make_example()});
    if (entries_.size() > capacity_) Shrink();
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  static size_t Shared(const Entry& a, const Entry& b) {
    return std::ranges::mismatch(a.text, b.text).in1 - a.text.begin();
  }

  // Merges at least a quarter of the neighbouring pairs.
  void Shrink() {
    std::vector<size_t> shared;
    for (size_t i = 1; i < entries_.size(); ++i)
      shared.push_back(Shared(entries_[i - 1], entries_[i]));
    std::ranges::sort(shared);
    const size_t least = shared[shared.size() * 3 / 4];
    std::vector<Entry> kept;
    for (Entry& entry : entries_) {
      const size_t common = kept.empty() ? 0 : Shared(kept.back(), entry);
      if (kept.empty() || common < least) {
        kept.push_back(std::move(entry));
        continue;
      }
      kept.back().text.resize(common);
      kept.back().merged = true;
      kept.back().count += entry.count;
    }
    entries_ = std::move(kept);
  }

  size_t capacity_;
  // Sorted, and no merged entry is a prefix of another entry.
  std::vector<Entry> entries_;
};

}  // namespace evpack::verifier
