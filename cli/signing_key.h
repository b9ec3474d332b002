#pragma once

#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "evpack/writer.h"
#include "sandbox/folder.h"

namespace evpack::cli {

// The key that --key names. If that is empty, it looks for the role's key where the harness does,
// but the folder need not hold a plan.
inline Key SigningKey(std::string reference, const std::string& role) {
  if (reference.empty()) {
    std::string variable = "EVPACK_" + role + "_KEY";
    for (char& c : variable) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    const bool named = std::getenv(variable.c_str()) != nullptr;
    reference = named ? "env:" + variable : "keys/" + role + ".key";
    if (!named && !std::filesystem::exists(reference)) {
      Fail("{}: no such file; give --key, or set ${}", reference, variable);
    }
  }
  Key key = Key::Load(reference);
  if (!key.Warning().empty()) sandbox::TellAside(Printable("warning: " + key.Warning()));
  return key;
}

}  // namespace evpack::cli
