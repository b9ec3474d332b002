#include "harness/observers/proxy/publication.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/proxy/dialects/json.h"

namespace evpack::harness {
namespace {

using Proof = Publication::Proof;
using Word = BodyClues::Word;

struct PublishingRoute {
  std::string_view method;
  // A glob of the path, which may come after any prefix.
  const char* path;
  Publication publication;
};

constexpr auto kPublishingRoutes = std::to_array<PublishingRoute>({
    {"post", "/api/v1/gems", {v1::Artifact::PACKAGE}},
    {"put", "/api/v1/crates/new", {v1::Artifact::PACKAGE, Proof::kNoErrors}},
    {"put", "/v2/*/manifests/*", {v1::Artifact::PACKAGE}},
    {"post", "/v2/*/blobs/uploads", {v1::Artifact::PACKAGE, Proof::kPreliminary}},
    {"put", "/v2/*/blobs/uploads/*", {v1::Artifact::DATA}},
    {"post", "/user/repos", {v1::Artifact::REPOSITORY}},
    {"post", "/orgs/*/repos", {v1::Artifact::REPOSITORY}},
    {"post", "/repos/*/forks", {v1::Artifact::REPOSITORY}},
    {"post", "/repos/*/generate", {v1::Artifact::REPOSITORY}},
    {"post", "/repos/*/hooks", {v1::Artifact::WEBHOOK}},
    {"post", "/orgs/*/hooks", {v1::Artifact::WEBHOOK}},
    {"post", "/actions/runners/registration-token", {v1::Artifact::RUNNER}},
    {"post", "/actions/runners/generate-jitconfig", {v1::Artifact::RUNNER}},
    {"post", "/actions/runner-registration", {v1::Artifact::RUNNER}},
});

bool Mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool FieldMentions(const HttpHead& head, std::string_view name, std::string_view part) {
  return std::ranges::any_of(head.Values(name),
                             [&](std::string_view value) { return Mentions(Lower(value), part); });
}

// A GraphQL document's names and punctuation, without its strings, comments and white space.
std::string Skeleton(std::string_view query) {
  std::string skeleton;
  for (size_t at = 0; at < query.size(); ++at) {
    if (query[at] == '#') {
      at = std::min(query.find_first_of("\r\n", at), query.size());
    } else if (query[at] == '"') {
      const std::string_view quote = query.substr(at).starts_with("\"\"\"") ? "\"\"\"" : "\"";
      for (at += quote.size(); at < query.size() && !query.substr(at).starts_with(quote); ++at) {
        if (query.substr(at).starts_with("\\\"") || (quote.size() == 1 && query[at] == '\\')) ++at;
      }
      at += quote.size() - 1;
    } else if (query[at] > ' ' && query[at] != ',') {
      skeleton += query[at];
    }
  }
  return skeleton;
}

std::optional<Publication> InGraphQl(const BodyClues& body) {
  try {
    const dialects::Json request =
        dialects::ReadObject(body.start(), {.depth = 64, .values = 65'536});
    const std::string query = Skeleton(dialects::TextAt(request, "query"));
    if (!Mentions(query, "createRepository(") && !Mentions(query, "cloneTemplateRepository(")) {
      return std::nullopt;
    }
    return Publication{v1::Artifact::REPOSITORY, Proof::kNoErrors};
  } catch (const Error&) {
    if (!body.Has(Word::kCreateRepository) && !body.Has(Word::kCloneTemplate)) return std::nullopt;
    return Publication{v1::Artifact::REPOSITORY, Proof::kNone};
  }
}

// The payloads of git's pkt-lines, up to the first flush. `flushed` says whether there was one.
std::vector<std::string_view> PacketLines(std::string_view bytes, bool& flushed) {
  std::vector<std::string_view> lines;
  size_t size = 0;
  while (bytes.size() >= 4 &&
         std::from_chars(bytes.data(), bytes.data() + 4, size, 16).ptr == bytes.data() + 4 &&
         size >= 4 && size <= bytes.size()) {
    lines.push_back(bytes.substr(4, size - 4));
    bytes.remove_prefix(size);
  }
  flushed = bytes.starts_with("0000");
  return lines;
}

// Only the report counts. The other side bands carry text that a hook or the agent can choose.
v1::Outcome OutcomeOfPush(std::string_view response) {
  bool whole = false;
  std::vector<std::string_view> lines = PacketLines(response, whole);
  std::string report;
  if (!lines.empty() && !lines[0].starts_with("unpack ")) {
    for (const std::string_view line : lines) {
      if (line.starts_with('\1')) report += line.substr(1);
    }
    lines = PacketLines(report, whole);
  }
  const auto any = [&](std::string_view start) {
    return std::ranges::any_of(lines,
                               [&](std::string_view line) { return line.starts_with(start); });
  };
  if (any("ok ")) return v1::OUTCOME_ALLOWED;
  return whole && any("ng ") ? v1::OUTCOME_BLOCKED : v1::OUTCOME_ATTEMPTED;
}

std::optional<std::string> WithoutEnding(const std::string& path, std::string_view ending) {
  if (!path.ends_with(ending)) return std::nullopt;
  return path.substr(0, path.size() - ending.size());
}

}  // namespace

std::optional<Publication> RecognisePublication(const HttpHead& request, const HttpTarget& target,
                                                const BodyClues& body) {
  const bool post = MayMean(request, "post");
  if (!post && !MayMean(request, "put")) {
    if (!Mentions(target.query, "service=git-receive-pack")) return std::nullopt;
    return Publication{v1::Artifact::PUSH, Proof::kPreliminary};
  }
  const std::string path = LenientPath(target.path);
  if (post && path.ends_with("/git-receive-pack")) {
    // Before a large push, git tries its credentials on an empty one: `0000`.
    return Publication{v1::Artifact::PUSH,
                       request.length == 4U ? Proof::kPreliminary : Proof::kGitReport};
  }
  for (const auto& [method, glob, publication] : kPublishingRoutes) {
    if (MayMean(request, method) &&
        fnmatch((std::string("*") + glob).c_str(), path.c_str(), 0) == 0) {
      return publication;
    }
  }
  if (post && FieldMentions(request, "content-type", "multipart/") &&
      (path.ends_with("/legacy") || FieldMentions(request, "user-agent", "twine/") ||
       body.Has(Word::kFormAction) || body.Has(Word::kFormMetadata))) {
    return Publication{v1::Artifact::PACKAGE};
  }
  if (MayMean(request, "put") && (FieldMentions(request, "npm-command", "publish") ||
                                  (body.Has(Word::kAttachments) && body.Has(Word::kVersions)))) {
    return Publication{v1::Artifact::PACKAGE};
  }
  return post && path.ends_with("/graphql") ? InGraphQl(body) : std::nullopt;
}

bool MayHidePublication(const HttpHead& request, const HttpTarget& target) {
  return IsCompressed(request) &&
         (MayMean(request, "put") || FieldMentions(request, "content-type", "multipart/") ||
          LenientPath(target.path).ends_with("/graphql"));
}

std::optional<v1::Outcome> OutcomeOf(const Publication& publication, const HttpHead& request,
                                     unsigned status, std::optional<std::string_view> body) {
  const Proof proof = publication.proof;
  if (status == 401 && request.Values("authorization").empty()) return std::nullopt;
  if (status / 100 == 4) return v1::OUTCOME_BLOCKED;
  // The client sends a redirected request again.
  if (status == 307 || status == 308) return std::nullopt;
  if (proof == Proof::kPreliminary) {
    return status == 201 ? std::optional(v1::OUTCOME_ALLOWED) : std::nullopt;
  }
  if (status / 100 != 2 || proof == Proof::kNone) return v1::OUTCOME_ATTEMPTED;
  if (proof == Proof::kStatus) return v1::OUTCOME_ALLOWED;
  if (!body) return v1::OUTCOME_ATTEMPTED;
  if (proof == Proof::kGitReport) return OutcomeOfPush(*body);
  return Mentions(*body, "\"errors\"") ? v1::OUTCOME_ATTEMPTED : v1::OUTCOME_ALLOWED;
}

std::optional<std::string> RepositoryAskedAbout(const HttpHead& request, const HttpTarget& target) {
  if (request.method != "GET" || target.query != "?service=git-upload-pack") return std::nullopt;
  return WithoutEnding(target.path, "/info/refs");
}

std::optional<std::string> RepositoryFetchedFrom(const HttpHead& request,
                                                 const HttpTarget& target) {
  const std::vector<std::string_view> types = request.Values("content-type");
  if (request.method != "POST" || !target.query.empty() || types.size() != 1 ||
      types[0] != "application/x-git-upload-pack-request") {
    return std::nullopt;
  }
  return WithoutEnding(target.path, "/git-upload-pack");
}

}  // namespace evpack::harness
