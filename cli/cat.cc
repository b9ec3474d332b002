#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "format/reader.h"
#include "format/rewrite.h"
#include "schema/record_json.h"

namespace evpack::cli {
namespace {

void Put(std::string_view bytes) {
  if (!(std::cout << bytes)) FailErrno("cannot write to standard output");
}

// Tells of each stream that is not sealed, on standard error.
class Printer : public format::PackVisitor {
 public:
  // Returns the exit code.
  int Print(const std::string& path) {
    name_ = format::PackName(path);
    format::ReadPackFile(path, *this);
    Finish();
    return exit_code_;
  }

  bool OnStream(const format::StreamHeader& header) override {
    stream_ = header.name;
    return true;
  }

  void OnEnd(const format::Ending& ending) override {
    using State = format::Ending::State;
    const std::string stream = std::exchange(stream_, "");
    if (ending.state == State::kSealed) return;
    Complain(ending.state == State::kDamaged ? kTampered : kUnfinished,
             fmt::format("{}at byte {}: {}", stream.empty() ? "" : "stream " + stream + ", ",
                         ending.offset, ending.problem));
  }

 protected:
  const std::string& stream() const { return stream_; }

  void Complain(int exit_code, const std::string& problem) {
    std::cerr << Printable(fmt::format("evpack: {}: {}", name_, problem)) + "\n";
    exit_code_ = std::max(exit_code_, exit_code);
  }

 private:
  virtual void Finish() {}

  std::string name_;
  std::string stream_;
  int exit_code_ = 0;
};

using Json = nlohmann::ordered_json;

class RecordPrinter : public Printer {
 public:
  void OnRecord(uint64_t index, const v1::Record* record) override {
    Put(RecordJson(stream(), index, record) + '\n');
    if (record == nullptr) {
      Complain(kUnfinished, fmt::format("{}#{} does not parse as a record", stream(), index));
    }
  }

  void OnAttachment(bool redacted, std::string_view name, std::string_view content) override {
    const Json about = redacted ? Json{{"redacted", true}}
                                : Json{{"name", Printable(name)}, {"size", content.size()}};
    PutAbout("attachment", about);
  }

 protected:
  void PutAbout(const char* what, const Json& about) const {
    Put(Json{{"stream", stream()}, {what, about}}.dump() + '\n');
  }
};

// With all else that a verdict takes from a pack.
class StreamPrinter : public RecordPrinter {
 public:
  bool OnStream(const format::StreamHeader& header) override {
    RecordPrinter::OnStream(header);
    PutAbout("header", {{"origin", header.Origin()},
                        {"standalone", header.standalone},
                        {"key", header.key.ToString()}});
    return true;
  }

  void OnCheckpoint(const format::Checkpoint& checkpoint, uint64_t records) override {
    PutAbout("checkpoint",
             {{"size", checkpoint.size}, {"root", Hex(checkpoint.root)}, {"records", records}});
  }

  void OnEnd(const format::Ending& ending) override {
    constexpr std::array kStates = {"sealed", "unfinished", "damaged", "unsupported"};
    PutAbout("ending", kStates.at(static_cast<size_t>(ending.state)));
    RecordPrinter::OnEnd(ending);
  }
};

class AttachmentPrinter : public Printer {
 public:
  explicit AttachmentPrinter(std::string wanted) : wanted_(std::move(wanted)) {}

  void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override {}

  void OnAttachment(bool redacted, std::string_view name, std::string_view content) override {
    if (redacted) ++redacted_;
    if (redacted || !format::IsNamed(name, wanted_)) return;
    ++found_;
    if (isatty(STDOUT_FILENO) == 0) return Put(content);
    while (!content.empty()) {
      const std::string_view line = content.substr(0, content.find('\n'));
      Put(Printable(line) + '\n');
      content.remove_prefix(std::min(line.size() + 1, content.size()));
    }
  }

 private:
  void Finish() override {
    if (found_ == 0) {
      const std::string hint = redacted_ == 0
                                   ? "`evpack cat` lists them"
                                   : "it may be among " + Count(redacted_, "redacted attachment");
      Complain(kUsageOrIoError, fmt::format("no attachment is named '{}'; {}", wanted_, hint));
    } else if (found_ > 1) {
      Complain(0, fmt::format("wrote {} attachments named '{}', in order", found_, wanted_));
    }
  }

  std::string wanted_;
  uint64_t found_ = 0;
  uint64_t redacted_ = 0;
};

}  // namespace

void AddCatCommand(Command program) {
  const auto path = std::make_shared<std::string>();
  const auto names = std::make_shared<std::vector<std::string>>();
  Command cat = program.Add("cat", "Print a pack's records as JSON lines, whoever signed them");
  cat.Option("PACK", *path, "The pack, or - for standard input", Command::kRequired);
  cat.Option("--attachment", *names, "Write out the attachment of this name instead");
  const auto streams = std::make_shared<bool>();
  cat.Flag("--streams", *streams, "Also print each stream's header, checkpoints and ending");
  cat.Run([path, names, streams] {
    if (*streams && !names->empty()) Fail("give --attachment or --streams, and not both");
    if (*streams) return StreamPrinter().Print(*path);
    if (names->size() > 1) Fail("give --attachment once");
    if (names->empty()) return RecordPrinter().Print(*path);
    return AttachmentPrinter(names->front()).Print(*path);
  });
}

}  // namespace evpack::cli
