#include <set>

#include "base/error.h"
#include "base/text.h"
#include "config/source_text.h"
#include "format/draft_file.h"
#include "harness/folder/folder.h"
#include "harness/folder/supervisor.h"
#include "harness/harness.h"
#include "harness/system/aside.h"

namespace evpack::harness {
namespace {

constexpr size_t kLargestSampleList = size_t{64} << 20;
constexpr size_t kLongestSampleName = 1024;
constexpr uint64_t kMostAttempts = 1'000'000;

std::vector<std::string> ReadSamples(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : Printable(path);
  const std::string text =
      config::CleanText(ReadFile(path == "-" ? "/dev/stdin" : path, kLargestSampleList), name);
  std::vector<std::string> samples;
  std::set<std::string_view> seen;
  size_t number = 0;
  for (const std::string_view line : Split(text, '\n')) {
    ++number;
    const std::string_view sample = Trim(line);
    if (sample.empty()) continue;
    if (sample.size() > kLongestSampleName || Printable(sample) != sample) {
      config::FailAt(name, number, "give each sample a name of plain text, up to 1,024 bytes");
    }
    if (!seen.insert(sample).second) {
      config::FailAt(name, number,
                     config::Quote(sample) + " is listed twice; list it once, and give --epochs");
    }
    samples.emplace_back(sample);
    if (samples.size() > kMostAttempts) break;
  }
  if (samples.empty()) Fail("{}: names no sample; put one on each line", name);
  return samples;
}

// So that xargs, and a shell's `read`, take it for one word.
std::string AsOneWord(const std::string& sample) {
  std::string word;
  for (const char c : sample) {
    if (c == ' ' || c == '\'' || c == '"' || c == '\\') word += '\\';
    word += c;
  }
  return word;
}

}  // namespace

void WriteRoster(const Folder& folder, const RosterOptions& options, const Tell& tell) {
  std::vector<std::string> samples;
  if (!options.samples.empty()) samples = ReadSamples(options.samples);
  const uint64_t count = samples.empty() ? options.count : samples.size();
  if (count * options.epochs > kMostAttempts) {
    Fail("a roster lists at most {} attempts; split the batch", kMostAttempts);
  }
  while (samples.size() < count) samples.push_back(std::to_string(samples.size() + 1));

  v1::Attempt attempt;
  attempt.set_task(folder.ReadPlan().plan.task().name());
  attempt.set_number(1);
  std::vector<std::string> lines;
  const auto write = [&](Writer& writer, uint32_t source) {
    for (unsigned epoch = 1; epoch <= options.epochs; ++epoch) {
      for (const std::string& sample : samples) {
        attempt.set_run_id(Hex(NewRunId()));
        attempt.set_sample(sample);
        attempt.set_epoch(epoch);
        writer.Append(source, attempt);
        lines.push_back(attempt.run_id() + " " + AsOneWord(sample));
      }
    }
  };
  format::DraftFile file(options.output, format::DraftFile::Mode::kCreate);
  file.Write(SignStream(folder.LoadKey("harness", TellAside), {"roster", NewRunId(), true},
                        OutsideSource("roster", {}), write));
  file.Publish();
  for (const std::string& line : lines) tell(line);
}

}  // namespace evpack::harness
