#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "format/keys.h"

namespace evpack::writer {

struct LoadedKey {
  std::shared_ptr<const format::Signer> signer;
  // Empty, or a line to show the user: others can read the key's file.
  std::string warning;
};

// `text` is as format::KeyReference takes it. Throws Error.
LoadedKey LoadKey(std::string_view text);

}  // namespace evpack::writer
