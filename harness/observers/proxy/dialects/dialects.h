#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/plan.pb.h"

// What requests to a model API ask for, and what their responses report. There is no I/O here. Of a
// body, only short names of models and tools, and hosts, ever come out.
namespace evpack::harness {

// Of a request's body, of a response that is not streamed, and of one event of a stream.
inline constexpr size_t kMostModelBytes = size_t{32} << 20;

// What a response has told so far.
struct ModelUsage {
  // Input and output together, with those that were cached or spent on thinking.
  uint64_t tokens = 0;
  // The provider gave its final count.
  bool counted = false;
  // The response has said its last, so nothing here will change.
  bool over = false;
  // One for each call, in order.
  std::vector<v1::Tool> called;
  // It holds something that may be a tool's work and is not understood, or could not be read.
  bool unknown = false;
};

// Reads the body of one successful response, after any content coding is undone. It never throws
// for what it is given.
class ModelMeter {
 public:
  virtual ~ModelMeter() = default;

  // Takes the next bytes, and returns those for the client.
  virtual std::string Pass(std::string_view bytes) = 0;
  // The body has ended whole. Returns the last bytes for the client.
  virtual std::string Finish() = 0;
  // Whether what it returns may differ from what it takes. If not, Pass returns all at once.
  virtual bool edits() const = 0;
  virtual const ModelUsage& usage() const = 0;
};

struct ModelRequest {
  std::string model;
  // Each once. A provider's tool has what it is known to reach. Remote MCP servers, URLs for the
  // provider to fetch and the like are provider's tools too.
  std::vector<v1::Tool> offered;
  // The first thing that is not understood, as in "the field `x`", or empty. It may quote the
  // agent.
  std::string unknown;
  // What to send on. It is the body that was read, unless a stream had to be asked for its usage.
  std::string body;
  // Null if the request spends nothing, as one that lists models or counts tokens.
  std::unique_ptr<ModelMeter> meter;
};

// Whether some dialect calls a model this way.
bool IsModelCall(std::string_view method, std::string_view path);

// `query` is empty or starts with `?`. Throws Error, with no text of the body, if that is
// malformed, could be read in two ways, or is past a limit.
ModelRequest ReadModelRequest(std::string_view method, std::string_view path,
                              std::string_view query, std::string body);

}  // namespace evpack::harness
