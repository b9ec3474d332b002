// The only note that opens is the one that SignCheckpoint gives, byte for byte.
#include "format/base64.h"
#include "format/note.h"
#include "tests/fuzz/target.h"

namespace evpack::fuzz {
namespace {

void CheckNote(std::string_view note) {
  const auto opened = Attempt([&] { return format::OpenCheckpoint(note, Key().public_key()); });
  if (opened) Require(format::SignCheckpoint(*opened, Key()) == note, "a note has one spelling");
}

// No mutation finds a signature, so this signs the text as it stands.
std::string Signed(std::string_view text) {
  const format::PublicKey& key = Key().public_key();
  return fmt::format("{}\n\xE2\x80\x94 {} {}\n", text, key.name,
                     format::ToBase64(key.IdBytes() + Key().Sign(text)));
}

}  // namespace

void Check(std::string_view input) {
  CheckNote(input);
  CheckNote(Signed(input));
}

}  // namespace evpack::fuzz
