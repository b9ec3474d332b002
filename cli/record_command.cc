#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/commands.h"
#include "cli/signing_key.h"
#include "harness/folder/folder.h"
#include "harness/observers/caller/line_protocol.h"
#include "harness/recorder/pinned_streams.h"

namespace evpack::cli {
namespace {

using harness::LineProtocol;

struct RecordArguments {
  std::string output;
  std::string key;
  std::string run;
  StreamOptions stream{.name = "harness"};
};

class WriterLines : public harness::LineStream {
 public:
  WriterLines(Writer& writer, harness::PinnedStreams& pinned) : writer_(writer), pinned_(pinned) {}

  std::string origin() const override { return writer_.Pin().origin(); }
  uint32_t AddSource(const v1::Source& source) override { return writer_.AddSource(source); }
  void Append(const v1::Record& record) override { writer_.Append(record); }
  void Attach(const std::string& name, const std::string& content) override {
    writer_.Attach(name, content);
  }
  void Flush(std::function<void()> done) override {
    writer_.Flush();
    done();
  }
  Signed Checkpoint() override {
    writer_.Flush();
    return {writer_.Pin(), writer_.Checkpoint()};
  }
  std::vector<v1::Pin> PinFile(const std::string& path) override { return pinned_.PinFile(path); }
  v1::Pin PinNote(const std::string& note) override { return pinned_.PinNote(note); }

 private:
  Writer& writer_;
  harness::PinnedStreams& pinned_;
};

std::string RecordedRunId(const std::string& given) {
  if (given.empty()) return NewRunId();
  const std::optional<std::string> id = harness::ParseRunId(given);
  if (!id) Fail("--run {}: give the run's id as 32 hex digits", given);
  return *id;
}

// Returns a descriptor that is readable once SIGTERM has come.
Fd CatchTermination() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) FailErrno("cannot wait for signals");
  return fd;
}

void ServeLines(LineProtocol& lines, const Fd& termination) {
  for (bool ending = false; !ending && lines.state() == LineProtocol::kOpen;) {
    const auto [input, output] = lines.PollFds();
    std::array<pollfd, 3> fds = {input, output, pollfd{termination.get(), POLLIN, 0}};
    if (poll(fds.data(), fds.size(), lines.TimeoutMs()) < 0 && errno != EINTR) FailErrno("poll");
    ending = fds.back().revents != 0;
    lines.Step();
  }
}

// Standard error may be the same full pipe as standard output.
void TellIfRead(const std::string& line) {
  harness::Answers aside(STDERR_FILENO);
  aside.Send("evpack: " + Printable(line));
  aside.Drain();
}

int RecordLines(RecordArguments& arguments) {
  harness::OutliveTheCaller();
  if (arguments.output == "-") Fail("-o -: standard output carries the answers; name a file");
  arguments.stream.run_id = RecordedRunId(arguments.run);
  const Key key = SigningKey(arguments.key, "harness");
  const Fd termination = CatchTermination();
  Writer writer(arguments.output, key, arguments.stream);
  harness::PinnedStreams pinned(writer, arguments.output, arguments.stream);
  WriterLines stream(writer, pinned);
  LineProtocol lines(stream, arguments.stream.run_id, STDIN_FILENO, STDOUT_FILENO);
  ServeLines(lines, termination);
  const bool sealed = lines.state() == LineProtocol::kSealAsked;
  if (sealed) {
    pinned.EndSource();
    writer.Seal(lines.seal_wall_ns().value_or(WallNow()));
  }
  writer.Flush();
  pinned.AppendCopies();
  if (sealed) lines.AnswerSealed();
  lines.answers().Drain();
  if (lines.input_after_seal()) TellIfRead("warning: lines after the seal were not read");
  if (sealed) return 0;
  TellIfRead(arguments.output + R"(: signed but unsealed, since no {"seal":{}} line came)");
  return kUnfinished;
}

}  // namespace

void AddRecordCommand(Command program) {
  const auto arguments = std::make_shared<RecordArguments>();
  Command command = program.Add("record", "Sign the JSON lines of any harness, as one stream");
  command.Option("-o,--output", arguments->output, "The file to create", Command::kRequired);
  command.Option("--key", arguments->key,
                 "The signing key; $EVPACK_HARNESS_KEY or keys/harness.key unless given");
  command.Option("--stream", arguments->stream.name, "The stream's name");
  command.Option("--run", arguments->run, "The run's id, as 32 hex digits; a new one unless given");
  command.Flag("--standalone", arguments->stream.standalone,
               "The stream belongs to no run, and plans can pin it");
  command.Run([arguments] { return RecordLines(*arguments); });
}

}  // namespace evpack::cli
