#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/observers/outputs/layout.h"
#include "harness/observers/outputs/scripts.h"

namespace evpack::harness::scanning {

// How often one file may lead on to another.
inline constexpr size_t kMostHandOvers = 16;

// 0 if there is nothing. What is merely locked away counts as an executable file.
mode_t ModeAt(const std::string& path);
std::vector<std::string> NamesIn(const std::string& folder);

// Gathers triggers, and follows a script to the files that it runs. A path may start with `~/`.
class Trail {
 public:
  explicit Trail(const Layout& layout);

  const std::string& home() const { return home_; }
  // Counts a look-up. False once there have been too many, after which nothing is followed.
  bool Step(std::string_view path = "");
  Triggers Take() { return std::move(triggers_); }

  void Add(const std::string& path, Trigger trigger) {
    triggers_.emplace(path, std::move(trigger));
  }
  std::string Resolve(const std::string& from, std::string_view path,
                      std::vector<std::string>* links = nullptr) const;
  // Gives the trigger to where the path leads, which it returns, and to each link on the way.
  std::string Reach(const std::string& from, std::string_view path, const Trigger& trigger);
  std::optional<std::string> Read(const std::string& path, size_t limit) const;

  // `by` is the listed file that starts it all, and `base` the folder where that runs.
  void FollowFile(const std::string& from, std::string_view name, const std::string& by,
                  const std::string& base, size_t depth);
  void FollowScript(const std::string& path, const std::string& by, const std::string& base,
                    size_t depth);
  void FollowText(std::string_view text, const std::string& beside, const std::string& by,
                  const std::string& base, size_t depth);

 private:
  void FollowMention(const std::string& from, const Mention& mention, const std::string& by,
                     const std::string& base, size_t depth);
  // What a path stands for whose last segment may have `*`.
  std::vector<std::string> Matches(const std::string& from, const std::string& pattern);

  const Layout& layout_;
  std::string home_;
  Triggers triggers_;
  std::set<std::pair<std::string, std::string>> followed_;
  size_t steps_ = 0;
};

}  // namespace evpack::harness::scanning
