#pragma once

#include <string>
#include <vector>

#include "harness/observers/credentials/withheld.h"
#include "harness/runtimes/bubblewrap/mounts.h"
#include "harness/runtimes/docker/own/project.h"

// What a project would hand to its containers and its builds. Everything here throws Error.
namespace evpack::harness {

// Searches all of the model, and the values and files of its `secrets` and `configs`.
void RefuseWithheld(Project& project, const std::vector<WithheldSecret>& withheld);
// The same for what the services take from their images. Call it after FetchImages.
void RefuseWithheldInImages(Project& project, const std::vector<WithheldSecret>& withheld);

void RefuseKeysInBuilds(Project& project, const std::vector<std::string>& keys);
// By any mount that the model names.
void RefuseHiddenInMounts(const DockerEngine& engine, Project& project, const HiddenPaths& hidden);

// The secrets that the services get, and that neither their variables nor a search of their mounts
// would show. Call it after FetchImages.
std::vector<v1::Credential> CredentialsCopiedIn(Project& project);

}  // namespace evpack::harness
