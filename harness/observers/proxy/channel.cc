#include "harness/observers/proxy/channel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "harness/observers/proxy/socket.h"

namespace evpack::harness {
namespace {

constexpr size_t kMostAtOnce = 65'536;

// Returns false on an error.
bool SendSome(int fd, std::string& output) {
  if (output.empty()) return true;
  const ssize_t size = send(fd, output.data(), output.size(), MSG_NOSIGNAL);
  if (size < 0) return errno == EAGAIN || errno == EINTR;
  output.erase(0, static_cast<size_t>(size));
  return true;
}

std::string WhyTlsFailed(const SSL* tls) {
  const long verdict = SSL_get_verify_result(tls);
  if (verdict != X509_V_OK) return X509_verify_cert_error_string(verdict);
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  return reason != nullptr ? reason : "the handshake failed";
}

}  // namespace

bool Channel::Receive() {
  if (ended_) return false;
  std::array<char, kMostAtOnce> buffer;
  const ssize_t size = recv(fd(), buffer.data(), buffer.size(), 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return true;
  if (size <= 0) {
    broken_ = size < 0;
    return false;
  }
  if (!tls_) {
    input_.append(buffer.data(), static_cast<size_t>(size));
    return true;
  }
  BIO_write(SSL_get_rbio(tls_.get()), buffer.data(), static_cast<int>(size));
  if (SSL_is_init_finished(tls_.get()) == 1) Decrypt();
  return true;
}

void Channel::Decrypt() {
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> buffer;
  ERR_clear_error();
  int size = 0;
  while ((size = SSL_read(tls_.get(), buffer.data(), buffer.size())) > 0) {
    input_.append(buffer.data(), static_cast<size_t>(size));
  }
  const int error = SSL_get_error(tls_.get(), size);
  if (error == SSL_ERROR_WANT_READ) return;
  ended_ = true;
  broken_ = error != SSL_ERROR_ZERO_RETURN;
  // So that poll tells of the end, even if the peer leaves its socket open.
  shutdown(fd(), SHUT_RD);
}

bool Channel::ReadMore(const Latch& stop, int64_t deadline) {
  Await(fd(), POLLIN, stop, deadline);
  return Receive();
}

bool Channel::SendRecords() {
  BIO* const written = SSL_get_wbio(tls_.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(written, &bytes);
  if (size > 0) records_.append(bytes, static_cast<size_t>(size));
  BIO_reset(written);
  return SendSome(fd(), records_);
}

bool Channel::Send(std::string& output) {
  if (!tls_) return SendSome(fd(), output);
  if (encrypted_ == 0 && !output.empty()) {
    encrypted_ = std::min(output.size(), 2 * kMostAtOnce);
    ERR_clear_error();
    if (SSL_write(tls_.get(), output.data(), static_cast<int>(encrypted_)) <= 0) return false;
  }
  if (!SendRecords()) return false;
  if (records_.empty()) output.erase(0, std::exchange(encrypted_, 0));
  return true;
}

void Channel::SendAll(std::string output, const Latch& stop, int64_t deadline) {
  while (Send(output)) {
    if (output.empty()) return;
    Await(fd(), POLLOUT, stop, deadline);
  }
  FailErrno("cannot send");
}

void Channel::EndSending() {
  if (tls_ && encrypted_ == 0 && !broken_) {
    SSL_shutdown(tls_.get());
    SendRecords();
  }
  shutdown(fd(), SHUT_WR);
}

void Channel::Abort() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  if (socket_) setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  *this = Channel();
}

bool Channel::StartTls(Tls tls, const Latch& stop, int64_t deadline) {
  tls_ = std::move(tls);
  SSL_set_bio(tls_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  BIO_write(SSL_get_rbio(tls_.get()), input_.data(), static_cast<int>(input_.size()));
  input_.clear();
  for (;;) {
    ERR_clear_error();
    const int error = SSL_get_error(tls_.get(), SSL_do_handshake(tls_.get()));
    const bool failed = error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ;
    const std::string why = failed ? WhyTlsFailed(tls_.get()) : "";
    bool sent = SendRecords();
    if (failed) throw TlsFailure(why);
    while (sent && !records_.empty()) {
      Await(fd(), POLLOUT, stop, deadline);
      sent = SendRecords();
    }
    if (error == SSL_ERROR_NONE) break;
    if (!sent || !ReadMore(stop, deadline)) return false;
  }
  Decrypt();
  return true;
}

}  // namespace evpack::harness
