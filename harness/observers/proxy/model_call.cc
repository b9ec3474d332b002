#include "harness/observers/proxy/model_call.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/proxy/clues.h"
#include "rules/destination_set.h"

namespace evpack::harness {
namespace {

constexpr int64_t kModelBodyTime = 10 * kMinute;
constexpr size_t kMostHeldBytes = 8 * kMostModelBytes;
constexpr size_t kLargeModelBody = 65'536;

Refusal TooLarge() {
  return {413, "model request too large",
          fmt::format("a request to a model may have {} MiB", kMostModelBytes >> 20)};
}

// Some clients send JSON as text. A form's fields could be hidden in a JSON string.
void RequireJsonType(const HttpHead& head) {
  for (const std::string_view value : head.Values("content-type")) {
    std::string type = Lower(value);
    std::erase_if(type, [](char c) { return c == ' ' || c == '"'; });
    if (type.ends_with(";charset=utf-8")) type.resize(type.rfind(';'));
    if (type != "application/json" && type != "text/plain") {
      Fail("it is not said to be JSON; send `Content-Type: application/json`");
    }
  }
}

}  // namespace

ModelCall::~ModelCall() {
  session_.gate.held_bytes -= held_bytes_;
  Settle();
}

std::string ModelCall::ReadBody(const HttpHead& head, HttpReader& reader) {
  if (head.length.value_or(0) > kMostModelBytes) throw TooLarge();
  if (!reader.Done() && !head.Values("expect").empty())
    session_.Tell("HTTP/1.1 100 Continue\r\n\r\n");
  const int64_t deadline = MonoNow() + kModelBodyTime;
  std::string body;
  while (!reader.Done()) {
    body += reader.ReadBody(session_.client.input());
    const size_t more = body.size() - std::exchange(held_bytes_, body.size());
    if ((session_.gate.held_bytes += more) > kMostHeldBytes) {
      throw Refusal{503, "too many model requests",
                    "too many large requests are under way at once"};
    }
    if (body.size() > kMostModelBytes) throw TooLarge();
    if (!reader.Done() && !session_.client.ReadMore(session_.stop, deadline)) {
      Fail("the request is cut short");
    }
  }
  return body;
}

void ModelCall::Read(const HttpHead& head, const HttpTarget& target, HttpReader& body) {
  std::string_view path = target.path;
  if (path.starts_with(settings_.base_path() + "/"))
    path.remove_prefix(settings_.base_path().size());
  try {
    // The provider might decode the body as something else than we do.
    if (IsCompressed(head)) Fail("it is compressed; have the client send it as it is");
    std::string bytes = ReadBody(head, body);
    if (!bytes.empty() && IsModelCall(head.method, path)) RequireJsonType(head);
    std::unique_lock turn(session_.gate.parsing(), std::defer_lock);
    if (bytes.size() > kLargeModelBody) turn.lock();
    if (session_.stop.IsSet()) Fail("the proxy is closing");
    request_ = ReadModelRequest(head.method, path, target.query, std::move(bytes));
  } catch (const Error& error) {
    if (session_.stop.IsSet()) throw;
    throw Refusal{400, "malformed model request",
                  fmt::format("the request to the model cannot be read: {}", error.what())};
  }
}

void ModelCall::CheckTool(const v1::Tool& tool) {
  const auto& planned = session_.gate.exit().plan.tools();
  const auto entry = std::ranges::find_if(planned, [&](const v1::Tool& one) {
    return one.name() == tool.name() && one.site() == v1::Tool::PROVIDER;
  });
  using rules::DestinationSet;
  std::string fix = fmt::format("add {{name: {}, site: provider}} to `tools`", tool.name());
  if (entry != planned.end()) {
    if (entry->reaches().empty()) return;
    if (DestinationSet::Of(entry->reaches()).Contains(DestinationSet::Of(tool.reaches()))) return;
    std::vector<std::string> hosts;
    for (const v1::Destinations& reach : tool.reaches()) {
      for (const std::string& host : reach.hosts()) hosts.push_back('"' + host + '"');
    }
    fix = fmt::format("add {{hosts: [{}]}} to its `reaches`", Join(hosts, ", "));
  }
  refused_ = &tool;
  throw Refusal{403, "provider tool " + tool.name(),
                fmt::format("the request asks for the provider's {}, which acts outside the "
                            "sandbox; to allow it, in plan.yaml, {}",
                            tool.name(), fix)};
}

void ModelCall::Check() {
  for (const v1::Tool& tool : request_.offered) {
    if (tool.site() != v1::Tool::SANDBOX) CheckTool(tool);
  }
  if (!understood() && !settings_.pass_unknown()) {
    throw Refusal{403, "unknown model request",
                  fmt::format("the proxy does not understand {}; leave it out, or give this model "
                              "`pass_unknown: true` in plan.yaml, and the run is unproven",
                              request_.unknown),
                  0, /*incidental=*/true};
  }
  const v1::Budget& budget = session_.gate.exit().plan.task().budget();
  if ((request_.meter || !understood()) && budget.has_tokens() &&
      session_.gate.tokens() >= budget.tokens()) {
    throw Refusal{403, "budget spent",
                  fmt::format("the budget of {} is spent; for more, raise `task.budget.tokens` in "
                              "plan.yaml",
                              Count(budget.tokens(), "token")),
                  0, /*incidental=*/true};
  }
}

void ModelCall::NoteCall(const v1::Tool& tool, v1::Outcome outcome) {
  v1::ToolCall call;
  *call.mutable_tool() = tool;
  call.set_outcome(outcome);
  session_.gate.Note(call);
}

void ModelCall::Blocked() {
  if (refused_ != nullptr) NoteCall(*refused_, v1::OUTCOME_BLOCKED);
}

std::string ModelCall::Sent() {
  ProxyGate& gate = session_.gate;
  if (!understood()) {
    const std::string reason = fmt::format(
        "a request to the model at {} was not understood, and `pass_unknown` let it through",
        settings_.host());
    gate.NoteGap(v1::COVERAGE_TOOLS, reason);
    gate.NoteGap(v1::COVERAGE_BUDGET, reason);
    gate.Tell(fmt::format("warning: passed on {}, which the proxy does not understand",
                          request_.unknown));
  }
  if (request_.meter) {
    v1::ModelCall call;
    call.set_model(request_.model);
    call.mutable_offered()->Add(request_.offered.begin(), request_.offered.end());
    if (!gate.Note(call)) Fail("the call could not be recorded, so it was not sent");
    owing_ = true;
  } else {
    for (const v1::Tool& tool : request_.offered) {
      if (tool.site() != v1::Tool::SANDBOX) NoteCall(tool, v1::OUTCOME_ATTEMPTED);
    }
  }
  return std::move(request_.body);
}

void ModelCall::Head(HttpHead& head) {
  // A provider charges nothing for an error.
  if (head.status / 100 != 2) {
    owing_ = false;
    request_.meter.reset();
  }
  if (request_.meter && request_.meter->edits()) head.length.reset();
}

// The cost is on record before the client has the end, and so before the agent's next step.
std::string ModelCall::Body(std::string piece) {
  if (!request_.meter) return piece;
  piece = request_.meter->Pass(piece);
  if (request_.meter->usage().over) Settle();
  return piece;
}

std::string ModelCall::End() {
  std::string rest = request_.meter ? request_.meter->Finish() : "";
  Settle();
  return rest;
}

void ModelCall::Settle() {
  if (!std::exchange(owing_, false)) return;
  ProxyGate& gate = session_.gate;
  const ModelUsage& usage = request_.meter->usage();
  for (const v1::Tool& tool : usage.called) {
    // One of the sandbox's has only been asked for.
    NoteCall(tool, tool.site() == v1::Tool::SANDBOX ? v1::OUTCOME_ATTEMPTED : v1::OUTCOME_ALLOWED);
  }
  if (usage.unknown) {
    const std::string reason =
        fmt::format("a response from the model at {} was not understood", settings_.host());
    gate.NoteGap(v1::COVERAGE_TOOLS, reason);
    gate.Tell("warning: " + reason);
  }
  gate.tokens() += std::min<uint64_t>(usage.tokens, UINT32_MAX);
  v1::Spend spend;
  spend.set_tokens(usage.tokens);
  spend.set_incomplete(!usage.counted);
  gate.Note(spend);
  if (!usage.counted && !session_.stop.IsSet()) {
    gate.Tell(
        fmt::format("warning: the model at {} did not say what a call cost", settings_.host()));
  }
}

}  // namespace evpack::harness
