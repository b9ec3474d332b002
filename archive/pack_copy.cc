#include "archive/pack_copy.h"

#include "format/identity.h"
#include "format/reader.h"

namespace evpack::archive {
namespace {

class PackCopier : public format::PackVisitor {
 public:
  PackCopier(const std::function<void(std::string_view)>& write,
             const std::function<bool(std::string_view)>& redacts)
      : write_(write), redacts_(redacts) {}

  bool OnStream(const format::StreamHeader& /*header*/) override { return false; }
  void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override {}
  void OnEnd(const format::Ending& /*ending*/) override {}
  void OnAttachment(bool redacted, std::string_view name, std::string_view /*content*/) override {
    swaps_ = !redacted && redacts_ && redacts_(name);
  }
  void OnPart(format::Kind kind, std::string_view stored) override {
    if (kind == format::Kind::kAttachment && swaps_) {
      ++copy_.redacted;
      return Put(format::Kind::kStub, format::EncodeStub(stored));
    }
    Put(kind, stored);
  }
  void OnUnsigned(std::string_view bytes) override {
    identity_.AddUnsigned(bytes);
    copy_.unsigned_bytes += bytes.size();
    Write(bytes);
  }

  PackCopy Finish() {
    copy_.entry.id = identity_.Id();
    copy_.entry.sha256 = identity_.FileHash();
    return copy_;
  }

 private:
  void Put(format::Kind kind, std::string_view stored) {
    identity_.AddPart(kind, stored);
    Write(stored);
  }
  void Write(std::string_view bytes) {
    copy_.entry.size += bytes.size();
    if (write_) write_(bytes);
  }

  const std::function<void(std::string_view)>& write_;
  const std::function<bool(std::string_view)>& redacts_;
  format::Identity identity_;
  PackCopy copy_;
  bool swaps_ = false;
};

}  // namespace

PackCopy CopyPack(int fd, const std::string& name,
                  const std::function<void(std::string_view)>& write,
                  const std::function<bool(std::string_view)>& redacts) {
  PackCopier copier(write, redacts);
  format::ReadPack(fd, name, copier);
  return copier.Finish();
}

}  // namespace evpack::archive
