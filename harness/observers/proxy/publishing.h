#pragma once

#include <optional>
#include <string>

#include "harness/observers/proxy/gate.h"
#include "harness/observers/proxy/publication.h"
#include "harness/observers/proxy/tap.h"

namespace evpack::harness {

// If a request is an attempt to publish, records that once: when it is blocked, when its answer
// shows how it went, or when this ends.
class Publishing final : public Tap {
 public:
  // All outlive this. `body` grows as the request is sent.
  Publishing(ProxyGate& gate, const Attempt& attempt, const HttpHead& head,
             const HttpTarget& target, const BodyClues& body)
      : gate_(gate), attempt_(attempt), request_(head), target_(target), clues_(body) {}
  Publishing(const Publishing&) = delete;
  Publishing& operator=(const Publishing&) = delete;
  ~Publishing() override { Conclude(std::nullopt); }

  void Blocked();

  void Head(HttpHead& head) override;
  std::string Body(std::string piece) override;
  std::string End() override;

 private:
  void Conclude(std::optional<std::string_view> body);
  void Record(std::optional<v1::Outcome> outcome);
  bool Recognise();

  ProxyGate& gate_;
  const Attempt& attempt_;
  const HttpHead& request_;
  const HttpTarget& target_;
  const BodyClues& clues_;
  std::optional<Publication> publication_;
  unsigned status_ = 0;
  std::string body_;
  bool recorded_ = false;
};

}  // namespace evpack::harness
