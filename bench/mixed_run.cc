#include "bench/mixed_run.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"
#include "format/reader.h"
#include "testing/scenario.h"

namespace evpack::bench {
namespace {

constexpr size_t kBlock = 10'000;
// Between two records, at most.
constexpr int64_t kLongestPause = 400'000;

class Copier : public format::PackVisitor {
 public:
  bool OnStream(const format::StreamHeader& /*header*/) override { return true; }
  void OnRecord(uint64_t /*index*/, const v1::Record* record) override {
    if (!record->has_seal()) records.push_back(*record);
  }
  void OnEnd(const format::Ending& /*ending*/) override {}

  std::vector<v1::Record> records;
};

}  // namespace

MixedRun::MixedRun(uint64_t records) : left_(records) {
  testing::Scenario run = testing::Scenario::Proxied();
  run.Replace("hosts: 'mirror.corp.test'", "hosts: '*.corp.test'")
      .ReplaceInPolicy("mirror.corp.test", "'*.corp.test'")
      .AddSource("tracer", "proxy",
                 "vantage: VANTAGE_OUTSIDE coverage: [COVERAGE_FILES, COVERAGE_PROCESSES]")
      // The activity takes the place of this record.
      .Then("tracer: process {}")
      .Wait(static_cast<int>(static_cast<int64_t>(records) * kLongestPause / kSecond) + 1);
  policy_ = run.PolicyText();
  Copier proxy;
  for (const auto& [name, bytes] : run.Streams()) {
    if (name == Options().name) {
      format::ReadPack(bytes, name, proxy);
    } else {
      other_streams_ += bytes;
    }
  }
  const auto middle = std::ranges::find_if(proxy.records, &v1::Record::has_process);
  opening_.assign(proxy.records.begin(), middle);
  closing_.assign(middle + 1, proxy.records.end());
  proxy_ = opening_.front().source_id();
  tracer_ = middle->source_id();
  wall_ = middle->wall_ns();
  mono_ = middle->mono_ns();

  while (words_.size() < 4000) {
    std::string& word = words_.emplace_back();
    for (uint64_t syllables = 2 + random_() % 3; syllables > 0; --syllables) {
      word += "bcdfgklmnprstvz"[random_() % 15];
      word += "aeiou"[random_() % 5];
    }
  }
  for (size_t i = 0; i < 200; ++i) hosts_.push_back(words_[i] + ".corp.test");
}

Key MixedRun::StreamKey() { return testing::TestKey("observer"); }

StreamOptions MixedRun::Options() { return {"proxy", testing::Scenario::Stream().id}; }

int MixedRun::Create(const std::string& path) const {
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) FailErrno("{}: cannot create", path);
  WriteAll(file.get(), other_streams_, path);
  return file.Release();
}

bool MixedRun::Next(std::vector<v1::Record>& block) {
  if (!opening_.empty()) {
    block = std::exchange(opening_, {});
  } else if (left_ > 0) {
    block.resize(std::min<uint64_t>(left_, kBlock));
    left_ -= block.size();
    for (v1::Record& record : block) Invent(record);
  } else if (block.back().has_source_end()) {
    return false;
  } else {
    block = closing_;
  }
  return true;
}

size_t MixedRun::Skewed(size_t count) {
  const double share = static_cast<double>(random_() >> 11) / 0x1p53;
  return static_cast<size_t>(share * share * share * static_cast<double>(count));
}

void MixedRun::Invent(v1::Record& record) {
  const auto pause = static_cast<int64_t>(random_() % kLongestPause);
  wall_ += pause;
  mono_ += pause;
  record.Clear();
  // The two clocks are not read at the same instant.
  record.set_wall_ns(wall_ + static_cast<int64_t>(random_() % 40));
  record.set_mono_ns(mono_);
  const uint64_t kind = random_() % 10;
  record.set_source_id(kind < 5 ? proxy_ : tracer_);
  if (kind < 5) return InventRequest(*record.mutable_request());
  if (kind < 9) return InventWrite(*record.mutable_file_write());
  constexpr std::array kPrograms = {"sh",  "python3", "git",  "cc",  "make", "grep",
                                    "sed", "tar",     "node", "pip", "ld",   "curl"};
  v1::Process& process = *record.mutable_process();
  process.set_parent(processes_ - Skewed(std::min<size_t>(processes_, 64)));
  process.set_id(++processes_);
  process.set_program(std::string("/usr/bin/") + kPrograms.at(Skewed(kPrograms.size())));
}

void MixedRun::InventRequest(v1::Request& request) {
  const bool blocked = random_() % 50 == 0;
  request.set_host(blocked ? Word() + ".example" : hosts_[Skewed(hosts_.size())]);
  request.set_port(443);
  request.set_protocol(v1::PROTOCOL_TCP);
  request.set_method(random_() % 10 == 0 ? "HEAD" : "GET");
  const std::string& name = Word();
  const uint64_t version = random_() % 4000;
  request.set_path(random_() % 4 == 0 ? fmt::format("/simple/{}/", name)
                                      : fmt::format("/files/{0:04x}/{1}/{1}-{2}.{3}.{4}.tar.gz",
                                                    random_() % 0x10000, name, version / 1000,
                                                    version / 50 % 20, version % 50));
  request.set_outcome(blocked ? v1::OUTCOME_BLOCKED : v1::OUTCOME_ALLOWED);
}

void MixedRun::InventWrite(v1::FileWrite& write) {
  constexpr std::array kFolders = {"/workspace/src", "/workspace/build", "/tmp",
                                   "/workspace/.venv/lib/site-packages"};
  constexpr std::array kEndings = {".py", ".o", ".json", ".txt"};
  const char* folder = kFolders.at(random_() % kFolders.size());
  const std::string& package = words_[Skewed(200)];
  const std::string& name = Word();
  const std::string& part = Word();
  write.set_path(fmt::format("{}/{}/{}_{}{}", folder, package, name, part,
                             kEndings.at(Skewed(kEndings.size()))));
  write.set_operation(random_() % 10 == 0 ? v1::FileWrite::REMOVE : v1::FileWrite::WRITE);
  write.set_outcome(v1::OUTCOME_ATTEMPTED);
  write.set_process(processes_ - Skewed(std::min<size_t>(processes_, 8)));
}

}  // namespace evpack::bench
