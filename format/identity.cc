#include "format/identity.h"

#include "base/text.h"

namespace evpack::format {

void Identity::AddPart(Kind kind, std::string_view stored) {
  if (kind != Kind::kAttachment) return AddUnsigned(stored);
  if (!differs_) redacted_ = file_;
  differs_ = true;
  file_.Add(stored);
  redacted_.Add(EncodeStub(stored));
}

void Identity::AddUnsigned(std::string_view bytes) {
  file_.Add(bytes);
  if (differs_) redacted_.Add(bytes);
}

std::string Identity::Id() const { return Hex(View((differs_ ? redacted_ : file_).Sum())); }

std::string Identity::FileHash() const { return Hex(View(file_.Sum())); }

}  // namespace evpack::format
