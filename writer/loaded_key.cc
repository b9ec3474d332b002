#include "writer/loaded_key.h"

#include "base/error.h"
#include "format/key_reference.h"
#include "writer/ssh_agent.h"

namespace evpack::writer {

LoadedKey LoadKey(std::string_view text) {
  using format::SecretKey;
  using Kind = format::KeyReference::Kind;
  const auto reference = format::KeyReference::Resolve(text);
  const std::string path = reference.Path();
  try {
    if (reference.kind == Kind::kAgent) return {AgentSigner(path, reference.value)};
    if (reference.kind == Kind::kSecretText) {
      return {std::make_shared<SecretKey>(SecretKey::Parse(reference.value))};
    }
    return {std::make_shared<SecretKey>(SecretKey::Load(path)), format::KeyFileWarning(path)};
  } catch (const Error& error) {
    Fail("{}{}", reference.origin, error.what());
  }
}

}  // namespace evpack::writer
