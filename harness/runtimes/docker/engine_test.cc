#include "harness/runtimes/docker/engine.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/time.h"
#include "harness/runtimes/docker/containers.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

// A mock engine, which reads a request's head and gives the answer that was set for it.
class EngineTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = "/tmp/engine-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    base_ = std::filesystem::canonical(name);
    sockaddr_un address{.sun_family = AF_UNIX};
    (base_ + "/s").copy(address.sun_path, sizeof address.sun_path - 1);
    ASSERT_EQ(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ASSERT_EQ(listen(listener_.get(), 8), 0);
    setenv("DOCKER_HOST", ("unix://" + base_ + "/s").c_str(), 1);
    Give("GET /version", R"({"Version":"28.0.0","Components":[{"Name":"Engine"}]})");
    server_ = std::thread([this] {
      while (serving_) {
        if (AwaitReadable(listener_.get(), 10 * kMillisecond)) Serve();
      }
    });
    engine_.emplace();
  }

  void TearDown() override {
    StopServing();
    std::filesystem::remove_all(base_);
  }

  void StopServing() {
    serving_ = false;
    if (server_.joinable()) server_.join();
  }

  // Returns the request's method and path.
  std::string Serve() {
    Fd call(accept(listener_.get(), nullptr, nullptr));
    std::string head;
    for (char byte = 0; !head.ends_with("\r\n\r\n") && read(call.get(), &byte, 1) == 1;)
      head += byte;
    std::string request = head.substr(0, std::min(head.find('?'), head.find(" HTTP/1.1")));
    const std::lock_guard lock(mutex_);
    Say(call, answers_[request]);
    if (request == "GET /events") events_ = std::move(call);
    return request;
  }

  static void Say(const Fd& call, std::string_view bytes) {
    send(call.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  void SayOfEvents(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    Say(events_, bytes);
  }

  static std::string Chunk(std::string_view text) {
    return fmt::format("{:x}\r\n{}\r\n", text.size(), text);
  }

  void GiveRaw(const std::string& request, std::string answer) {
    const std::lock_guard lock(mutex_);
    answers_[request] = std::move(answer);
  }
  void Give(const std::string& request, const std::string& body) {
    GiveRaw(request, kChunked + Chunk(body.substr(0, 1)) + Chunk(body.substr(1)) + Chunk(""));
  }
  void GiveContainer(const std::string& id, const std::string& mounts = "") {
    Give("GET /containers/" + id + "/json",
         fmt::format(R"({{"Id":"{0}","Name":"/{0}","State":{{"Running":true}},"Mounts":[{1}],
                          "HostConfig":{{"NetworkMode":"none","Privileged":false}}}})",
                     id, mounts));
  }

  std::string Refusal(const std::string& answer, const std::string& body = "") {
    GiveRaw("PUT /x", answer);
    try {
      return engine_->Call("PUT /x", body);
    } catch (const Error& error) {
      return std::string(error.what()).substr((base_ + "/s: ").size());
    }
  }

  static constexpr const char* kChunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
  std::string base_;
  const Fd listener_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::optional<DockerEngine> engine_;

 private:
  std::atomic<bool> serving_ = true;
  std::thread server_;
  std::mutex mutex_;
  std::map<std::string, std::string> answers_;
  Fd events_;
};

TEST_F(EngineTest, AnEngineThatIsNeitherDockerNorPodmanIsRefused) {
  Give("GET /version", R"({"Version":"5.8.2","Components":[{"Name":"Podman Engine"}]})");
  EXPECT_STREQ(DockerEngine().name(), "podman");
  for (const char* answer : {R"({"Version":"28.0.0"})", R"({"Components":[{"Name":"Other"}]})"}) {
    Give("GET /version", answer);
    try {
      ADD_FAILURE() << DockerEngine().name();
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("neither Docker nor Podman"), std::string::npos);
    }
  }
}

TEST_F(EngineTest, ReadsALargeBodyInEachFraming) {
  const std::string body(9 << 20, 'x');
  for (const std::string& answer :
       {kChunked + Chunk(body) + Chunk(""),
        fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body),
        "HTTP/1.1 200 OK\r\nContent-Type: application/vnd.docker.raw-stream\r\n\r\n" + body}) {
    GiveRaw("POST /x", answer);
    EXPECT_TRUE(engine_->Call("POST /x") == body);
  }
}

TEST_F(EngineTest, ExpectsNoBodyAfterHead) {
  GiveRaw("HEAD /x", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n");
  EXPECT_EQ(engine_->Call("HEAD /x"), "");
}

TEST_F(EngineTest, SaysWhyACallFailedAndQuotesOnlyTheMessage) {
  EXPECT_EQ(Refusal("HTTP/1.1 403 No\r\n\r\n{\"message\":\"full\",\"more\":\"secret\"}",
                    std::string(9 << 20, 'x')),
            "the Docker engine refused PUT /x: full");
  EXPECT_EQ(Refusal("HTTP/1.1 500 No\r\n\r\nsecret"), "the Docker engine refused PUT /x: ");
  EXPECT_EQ(Refusal(""), "the Docker engine did not answer");
  for (const std::string& answer :
       {kChunked + Chunk("secret"), kChunked + std::string("secret\r\n"),
        std::string("secret\r\n\r\n"),
        std::string("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nsecret")}) {
    const std::string message = Refusal(answer);
    EXPECT_TRUE(message.starts_with("the Docker engine's answer broke off")) << message;
    EXPECT_EQ(message.find("secret"), message.npos);
  }
}

TEST_F(EngineTest, EventsAreReadableFromTheHeadOnAndMayComeInAnyPieces) {
  const std::string event = Chunk(R"({"Type":"container","Action":"start","Actor":{"ID":"a"}})"
                                  "\n");
  GiveRaw("GET /events", kChunked + event);
  EngineEvents events(*engine_);
  EXPECT_TRUE(AwaitReadable(events.fd(), 5 * kSecond));
  EXPECT_EQ(events.Take().size(), 1U);
  size_t taken = 0;
  for (const char byte : event + event) {
    SayOfEvents({&byte, 1});
    taken += events.Take().size();
  }
  EXPECT_EQ(taken, 2U);
  EXPECT_FALSE(AwaitReadable(events.fd(), 0));
  SayOfEvents(event + Chunk(""));
  EXPECT_EQ(events.Take().size(), 1U);
  EXPECT_EQ(events.fd(), -1);
}

TEST_F(EngineTest, SendKillNeedsNoEngineThatAccepts) {
  GiveContainer("a");
  GiveContainer("b");
  const DockerSandbox sandbox(*engine_, {"a", "b"});
  engine_->Call("GET /version");  // The mock is then done with all before it.
  StopServing();
  const int64_t before = MonoNow();
  // More than its queue holds.
  for (int i = 0; i < 20; ++i) sandbox.SendKill();
  EXPECT_LT(MonoNow() - before, 5 * kSecond);
  EXPECT_EQ(Serve(), "POST /containers/a/kill");
  EXPECT_EQ(Serve(), "POST /containers/b/kill");
  std::filesystem::remove(base_ + "/s");
  sandbox.SendKill();
}

TEST_F(EngineTest, HostPathsNeedNoReading) {
  std::filesystem::create_directory(base_ + "/real");
  std::filesystem::create_directory_symlink("real", base_ + "/link");
  const auto mount = [&](const char* type, const char* name, bool writable) {
    return fmt::format(R"({{"Type":"{0}","Name":"{1}","Source":"{2}/{1}","RW":{3}}})", type, name,
                       base_, writable);
  };
  GiveContainer("a", mount("bind", "shown", false) + "," + mount("volume", "bound", true) + "," +
                         mount("image", "layer", false));
  GiveContainer("b", mount("bind", "link", false) + "," + mount("volume", "remote", true));
  Give("GET /volumes/bound", R"({"Options":{"o":"bind","device":")" + base_ + R"(/link"}})");
  Give("GET /volumes/remote", R"({"Options":{"type":"nfs","device":":/export"}})");
  const std::vector<std::pair<std::string, bool>> expected{
      {base_ + "/real", true}, {base_ + "/remote", true}, {base_ + "/shown", false}};
  EXPECT_EQ(DockerSandbox(*engine_, {"a", "b"}).HostPaths(), expected);
}

TEST_F(EngineTest, ThreadsMayCallDuringAReadingAndSoMayAChildAfterIt) {
  GiveContainer("a");
  DockerSandbox sandbox(*engine_, {"a"});
  std::array<std::thread, 2> others;
  for (std::thread& other : others) {
    other = std::thread([&] {
      for (int i = 0; i < 50; ++i) {
        sandbox.SendKill();
        EXPECT_TRUE(sandbox.IsMember("a") && sandbox.CanKill());
      }
    });
  }
  for (int i = 0; i < 50; ++i) EXPECT_EQ(sandbox.ReadFences().size(), 1U);
  for (std::thread& other : others) other.join();
  const pid_t child = fork();
  if (child == 0) _exit(sandbox.CanKill() ? 0 : 1);
  EXPECT_EQ(Reap(child), 0);
}

}  // namespace
}  // namespace evpack::harness
