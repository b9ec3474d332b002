#include "format/key_reference.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "format/keys.h"

namespace evpack::format {
namespace {

using Kind = KeyReference::Kind;

constexpr std::string_view kVariable = "env:";
constexpr std::string_view kAgent = "ssh-agent:";
constexpr int kMaxVariables = 4;
constexpr std::string_view kForms = "a key file's path, env:NAME or ssh-agent:PUBLIC";

bool IsVariableName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
  });
}

// Reads one variable, and makes it the origin.
void Follow(KeyReference& reference) {
  const std::string name(reference.value.substr(kVariable.size()));
  if (!IsVariableName(name)) {
    Fail("{}`env:` takes the name of a variable, as in env:MY_KEY, not its value",
         reference.origin);
  }
  const char* value = std::getenv(name.c_str());
  reference.value = WithoutPadding(value == nullptr ? "" : value);
  if (reference.value.empty()) {
    Fail("{}${} is {}; set it to the text of a key file (in CI, is the secret given to this job?)",
         reference.origin, name, value == nullptr ? "not set" : "empty");
  }
  reference.origin = "$" + name + ": ";
}

// What is not a file may be a mangled secret, so it is shown only where that is unlikely.
void CheckFile(const KeyReference& reference) {
  if (access(ExpandHome(reference.value).c_str(), F_OK) == 0) return;
  if (!reference.origin.empty()) {
    Fail(
        "{}holds neither a secret key nor the path of a file that exists; give it the whole text "
        "of a key file, or {}",
        reference.origin, kForms);
  }
  if (reference.value.empty()) Fail("no key is named; give {}", kForms);
  FailErrno("{}: cannot open", Printable(reference.value));
}

}  // namespace

KeyReference KeyReference::Resolve(std::string_view text) {
  KeyReference reference;
  reference.value = text;
  for (int followed = 0; reference.value.starts_with(kVariable); ++followed) {
    if (followed == kMaxVariables) {
      Fail("{}too many variables name one another; make one hold the key", reference.origin);
    }
    Follow(reference);
  }
  if (reference.value == "ssh-agent" || reference.value.starts_with(kAgent)) {
    reference.kind = Kind::kAgent;
    reference.value.remove_prefix(std::min(kAgent.size(), reference.value.size()));
  } else if (LooksLikeKeyText(reference.value)) {
    if (reference.origin.empty()) Fail("this is a key's text, not its place; give {}", kForms);
    reference.kind = Kind::kSecretText;
  } else {
    CheckFile(reference);
  }
  return reference;
}

std::string KeyReference::Path() const {
  if (kind == Kind::kFile) return ExpandHome(value);
  const char* socket = kind == Kind::kAgent ? std::getenv("SSH_AUTH_SOCK") : nullptr;
  return socket == nullptr ? "" : socket;
}

std::string ExpandHome(std::string_view path) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || !path.starts_with("~/")) return std::string(path);
  return home + std::string(path.substr(1));
}

}  // namespace evpack::format
