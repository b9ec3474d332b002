#include "harness/folder/supervisor.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/keys.h"
#include "format/reader.h"
#include "harness/system/process.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

class Collector : public format::PackVisitor {
 public:
  Collector(SignedStream& stream, const std::string& name) : stream_(stream), name_(name) {}

  bool OnStream(const format::StreamHeader& header) override {
    if (!stream_.header.id.empty()) Fail("{}: holds more than one stream", name_);
    stream_.header = header;
    return true;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* record) override {
    if (record == nullptr || stream_.records.size() == kMostRecords) {
      Fail("{}: is not a supervisor's stream", name_);
    }
    stream_.records.push_back(*record);
  }
  void OnCheckpoint(const format::Checkpoint& checkpoint, uint64_t /*records*/) override {
    stream_.pin.set_origin(checkpoint.origin);
    stream_.pin.set_size(checkpoint.size);
    stream_.pin.set_root(checkpoint.root);
  }
  void OnEnd(const format::Ending& ending) override {
    if (ending.state != format::Ending::State::kSealed) Fail("{}: {}", name_, ending.problem);
  }

 private:
  static constexpr size_t kMostRecords = 1000;

  SignedStream& stream_;
  const std::string& name_;
};

std::string SupervisorIds(const v1::Plan& plan) {
  std::vector<std::string> ids;
  for (const std::string& key : plan.supervisors())
    ids.push_back(format::PublicKey::Parse(key).Id());
  return ids.empty() ? "none" : Join(ids, ", ");
}

}  // namespace

v1::Source OutsideSource(const std::string& name, const std::vector<v1::Coverage>& coverage) {
  v1::Source source;
  source.set_name(name);
  source.set_vantage(v1::VANTAGE_OUTSIDE);
  for (const v1::Coverage kind : coverage) source.add_coverage(kind);
  return source;
}

v1::SourceEnd Dropped(uint64_t records) {
  v1::SourceEnd end;
  end.set_dropped(records);
  return end;
}

std::string SignStream(const Key& key, const StreamOptions& options, const v1::Source& source,
                       const std::function<void(Writer&, uint32_t)>& write) {
  const Fd file = MemoryFile();
  Writer writer(file.get(), key, options);
  const uint32_t id = writer.AddSource(source);
  write(writer, id);
  writer.Append(id, Dropped(0));
  writer.Seal();
  return Reread(file, options.name);
}

std::string SignStopRequest(const Key& key, const std::string& run_id, const std::string& reason) {
  v1::StopRequest request;
  request.set_reason(reason);
  return SignStream(key, {kSupervisorStream, run_id}, OutsideSource("supervisor", {}),
                    [&](Writer& writer, uint32_t source) { writer.Append(source, request); });
}

SignedStream SignedStream::Parse(std::string bytes, const std::string& name) {
  SignedStream stream{std::move(bytes)};
  Collector collector(stream, name);
  format::ReadPack(stream.bytes, name, collector);
  return stream;
}

const v1::Record& SignedStream::Find(v1::Record::BodyCase kind) const {
  const auto found = std::ranges::find(records, kind, &v1::Record::body_case);
  return found == records.end() ? v1::Record::default_instance() : *found;
}

bool SignedStream::BySupervisorOf(const v1::Plan& plan) const {
  return std::any_of(plan.supervisors().begin(), plan.supervisors().end(), [&](const auto& key) {
    return format::PublicKey::Parse(key).bytes == header.key.bytes;
  });
}

SignedStream ParseStopRequest(std::string bytes, const v1::Plan& plan, const std::string& run_id) {
  SignedStream stream = SignedStream::Parse(std::move(bytes), "the request");
  if (!stream.BySupervisorOf(plan)) {
    Fail("{} is not among the plan's `supervisors` ({})", stream.header.key.Id(),
         SupervisorIds(plan));
  }
  if (stream.header.standalone || stream.header.id != run_id ||
      stream.header.name != kSupervisorStream) {
    Fail("the request is not for this run");
  }
  return stream;
}

}  // namespace evpack::harness
