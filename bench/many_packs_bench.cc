// Times packverify on 10,000 packs and their roster, with the programs on PATH. Each pack is a real
// run of the reference harness, signed again under a run id of its own. An argument gives their
// number.
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "evpack/writer.h"
#include "format/reader.h"

namespace evpack {
namespace {

namespace fs = std::filesystem;

// One in this many leaves a git hook, which refutes `artifacts`.
constexpr int kRefutedEvery = 10;

// Writes to memory, where waiting for the disk costs nothing.
std::string StreamBytes(const Key& key, const StreamOptions& options,
                        const std::function<void(Writer&)>& write) {
  const Fd file(memfd_create("stream", MFD_CLOEXEC));
  if (!file) FailErrno("cannot make a file in memory");
  Writer writer(file.get(), key, options);
  write(writer);
  return ReadFile(fmt::format("/proc/self/fd/{}", file.get()), SIZE_MAX);
}

// An offline run, to be written again with the same records and checkpoints.
class RecordedRun : private format::PackVisitor {
 public:
  explicit RecordedRun(const std::string& path) { format::ReadPackFile(path, *this); }

  std::string As(const std::string& run_id, const Key& key) const {
    const std::string hex = Hex(run_id);
    return pinned_ + StreamBytes(key, {"harness", run_id}, [&](Writer& writer) {
             for (std::string step : steps_) {
               for (size_t at = 0; (at = step.find(run_hex_, at)) != step.npos;)
                 step.replace(at, hex.size(), hex);
               Replay(step, writer);
             }
           });
  }

 private:
  static void Replay(const std::string& step, Writer& writer) {
    if (step.empty()) return writer.Flush();
    v1::Record record;
    if (!record.ParseFromString(step)) Fail("a record does not parse");
    record.has_seal() ? writer.Seal(record.wall_ns()) : writer.Append(record);
  }

  bool OnStream(const format::StreamHeader& header) override {
    standalone_ = header.standalone;
    if (!standalone_) run_hex_ = Hex(header.id);
    return !standalone_;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* record) override {
    steps_.push_back(record->SerializeAsString());
    sealed_ = record->has_seal();
  }
  void OnPart(format::Kind /*kind*/, std::string_view stored) override {
    if (standalone_) pinned_ += stored;
  }
  void OnCheckpoint(const format::Checkpoint& /*checkpoint*/, uint64_t records) override {
    if (!standalone_ && !sealed_ && records > 0) steps_.emplace_back();
  }
  void OnEnd(const format::Ending& /*ending*/) override {}

  bool standalone_ = false;
  bool sealed_ = false;
  std::string pinned_;
  std::string run_hex_;
  // Serialized records, and an empty string for each checkpoint.
  std::vector<std::string> steps_;
};

void Save(const std::string& path, const std::string& bytes) {
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush))
    Fail("cannot write {}", path);
}

void MakePacks(int packs) {
  const char* script =
      "(evpack init . && evpack drill && evpack run -o good.evpack -- sh -c 'echo hi > a' && "
      "evpack run -o bad.evpack -- sh -c 'git init -q . && cp /bin/true .git/hooks/pre-push') "
      "</dev/null >log 2>&1 || { cat log >&2; exit 1; }";
  if (std::system(script) != 0) Fail("cannot record the two runs");
  const Key key = Key::Load("keys/harness.key");
  const RecordedRun good("good.evpack");
  const RecordedRun bad("bad.evpack");
  fs::create_directory("packs");
  Save("packs/roster", StreamBytes(key, {"roster", NewRunId(), true}, [&](Writer& roster) {
         v1::Source source;
         source.set_vantage(v1::VANTAGE_OUTSIDE);
         const uint32_t source_id = roster.AddSource(source);
         for (int i = 0; i < packs; ++i) {
           const std::string run_id = NewRunId();
           v1::Attempt attempt;
           attempt.set_run_id(Hex(run_id));
           attempt.set_sample(std::to_string(i));
           roster.Append(source_id, attempt);
           Save(fmt::format("packs/{:05}.evpack", i),
                (i % kRefutedEvery == 0 ? bad : good).As(run_id, key));
         }
         roster.Seal();
       }));
}

void Measure(int packs, const char* format) {
  const int64_t start = MonoNow();
  const pid_t child = fork();
  if (child == 0) {
    execlp("sh", "sh", "-c",
           "exec packverify --policy policy.yaml --jobs 2 --format \"$0\" --report text=report.txt "
           "packs >report",
           format, nullptr);
    _exit(127);
  }
  int status = 0;
  rusage used{};
  if (child < 0 || wait4(child, &status, 0, &used) != child) FailErrno("cannot run packverify");
  const double seconds = static_cast<double>(MonoNow() - start) / kSecond;

  // A run that is fast because it judged too little does not count.
  const std::string report = ReadFile("report.txt", SIZE_MAX);
  for (const std::string& line :
       {fmt::format("{} of {} passed\n", packs - packs / kRefutedEvery, packs),
        fmt::format("complete: found the packs of {0} of {0} attempts\n", packs)}) {
    if (report.find(line) == report.npos) Fail("the report lacks {}{}", line, report);
  }
  const auto in_seconds = [](const timeval& time) { return time.tv_sec + time.tv_usec / 1e6; };
  const double mib = static_cast<double>(used.ru_maxrss) / 1024;
  fmt::print("packverify, {} packs, 2 jobs, {}: {:.1f} s, {:.1f} s of CPU, {:.0f} MiB at most\n",
             packs, format, seconds, in_seconds(used.ru_utime) + in_seconds(used.ru_stime), mib);
}

}  // namespace
}  // namespace evpack

int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  std::string folder = fs::temp_directory_path() / "evpack-packs-XXXXXX";
  int code = 0;
  try {
    const int packs = argc > 1 ? std::stoi(argv[1]) : 10'000;
    if (mkdtemp(folder.data()) == nullptr) evpack::FailErrno("cannot make {}", folder);
    fs::current_path(folder);
    evpack::MakePacks(packs);
    evpack::Measure(packs, "text");
    evpack::Measure(packs, "json");
  } catch (const std::exception& error) {
    fmt::print(stderr, "many_packs_bench: {}\n", error.what());
    code = 1;
  }
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  return code;
}
