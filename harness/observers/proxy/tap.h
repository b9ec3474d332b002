#pragma once

#include <memory>
#include <string>

#include "harness/observers/proxy/http.h"

namespace evpack::harness {

// Reads or changes one response on its way to the client. If it throws Error, no more of the
// response is passed on.
class Tap {
 public:
  virtual ~Tap() = default;

  // The final head. One that changes the body's size clears `length`.
  virtual void Head(HttpHead& /*head*/) {}
  virtual std::string Body(std::string piece) { return piece; }
  // The body has ended whole. Returns what was held back.
  virtual std::string End() { return ""; }
};

// Undoes gzip, so that later taps read what the client would. It refuses other content codings.
std::unique_ptr<Tap> NewDecoder();

}  // namespace evpack::harness
