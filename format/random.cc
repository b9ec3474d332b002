#include "format/random.h"

#include <sodium.h>

#include "base/error.h"

namespace evpack::format {

void InitSodium() {
  static const bool ready = sodium_init() >= 0;
  if (!ready) Fail("cannot start libsodium");
}

std::string RandomBytes(size_t size) {
  InitSodium();
  std::string bytes(size, '\0');
  randombytes_buf(bytes.data(), bytes.size());
  return bytes;
}

}  // namespace evpack::format
