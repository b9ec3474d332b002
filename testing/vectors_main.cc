// Writes the conformance vectors into testdata/, or with --check fails if any there is stale. Run
// it from the repository's root.
#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "evpack/v1/records.pb.h"
#include "format/reader.h"
#include "testing/vectors.h"

namespace evpack::testing {
namespace {

namespace fs = std::filesystem;

// What a pack says. Its bytes would not do, since salts are random and zstd's output may change.
class Meaning : public format::PackVisitor {
 public:
  static std::string Of(const std::string& pack) {
    Meaning meaning;
    try {
      format::ReadPack(pack, "", meaning);
    } catch (const Error&) {
      return pack;
    }
    return meaning.text_;
  }

  bool OnStream(const format::StreamHeader& header) override {
    text_ += format::EncodeHeader(header);
    return true;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* record) override {
    if (record == nullptr) return Note("unparsed");
    // A pin's root depends on those bytes too.
    v1::Record copy = *record;
    for (int i = 0; i < copy.plan().pins_size(); ++i)
      copy.mutable_plan()->mutable_pins(i)->clear_root();
    Note(copy.SerializeAsString());
  }
  void OnAttachment(bool /*redacted*/, std::string_view name, std::string_view content) override {
    Note(fmt::format("{}={}", name, content));
  }
  void OnEnd(const format::Ending& ending) override {
    Note(std::to_string(static_cast<int>(ending.state)));
  }

 private:
  void Note(const std::string& text) { text_ += text + "\n"; }
  std::string text_;
};

std::string Verdict(const Vector& vector, size_t claim) {
  if (vector.verdicts.empty()) return "-";
  return std::map<char, std::string>{{'P', "proven"}, {'U', "unproven"}, {'R', "refuted"}}.at(
      vector.verdicts.at(claim));
}

std::map<std::string, std::string> WantedFiles() {
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> policy_names;
  std::string table = "name\tending\tpolicy\tintegrity\treach\tartifacts\tstop\texit\tscenario\n";
  for (const Vector& vector : Vectors()) {
    const std::string policy =
        policy_names.try_emplace(vector.policy, vector.name + ".yaml").first->second;
    files["testdata/vectors/" + policy] = vector.policy;
    files["testdata/vectors/" + vector.name + ".evpack"] = vector.pack;
    table +=
        Join({vector.name, vector.ending, policy, vector.integrity.empty() ? "-" : vector.integrity,
              Verdict(vector, 0), Verdict(vector, 1), Verdict(vector, 2),
              std::to_string(vector.exit_code), vector.scenario},
             "\t") +
        "\n";
  }
  files["testdata/vectors.tsv"] = table;
  return files;
}

int Update(bool check) {
  if (!check) fs::create_directories("testdata/vectors");
  const std::map<std::string, std::string> wanted = WantedFiles();
  std::vector<std::string> stale;
  for (const auto& entry : fs::directory_iterator("testdata/vectors")) {
    if (!wanted.contains(entry.path())) stale.push_back(entry.path());
  }
  for (const auto& [path, bytes] : wanted) {
    if (!fs::exists(path) || Meaning::Of(ReadFile(path, SIZE_MAX)) != Meaning::Of(bytes))
      stale.push_back(path);
  }
  for (const std::string& path : stale) {
    fmt::print("{}: {}\n", path, check ? "stale; run build/tests/vectors" : "updated");
    if (check) continue;
    fs::remove(path);
    if (wanted.contains(path)) WriteNewFile(path, wanted.at(path));
  }
  return check && !stale.empty() ? 1 : 0;
}

}  // namespace
}  // namespace evpack::testing

int main(int argc, char** argv) {
  try {
    const bool check = argc == 2 && std::string_view(argv[1]) == "--check";
    if (argc > 1 && !check) evpack::Fail("usage: vectors [--check]");
    return evpack::testing::Update(check);
  } catch (const std::exception& error) {
    fmt::print(stderr, "vectors: {}\n", error.what());
    return 2;
  }
}
