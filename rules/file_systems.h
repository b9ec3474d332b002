#pragma once

#include <string_view>

namespace evpack::rules {

// Whether a mount of this type is known to stay on the machine. An empty type does.
bool IsLocalFileSystem(std::string_view type);

}  // namespace evpack::rules
