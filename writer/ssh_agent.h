#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "format/keys.h"

namespace evpack::writer {

// An Ed25519 key of the ssh-agent at `socket`. `wanted` is a public key in our form or OpenSSH's,
// or a file of either; if it is empty, the agent must hold just one such key. Throws Error.
std::shared_ptr<const format::Signer> AgentSigner(const std::string& socket,
                                                  std::string_view wanted);

}  // namespace evpack::writer
