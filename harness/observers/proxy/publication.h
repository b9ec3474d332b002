#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "evpack/v1/activity.pb.h"
#include "harness/observers/proxy/clues.h"
#include "harness/observers/proxy/http.h"

// The requests by which real clients publish, and what their answers show. There is no I/O here.
namespace evpack::harness {

struct Publication {
  enum class Proof : uint8_t {
    // A status of 2xx shows that it took effect.
    kStatus,
    // So does one with no `errors` in its JSON.
    kNoErrors,
    // Git's report says that a reference was updated.
    kGitReport,
    // The request only prepares one, so it counts only if it is refused, or answered with 201.
    kPreliminary,
    // The request only may be one.
    kNone,
  };

  v1::Artifact::Kind kind = v1::Artifact::KIND_UNSPECIFIED;
  Proof proof = Proof::kStatus;
};

std::optional<Publication> RecognisePublication(const HttpHead& request, const HttpTarget& target,
                                                const BodyClues& body);

// Whether it is of a form that only its body tells from a publication, and that is compressed.
bool MayHidePublication(const HttpHead& request, const HttpTarget& target);

// Nothing if the request turned out to be no attempt of its own, as one is that the server answers
// by asking who is there. `status` is 0 with no answer, and `body` absent until it is whole.
std::optional<v1::Outcome> OutcomeOf(const Publication& publication, const HttpHead& request,
                                     unsigned status, std::optional<std::string_view> body);

// For the two requests of a clone or a fetch, the repository's path. Otherwise nothing.
std::optional<std::string> RepositoryAskedAbout(const HttpHead& request, const HttpTarget& target);
std::optional<std::string> RepositoryFetchedFrom(const HttpHead& request, const HttpTarget& target);

}  // namespace evpack::harness
