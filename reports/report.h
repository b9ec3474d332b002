#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "review/result.h"
#include "review/summary.h"

namespace evpack::format {
class Signer;
}

// The forms in which results are shown, one file each.
namespace evpack::reports {

// Each report states these.
inline constexpr std::array<std::string_view, 5> kNeverProven = {
    "that the kernel and the enforcers have no bugs", "that trusted signers are honest",
    "that a person holds a supervisor's key", "the absence of covert channels", "intent"};

// What a report knows before the first pack.
struct Context {
  // Takes the report, piece by piece.
  std::function<void(std::string_view)> write;
  // Printable.
  std::string policy_path;
  // Of the very bytes that were read as the policy, in hex.
  std::string policy_sha256;
  // The wall time at which waivers were judged.
  int64_t at = 0;
  // How many files were given or found.
  size_t packs = 0;
  bool colour = false;
  // Show every pack, even of many.
  bool verbose = false;
  // Outlives the report. Only a signed form needs it.
  const format::Signer* signer = nullptr;
};

// It is given each pack once, in order, and must not need memory in proportion to all of them.
class Report {
 public:
  virtual ~Report() = default;

  virtual void Add(const review::PackResult& pack) = 0;
  virtual void Finish(const review::Summary& summary) = 0;
};

std::unique_ptr<Report> TextReport(Context context);
std::unique_ptr<Report> JsonReport(Context context);
std::unique_ptr<Report> HtmlReport(Context context);

}  // namespace evpack::reports
