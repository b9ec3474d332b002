#pragma once

#include <string>

#include "harness/observers/proxy/dialects/dialects.h"
#include "harness/observers/proxy/session.h"
#include "harness/observers/proxy/tap.h"

namespace evpack::harness {

// One request to a model API: holds it to the plan, and records what it asked for and cost. In
// order: Read, Check, and then either Blocked, or Sent and the steps of a tap.
class ModelCall final : public Tap {
 public:
  ModelCall(Session& session, const v1::Sandbox::Proxy::Model& settings)
      : session_(session), settings_(settings) {}
  ModelCall(const ModelCall&) = delete;
  ModelCall& operator=(const ModelCall&) = delete;
  // If the response has not told its cost by now, that is recorded.
  ~ModelCall() override;

  // These throw Refusal. Read takes the whole body from the client.
  void Read(const HttpHead& head, const HttpTarget& target, HttpReader& body);
  void Check();
  bool understood() const { return request_.unknown.empty(); }

  void Blocked();
  // Returns the body to send. Throws Error if the call cannot be recorded.
  std::string Sent();
  // The server never had all of it, so it cost nothing.
  void Unread() { owing_ = false; }

  void Head(HttpHead& head) override;
  std::string Body(std::string piece) override;
  std::string End() override;

 private:
  std::string ReadBody(const HttpHead& head, HttpReader& reader);
  void CheckTool(const v1::Tool& tool);
  void NoteCall(const v1::Tool& tool, v1::Outcome outcome);
  void Settle();

  Session& session_;
  const v1::Sandbox::Proxy::Model& settings_;
  ModelRequest request_;
  size_t held_bytes_ = 0;
  const v1::Tool* refused_ = nullptr;
  // The request has gone, and its cost is not yet recorded.
  bool owing_ = false;
};

}  // namespace evpack::harness
