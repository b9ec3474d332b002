#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What a shell script, a command or a hook manager's configuration hands on to, going by its words.
// It does not run or parse the text, so it misses a name that is computed.
namespace evpack::harness::scanning {

struct Mention {
  enum How : uint8_t {
    // It runs only if it is executable.
    kNamed,
    // It follows an interpreter, or the like of `source`.
    kInterpreted,
    // It follows `cd`.
    kEntered,
    // A module of Python's, which is looked for beside the script.
    kImported,
    // A folder that is put on PATH.
    kSearched,
    // A file of variables.
    kLoaded,
  };
  // As written, less any variable or substitution that it starts with. One that it ends with is
  // `*`.
  std::string path;
  How how = kNamed;
};

std::vector<Mention> MentionsIn(std::string_view text);

// The `command` of each object in an editor's or an agent's settings, with its `args`, a line each.
std::string CommandsInJson(std::string_view text);

// Patterns for the files that the managers which it names would read, from the folder where it
// runs.
std::vector<std::string_view> ManagedFiles(std::string_view text);

}  // namespace evpack::harness::scanning
