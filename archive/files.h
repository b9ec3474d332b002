#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "format/draft_file.h"

// Files that are written once. `folder` is an archive's top, and `path` leads on from it.
// Everything here throws Error.
namespace evpack::archive {

bool Exists(const std::string& file);
// None if there is no such folder.
std::vector<std::string> NamesIn(const std::string& folder);
// At any depth, as paths from the top.
std::vector<std::string> FilesBelow(const std::string& folder, std::string_view path);
// Closed if there is no such file. Throws Damaged if it is not a regular one.
Fd OpenIfThere(const std::string& file);
// Throws Damaged if it is larger than any entry or pointer.
std::optional<std::string> ReadSmallFile(const std::string& file);

// Makes the folder and those above it, durably.
void MakeFolders(const std::string& folder);
// Makes a name durable, whoever created it, with each folder on the way to it.
void SyncPath(const std::string& folder, const std::string& path);
// These return false if the name is taken. Either way, the name is then durable.
bool PublishOnce(format::DraftFile& draft, const std::string& folder, const std::string& path);
bool WriteOnce(const std::string& folder, const std::string& path, std::string_view bytes);

}  // namespace evpack::archive
