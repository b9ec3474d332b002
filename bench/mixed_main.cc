// The timed steps of throughput.py. Each prints its figures as JSON.
//
//   mixed write PACK RECORDS   writes the run, policy.yaml beside it, and the baseline's file
//   mixed read PACK            reads it as the baselines do
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "base/file.h"
#include "base/time.h"
#include "bench/mixed_run.h"
#include "bench/unchecked.h"

namespace evpack::bench {
namespace {

namespace fs = std::filesystem;

template <typename Work>
int64_t Timed(const Work& work) {
  const int64_t start = MonoNow();
  work();
  return MonoNow() - start;
}

// The two writers take each block of records in turn, and each goes first every other time.
void Write(const std::string& path, uint64_t records) {
  MixedRun run(records);
  std::ofstream(fs::path(path).replace_filename("policy.yaml")) << run.Policy();
  const Fd file(run.Create(path));
  Writer writer(file.get(), MixedRun::StreamKey(), MixedRun::Options());
  UncheckedWriter baseline{Fd(run.Create(path + ".unchecked"))};
  std::vector<v1::Record> block;
  const auto time = [&](auto& into) {
    return Timed([&] {
      for (const v1::Record& record : block) into.Append(record);
    });
  };
  int64_t checked = 0;
  int64_t unchecked = 0;
  for (bool first = true; run.Next(block); first = !first) {
    if (first) unchecked += time(baseline);
    checked += time(writer);
    if (!first) unchecked += time(baseline);
  }
  checked += Timed([&] { writer.Seal(run.seal_time()); });
  unchecked += Timed([&] { baseline.Finish(); });
  fs::remove(path + ".unchecked");
  fmt::print(R"({{"write": {}, "write_unchecked": {}, "raw_bytes": {}}})", checked, unchecked,
             baseline.raw_bytes());
}

void Read(const std::string& path) {
  uint64_t records = 0;
  const int64_t by_record = Timed([&] { records = ReadUnchecked(path, /*whole_chunks=*/false); });
  const int64_t by_chunk = Timed([&] { ReadUnchecked(path, /*whole_chunks=*/true); });
  fmt::print(R"({{"by_record": {}, "by_chunk": {}, "records": {}}})", by_record, by_chunk, records);
}

}  // namespace
}  // namespace evpack::bench

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "write") {
    evpack::bench::Write(words[1], std::stoull(words[2]));
  } else if (words.size() == 2 && words[0] == "read") {
    evpack::bench::Read(words[1]);
  } else {
    throw std::runtime_error("usage: mixed write PACK RECORDS | mixed read PACK");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "mixed: %s\n", error.what());
  return 2;
}
