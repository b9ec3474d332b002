#pragma once

#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "evpack/writer.h"
#include "harness/system/aside.h"

namespace evpack::cli {

// `reference` is what --key gave. If that is empty, this looks for the role's key where the harness
// does, in the first of `folders` that has it, which need not hold a plan.
inline std::string KeyReferenceFor(const std::string& reference, const std::string& role,
                                   const std::vector<std::filesystem::path>& folders = {""}) {
  if (!reference.empty()) return reference;
  std::string variable = "EVPACK_" + role + "_KEY";
  for (char& c : variable) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (std::getenv(variable.c_str()) != nullptr) return "env:" + variable;
  const std::string file = "keys/" + role + ".key";
  for (const std::filesystem::path& folder : folders) {
    if (std::filesystem::exists(folder / file)) return folder / file;
  }
  Fail("{}: no such file; give --key, or set ${}", file, variable);
}

inline Key SigningKey(const std::string& reference, const std::string& role) {
  Key key = Key::Load(KeyReferenceFor(reference, role));
  if (!key.Warning().empty()) harness::TellAside(Printable("warning: " + key.Warning()));
  return key;
}

}  // namespace evpack::cli
