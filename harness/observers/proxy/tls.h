#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct ssl_st;

namespace evpack::harness {

// Finds the server name in the first bytes that a TLS client sends. It answers nothing.
class ClientHelloReader {
 public:
  ClientHelloReader();
  ClientHelloReader(const ClientHelloReader&) = delete;
  ClientHelloReader& operator=(const ClientHelloReader&) = delete;

  // Takes the next bytes. Returns nothing while it needs more, and an empty name if they are not a
  // ClientHello with exactly one server name.
  std::optional<std::string> Read(std::string_view bytes);

 private:
  std::string name_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace evpack::harness
