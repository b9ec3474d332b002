#include "evpack/writer.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "evpack/evpack.h"
#include "format/bytes.h"
#include "writer/utf8.h"
#include "writer/wire.h"

namespace evpack {
namespace {

using writer::Tag;
using writer::WireType;

void Check(evpack_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<evpack_error, decltype(&evpack_error_free)> owner(error, evpack_error_free);
  throw Error(evpack_error_message(error));
}

// The C interface would silently stop at a NUL.
const char* CString(const std::string& text) {
  if (text.find('\0') != std::string::npos) Fail("a name or path cannot hold a NUL byte");
  return text.c_str();
}

const uint8_t* RunId(const StreamOptions& options) {
  if (options.run_id.size() != EVPACK_RUN_ID_SIZE) {
    Fail("a run id must be {} bytes, not {}; take it from NewRunId", EVPACK_RUN_ID_SIZE,
         options.run_id.size());
  }
  return format::Unsigned(options.run_id.data());
}

uint32_t Flags(const StreamOptions& options) { return options.standalone ? EVPACK_STANDALONE : 0; }

// Room for one serialized record, which for all but the rare large one is on the stack.
class Scratch {
 public:
  explicit Scratch(size_t size) {
    if (size > small_.size()) large_.resize(size);
  }
  char* data() { return large_.empty() ? small_.data() : large_.data(); }

 private:
  std::array<char, 4096> small_;
  std::string large_;
};

// Also leaves the sizes cached for Serialize.
size_t Measure(const google::protobuf::MessageLite& message) {
  const size_t size = message.ByteSizeLong();
  if (size > INT32_MAX) Fail("a record of {} bytes is too large to serialize", size);
  return size;
}

char* Serialize(const google::protobuf::MessageLite& message, char* out) {
  return reinterpret_cast<char*>(message.SerializeWithCachedSizesToArray(format::Unsigned(out)));
}

evpack_checkpoint Latest(const evpack_writer* writer) {
  evpack_checkpoint checkpoint;
  Check(evpack_latest_checkpoint(writer, &checkpoint));
  return checkpoint;
}

// No exception may cross the C interface.
int CallSign(void* context, const uint8_t* message, size_t size, uint8_t* signature, char* reason,
             size_t reason_size) {
  try {
    const std::string bytes =
        (*static_cast<Key::Sign*>(context))({reinterpret_cast<const char*>(message), size});
    if (bytes.size() != EVPACK_SIGNATURE_SIZE) {
      Fail("it returned {} bytes, not {} raw ones", bytes.size(), EVPACK_SIGNATURE_SIZE);
    }
    std::ranges::copy(bytes, signature);
    return 0;
  } catch (const std::exception& error) {
    std::snprintf(reason, reason_size, "%s", error.what());
    return 1;
  } catch (...) {
    return 1;
  }
}

}  // namespace

Key::Key(evpack_key* key) : key_(key, evpack_key_free) {}

Key Key::Generate(const std::string& name) {
  evpack_key* key = nullptr;
  Check(evpack_key_generate(CString(name), &key));
  return Key(key);
}

Key Key::FromSeed(const std::string& name, std::string_view seed) {
  evpack_key* key = nullptr;
  Check(evpack_key_from_seed(CString(name), seed.data(), seed.size(), &key));
  return Key(key);
}

Key Key::Load(const std::string& reference) {
  evpack_key* key = nullptr;
  Check(evpack_key_load(CString(reference), &key));
  return Key(key);
}

Key Key::FromCallback(const std::string& name, std::string_view public_key, Sign sign) {
  auto context = std::make_unique<Sign>(std::move(sign));
  const auto release = [](void* kept) { delete static_cast<Sign*>(kept); };
  evpack_key* key = nullptr;
  Check(evpack_key_from_callback(CString(name), public_key.data(), public_key.size(),
                                 *context ? CallSign : nullptr, context.get(), release, &key));
  std::ignore = context.release();
  return Key(key);
}

void Key::Save(const std::string& path) const { Check(evpack_key_save(key_.get(), CString(path))); }

std::string Key::Public() const { return evpack_key_public(key_.get()); }

std::string Key::Warning() const {
  const char* warning = evpack_key_warning(key_.get());
  return warning == nullptr ? "" : warning;
}

std::string NewRunId() {
  std::string id(EVPACK_RUN_ID_SIZE, '\0');
  Check(evpack_new_run_id(format::Unsigned(id.data())));
  return id;
}

Writer::Writer(const std::string& path, const Key& key, const StreamOptions& options) {
  Check(evpack_open(CString(path), key.key_.get(), CString(options.name), RunId(options),
                    Flags(options), &writer_));
}

Writer::Writer(int fd, const Key& key, const StreamOptions& options) {
  Check(evpack_open_fd(fd, key.key_.get(), CString(options.name), RunId(options), Flags(options),
                       &writer_));
}

Writer::~Writer() { evpack_close(writer_); }

uint32_t Writer::AddSource(v1::Source source) {
  source.set_id(++last_source_);
  source.set_clock(evpack_clock_name(writer_));
  AppendBody(source.id(), v1::Record::kSourceFieldNumber, source);
  return source.id();
}

void Writer::Append(const v1::Record& record) {
  writer::CheckUtf8(record);
  if (record.has_source()) {
    // AddSource must not hand out an id that the caller has taken.
    uint32_t last = last_source_;
    const uint32_t id = record.source().id();
    while (last < id && !last_source_.compare_exchange_weak(last, id)) {
    }
  }
  const size_t size = Measure(record);
  Scratch scratch(size);
  Serialize(record, scratch.data());
  Check(evpack_append(writer_, scratch.data(), size));
}

uint32_t Writer::BodyField(const google::protobuf::Descriptor& type) {
  const auto* body = v1::Record::descriptor()->FindOneofByName("body");
  for (int i = 0; i < body->field_count(); ++i) {
    if (body->field(i)->message_type() == &type) {
      return static_cast<uint32_t>(body->field(i)->number());
    }
  }
  Fail("{} is not a member of evpack.v1.Record.body", std::string(type.full_name()));
}

// Encoding the enclosing record by hand saves copying the body into one.
void Writer::AppendBody(uint32_t source, uint32_t field, const google::protobuf::Message& body) {
  writer::CheckUtf8(static_cast<v1::Record::BodyCase>(field), body);
  const size_t size = Measure(body);
  Scratch scratch(4 * format::kMaxVarint + size);
  char* end = scratch.data();
  end = format::StoreVarint(end, Tag(v1::Record::kSourceIdFieldNumber, WireType::kVarint));
  end = format::StoreVarint(end, source);
  end = format::StoreVarint(end, Tag(field, WireType::kBytes));
  end = format::StoreVarint(end, size);
  end = Serialize(body, end);
  Check(evpack_append_now(writer_, scratch.data(), static_cast<size_t>(end - scratch.data())));
}

void Writer::Attach(std::string_view name, std::string_view content) {
  Check(evpack_attach(writer_, CString(std::string(name)), content.data(), content.size()));
}

void Writer::Flush() { Check(evpack_flush(writer_)); }

void Writer::Seal() { Check(evpack_seal(writer_)); }

void Writer::Seal(int64_t wall_ns) { Check(evpack_seal_at(writer_, wall_ns)); }

std::string Writer::Checkpoint() const { return Latest(writer_).note; }

v1::Pin Writer::Pin() const {
  const evpack_checkpoint checkpoint = Latest(writer_);
  v1::Pin pin;
  pin.set_origin(checkpoint.origin);
  pin.set_size(checkpoint.size);
  pin.set_root(checkpoint.root, sizeof(checkpoint.root));
  return pin;
}

}  // namespace evpack
