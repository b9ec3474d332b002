#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "evpack/writer.h"

namespace evpack::bench {

// A seeded, proxied run that is proven on all three claims. Half of its activity is requests, 40%
// file writes and 10% process starts, all in the proxy's stream.
class MixedRun {
 public:
  explicit MixedRun(uint64_t records);

  std::string Policy() const { return policy_; }
  // Creates the pack, with the other streams in it, and returns it open at its end.
  int Create(const std::string& path) const;
  static Key StreamKey();
  static StreamOptions Options();

  // Replaces `block` with the next records of the proxy's stream. False once there are no more.
  bool Next(std::vector<v1::Record>& block);
  int64_t seal_time() const { return closing_.back().wall_ns(); }

 private:
  void Invent(v1::Record& record);
  void InventRequest(v1::Request& request);
  void InventWrite(v1::FileWrite& write);
  // Below `count`, and small far more often than large.
  size_t Skewed(size_t count);
  const std::string& Word() { return words_[Skewed(words_.size())]; }

  std::string policy_;
  std::string other_streams_;
  std::vector<v1::Record> opening_;
  std::vector<v1::Record> closing_;
  uint32_t proxy_ = 0;
  uint32_t tracer_ = 0;

  uint64_t left_;
  // Its output is the same everywhere, which that of the standard distributions is not.
  std::mt19937_64 random_{2026};
  std::vector<std::string> words_;
  std::vector<std::string> hosts_;
  int64_t wall_ = 0;
  int64_t mono_ = 0;
  uint64_t processes_ = 0;
};

}  // namespace evpack::bench
