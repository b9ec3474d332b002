#pragma once

#include <map>
#include <set>
#include <string>

#include "harness/observers/outputs/tree.h"

// Git hooks that lie outside a git directory, because a setting or a link sends git there.
namespace evpack::harness::scanning {

// Where the repositories in and around a tree look for hooks, with no link resolved.
std::set<std::string> HookFolders(const Node& top);

// The path of each file that git would now run from those folders, and of each link on the way to
// one, with its name as a hook: `hooks/pre-commit`.
std::map<std::string, std::string> HooksFrom(const std::set<std::string>& folders);

}  // namespace evpack::harness::scanning
