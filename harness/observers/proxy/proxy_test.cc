// What a harness relies on and no command can show. tests/harness/test_proxy.py has the rest.
#include "harness/observers/proxy/proxy.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <atomic>

#include "base/error.h"
#include "format/base64.h"
#include "harness/observers/proxy/rules.h"

namespace evpack::harness {
namespace {

// Empty once the connection has ended.
std::string Hear(const Fd& fd) {
  std::array<char, 4096> buffer{};
  const ssize_t size = recv(fd.get(), buffer.data(), buffer.size(), 0);
  return {buffer.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

// One exit that allows one service, whose end of its only connection is `server_`.
class ProxyTest : public testing::Test {
 protected:
  ProxyTest() {
    exit_.name = "exit";
    exit_.listener = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    socklen_t size = sizeof address_;
    EXPECT_EQ(bind(exit_.listener.get(), Address(), size), 0);
    getsockname(exit_.listener.get(), Address(), &size);
    std::array<int, 2> pair{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()), 0);
    server_ = Fd(pair[0]);
    to_server_ = Fd(pair[1]);
    exit_.settings.add_allow()->add_hosts("a.test");
    exit_.services["a.test"].connect = [this] { return std::move(to_server_); };
    exit_.sink = [this](v1::Record record) { records_.push_back(std::move(record)); };
  }

  void Start() {
    proxy_.Add(std::move(exit_));
    proxy_.Begin();
  }

  Fd Get(const std::string& url, const std::string& headers = "") {
    Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    EXPECT_EQ(connect(client.get(), Address(), sizeof address_), 0);
    WriteAll(client.get(), "GET " + url + " HTTP/1.1\r\n" + headers + "\r\n", "the proxy");
    return client;
  }

  sockaddr* Address() { return reinterpret_cast<sockaddr*>(&address_); }

  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  ProxyExit exit_;
  Fd server_;
  Fd to_server_;
  // To be read after Finish.
  std::vector<v1::Record> records_;
  Proxy proxy_;
};

TEST_F(ProxyTest, RefusesWhatItCannotRecord) {
  exit_.sink = [](const v1::Record&) { Fail("the disk is full"); };
  Start();
  EXPECT_TRUE(Hear(Get("http://a.test/")).starts_with("HTTP/1.1 503"));
  EXPECT_GT(proxy_.Finish(), 0U);
  EXPECT_TRUE(to_server_);
}

TEST_F(ProxyTest, BeginEndsProbesAndStartsTheRecord) {
  proxy_.Add(std::move(exit_));
  EXPECT_TRUE(Hear(Get("http://probe.test/")).starts_with("HTTP/1.1 403"));
  const Fd early = Get("http://a.test/");
  EXPECT_NE(Hear(server_), "");
  proxy_.Begin("exit");
  EXPECT_EQ(Hear(server_), "");
  EXPECT_TRUE(Hear(Get("http://b.test/")).starts_with("HTTP/1.1 403"));
  EXPECT_EQ(proxy_.Finish(), 0U);
  ASSERT_EQ(records_.size(), 1U);
  EXPECT_EQ(records_[0].request().host(), "b.test");
}

TEST_F(ProxyTest, FinishCutsAStreamAndClosesTheListener) {
  Start();
  const Fd client = Get("http://a.test/");
  EXPECT_NE(Hear(server_), "");
  WriteAll(server_.get(), "HTTP/1.1 200 OK\r\n\r\nfirst", "the proxy");
  EXPECT_TRUE(Hear(client).ends_with("first\r\n"));
  EXPECT_EQ(proxy_.Finish(), 0U);
  EXPECT_EQ(Hear(client), "");
  EXPECT_EQ(Hear(server_), "");
  const Fd late(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_NE(connect(late.get(), Address(), sizeof address_), 0);
}

TEST_F(ProxyTest, ReportsSecretsAndKeepsThemOutOfRecords) {
  std::atomic<int> seen = 0;
  exit_.secrets.push_back({"s3cret", [&](const v1::Record&) { ++seen; }});
  Start();
  Hear(Get("http://b.test/", "Authorization: Bearer s3cret\r\n"));
  Hear(Get("http://b.test/", "Authorization: Basic " + format::ToBase64("me:s3cret") + "\r\n"));
  Hear(Get("http://s3cret.test/s3cret"));
  Hear(Get("http://b.test/", "Authorization: Bearer other\r\n"));
  proxy_.Finish();
  EXPECT_EQ(seen, 3);
  ASSERT_EQ(records_.size(), 4U);
  EXPECT_EQ(records_[2].request().host(), "[secret].test");
  EXPECT_EQ(records_[2].request().path(), "/[secret]");
}

// It judges addresses and connects to none.
TEST(ProxyRules, ANameMayResolveOnlyToPublicOrListedAddresses) {
  v1::Sandbox::Proxy settings;
  settings.add_private_ranges("10.1.0.0/17");
  const ProxyRules proxy("exit", settings);
  for (const char* text : {"10.1.127.255", "100.128.0.0", "172.32.0.0", "2001:db8::1"}) {
    EXPECT_NO_THROW(proxy.CheckResolved(*rules::ParseHost(text), {})) << text;
  }
  for (const char* text : {"0.0.0.0", "10.1.128.0", "100.127.0.1", "127.0.0.2", "169.254.0.1",
                           "172.31.0.1", "192.168.0.1", "224.0.0.1", "255.255.255.255", "::", "::1",
                           "64:ff9b::c000:201", "2002:a00::", "fd00::1", "fe80::1", "ff02::1"}) {
    EXPECT_THROW(proxy.CheckResolved(*rules::ParseHost(text), {}), Refusal) << text;
  }
  const rules::Host mapped{.kind = rules::Host::Kind::kIpv6,
                           .address = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 192, 0, 2, 1}};
  EXPECT_THROW(proxy.CheckResolved(mapped, {}), Refusal);
}

}  // namespace
}  // namespace evpack::harness
