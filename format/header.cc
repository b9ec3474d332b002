#include "format/header.h"

#include "base/error.h"
#include "base/text.h"
#include "format/bytes.h"
#include "format/frames.h"
#include "format/limits.h"

namespace evpack::format {

std::string StreamHeader::Origin() const { return "evpack/" + Hex(id) + "/" + name; }

void CheckStreamName(std::string_view name) {
  if (name.empty() || name.size() > kMaxStreamName ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string_view::npos) {
    Fail("the stream name '{}' is not 1 to {} of a-z, 0-9, '.', '_' and '-'",
         Printable(name.substr(0, 2 * kMaxStreamName)), kMaxStreamName);
  }
}

std::string EncodeHeader(const StreamHeader& header) {
  std::string body;
  PutInt(body, header.version);
  PutInt(body, header.features);
  PutInt(body, static_cast<uint8_t>(header.standalone));
  body += header.id;
  body += header.key.bytes;
  PutString(body, header.name);
  PutString(body, header.key.name);
  return EncodeFrame(Kind::kHeader, {body});
}

StreamHeader DecodeHeader(std::string_view body) {
  Fields fields(body);
  StreamHeader header;
  header.version = fields.Int<uint32_t>();
  header.features = fields.Int<uint32_t>();
  header.standalone = fields.Flag();
  header.id = fields.Bytes(kStreamIdSize);
  header.key.bytes = fields.Bytes(kPublicKeySize);
  header.name = fields.String();
  header.key.name = fields.String();
  if (!fields.rest().empty()) Fail("bytes follow the header's last field");
  CheckStreamName(header.name);
  CheckKeyName(header.key.name);
  return header;
}

}  // namespace evpack::format
