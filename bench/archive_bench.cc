// Times adding a pack to an archive of 1,000 packs and to one of 100,000, in turn. Both are in
// memory, so no wait for a disk hides a cost that grows. An argument gives the larger size.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "archive/archive.h"
#include "base/error.h"
#include "base/time.h"
#include "evpack/writer.h"

namespace evpack {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kSmall = 1'000;
constexpr size_t kRounds = 501;

class Archives {
 public:
  explicit Archives(const fs::path& folder) : pack_(folder / "new.evpack") {}

  void Fill(const std::string& folder, uint64_t size) const {
    archive::Keeper keeper(folder, ledger_key_);
    for (uint64_t i = 0; i < size; ++i) {
      MakePack();
      keeper.Add(pack_);
    }
  }

  // As a command does it: from opening the ledger to the acknowledgement.
  int64_t TimeAdd(const std::string& folder, uint64_t index) const {
    MakePack();
    const int64_t start = MonoNow();
    const archive::Stored stored = archive::Keeper(folder, ledger_key_).Add(pack_);
    const int64_t took = MonoNow() - start;
    if (!stored.is_new || stored.index != index) Fail("{}: entry {} was not made", folder, index);
    return took;
  }

 private:
  void MakePack() const {
    fs::remove(pack_);
    Writer(pack_, pack_key_, {"harness", NewRunId()}).Seal();
  }

  std::string pack_;
  Key pack_key_ = Key::Generate("harness");
  format::SecretKey ledger_key_ = format::SecretKey::Generate("archive");
};

double MedianMicroseconds(std::vector<int64_t> times) {
  std::ranges::sort(times);
  return static_cast<double>(times[times.size() / 2]) / 1000;
}

void Compare(const fs::path& folder, uint64_t many) {
  const Archives archives(folder);
  archives.Fill(folder / "small", kSmall);
  archives.Fill(folder / "large", many);
  std::vector<int64_t> small;
  std::vector<int64_t> large;
  for (size_t i = 0; i < kRounds; ++i) {
    small.push_back(archives.TimeAdd(folder / "small", kSmall + i));
    large.push_back(archives.TimeAdd(folder / "large", many + i));
  }
  const double ratio = MedianMicroseconds(large) / MedianMicroseconds(small);
  fmt::print("archive add: {:.0f} us at {} packs, {:.0f} us at {}; {:.2f} times as long\n",
             MedianMicroseconds(small), kSmall, MedianMicroseconds(large), many, ratio);
}

// Memory, if it has room for the 300,000 files.
fs::path DefaultPlace() {
  constexpr uintmax_t kNeeded = uintmax_t{2} << 30U;
  std::error_code error;
  const fs::space_info memory = fs::space("/dev/shm", error);
  return !error && memory.available >= kNeeded ? fs::path("/dev/shm") : fs::temp_directory_path();
}

}  // namespace
}  // namespace evpack

int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  std::string folder = evpack::DefaultPlace() / "evpack-archives-XXXXXX";
  int code = 0;
  try {
    if (mkdtemp(folder.data()) == nullptr) evpack::FailErrno("cannot make {}", folder);
    evpack::Compare(folder, argc > 1 ? std::stoull(argv[1]) : 100'000);
  } catch (const std::exception& error) {
    fmt::print(stderr, "archive_bench: {}\n", error.what());
    code = 1;
  }
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  return code;
}
