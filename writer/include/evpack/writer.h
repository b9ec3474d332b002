// The typed C++ writer: a thin layer over evpack.h. Failures throw std::runtime_error.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "evpack/v1/records.pb.h"

struct evpack_key;
struct evpack_writer;

namespace evpack {

// A signing key. Copies share it.
class Key {
 public:
  static Key Generate(const std::string& name);
  // The same 32 bytes give the same key.
  static Key FromSeed(const std::string& name, std::string_view seed);
  // A key file's path, `env:NAME`, `ssh-agent` or `ssh-agent:PUBLIC`, as for evpack_key_load.
  static Key Load(const std::string& reference);

  // Returns the 64 bytes of the plain Ed25519 signature of `message`, or throws. It must not use
  // the writer that calls it, and must keep a timeout of its own. Writers may call it at once.
  using Sign = std::function<std::string(std::string_view message)>;
  // A key that is held elsewhere, as in a KMS. `public_key` is 32 raw bytes. Each signature is
  // verified before it is written.
  static Key FromCallback(const std::string& name, std::string_view public_key, Sign sign);

  // Writes a file of mode 0600, and never overwrites one. Refuses a key that is held elsewhere.
  void Save(const std::string& path) const;
  // `name+id+base64`, for a policy.
  std::string Public() const;
  // Empty, or a line to show the user: others can read the key's file.
  std::string Warning() const;

 private:
  friend class Writer;
  explicit Key(evpack_key* key);
  std::shared_ptr<evpack_key> key_;
};

// 16 random bytes.
std::string NewRunId();

struct StreamOptions {
  // 1 to 64 of a-z, 0-9, `.`, `_` and `-`.
  std::string name;
  // From NewRunId, the same for every stream of a run.
  std::string run_id;
  // The stream belongs to no run, and plans can pin it. `run_id` is then its own id.
  bool standalone = false;
};

// Writes one stream. Any thread may call it. After a failed write, every call throws that error.
// Destroying it writes nothing, so a stream that was not sealed stays unsealed.
class Writer {
 public:
  // Creates `path`, which must not exist.
  Writer(const std::string& path, const Key& key, const StreamOptions& options);
  // Writes to a file, pipe or socket that stays the caller's.
  Writer(int fd, const Key& key, const StreamOptions& options);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Appends the declaration, with a new id and this machine's clock, and returns the id.
  uint32_t AddSource(v1::Source source);
  // Appends `body`, which is any member of Record.body, dated now. No call accepts a `string`
  // field that is not UTF-8.
  template <typename Body>
  void Append(uint32_t source, const Body& body) {
    static const uint32_t field = BodyField(*Body::descriptor());
    AppendBody(source, field, body);
  }
  // Appends a record exactly as it is. A seal is refused: only Seal writes one.
  void Append(const v1::Record& record);
  void Attach(std::string_view name, std::string_view content);

  // On return, all that was appended is signed and on disk.
  void Flush();
  // Ends the stream, dated now or at `wall_ns`, and flushes.
  void Seal();
  void Seal(int64_t wall_ns);

  // The latest checkpoint, as a signed note to keep elsewhere or as a pin for another stream.
  std::string Checkpoint() const;
  v1::Pin Pin() const;

 private:
  // The number of the member of Record.body that has this type.
  static uint32_t BodyField(const google::protobuf::Descriptor& type);
  void AppendBody(uint32_t source, uint32_t field, const google::protobuf::Message& body);

  evpack_writer* writer_ = nullptr;
  std::atomic<uint32_t> last_source_ = 0;
};

}  // namespace evpack
