#include <gtest/gtest.h>

#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/text.h"
#include "evpack/evpack.h"
#include "evpack/writer.h"
#include "format/keys.h"
#include "format/note.h"

namespace evpack {
namespace {

class CallbackKey : public testing::Test {
 protected:
  ~CallbackKey() override { std::remove(path_.c_str()); }

  Key With(Key::Sign sign) const {
    return Key::FromCallback("kms", held_.public_key().bytes, std::move(sign));
  }

  static std::string Refusal(const std::function<void()>& call) {
    try {
      call();
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "";
  }

  const format::SecretKey held_ = format::SecretKey::Generate("kms");
  const StreamOptions options_{"harness", NewRunId()};
  const std::string path_ = testing::TempDir() + Hex(options_.run_id) + ".evpack";
};

TEST_F(CallbackKey, SignsForAsLongAsAWriterNeedsIt) {
  const auto alive = std::make_shared<int>();
  {
    Writer writer(path_, With([this, alive](auto text) { return held_.Sign(text); }), options_);
    writer.Seal();
    EXPECT_EQ(format::OpenCheckpoint(writer.Checkpoint(), held_.public_key()).size, 3U);
    EXPECT_EQ(alive.use_count(), 2);
  }
  EXPECT_EQ(alive.use_count(), 1);
}

TEST_F(CallbackKey, FailsTheWriterForGoodAndWritesNothingBad) {
  const std::vector<std::pair<Key::Sign, std::string>> cases{
      {[](auto) -> std::string { throw std::runtime_error("quota\n"); }, "quota\\x0"},
      {[](auto) -> std::string { throw 7; }, "it returned 1"},
      {[](auto) { return "short"; }, "5 bytes"},
      {[](auto text) { return format::SecretKey::Generate("b").Sign(text); }, "does not verify"},
  };
  for (const auto& [bad, words] : cases) {
    const Key::Sign good = [this](auto text) { return held_.Sign(text); };
    Key::Sign sign = good;
    Writer writer(path_, With([&sign](auto text) { return sign(text); }), options_);
    const auto size = std::filesystem::file_size(path_);
    sign = bad;
    const std::string said = Refusal([&] { writer.Seal(); });
    EXPECT_NE(said.find(words), said.npos) << said;
    EXPECT_NE(said.find(held_.public_key().Id()), said.npos) << said;
    sign = good;
    EXPECT_EQ(Refusal([&] { writer.Flush(); }), said);
    EXPECT_EQ(std::filesystem::file_size(path_), size);
    std::remove(path_.c_str());
  }
}

TEST_F(CallbackKey, HasAPublicKeyAndNoSecretToSave) {
  const Key key = With([](auto) { return ""; });
  EXPECT_EQ(key.Public(), held_.public_key().ToString());
  EXPECT_THROW(key.Save(path_), std::runtime_error);
  EXPECT_FALSE(std::filesystem::exists(path_));
  EXPECT_THROW(With(nullptr), std::runtime_error);
}

TEST_F(CallbackKey, LeavesTheContextWithTheCallerWhenRefused) {
  const auto sign = [](void*, const uint8_t*, size_t, uint8_t*, char*, size_t) { return 1; };
  const auto release = [](void* count) { ++*static_cast<int*>(count); };
  int released = 0;
  evpack_key* key = nullptr;
  evpack_error* error = evpack_key_from_callback("kms", "short", 5, sign, &released, release, &key);
  ASSERT_NE(error, nullptr);
  EXPECT_EQ(evpack_error_code(error), EVPACK_REFUSED);
  EXPECT_EQ(released, 0);
  evpack_error_free(error);
}

}  // namespace
}  // namespace evpack
