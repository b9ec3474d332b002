#include "format/keys.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "format/base64.h"
#include "format/note.h"
#include "format/random.h"
#include "format/tree.h"

namespace evpack::format {
namespace {

// What golang.org/x/mod/sumdb/note makes of a seed of 32 times `k`.
const std::string kSecret =
    "PRIVATE+KEY+harness+8d46f207+AWtra2tra2tra2tra2tra2tra2tra2tra2tra2tra2tr";
const std::string kPublic = "harness+8d46f207+AYMgpRl32MOMqKSSfGcN9YIeRJdhlF4V6e+yahUJ0jDq";
const std::string kText = "example.test/log\n7\ncnJycnJycnJycnJycnJycnJycnJycnJycnJycnJycnI=\n";
const std::string kSignatureLine =
    "— harness "
    "jUbyB4fR+K0h+erSVz170RKonbcaOG/mO8Xp/TFIkQlvz2FhocDPFtJbeDCT/5wdbyWnAfV/"
    "jHyJhxOJJKelcHaH7QY=\n";
const std::string kNote = kText + "\n" + kSignatureLine;

SecretKey TestKey() { return SecretKey::FromSeed("harness", std::string(32, 'k')); }

std::string Refusal(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Tree, GivesTheKnownRootsOfCertificateTransparency) {
  const std::pair<std::string, const char*> steps[] = {
      {"", "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"},
      {{'\0'}, "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125"},
      {"\x10", "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77"},
      {" !", "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7"},
      {"01", "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4"},
      {"@ABC", "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef"},
      {"PQRSTUVW", "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c"},
      {"`abcdefghijklmno", "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328"},
  };
  Tree tree;
  EXPECT_EQ(Hex(View(tree.Root())),
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  for (const auto& [leaf, root] : steps) {
    tree.Append(leaf);
    EXPECT_EQ(Hex(View(tree.Root())), root) << tree.size();
  }
}

TEST(Base64, HasOneSpelling) {
  EXPECT_EQ(FromBase64("YQ=="), "a");
  for (const char* bad : {"YQ", "YQ=", "YR==", "YQ==\n", "Y Q==", "YQ==YQ==", "-_-_", "\xff///"}) {
    EXPECT_FALSE(FromBase64(bad)) << bad;
  }
}

TEST(Keys, AgreeWithGo) {
  EXPECT_EQ(TestKey().public_key().ToString(), kPublic);
  EXPECT_EQ(SecretKey::Parse(kSecret).public_key().ToString(), kPublic);
  EXPECT_EQ(PublicKey::Parse(kPublic).bytes, TestKey().public_key().bytes);
}

TEST(Keys, ReadBackWhateverTheirBase64Holds) {
  for (char seed = 0; seed < 32; ++seed) {
    const PublicKey key = SecretKey::FromSeed("a/b.c", std::string(32, seed)).public_key();
    EXPECT_EQ(PublicKey::Parse(key.ToString()).bytes, key.bytes);
  }
}

TEST(Keys, ReadAsPeopleSaveThem) {
  EXPECT_EQ(SecretKey::Parse("\xEF\xBB\xBF\r\n" + kSecret + "\r\n\r\n").public_key().ToString(),
            kPublic);
  EXPECT_EQ(PublicKey::Parse("\xEF\xBB\xBF" + kPublic + "\r\n").ToString(), kPublic);
}

TEST(Keys, AreRefusedWhenMalformed) {
  for (const std::string& bad :
       {std::string(), std::string("harness"), kPublic + "A", kPublic.substr(0, kPublic.size() - 4),
        Replaced(kPublic, "harness", "other"), Replaced(kPublic, "harness", "")}) {
    EXPECT_THROW(PublicKey::Parse(bad), Error) << bad;
  }
  for (const std::string& bad : {std::string(), kPublic, kSecret + "AAAA", kSecret + "\n" + kSecret,
                                 Replaced(kSecret, "harness", "other")}) {
    EXPECT_THROW(SecretKey::Parse(bad), Error) << bad;
  }
  for (const char* name : {"", "a b", "a+b", "a\n", "é"}) {
    EXPECT_THROW(SecretKey::Generate(name), Error) << name;
  }
  EXPECT_THROW(SecretKey::FromSeed("a", "short"), Error);
}

TEST(Keys, NeverRepeatASecretInAnError) {
  EXPECT_TRUE(Refusal([] { PublicKey::Parse(kSecret); }).starts_with("this is a secret key"));
  for (const std::string& text : {kSecret, Replaced(kSecret, "PRIVATE+KEY+", ""), kSecret + "!"}) {
    const std::string said =
        Refusal([&] { PublicKey::Parse(text); }) + Refusal([&] { SecretKey::Parse(text); });
    EXPECT_EQ(said.find(kSecret.substr(kSecret.size() - 12)), std::string::npos) << said;
  }
}

TEST(KeyFiles, ArePrivateAndNeverOverwritten) {
  const std::string path = testing::TempDir() + Hex(RandomBytes(8)) + ".key";
  TestKey().Save(path);
  EXPECT_THROW(SecretKey::Generate("other").Save(path), Error);
  struct stat status = {};
  EXPECT_EQ(stat(path.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600U);
  EXPECT_EQ(ReadFile(path, 4096), kSecret + "\n");
  EXPECT_EQ(SecretKey::Load(path).public_key().ToString(), kPublic);
  unlink(path.c_str());
}

TEST(KeyFiles, AreNamedWhenRefused) {
  for (const std::string path : {"/dev/null", "/dev/zero", "/", "/no/such.key"}) {
    EXPECT_TRUE(Refusal([&] { SecretKey::Load(path); }).starts_with(path + ": ")) << path;
  }
}

TEST(Notes, AgreeWithGo) {
  const Checkpoint checkpoint{"example.test/log", 7, std::string(32, 'r')};
  EXPECT_EQ(SignCheckpoint(checkpoint, TestKey()), kNote);
  EXPECT_EQ(OpenCheckpoint(kNote, TestKey().public_key()), checkpoint);
}

TEST(Notes, AreStrictEvenWhenValidlySigned) {
  const SecretKey key = TestKey();
  const auto sign = [&](const std::string& text) {
    return text + "\n— harness " + ToBase64(key.public_key().IdBytes() + key.Sign(text)) + "\n";
  };
  ASSERT_EQ(sign(kText), kNote);
  for (const std::string& bad : {
           std::string(),
           kText + "\n",
           kNote + "\n",
           kNote + kSignatureLine,
           kNote.substr(0, kNote.size() - 1),
           Replaced(kNote, "—", "-"),
           Replaced(kNote, "\n7\n", "\n8\n"),
           sign(kText + "extension\n"),
           sign(Replaced(kText, "\n7\n", "\n07\n")),
           sign(Replaced(kText, "\n7\n", "\n+7\n")),
           sign(Replaced(kText, "\n7\n", "\n18446744073709551616\n")),
           sign(Replaced(kText, "I=\n", "J=\n")),
           sign(Replaced(kText, "cnJy", "")),
           sign(Replaced(kText, "example.test/log", "")),
           sign(Replaced(kText, "log\n", "log\r\n")),
       }) {
    EXPECT_THROW(OpenCheckpoint(bad, key.public_key()), Error) << bad;
  }
}

TEST(Notes, NameBothKeysOnAMismatch) {
  const PublicKey other = SecretKey::Generate("harness").public_key();
  EXPECT_EQ(
      Refusal([&] { OpenCheckpoint(kNote, other); }),
      "the checkpoint is signed by " + TestKey().public_key().Id() + ", not by " + other.Id());
}

}  // namespace
}  // namespace evpack::format
