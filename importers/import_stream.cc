#include "importers/import_stream.h"

#include <unistd.h>

#include <set>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "importers/har.h"
#include "importers/import_stream_pipe.h"
#include "importers/kinds.h"
#include "importers/squid_log.h"
#include "importers/squid_log_setup.h"

namespace evpack::importers {
namespace {

using Tell = std::function<void(const std::string&)>;

constexpr uint64_t kMostLinesTold = 5;
constexpr uint64_t kMostGaps = 1000;
constexpr const char* kFenceBlindSpot =
    "whether the enforcer runs with the configuration that was read from its files";

std::string NameOf(const LogFile& log) { return log.path == "-" ? "standard input" : log.path; }

v1::Source NewSource(const std::string& name, bool inside,
                     const std::vector<std::string>& blind_spots) {
  v1::Source source;
  source.set_name(name);
  source.set_vantage(inside ? v1::VANTAGE_INSIDE : v1::VANTAGE_OUTSIDE);
  for (const std::string& spot : blind_spots) source.add_blind_spots(spot);
  return source;
}

void AppendGap(Writer& writer, uint32_t source, const std::string& reason) {
  v1::Gap gap;
  gap.set_reason(reason);
  writer.Append(source, gap);
}

// Records one log's requests and bad lines.
class LogRecorder : public ActivitySink {
 public:
  LogRecorder(Writer& writer, std::string name, const Tell& tell)
      : writer_(writer), name_(std::move(name)), tell_(tell) {}

  uint32_t Begin(v1::Source source) {
    source.add_coverage(v1::COVERAGE_NETWORK);
    record_.set_source_id(writer_.AddSource(std::move(source)));
    return record_.source_id();
  }

  void OnRequest(int64_t began_wall_ns, const v1::Request& request) override {
    record_.set_wall_ns(began_wall_ns);
    *record_.mutable_request() = request;
    writer_.Append(record_);
    ++requests_;
  }

  void OnBadLine(size_t line, std::string_view problem) override {
    if (++bad_lines_ > kMostGaps) return;
    const std::string reason = fmt::format("{}:{}: this line {}", name_, line, problem);
    AppendGap(writer_, record_.source_id(), reason);
    if (bad_lines_ <= kMostLinesTold) tell_(reason);
  }

  // `whole` vouches that the log lacks nothing.
  void End(bool whole) {
    if (bad_lines_ > kMostGaps) {
      AppendGap(writer_, record_.source_id(),
                fmt::format("{}: {}", name_, Count(bad_lines_ - kMostGaps, "more bad line")));
    }
    v1::SourceEnd end;
    if (whole) end.set_dropped(bad_lines_);
    writer_.Append(record_.source_id(), end);
    tell_(fmt::format("{}: {}, {}", name_, Count(requests_, "request"), Count(bad_lines_, "gap")));
  }

  bool all_bad() const { return requests_ == 0 && bad_lines_ > 0; }

 private:
  Writer& writer_;
  const std::string name_;
  const Tell& tell_;
  v1::Record record_;
  uint64_t requests_ = 0;
  uint64_t bad_lines_ = 0;
};

// All the fences of an import, as one result.
Imported ReadFences(const ImportOptions& options) {
  Imported all;
  for (const auto& [kind, query] : options.fences) {
    Imported one = ImportFence(kind, query);
    std::ranges::move(one.readings, std::back_inserter(all.readings));
    std::ranges::move(one.credentials, std::back_inserter(all.credentials));
    std::ranges::move(one.warnings, std::back_inserter(all.warnings));
  }
  return all;
}

class FenceRecorder {
 public:
  // A source about Squid speaks for no other fence, so its readings may have a source apart.
  FenceRecorder(Writer& writer, uint32_t source, uint32_t of_squid)
      : writer_(writer), source_(source), of_squid_(of_squid) {}

  // For a change, records only the readings that differ from the last.
  void Record(const Imported& fences, v1::Phase phase) {
    std::set<std::string> now;
    for (v1::FenceReading reading : fences.readings) {
      const std::string& bytes = *now.insert(reading.SerializeAsString()).first;
      reading.set_phase(phase);
      if (phase != v1::PHASE_CHANGE || !last_.contains(bytes))
        writer_.Append(reading.subject() == "squid" ? of_squid_ : source_, reading);
    }
    last_ = std::move(now);
    for (const std::string& name : fences.credentials) {
      v1::Credential credential;
      credential.set_name(name);
      credential.set_step(v1::Credential::REACHABLE);
      credential.set_reads_unseen(true);
      if (credentials_.insert(name).second) writer_.Append(source_, credential);
    }
  }

 private:
  Writer& writer_;
  const uint32_t source_;
  const uint32_t of_squid_;
  std::set<std::string> last_;
  std::set<std::string> credentials_;
};

SquidLogSetup SetupOf(const ImportOptions& options, const LogFile& log) {
  const auto squid = options.fences.find("squid");
  return ReadSquidLogSetup(
      squid == options.fences.end() ? std::vector<std::string>() : squid->second.files, log.path);
}

SquidLogFormat FormatOf(const ImportOptions& options, const LogFile& log) {
  if (!options.logformat.empty()) return {options.logformat, "--logformat"};
  const SquidLogSetup setup = SetupOf(options, log);
  if (setup.format.empty()) {
    Fail(
        "{}: the configuration has logs of several formats, and none by this name; give "
        "--logformat",
        NameOf(log));
  }
  return {setup.format, setup.where};
}

v1::Source SquidSource(const ImportOptions& options, const LogFile& file, const SquidLog& log) {
  v1::Source source = NewSource("squid-log", options.inside.value_or(false), log.BlindSpots());
  source.set_subject("squid");
  const std::string doubt = SetupOf(options, file).doubt;
  if (options.fences.contains("squid") && !doubt.empty()) source.add_blind_spots(Printable(doubt));
  return source;
}

void FeedFile(int fd, const std::string& name, SquidLog& log) {
  std::vector<char> buffer(size_t{1} << 18);
  bool first = true;
  while (const size_t got = ReadSome(fd, buffer.data(), buffer.size(), name)) {
    const std::string_view bytes(buffer.data(), got);
    if (std::exchange(first, false)) {
      if (bytes.starts_with("\x1F\x8B")) Fail("{}: compressed; pipe it from zcat to `-`", name);
      if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
        Fail("{}: in UTF-16; convert it with `iconv -f utf-16 -t utf-8`", name);
      }
    }
    log.Feed(bytes);
  }
  log.Finish();
}

void ImportLog(const ImportOptions& options, const LogFile& file, Writer& writer,
               const Tell& tell) {
  const Fd fd = file.path == "-" ? Fd(dup(STDIN_FILENO)) : OpenToRead(file.path);
  LogRecorder recorder(writer, NameOf(file), tell);
  if (file.kind == "har") {
    recorder.Begin(NewSource("har", options.inside.value_or(true), HarBlindSpots()));
    ReadHar(fd.get(), NameOf(file), recorder);
  } else {
    SquidLog log(FormatOf(options, file), recorder);
    recorder.Begin(SquidSource(options, file, log));
    FeedFile(fd.get(), NameOf(file), log);
    if (recorder.all_bad()) tell("no line fits; give --logformat, or --fence squid=squid.conf");
  }
  // Nobody watched the file being written.
  recorder.End(false);
}

void ImportFiles(const ImportOptions& options, const Imported& fences, Writer& writer,
                 const Tell& tell) {
  if (!options.fences.empty()) {
    v1::Source source = NewSource("configuration", options.inside.value_or(false),
                                  {kFenceBlindSpot, "the files at any other time than the import"});
    source.add_coverage(v1::COVERAGE_FENCE);
    const uint32_t id = writer.AddSource(source);
    FenceRecorder(writer, id, id).Record(fences, v1::PHASE_START);
    writer.Append(id, v1::SourceEnd());
  }
  for (const LogFile& log : options.logs) ImportLog(options, log, writer, tell);
}

// Watches a running Squid through its log and its configuration.
class Observer {
 public:
  // Declares the source, and records `fences` as the start.
  Observer(const ImportOptions& options, const Imported& fences, Writer& writer, const Tell& tell)
      : options_(options),
        file_(options.logs.front()),
        writer_(writer),
        tell_(tell),
        recorder_(writer, NameOf(file_), tell),
        log_(FormatOf(options, file_), recorder_),
        source_(recorder_.Begin(Declaration())),
        other_fences_(DeclareOtherFences()),
        fences_(writer, other_fences_.value_or(source_), source_),
        doubt_(SetupOf(options, file_).doubt) {
    if (!options.cache_log.empty()) cache_log_.emplace(options.cache_log);
    if (doubt_.empty() && !cache_log_) doubt_ = "no --cache-log shows how Squid ends";
    if (!doubt_.empty()) tell("warning: this stream will not prove that it saw all: " + doubt_);
    fences_.Record(fences, v1::PHASE_START);
    writer.Flush();
  }

  void Follow() {
    const auto tick = [this] {
      ReadAgain(v1::PHASE_CHANGE);
      writer_.Flush();
    };
    const auto take = [this](std::string_view bytes) { log_.Feed(bytes); };
    // Squid closes its access log a moment before it tells cache.log that it exits.
    const auto exited = [this] { return cache_log_ ? ShutdownDoubt().empty() : file_.path == "-"; };
    const PipeEnd end = FollowPipe(file_.path, {take, tick, exited});
    log_.Finish();
    ReadAgain(v1::PHASE_END);
    if (doubt_.empty()) doubt_ = DoubtAt(end);
    if (!doubt_.empty()) tell_("warning: requests may be missing: " + doubt_);
    recorder_.End(doubt_.empty());
    v1::SourceEnd whole;
    whole.set_dropped(0);
    if (other_fences_) writer_.Append(*other_fences_, whole);
  }

 private:
  v1::Source Declaration() const {
    v1::Source source = SquidSource(options_, file_, log_);
    return options_.fences.contains("squid") ? WatchingFences(std::move(source)) : source;
  }

  std::optional<uint32_t> DeclareOtherFences() {
    if (options_.fences.size() == options_.fences.count("squid")) return std::nullopt;
    return writer_.AddSource(
        WatchingFences(NewSource("configuration", options_.inside.value_or(false), {})));
  }

  static v1::Source WatchingFences(v1::Source source) {
    source.add_coverage(v1::COVERAGE_FENCE);
    source.add_blind_spots(kFenceBlindSpot);
    source.add_blind_spots("a change to the configuration that is undone within a second");
    return source;
  }

  std::string ShutdownDoubt() const {
    return cache_log_ ? cache_log_->Doubt(/*from_first_open=*/file_.path != "-") : doubt_;
  }

  std::string DoubtAt(PipeEnd end) const {
    if (end == PipeEnd::kInterrupted) return "a signal ended the import";
    if (end == PipeEnd::kReopened) return "the log was closed and opened again";
    return ShutdownDoubt();
  }

  void ReadAgain(v1::Phase phase) {
    Imported fences;
    try {
      fences = ReadFences(options_);
      if (doubt_.empty()) doubt_ = SetupOf(options_, file_).doubt;
    } catch (const Error& error) {
      if (std::exchange(unreadable_, true)) return;
      tell_(error.what());
      constexpr const char* kWhy = "the configuration could not be read again";
      AppendGap(writer_, source_, kWhy);
      if (other_fences_) AppendGap(writer_, *other_fences_, kWhy);
      return;
    }
    unreadable_ = false;
    // A change in the last second is a change too.
    fences_.Record(fences, v1::PHASE_CHANGE);
    if (phase == v1::PHASE_END) fences_.Record(fences, phase);
  }

  const ImportOptions& options_;
  const LogFile& file_;
  Writer& writer_;
  const Tell& tell_;
  LogRecorder recorder_;
  SquidLog log_;
  const uint32_t source_;
  const std::optional<uint32_t> other_fences_;
  FenceRecorder fences_;
  // Why the log may lack requests. The first reason stays.
  std::string doubt_;
  std::optional<CacheLog> cache_log_;
  bool unreadable_ = false;
};

}  // namespace

void ImportStream(const ImportOptions& options, const Key& key, const Tell& tell) {
  std::optional<StopSignals> signals;
  if (options.follow) {
    RequirePipe(options.logs.front().path);
    signals.emplace();
  }
  const Imported fences = ReadFences(options);
  for (const auto& [origin, message] : fences.warnings) {
    tell(fmt::format("warning: {}:{}: {}", origin.file(), origin.line(), message));
  }
  Writer writer(options.output, key, options.stream);
  std::optional<Observer> observer;
  try {
    if (options.follow) {
      observer.emplace(options, fences, writer, tell);
    } else {
      ImportFiles(options, fences, writer, tell);
    }
  } catch (const std::exception&) {
    // The input is still there, so nothing is lost, and the same command can be tried again.
    unlink(options.output.c_str());
    throw;
  }
  if (observer) observer->Follow();
  writer.Seal();
}

}  // namespace evpack::importers
