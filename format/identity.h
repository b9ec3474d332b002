#pragma once

#include <string>
#include <string_view>

#include "format/frames.h"
#include "format/sha256.h"

namespace evpack::format {

// Names a pack by its content. Give it all of a PackVisitor's OnPart and OnUnsigned calls.
class Identity {
 public:
  void AddPart(Kind kind, std::string_view stored);
  void AddUnsigned(std::string_view bytes);

  // Both in hex. The id is the SHA-256 of the pack with a stub for each signed attachment, so
  // redaction keeps it, and a pack without attachments has the same for both.
  std::string Id() const;
  std::string FileHash() const;

 private:
  Hasher file_;
  // A copy of `file_` from the first attachment on.
  Hasher redacted_;
  bool differs_ = false;
};

}  // namespace evpack::format
